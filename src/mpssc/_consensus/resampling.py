"""Cluster many resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Block, generate_slices, sample_indices
from .._numerics.chunked import ChunkedMatrix
from .._numerics.kmeans import compute_centroids, fit_approximate_kmeans
from .._numerics.nearest import find_nearest_index
from .._numerics.parallel import map_jobs
from .._preprocessing.projection import scale_to_float32
from .._preprocessing.row_metrics import apply_row_metric
from .data import InputKind, ResampleData
from .methods import BaseMethod
from .sampling import Sampler

_CELLS_PER_PROTOTYPE = 40


@dataclass(frozen=True)
class FeatureSampler:
    """The matrix (n_cells, n_features) from which each resample takes its own sample of the features."""

    values: Block
    sampler: Sampler

    def draw_data(self, rows: np.ndarray, metric: str, input_kind: InputKind, rng: np.random.Generator) -> ResampleData:
        """Return the cells at `rows`, on one sample of the features."""
        matrix = ChunkedMatrix(self.values, rows, self.sampler.draw_indices(rng))
        return ResampleData.from_matrix(apply_row_metric(matrix, metric), metric, input_kind)


@dataclass(frozen=True)
class ResamplingConfig:
    """Everything that a worker needs to cluster a resample at each K in `ks`."""

    data: ResampleData
    method: BaseMethod
    ks: Sequence[int]
    cell_sampler: Sampler
    feature_sampler: FeatureSampler | None = None

    def __sizeof__(self) -> int:
        # joblib's dask backend sends a large argument to the workers once, instead of with every job.
        return self.data.all_points.nbytes

    def calibrate_method(self, rng: np.random.Generator) -> ResamplingConfig:
        """Return the configuration with its method calibrated on as many cells as the method can fit."""
        data = self.data.select_rows(sample_indices(self.cell_sampler.n_items, self.method.max_cells, rng))
        return replace(self, method=self.method.calibrate_on(data, self.ks, rng))

    def run_resample(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a resample and return `cluster_rows` of it."""
        return self.cluster_rows(self.cell_sampler.draw_indices(rng), rng)

    def cluster_rows(self, sampled_rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return labels of shape (len(ks), n_cells), with -1 outside `sampled_rows`."""
        data = self.data
        data_rows = sampled_rows
        if self.feature_sampler:
            data = self.feature_sampler.draw_data(sampled_rows, data.metric, self.method.input_kind, rng)
            data_rows = np.arange(len(sampled_rows))
        fit_rows = sample_indices(len(data_rows), self.method.max_cells, rng)
        labels = np.array(list(self.method.iter_labels(data.select_rows(data_rows[fit_rows]), self.ks, rng)))
        if len(fit_rows) < len(data_rows):
            points = scale_to_float32(data.select_rows(data_rows).get_points())
            labels = _assign_by_prototypes(points, fit_rows, labels, rng)
        result = np.full((len(self.ks), self.cell_sampler.n_items), -1, np.int8 if labels.max() < 128 else np.int16)
        result[:, sampled_rows] = labels
        return result


def _assign_by_prototypes(
    points: np.ndarray, fit_rows: np.ndarray, fit_labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Extend `fit_labels` (n_ks, n_fit) to all `points`, by the nearest prototype. Shape (n_ks, n_points).

    A prototype is the mean of nearby fitted cells that have the same label at every K. It is less noisy than the
    nearest cell, and local enough to follow a curved cluster.
    """
    fit_points = points[fit_rows]
    centers = fit_approximate_kmeans(fit_points, len(fit_points) // _CELLS_PER_PROTOTYPE + 1, rng, n_iter=1)
    signatures = np.vstack([find_nearest_index(fit_points, centers), fit_labels])
    _, first_indices, prototype_ids = np.unique(signatures, axis=1, return_index=True, return_inverse=True)
    prototypes = compute_centroids(fit_points, prototype_ids.ravel())
    labels = fit_labels[:, first_indices][:, find_nearest_index(points, prototypes)]
    labels[:, fit_rows] = fit_labels
    return labels


def run_resamples(
    configs: Sequence[ResamplingConfig],
    n_resamples: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    description: str,
) -> list[dict[int, np.ndarray]]:
    """Return, for each configuration, the runs (n_cells, n_resamples) at each K. Each run has its own random stream."""
    configs = [config.calibrate_method(rng) for config in configs]
    jobs = [(config, run_rng) for config in configs for run_rng in rng.spawn(n_resamples)]
    results = map_jobs(ResamplingConfig.run_resample, jobs, n_jobs, description)
    return [
        {k: np.array([labels[k_index] for labels in results[runs]]).T.copy() for k_index, k in enumerate(config.ks)}
        for config, runs in zip(configs, generate_slices(len(jobs), n_resamples), strict=True)
    ]
