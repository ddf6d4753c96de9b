"""Batch correction from the populations that batches share.

A cell is *shared* if it has mutual nearest neighbors in other batches (Haghverdi et al., 2018), and its offset from
them measures the batch effect. Proportions play no part, so a difference in composition is not corrected. In each
region of the data, a batch's shift is a common one plus a deviation, whose size is estimated from the median region.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, softmax

from .._numerics.arrays import generate_slices, sample_indices
from .._numerics.kmeans import fit_approximate_kmeans
from .._numerics.labels import group_indices_by_label, sum_by_label
from .._numerics.nearest import find_nearest_neighbors
from .._numerics.parallel import map_threads

_MAX_REFERENCE_CELLS = 4000
_MIN_SAMPLE_CELLS_PER_BATCH = 100
_NEIGHBOR_FRACTION = 0.02  # A type with a larger fraction of a batch has all its neighbors within that type.
_MIN_NEIGHBORS = 20
_MAX_REGIONS = 15
_MIN_CELLS_PER_REGION = 60
_N_ITER = 15  # Neighbors underestimate a shift, so each iteration removes only a part of it.
_N_COMMON_ITER = 5  # These fit only the common shift, since the neighbors of a shifted cell may be of another type.
_SHIFT_TEST_ALPHA = 0.01
_ROWS_PER_BLOCK = 65_536


class _Regions(NamedTuple):
    """k-means `centers` (n_regions, n_dims), to which cells belong by a Gaussian kernel of this `variance`."""

    centers: np.ndarray
    variance: float

    @classmethod
    def fit(cls, points: np.ndarray, rng: np.random.Generator) -> _Regions:
        """Cluster `points`, of shape (n_cells, n_dims)."""
        centers = fit_approximate_kmeans(points, min(len(points) // _MIN_CELLS_PER_REGION + 1, _MAX_REGIONS), rng, 10)
        return cls(centers, float(np.median(find_nearest_neighbors(points, centers)[1])) / 4 + 1e-30)

    def compute_memberships(self, points: np.ndarray) -> np.ndarray:
        """Return weights of shape (n_cells, n_regions), whose rows sum to 1."""
        return softmax((points @ self.centers.T - np.vecdot(self.centers, self.centers) / 2) / self.variance, axis=1)


class _RegionalShifts(NamedTuple):
    """One batch's mean remaining `offsets` in each region, and their `totals` with the shifts that were removed.

    Both have shape (n_regions, n_dims). `sizes` (n_regions,) count the shared cells, and `offset_variances` (n_dims,)
    are those of one cell's offset.
    """

    offsets: np.ndarray
    totals: np.ndarray
    sizes: np.ndarray
    offset_variances: np.ndarray

    def is_significant(self, alpha: float) -> bool:
        """Test whether the region of the median shared cell has a nonzero shift."""
        statistics = self.sizes * (np.square(self.offsets) / (self.offset_variances + 1e-30)).sum(axis=1)
        return bool(_compute_weighted_median(statistics, self.sizes) > chdtri(len(self.offset_variances), alpha))

    def estimate_shifts(self, *, with_deviations: bool) -> np.ndarray:
        """Return a common shift plus each region's deviation after shrinkage. Shape (n_regions, n_dims)."""
        if self.sizes.sum() < 1:
            return np.zeros_like(self.totals)
        noise = self.offset_variances.sum() / self.sizes + 1e-30
        # Two types that each batch has alone can also be mutual neighbors, but they remain far apart.
        weights = self.sizes / (np.square(self.offsets).sum(axis=1) + self.offset_variances.mean() + 1e-30)
        common = np.average(self.totals, axis=0, weights=weights)
        deviations = self.totals - common
        squared_norms = np.square(deviations).sum(axis=1)
        signal = max(_compute_weighted_median(squared_norms - noise, weights), 0) if with_deviations else 0
        factors = signal / (signal + noise)
        return common + factors[:, None] * deviations


class _SampledCells(NamedTuple):
    """A sample of all batches in one iteration: its `points` after the removal of `shifts`, both (n_cells, n_dims)."""

    points: np.ndarray
    shifts: np.ndarray
    memberships: np.ndarray
    codes: np.ndarray
    reference_rows: np.ndarray
    max_squared_distance: float

    def measure_offsets(self, rows: np.ndarray) -> _RegionalShifts:
        """Compare the `rows` of one batch with the reference rows of the other batches."""
        other_rows = self.reference_rows[self.codes[self.reference_rows] != self.codes[rows[0]]]
        offsets, weights = _compute_mutual_offsets(
            self.points[rows], self.points[other_rows], self.max_squared_distance
        )
        offsets *= 1 - len(rows) / len(self.points)  # The other batches move by the rest.
        return _compute_regional_shifts(offsets, self.shifts[rows], self.memberships[rows] * weights[:, None])


