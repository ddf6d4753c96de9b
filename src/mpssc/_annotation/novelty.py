"""Novelty detection: flag the query cells that resemble no class of the reference. Each cell is scored separately."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg

from .._numerics.arrays import Block
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import average_by_label, group_indices_by_label
from .._numerics.nearest import find_nearest_index
from .._preprocessing.outliers import clip_outliers
from .._preprocessing.projection import MAX_UNREDUCED_FEATURES, LinearProjection
from .._tree.moments import estimate_shrunk_covariance
from .class_statistics import ClassStatistics

_N_FOLDS = 3
_FALSE_ALARM_RATE = 0.02  # The fraction of held-out reference cells that is flagged.
# Lower bounds on the scale of each log score. Excess expression is easily several times higher in another sample.
_MIN_DISTANCE_SCALE = 0.05
_MIN_EXCESS_SCALE = 1
_MIN_CLASS_CELLS = 5
_MAX_CLASS_SHIFT_RATIO = 1.5  # A batch may raise one class's scores by this multiple of the median over the classes.
_N_PRIOR_CELLS = 10  # The weight of the pooled estimate in each class's estimate.
_EXCESS_UNIT = 1e-3  # Smaller fractions of excess expression are negligible.


@dataclass(frozen=True)
class ReferenceProjection:
    """The projection of a reference, and its classes in that space. `statistics` is None for narrow input."""

    projection: LinearProjection
    statistics: ClassStatistics | None
    coordinates: np.ndarray  # Shape (n_cells, n_dims).
    centers: np.ndarray  # Shape (n_classes, n_dims).
    whitening: np.ndarray  # Makes the pooled within-class covariance the identity. Shape (n_dims, n_dims).
    discriminants: list[np.ndarray]  # The directions in which the centers differ, whitened for each class.

    @classmethod
    def fit(cls, values: Block, labels: np.ndarray) -> ReferenceProjection:
        """Fit to `values` (n_cells, n_features) and consecutive `labels`."""
        statistics = ClassStatistics.from_values(values, labels) if values.shape[1] > MAX_UNREDUCED_FEATURES else None
        projection = statistics.fit_projection(values) if statistics else LinearProjection.fit(ChunkedMatrix(values))
        coordinates = clip_outliers(projection.transform(ChunkedMatrix(values)))
        centers = average_by_label(coordinates, labels).astype(np.float32)
        residuals = (coordinates - centers[labels]).astype(np.float64)
        covariance = estimate_shrunk_covariance(residuals.T @ residuals, max(len(residuals) - len(centers), 1))
        whitening = _compute_whitening(covariance)
        _, _, directions = np.linalg.svd((centers - centers.mean(axis=0)) @ whitening)
        pooled_discriminants = whitening @ directions[: max(len(centers) - 1, 1)].T

        def whiten_for_class(rows: np.ndarray) -> np.ndarray:
            scores = residuals[rows] @ pooled_discriminants
            scatter = scores.T @ scores + _N_PRIOR_CELLS * np.eye(scores.shape[1])
            return pooled_discriminants @ _compute_whitening(scatter / (len(rows) + _N_PRIOR_CELLS))

        discriminants = [whiten_for_class(rows) for rows in group_indices_by_label(labels)]
        return cls(projection, statistics, coordinates, centers, whitening, discriminants)

    def compute_novelty_scores(self, matrix: ChunkedMatrix, coordinates: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return two log distances of each cell from the class in `labels`. Shape (n_cells, 2).

        The first is along the discriminants, and detects a novel class between known ones. The second detects one in
        any other direction. For genes it is the excess expression, since such a direction is not in the projection.
        """
        discriminant_distances, residual_distances = np.zeros((2, len(labels)))
        for label, rows in enumerate(group_indices_by_label(labels)):
            offsets = coordinates[rows] - self.centers[label]
            discriminant_distances[rows] = np.square(offsets @ self.discriminants[label]).sum(axis=1)
            if self.statistics is None:
                residual_distances[rows] = np.square(offsets @ self.whitening).sum(axis=1)
        if statistics := self.statistics:
            excess = matrix.map_blocks(lambda rows, block: statistics.compute_excess_expression(block, labels[rows]))
            residual_distances = np.concatenate(excess) / _EXCESS_UNIT
        return np.log1p(np.column_stack([discriminant_distances, residual_distances]))


