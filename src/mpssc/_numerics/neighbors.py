"""The k-nearest-neighbor graph, and sparse matrices on its edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .arrays import generate_slices
from .jit import jit_compile
from .nearest import find_nearest_neighbors
from .parallel import map_threads
from .simd import prefetch_element
from .symmetric_pattern import SymmetricPattern

N_GRAPH_NEIGHBORS = 14  # scanpy's default of 15 includes the cell itself.
MAX_DENSE_OBSP_CELLS = 2000  # Up to this many cells, pairwise matrices are stored dense.
_WINDOW_SIZE = 768
_WINDOWS_PER_TASK = 3
_ROWS_PER_TASK = 4096


@dataclass(frozen=True)
class NeighborGraph:
    """Each cell's nearest other cells, nearest first.

    `indices` and `distances` have shape (n_cells, n_neighbors). `order` is a permutation of the cells in which nearby
    cells are adjacent, so that iterating in this order reuses cached rows.
    """

    indices: np.ndarray
    distances: np.ndarray
    order: np.ndarray

    def build_distance_matrix(self) -> sparse.csr_matrix:
        """Return the distances as the `csr_matrix` that scanpy expects, without copying them."""
        n_cells, n_neighbors = self.indices.shape
        indptr = np.arange(n_cells + 1) * n_neighbors
        return sparse.csr_matrix((self.distances.ravel(), self.indices.ravel(), indptr), (n_cells, n_cells))

    def build_symmetric_matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """Return a matrix with `values` (n_cells, n_neighbors) at both (cell, neighbor) and (neighbor, cell)."""
        return self._pattern.build_matrix(values)

    def compute_inner_products(self, factor: np.ndarray) -> np.ndarray:
        """Return the entries of `factor @ factor.T` on the edges. Shape (n_cells, n_neighbors)."""
        values = np.empty(self.indices.shape, np.float32)
        factor = np.ascontiguousarray(factor, np.float32)
        map_threads(
            lambda rows: _fill_inner_products(factor, self.indices, self.order[rows], values),
            generate_slices(len(factor), _ROWS_PER_TASK),
        )
        return values

    @cached_property
    def _pattern(self) -> SymmetricPattern:
        return SymmetricPattern.from_neighbors(self.indices)


def build_neighbor_graph(points: np.ndarray, orders: Sequence[np.ndarray] = ()) -> NeighborGraph:
    """Find the neighbors of `points`, of shape (n_cells, n_features).

    Without `orders`, the search is exact. Otherwise it covers windows of consecutive cells in each permutation.
    """
    n_cells = len(points)
    n_neighbors = min(N_GRAPH_NEIGHBORS, n_cells - 1)
    indices = np.full((n_cells, n_neighbors), -1, np.int32)
    squared_distances = np.full((n_cells, n_neighbors), np.inf, np.float32)
    if not orders:
        all_cells = np.arange(n_cells)
        _merge_candidates(
            all_cells, *find_nearest_neighbors(points, points, n_neighbors + 1), indices, squared_distances
        )
        return NeighborGraph(indices, np.sqrt(squared_distances), all_cells)

    def search_windows(windows: Sequence[np.ndarray]) -> None:
        for cells in windows:
            window_points = np.take(points, cells, axis=0)
            candidates = find_nearest_neighbors(window_points, window_points, n_neighbors + 1)
            _merge_candidates(cells, *candidates, indices, squared_distances)

    for order in orders:
        windows = np.array_split(order, n_cells // _WINDOW_SIZE)
        tasks = [windows[task] for task in generate_slices(len(windows), _WINDOWS_PER_TASK)]
        map_threads(search_windows, tasks, "Finding neighbors")
    return NeighborGraph(indices, np.sqrt(squared_distances, out=squared_distances), orders[-1])


@jit_compile
def _merge_candidates(
    cells: np.ndarray,
    candidate_indices: np.ndarray,
    candidate_distances: np.ndarray,
    indices: np.ndarray,
    squared_distances: np.ndarray,
) -> None:
    """Insert candidates into the sorted neighbor lists of `cells`. `candidate_indices` index into `cells`."""
    n_neighbors = indices.shape[1]
    for row in range(len(cells)):
        i = cells[row]
        next_offset = cells[min(row + 4, len(cells) - 1)] * n_neighbors
        for offset in (next_offset, next_offset + n_neighbors - 1):
            prefetch_element(indices, offset)
            prefetch_element(squared_distances, offset)
        for candidate in range(candidate_indices.shape[1]):
            j = cells[candidate_indices[row, candidate]]
            squared_distance = candidate_distances[row, candidate]
            if j == i or squared_distance >= squared_distances[i, n_neighbors - 1]:
                continue
            is_duplicate = False
            for rank in range(n_neighbors):
                is_duplicate |= indices[i, rank] == j
            if is_duplicate:
                continue
            rank = n_neighbors - 1
            while rank > 0 and squared_distances[i, rank - 1] > squared_distance:
                indices[i, rank] = indices[i, rank - 1]
                squared_distances[i, rank] = squared_distances[i, rank - 1]
                rank -= 1
            indices[i, rank] = j
            squared_distances[i, rank] = squared_distance


@jit_compile
def _prefetch_row(array: np.ndarray, row: int) -> None:
    """Prefetch every cache line of `array[row]`."""
    row_length = array.strides[0] // array.itemsize
    for offset in range(0, row_length, 64 // array.itemsize):
        prefetch_element(array, row * row_length + offset)
    prefetch_element(array, row * row_length + row_length - 1)


@jit_compile
def prefetch_neighbor_rows(array: np.ndarray, indices: np.ndarray, cells: np.ndarray, step: int) -> None:
    """Prefetch the rows of `array` for the neighbors of `cells[step + 1]`, which are scattered in memory."""
    prefetch_element(indices, cells[min(step + 4, len(cells) - 1)] * indices.shape[1])
    for rank in range(indices.shape[1]):
        _prefetch_row(array, indices[cells[min(step + 1, len(cells) - 1)], rank])


@jit_compile
def _fill_inner_products(factor: np.ndarray, indices: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for step, i in enumerate(cells):
        prefetch_neighbor_rows(factor, indices, cells, step)
        for rank in range(indices.shape[1]):
            j = np.uint32(indices[i, rank])
            total = np.float32(0)
            for k in range(factor.shape[1]):
                total += factor[i, k] * factor[j, k]
            out[i, rank] = total
