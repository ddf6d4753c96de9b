"""Search each cluster for a split that the microclusters missed: a rare group, or two large groups that overlap."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from .._numerics.labels import group_indices_by_label
from .._numerics.parallel import map_threads
from .gaussian_null import GAUSSIAN_GAP, GAUSSIAN_TEST_ALPHA, is_heavy_tail
from .microclusters import MIN_CLUSTER_SIZE
from .moments import compute_effective_size

# With fewer cells per dimension, any initial split is a fixed point of the discriminant iteration.
_MIN_CELLS_PER_DIMENSION = 20
_N_INIT = 4  # The initial splits use this many principal components, and as many of the most distant cells.
_N_ITER = 6
_MAX_SAMPLE_CELLS = 2000  # The iteration uses this many distant cells, and as many of the others.
_MAX_GROUPS = 600  # Bounds the recursion on data that consist of many tight groups.


class _LinearSplits(NamedTuple):
    """Linear discriminants of candidate splits. `directions` has shape (n_splits, n_dims), the others (n_splits,)."""

    directions: np.ndarray
    thresholds: np.ndarray
    gaps: np.ndarray
    effective_sizes: np.ndarray

    @classmethod
    def fit(cls, whitened: np.ndarray, memberships: np.ndarray, n_cells: int) -> _LinearSplits:
        """Fit to `memberships` (n_splits, n_rows): each row's sample weight if it is on the first side, else 0."""
        sizes = memberships.sum(axis=1).clip(1, n_cells - 1)
        sums = memberships @ whitened
        # In whitened coordinates, the discriminant points from the origin to the mean of either side.
        effective_sizes = compute_effective_size(sizes, n_cells - sizes)
        norms = np.linalg.norm(sums, axis=1) + 1e-9
        distances = norms / effective_sizes
        variances = np.maximum(1 - norms**2 / (effective_sizes * n_cells), 1e-6)
        thresholds = norms / sizes - distances / 2 + variances / distances * np.log(n_cells / sizes - 1)
        return cls(sums / norms[:, None], thresholds, distances / np.sqrt(variances), effective_sizes)

    def predict(self, whitened: np.ndarray) -> np.ndarray:
        """Return whether each row is on the first side of each split. Shape (n_splits, n_rows)."""
        return self.directions @ whitened.T > self.thresholds[:, None]


def split_clusters_recursively(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return new labels, after recursively making each split whose gap is significantly above a Gaussian's.

    `points` has shape (n_cells, n_dims). The split score decides later which of these splits remain.
    """
    labels = labels.copy()
    queue = group_indices_by_label(labels)
    n_groups = len(queue)
    while queue and n_groups < _MAX_GROUPS:
        queue.sort(key=len, reverse=True)  # Starting the largest tasks first balances the threads.
        queue = [side for sides in map_threads(lambda rows: _find_split(points, rows), queue) for side in sides]
        for first_side in queue[::2]:
            labels[first_side] = n_groups
            n_groups += 1
    return labels


def _find_split(points: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of both sides of the best significant split of `rows`, or an empty list."""
    if len(rows) < 4 * MIN_CLUSTER_SIZE:
        return []
    whitened = _whiten_points(points.take(rows, axis=0))
    if whitened.shape[1] == 0:
        return []
    is_first = _optimize_splits(whitened).predict(whitened)
    splits = _LinearSplits.fit(whitened, is_first.astype(np.float32), len(rows))
    # Scheffé's test over all directions. The statistic is halved because the sides were fitted to the direction.
    statistics = splits.effective_sizes * np.maximum(splits.gaps - GAUSSIAN_GAP, 0) ** 2 / 2
    p_values = chdtrc(whitened.shape[1], statistics)
    is_significant = (p_values < GAUSSIAN_TEST_ALPHA) & (splits.effective_sizes > MIN_CLUSTER_SIZE - 1)
    _, distinct_candidates = np.unique(-statistics, return_index=True)
    for candidate in distinct_candidates:
        if is_significant[candidate]:
            first = np.flatnonzero(is_first[candidate])
            second = np.flatnonzero(~is_first[candidate])
            if not is_heavy_tail(whitened, first, second, splits.directions[candidate]):
                return [rows[first], rows[second]]
    return []


def _whiten_points(points: np.ndarray) -> np.ndarray:
    """Return the leading principal component scores with unit variance. `points` is centered in place."""
    points -= np.einsum("ij->j", points) / len(points)
    variances, components = np.linalg.eigh((points.T @ points).astype(np.float64) / len(points))
    max_dims = max(len(points) // _MIN_CELLS_PER_DIMENSION, _N_INIT)
    selected = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:max_dims]
    return points @ (components[:, selected] / np.sqrt(variances[selected])).astype(np.float32)


def _optimize_splits(whitened: np.ndarray) -> _LinearSplits:
    """Alternate between fitting discriminants and reassigning cells, from several initial splits.

    The initial splits are at 0 on each leading component, and halfway to each of the most distant cells.
    """
    n_cells = len(whitened)
    squared_radii = np.einsum("ij,ij->i", whitened, whitened)
    order = np.argpartition(-squared_radii, [_N_INIT, min(_MAX_SAMPLE_CELLS, n_cells - 1)])
    # A rare group is among the distant cells, so all of those are used. The others are subsampled and weighted.
    stride = n_cells // _MAX_SAMPLE_CELLS + 1
    distant_rows = order[:_MAX_SAMPLE_CELLS]
    central_rows = np.sort(order[_MAX_SAMPLE_CELLS:])[::stride]
    sample = whitened[np.r_[distant_rows, central_rows]]
    sample_weights = np.repeat(np.array([1, stride], np.float32), [len(distant_rows), len(central_rows)])

    by_component = sample[:, :_N_INIT].T > 0
    by_distant_cell = sample[:_N_INIT] @ sample.T > squared_radii[distant_rows[:_N_INIT], None] / 2
    is_first = np.vstack([by_component, by_distant_cell])
    for _ in range(_N_ITER):
        splits = _LinearSplits.fit(sample, is_first * sample_weights, n_cells)
        is_first = splits.predict(sample)
    return splits