def _compute_whitening(covariance: np.ndarray) -> np.ndarray:
    return linalg.inv(linalg.cholesky(covariance)).astype(np.float32)


@dataclass(frozen=True)
class NoveltyDetector:
    """The `baselines` (n_classes, 2) and `scales` (2,) of the novelty scores, and the threshold on their deviation."""

    baselines: np.ndarray
    scales: np.ndarray
    threshold: float

    @classmethod
    def fit(cls, values: Block, labels: np.ndarray) -> NoveltyDetector:
        """Calibrate by cross-validation, because a cell scores too low on a projection that was fitted to it."""
        n_classes = labels.max() + 1
        if len(labels) < _N_FOLDS:
            return cls(np.zeros((n_classes, 1)), np.ones(1), np.inf)
        scores = _compute_cross_validated_scores(values, labels)
        by_class = scores.groupby(level=0)
        sizes = by_class.size().reindex(range(n_classes), fill_value=0).to_numpy()[:, None]
        class_medians = by_class.median().reindex(range(n_classes), fill_value=0).to_numpy()
        overall_medians = scores.median().to_numpy()
        baselines = overall_medians + (class_medians - overall_medians) * sizes / (sizes + _N_PRIOR_CELLS)
        has_excess_score = values.shape[1] > MAX_UNREDUCED_FEATURES
        min_scales = [_MIN_DISTANCE_SCALE, _MIN_EXCESS_SCALE if has_excess_score else _MIN_DISTANCE_SCALE]
        scales = np.quantile(scores.to_numpy() - baselines[scores.index], 0.9, axis=0).clip(min_scales)
        deviations = cls(baselines, scales, np.inf)._compute_deviations(scores.to_numpy(), scores.index)
        return cls(baselines, scales, np.quantile(deviations, 1 - _FALSE_ALARM_RATE))

    def compute_atypicalities(self, scores: np.ndarray, labels: np.ndarray, *, is_shifted_batch: bool) -> np.ndarray:
        """Return each cell's deviation relative to the threshold, so that a novel cell has more than 1.

        In a shifted batch, the increase that the classes share is subtracted first.
        """
        if is_shifted_batch:
            by_class = pd.DataFrame(scores - self.baselines[labels]).groupby(labels)
            class_medians = by_class.median()[by_class.size() >= _MIN_CLASS_CELLS]
            common = class_medians.quantile(0.5, interpolation="lower").clip(0).fillna(0).to_numpy()
            scores = scores - np.clip(by_class.transform("median").to_numpy(), common, _MAX_CLASS_SHIFT_RATIO * common)
        return self._compute_deviations(scores, labels) / max(self.threshold, 1e-30)

    def _compute_deviations(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.linalg.norm(((scores - self.baselines[labels]) / self.scales).clip(0), axis=1)


def _compute_cross_validated_scores(values: Block, labels: np.ndarray) -> pd.DataFrame:
    """Return the novelty scores of the held-out cells of stratified folds, indexed by each cell's nearest class."""
    folds = np.argsort(np.argsort(labels, kind="stable")) % _N_FOLDS
    tables = []
    for fold in range(_N_FOLDS):
        classes, train_labels = np.unique(labels[folds != fold], return_inverse=True)
        space = ReferenceProjection.fit(values[folds != fold], train_labels)
        held_out = ChunkedMatrix(values[folds == fold])
        coordinates = space.projection.transform(held_out)
        predicted = find_nearest_index(coordinates @ space.whitening, space.centers @ space.whitening)
        tables.append(pd.DataFrame(space.compute_novelty_scores(held_out, coordinates, predicted), classes[predicted]))
    return pd.concat(tables)
