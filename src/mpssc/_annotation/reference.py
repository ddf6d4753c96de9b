"""Label transfer from a reference, with the classifier that also refines the boundaries of clusters."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from .._kernels.anchors import DEFAULT_N_ANCHORS, Anchors, link_views
from .._kernels.pooling import KernelPooling
from .._model.settings import FAST_SETTINGS
from .._numerics.arrays import sample_indices
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import group_indices_by_label, sum_by_label
from .._preprocessing.views import MAIN_VIEW, View, create_views
from .._tree.geometry import Geometry
from .._tree.refinement import ClusterClassifier
from .novelty import NoveltyDetector, ReferenceProjection

_MAX_TRAINING_CELLS = 20_000
_MIN_TRAINING_CELLS_PER_CLASS = 500
# Given labels are less Gaussian than fitted clusters, so the discriminant gets less weight relative to the votes.
_DISCRIMINANT_WEIGHT = 0.3
_MAX_ALIGNMENT_CELLS = 10_000
_N_ALIGNMENT_ITER = 4
# Classes with fewer query cells are excluded from the estimate of the batch offset.
_MIN_QUERY_CELLS_PER_CLASS = 5
# Cutting one novel class cannot imitate two classes that are this far apart. Distances are whitened.
_MIN_SQUARED_SEPARATION = 25
_MIN_PRESERVED_DISTANCE_RATIO = 0.75  # A batch effect preserves at least this fraction of the distance between classes.
_MIN_OFFSET_Z_SCORE = 4
_MIN_SQUARED_OFFSET = 1.5  # A smaller whitened offset would change few labels.
_MAX_CLASS_OFFSET_RATIO = 3  # A class's additional offset is at most this multiple of the common one.
_CLASS_OFFSET_RIDGE = 10  # In cells.


class Prediction(NamedTuple):
    """Each cell's class or -1, its confidence from 0 to 1, and whether each batch was shifted."""

    labels: np.ndarray
    confidences: np.ndarray
    is_shifted: list[bool]


