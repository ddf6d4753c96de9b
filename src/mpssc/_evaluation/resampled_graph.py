"""The graph that `sc.pp.neighbors` would build on any resample of the cells, from one neighbor search."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._numerics.arrays import sample_indices
from .._numerics.chunked import ChunkedMatrix
from .._numerics.kmeans import fit_approximate_kmeans
from .._numerics.labels import average_by_label, group_indices_by_label, relabel_consecutively
from .._numerics.nearest import find_nearest_index, find_nearest_neighbors
from .._numerics.parallel import map_threads
from .._numerics.umap_weights import fill_umap_weights
from .._preprocessing.projection import compute_isometric_coordinates, scale_to_float32
from .._preprocessing.row_metrics import apply_row_metric

_MAX_EXACT_CELLS = 40_000
_CELLS_PER_LIST = 500
_MIN_SEARCHED_CELLS = 10_000


@dataclass(frozen=True)
class ResampledGraph:
    """Each cell's nearest cells, including itself: enough that a resample nearly always contains `n_neighbors`.

    `indices` and `distances` have shape (n_cells, n_candidates).
    """

    indices: np.ndarray
    distances: np.ndarray
    n_neighbors: int

    @classmethod
    def from_matrix(cls, matrix: ChunkedMatrix, metric: str, n_neighbors: int, cell_fraction: float) -> ResampledGraph:
        """Search the rows of `matrix`, for resamples of `cell_fraction` of them."""
        points = scale_to_float32(compute_isometric_coordinates(apply_row_metric(matrix, metric).to_memory()))
        # The number of candidates in a resample is binomial. Allow for four standard deviations.
        n_candidates = int((n_neighbors + 4 * np.sqrt(n_neighbors * (1 - cell_fraction))) / cell_fraction) + 1
        n_candidates = min(n_candidates, len(points))
        if len(points) <= _MAX_EXACT_CELLS:
            indices, squared_distances = find_nearest_neighbors(points, points, n_candidates)
        else:
            indices, squared_distances = _search_inverted_lists(points, n_candidates)
        order = np.argsort(squared_distances, axis=1, kind="stable")
        squared_distances = np.take_along_axis(squared_distances, order, axis=1)
        # Between standardized rows, the squared distance is proportional to the cosine or correlation distance.
        distances = np.sqrt(squared_distances) if metric == "euclidean" else squared_distances
        return cls(np.take_along_axis(indices, order, axis=1), distances, n_neighbors)

    def compute_connectivities(self, sampled_rows: np.ndarray) -> sparse.csr_array:
        """Return UMAP's symmetric edge weights between `sampled_rows`. Shape (n_sampled, n_sampled)."""
        n_sampled = len(sampled_rows)
        n_edges = self.n_neighbors - 1
        sample_positions = np.full(len(self.indices), -1, np.int32)
        sample_positions[sampled_rows] = np.arange(n_sampled)
        columns = np.zeros((n_sampled, n_edges), np.int32)
        weights = np.zeros((n_sampled, n_edges), np.float32)
        fill_umap_weights(self.indices, self.distances, sampled_rows, sample_positions, columns, weights)
        indptr = np.arange(n_sampled + 1) * n_edges
        directed = sparse.csr_array((weights.ravel(), columns.ravel(), indptr), (n_sampled, n_sampled))
        return directed + directed.T - directed * directed.T


def _search_inverted_lists(points: np.ndarray, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    """Partition `points` into lists by k-means, and search each list's neighbors among the nearest lists."""
    rng = np.random.default_rng(0)
    n_lists = len(points) // _CELLS_PER_LIST
    initial_centers = fit_approximate_kmeans(points[sample_indices(len(points), 20 * n_lists, rng)], n_lists, rng)
    labels = relabel_consecutively(find_nearest_index(points, initial_centers))
    rows_by_list = group_indices_by_label(labels)
    sizes = np.bincount(labels)
    centers = average_by_label(points, labels)
    indices = np.empty((len(points), n_neighbors), np.int32)
    squared_distances = np.empty((len(points), n_neighbors), np.float32)

    def search_list(list_index: int) -> None:
        order = np.argsort(np.square(centers - centers[list_index]).sum(axis=1))
        n_searched_lists = np.searchsorted(sizes[order].cumsum(), _MIN_SEARCHED_CELLS) + 1
        candidates = np.concatenate([rows_by_list[index] for index in order[:n_searched_lists]])
        rows = rows_by_list[list_index]
        positions, squared_distances[rows] = find_nearest_neighbors(points[rows], points[candidates], n_neighbors)
        indices[rows] = candidates[positions]

    map_threads(search_list, range(len(rows_by_list)), "Finding neighbors")
    return indices, squared_distances
