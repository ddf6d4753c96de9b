"""The paper's Gaussian kernels on all pairs of cells. They are recomputed on demand, and never stored together."""

from collections.abc import Iterator, Sequence
from itertools import count, product

import numpy as np

from .._numerics.arrays import generate_slices
from .._numerics.convergence import Convergence
from .._numerics.distances import compute_squared_distances
from .._numerics.gaussian_kernels import add_gaussian_kernels, align_gaussian_kernels, multiply_symmetric
from .._numerics.parallel import map_threads
from .._preprocessing.views import View

_SINKHORN_TOL = 1e-5
_SINKHORN_MAX_ITER = 200
_ROWS_PER_TASK = 64


class DenseKernels:
    """One kernel for each combination of view, neighbor count and width, in that order.

    Kernel l is s_i s_j exp(−d_ij² / (2 ε_ij²)) / ε_ij, where ε_ij = radii[l, i] + radii[l, j] and s = scales[l].
    `radii` and `scales` have shape (n_kernels, n_cells).
    """

    def __init__(
        self,
        views: Sequence[View],
        n_neighbors: Sequence[int],
        widths: Sequence[float],
        prior: np.ndarray,
        *,
        doubly_stochastic: bool,
    ) -> None:
        self.views = views
        self.prior = prior
        self.n_cells = len(views[0])
        self.basis: np.ndarray | None = None
        self._squared_distances = [
            compute_squared_distances(view.compute_points()).astype(np.float32) for view in views
        ]
        self._kernels_per_view = len(n_neighbors) * len(widths)
        self.radii = np.concatenate([_compute_radii(matrix, n_neighbors, widths) for matrix in self._squared_distances])

        def scale_kernel(index: int) -> tuple[np.ndarray, int, float]:
            squared_distances = self._squared_distances[index // self._kernels_per_view]
            return _run_sinkhorn(squared_distances, self.radii[index], doubly_stochastic)

        results = map_threads(scale_kernel, range(len(self.radii)), "Scaling kernels")
        scales, iteration_counts, residuals = zip(*results, strict=True)
        self.scales = np.array(scales)
        self.convergence = Convergence(max(iteration_counts), max(residuals), max(residuals) < _SINKHORN_TOL, np.nan)

    def compute_weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        """Return Σ w G. Shape (n_cells, n_cells)."""
        lower = np.zeros_like(self._squared_distances[0])
        weights = weights.astype(np.float32)

        def add_block(rows: slice) -> None:
            for distances, kernels in self._iter_views():
                add_gaussian_kernels(
                    distances, self.radii[kernels], self.scales[kernels], weights[kernels], rows.start, rows.stop, lower
                )

        map_threads(add_block, generate_slices(len(lower), _ROWS_PER_TASK))
        return _symmetrize_lower(lower)

    def compute_mean_block(self, cells: np.ndarray) -> np.ndarray:
        """Return the prior-weighted mean of the kernels between `cells`."""
        return self.compute_weighted_sum(self.prior)[np.ix_(cells, cells)]

    def compute_alignments(self, target: np.ndarray) -> np.ndarray:
        """Return ⟨G, target⟩ for each kernel. Shape (n_kernels,)."""
        target = np.ascontiguousarray(target, np.float32)

        def align_block(rows: slice) -> np.ndarray:
            alignments = [
                align_gaussian_kernels(
                    distances, self.radii[kernels], self.scales[kernels], target, rows.start, rows.stop
                )
                for distances, kernels in self._iter_views()
            ]
            return np.concatenate(alignments)

        return np.sum(map_threads(align_block, generate_slices(len(target), _ROWS_PER_TASK)), axis=0)

    def _iter_views(self) -> Iterator[tuple[np.ndarray, slice]]:
        """Yield each view's squared distances and the slice of its kernels."""
        return zip(self._squared_distances, generate_slices(len(self.radii), self._kernels_per_view), strict=True)


def compute_dense_block(points: np.ndarray, radii: np.ndarray, scales: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Σ w G of one view, from `points` (n_rows, n_dims), and `radii` and `scales` (n_kernels, n_rows)."""
    squared_distances = compute_squared_distances(points).astype(np.float32)
    parameters = [np.ascontiguousarray(array, np.float32) for array in (radii, scales, weights)]
    lower = np.zeros_like(squared_distances)
    add_gaussian_kernels(squared_distances, *parameters, 0, len(lower), lower)
    return _symmetrize_lower(lower)


def _symmetrize_lower(lower: np.ndarray) -> np.ndarray:
    matrix = lower + lower.T
    np.fill_diagonal(matrix, lower.diagonal())
    return matrix


def _compute_radii(squared_distances: np.ndarray, n_neighbors: Sequence[int], widths: Sequence[float]) -> np.ndarray:
    """Return σ m_i / 2, where m_i is the mean distance to the k − 1 nearest other cells. Shape (n_kernels, n_cells)."""
    max_neighbors = min(max(n_neighbors), len(squared_distances))
    smallest = np.partition(squared_distances, max_neighbors - 1, axis=1)[:, :max_neighbors]
    distances = np.sqrt(np.sort(smallest, axis=1), dtype=np.float64)
    mean_distances = distances.cumsum(axis=1)[:, 1:] / np.arange(1, max_neighbors)
    # A cell with more duplicates than neighbors has a mean distance of 0. Use the smallest positive one instead.
    for column in mean_distances.T:
        is_positive = column > 1e-5 * np.median(column)
        if is_positive.any():
            column[~is_positive] = column[is_positive].min()
        else:
            column[:] = np.sqrt(squared_distances.max()) / 10 or 1
    radii = [width * mean_distances[:, min(k, max_neighbors) - 2] / 2 for k, width in product(n_neighbors, widths)]
    return np.array(radii, np.float32)


def _run_sinkhorn(
    squared_distances: np.ndarray, radii: np.ndarray, doubly_stochastic: bool
) -> tuple[np.ndarray, int, float]:
    """Return one kernel's scales (n_cells,), the iteration count and the largest deviation of a row sum from 1."""
    ones = np.ones((1, len(radii)), np.float32)
    lower = np.zeros_like(squared_distances)
    add_gaussian_kernels(squared_distances, radii[None], ones, ones[0, :1], 0, len(radii), lower)
    scales = 1 / np.sqrt(multiply_symmetric(lower, ones[0]))
    for n_iter in count(1):
        row_sums = scales * multiply_symmetric(lower, scales)
        residual = float(np.abs(row_sums - 1).max())
        if residual < _SINKHORN_TOL or not doubly_stochastic or n_iter == _SINKHORN_MAX_ITER:
            break
        # The spectrum is approximately in [0, 1], where the exponent 2/3 converges faster than the usual 1/2.
        scales /= row_sums ** np.float32(2 / 3)
    return scales, n_iter, residual