def select_training_rows(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted rows of a stratified sample of about 20,000 cells, with up to 500 of even the rarest class."""
    fraction = _MAX_TRAINING_CELLS / len(labels)
    samples = [
        rows[sample_indices(len(rows), max(int(fraction * len(rows)), _MIN_TRAINING_CELLS_PER_CLASS), rng)]
        for rows in group_indices_by_label(labels)
    ]
    return np.sort(np.concatenate(samples))


@dataclass(frozen=True)
class ReferenceModel:
    """A classifier and a novelty detector, fitted to labeled cells."""

    space: ReferenceProjection
    novelty_detector: NoveltyDetector
    views: list[View]
    anchors: list[Anchors]
    pooling: KernelPooling
    classifier: ClusterClassifier

    @classmethod
    def fit(cls, matrix: ChunkedMatrix, labels: np.ndarray, rng: np.random.Generator) -> ReferenceModel:
        """Fit to an embedding or to log expression, of shape (n_cells, n_features), and consecutive `labels`."""
        values = matrix.to_memory()
        space = ReferenceProjection.fit(values, labels)
        novelty_detector = NoveltyDetector.fit(values, labels)
        views = create_views(space.coordinates)
        anchors = [
            Anchors.fit(view, DEFAULT_N_ANCHORS, FAST_SETTINGS["n_neighbors"], FAST_SETTINGS["widths"], rng)
            for view in views
        ]
        links = link_views(anchors, views)
        pooling = KernelPooling.fit(links, np.full(len(views), 1 / len(views)))
        classifier = ClusterClassifier.fit(
            Geometry(views[MAIN_VIEW].scale_coordinates(), pooling.transform(links)), labels
        )
        classifier = replace(
            classifier,
            coefficients=_DISCRIMINANT_WEIGHT * classifier.coefficients,
            intercepts=_DISCRIMINANT_WEIGHT * classifier.intercepts,
        )
        return cls(space, novelty_detector, views, anchors, pooling, classifier)

    def predict(self, matrix: ChunkedMatrix, batch_codes: np.ndarray | None = None) -> Prediction:
        """Label the rows of `matrix`. Each label is independent of the other rows, unless their batch is shifted."""
        coordinates = self.space.projection.transform(matrix)
        rows_by_batch = [] if batch_codes is None else group_indices_by_label(batch_codes)
        is_shifted = []
        for rows in rows_by_batch:
            offsets = self._estimate_batch_offsets(coordinates[rows])
            is_shifted.append(offsets is not None)
            if offsets is not None:
                coordinates[rows] = coordinates[rows] - offsets
        geometry = self._build_geometry(coordinates)
        labels = self.classifier.predict(geometry)
        scores = self.space.compute_novelty_scores(matrix, coordinates, labels)
        detector = self.novelty_detector
        atypicalities = detector.compute_atypicalities(scores, labels, is_shifted_batch=False)
        for rows in compress(rows_by_batch, is_shifted):
            atypicalities[rows] = detector.compute_atypicalities(scores[rows], labels[rows], is_shifted_batch=True)
        is_novel = atypicalities > 1
        affinities = geometry.kernel.compute_within_cluster_affinity(labels, self.classifier.anchor_votes)
        confidences = (affinities / (1 + atypicalities**4)).astype(np.float32)  # Halved at the threshold of novelty.
        return Prediction(np.where(is_novel, -1, labels), np.where(is_novel, 0, confidences), is_shifted)

    def _estimate_batch_offsets(self, coordinates: np.ndarray) -> np.ndarray | None:
        """Return each cell's offset (n_cells, n_dims): a common one plus, as in Symphony, one for each class.

        Return None unless several classes have the same arrangement as in the reference, and a common offset.
        """
        sample = coordinates[:: len(coordinates) // _MAX_ALIGNMENT_CELLS + 1]
        whitening = self.space.whitening
        centers = self.space.centers
        common_offset = np.zeros_like(sample[0])
        for _ in range(_N_ALIGNMENT_ITER):
            labels = self.classifier.predict(self._build_geometry(sample - common_offset))
            sizes = np.bincount(labels, minlength=len(centers))[:, None]
            offset_sums = sum_by_label(sample - centers[labels], labels, len(centers))
            eligible_classes = np.flatnonzero(sizes >= _MIN_QUERY_CELLS_PER_CLASS)
            if len(eligible_classes) < 2:
                return None
            mean_offsets = offset_sums[eligible_classes] / sizes[eligible_classes]
            # The median inner product between classes is biased neither by noise nor by one outlying class.
            common_norm = np.sqrt(max(np.median(_compute_pair_products(mean_offsets @ whitening)), 0))
            common_offset = _clip_norms(np.median(mean_offsets, axis=0), common_norm, whitening).astype(np.float32)
        if not _is_batch_effect(centers[eligible_classes], mean_offsets, sizes[eligible_classes, 0], whitening):
            return None

        class_offsets = (offset_sums - sizes * common_offset) / (sizes + _CLASS_OFFSET_RIDGE)
        class_offsets = _clip_norms(class_offsets, _MAX_CLASS_OFFSET_RATIO * common_norm, whitening)
        # Weighting the class offsets by each cell's affinities keeps the correction continuous across boundaries.
        kernel = self._build_geometry(coordinates - common_offset).kernel
        votes = self.classifier.anchor_votes
        sums = kernel.matmat(np.column_stack([votes @ class_offsets, votes.sum(axis=1)]))
        return common_offset + sums[:, :-1] / np.maximum(sums[:, -1:], np.float32(1e-30))

    def _build_geometry(self, coordinates: np.ndarray) -> Geometry:
        views = [replace(view, coordinates=coordinates) for view in self.views]
        return Geometry(views[MAIN_VIEW].scale_coordinates(), self.pooling.transform(link_views(self.anchors, views)))


def _compute_pair_products(vectors: np.ndarray) -> np.ndarray:
    """Return the inner product of each pair of rows, in the order of `np.triu_indices`."""
    first, second = np.triu_indices(len(vectors), 1)
    return np.einsum("ij,ij->i", vectors[first], vectors[second])


def _is_batch_effect(centers: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, whitening: np.ndarray) -> bool:
    """Test whether the `offsets` (n_classes, n_dims) of the query classes from their `centers` are one translation.

    A novel class also has offsets, but its cells are close together whichever classes they are assigned to.
    """
    first, second = np.triu_indices(len(centers), 1)
    whitened_offsets = offsets @ whitening
    separations = (centers[first] - centers[second]) @ whitening
    squared_separations = np.einsum("ij,ij->i", separations, separations)
    changes = np.einsum("ij,ij->i", whitened_offsets[first] - whitened_offsets[second], separations)
    distance_ratios = 1 + changes / (squared_separations + 1e-30)
    is_separated = squared_separations > _MIN_SQUARED_SEPARATION
    if not (is_separated.any() and np.median(distance_ratios[is_separated]) > _MIN_PRESERVED_DISTANCE_RATIO):
        return False
    standard_errors = np.sqrt(len(whitening) / (sizes[first] * sizes[second]))
    lower_bounds = _compute_pair_products(whitened_offsets) - _MIN_OFFSET_Z_SCORE * standard_errors
    return bool(np.median(lower_bounds) >= _MIN_SQUARED_OFFSET)


def _clip_norms(vectors: np.ndarray, max_norm: float, whitening: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(vectors @ whitening, axis=-1, keepdims=True)
    return vectors * np.minimum(max_norm / np.maximum(norms, 1e-12), 1)
