"""The pairwise matrices of a fit: dense up to MAX_DENSE_OBSP_CELLS, and otherwise on the neighbor graph's edges."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._numerics.arrays import generate_slices
from .._numerics.neighbors import MAX_DENSE_OBSP_CELLS, NeighborGraph
from .._numerics.parallel import map_threads
from .compact import CompactKernels

_ROWS_PER_TASK = 8192
_MIN_CONNECTIVITY = 0.05  # Keeps every cell connected to its nearest neighbors.


class GraphMatrices(NamedTuple):
    """The matrices for `obsp`, each of shape (n_cells, n_cells). The field names are the suffixes of their keys."""

    affinities: Any
    P: Any
    connectivities: sparse.csr_matrix
    distances: sparse.csr_matrix


@dataclass(frozen=True)
class KernelGraph:
    """Kernels, and the edges on which they are evaluated."""

    neighbors: NeighborGraph
    kernels: CompactKernels

    @property
    def _is_dense(self) -> bool:
        return len(self.neighbors.indices) <= MAX_DENSE_OBSP_CELLS

    def build_kernel_matrix(self, weights: np.ndarray) -> Any:
        """Return Σ w G."""
        if self._is_dense:
            return self.kernels.compute_block(self.neighbors.order, weights)
        return self.neighbors.build_symmetric_matrix(self.kernels.compute_edge_values(self.neighbors, weights))

    def build_matrices(self, weights: np.ndarray, factor: np.ndarray) -> GraphMatrices:
        """Return all the matrices, with P̂ = factor @ factor.T."""
        neighbors = self.neighbors
        if self._is_dense:
            target = factor @ factor.T
        else:
            target = neighbors.build_symmetric_matrix(neighbors.compute_inner_products(factor))
        edge_values = self.kernels.compute_edge_values(neighbors, weights)
        if self._is_dense:
            affinities = self.build_kernel_matrix(weights)
        else:
            affinities = neighbors.build_symmetric_matrix(edge_values)
        _scale_to_connectivities(edge_values, neighbors.indices)
        connectivities = neighbors.build_symmetric_matrix(edge_values)
        return GraphMatrices(affinities, target, connectivities, neighbors.build_distance_matrix())


def _scale_to_connectivities(edge_values: np.ndarray, neighbor_indices: np.ndarray) -> None:
    """Scale `edge_values` (n_cells, n_neighbors) in place to (0, 1], as UMAP and Leiden expect."""
    tasks = generate_slices(len(edge_values), _ROWS_PER_TASK)
    scales = np.concatenate(map_threads(lambda rows: edge_values[rows].max(axis=1, initial=1e-30) ** -0.5, tasks))

    def scale_block(rows: slice) -> None:
        scaled = edge_values[rows] * scales[rows, None] * np.take(scales, neighbor_indices[rows])
        np.clip(scaled, _MIN_CONNECTIVITY, 1, out=edge_values[rows])

    map_threads(scale_block, tasks)