def correct_batches(coordinates: np.ndarray, batches: pd.DataFrame) -> np.ndarray | None:
    """Correct `coordinates` (n_cells, n_dims) for each column of codes in turn. Return None if none has a shift."""
    corrected = None
    for _, codes in batches.items():
        result = _correct_factor(coordinates if corrected is None else corrected, pd.factorize(codes)[0])
        corrected = corrected if result is None else result
    return corrected


def _correct_factor(coordinates: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """Estimate the shifts on a sample of each batch, and apply them to all cells."""
    batch_rows = group_indices_by_label(codes)
    if len(batch_rows) < 2 or len(coordinates) < _MIN_NEIGHBORS:
        return None
    # The seed is fixed: like the principal components, the correction must not depend on `random_state`.
    rng = np.random.default_rng(0)
    max_cells = max(_MAX_REFERENCE_CELLS // len(batch_rows), _MIN_SAMPLE_CELLS_PER_BATCH)
    sample_rows = np.concatenate([rows[sample_indices(len(rows), max_cells, rng)] for rows in batch_rows])
    sample_codes = codes[sample_rows]
    sample_groups = group_indices_by_label(sample_codes)
    reference_rows = sample_indices(len(sample_rows), _MAX_REFERENCE_CELLS, rng)
    sample = coordinates[sample_rows]
    shifts = np.zeros_like(sample)
    # Neighbors that are farther apart than two random cells are not of one population.
    max_squared_distance = 2 * sample.var(axis=0).sum()

    steps = []
    for iteration in range(_N_ITER):
        points = sample - shifts
        regions = _Regions.fit(points[reference_rows], rng)
        memberships = regions.compute_memberships(points)

        sampled_cells = _SampledCells(points, shifts, memberships, sample_codes, reference_rows, max_squared_distance)
        estimates = map_threads(sampled_cells.measure_offsets, sample_groups)
        alpha = _SHIFT_TEST_ALPHA / len(estimates)
        if iteration == 0 and not any(estimate.is_significant(alpha) for estimate in estimates):
            return None
        with_deviations = iteration >= _N_COMMON_ITER
        regional_shifts = np.array(
            [item.estimate_shifts(with_deviations=with_deviations) for item in estimates], np.float32
        )
        steps.append((regions, regional_shifts))
        for rows, batch_shifts in zip(sample_groups, regional_shifts, strict=True):
            shifts[rows] = memberships[rows] @ batch_shifts

    corrected = np.empty_like(coordinates)

    def correct_batch(batch: int) -> None:
        for block in generate_slices(len(batch_rows[batch]), _ROWS_PER_BLOCK):
            rows = batch_rows[batch][block]
            original = coordinates[rows]
            points = original
            for regions, regional_shifts in steps[_N_COMMON_ITER - 1 :]:
                points = original - regions.compute_memberships(points) @ regional_shifts[batch]
            corrected[rows] = points

    map_threads(correct_batch, range(len(batch_rows)))
    return corrected


def _compute_mutual_offsets(
    points: np.ndarray, others: np.ndarray, max_squared_distance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's offset from the mean of its mutual neighbors in `others`, and the fraction that is mutual."""

    def count_neighbors(n_cells: int) -> int:
        return min(max(int(_NEIGHBOR_FRACTION * n_cells), _MIN_NEIGHBORS), (n_cells + 3) // 4)

    neighbor_indices, squared_distances = find_nearest_neighbors(points, others, count_neighbors(len(others)))
    squared_radii = find_nearest_neighbors(others, points, count_neighbors(len(points)))[1].max(axis=1)
    is_mutual = squared_distances <= np.minimum(squared_radii[neighbor_indices] * 1.001, max_squared_distance)
    counts = is_mutual.sum(axis=1)
    sums = sum_by_label(others[neighbor_indices[is_mutual]], is_mutual.nonzero()[0], len(points))
    return points - sums / np.maximum(counts, 1)[:, None], counts / is_mutual.shape[1]


def _compute_regional_shifts(offsets: np.ndarray, previous_shifts: np.ndarray, weights: np.ndarray) -> _RegionalShifts:
    """Average the cells' offsets (n_cells, n_dims), with `weights` of shape (n_cells, n_regions)."""
    sizes = weights.sum(axis=0) + 1e-9
    cell_weights = weights.sum(axis=1) + 1e-30
    centered = offsets - np.average(offsets, axis=0, weights=cell_weights)
    variances = np.average(np.square(centered), axis=0, weights=cell_weights)
    averaging = weights.T / sizes[:, None]
    return _RegionalShifts(averaging @ offsets, averaging @ (offsets + previous_shifts), sizes, variances)


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
