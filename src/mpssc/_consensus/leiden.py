"""Leiden clustering, seeded without changing any global random state."""

import random
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._numerics.labels import relabel_consecutively
from .._numerics.neighbors import build_neighbor_graph

_RESOLUTION_RANGE = (1e-4, 1e2)
_N_BISECTIONS = 12
_MAX_RESOLUTION_INCREASES = 40
_RESOLUTION_GROWTH = 1.4
_igraph_rng_lock = threading.Lock()  # igraph has one random generator per process.


class LeidenGraph:
    """An undirected graph, from a symmetric sparse `adjacency` matrix of shape (n_cells, n_cells)."""

    def __init__(self, adjacency: Any) -> None:
        import igraph

        self._edges = sparse.triu(adjacency, 1, format="coo")
        # igraph converts lists much faster than arrays.
        edge_list = list(zip(self._edges.row.tolist(), self._edges.col.tolist(), strict=True))
        self._graph = igraph.Graph(adjacency.shape[0], edge_list)
        self._weights = self._edges.data.tolist()

    @classmethod
    def from_points(cls, points: np.ndarray) -> LeidenGraph:
        """Build the unweighted nearest-neighbor graph of `points`, of shape (n_cells, n_dims)."""
        neighbors = build_neighbor_graph(points)
        return cls(neighbors.build_symmetric_matrix(np.ones(neighbors.indices.shape)))

    def run_leiden(self, resolution: float, rng: np.random.Generator, n_iterations: int = 2) -> np.ndarray:
        """Return labels of shape (n_cells,). The default of two iterations is scanpy's recommendation."""
        import igraph

        with _igraph_rng_lock:
            igraph.set_random_number_generator(random.Random(int(rng.integers(2**63))))
            try:
                partition = self._graph.community_leiden(
                    "modularity", self._weights, resolution=resolution, n_iterations=n_iterations
                )
                return np.array(partition.membership)
            finally:
                igraph.set_random_number_generator(random)

    def find_k_clusters(self, n_clusters: int, resolution: float, rng: np.random.Generator) -> np.ndarray:
        """Increase `resolution` until there are at least `n_clusters`, and merge by modularity gain down to that."""
        for _ in range(_MAX_RESOLUTION_INCREASES):
            labels = self.run_leiden(resolution, rng)
            if labels.max() + 1 >= n_clusters:
                break
            resolution *= _RESOLUTION_GROWTH
        while (n_current := labels.max() + 1) > n_clusters:
            endpoints = (labels[self._edges.row], labels[self._edges.col])
            weights = sparse.coo_array((self._edges.data, endpoints), (n_current, n_current)).toarray()
            weights += weights.T
            degrees = weights.sum(axis=1)
            gains = weights - resolution * np.outer(degrees, degrees) / degrees.sum()
            np.fill_diagonal(gains, -np.inf)
            target, source = np.unravel_index(gains.argmax(), gains.shape)
            labels = relabel_consecutively(np.where(labels == source, target, labels))
        return labels

    def find_resolutions(self, candidate_n_clusters: Sequence[int], rng: np.random.Generator) -> tuple[float, ...]:
        """Bisect the resolution for each K, and return the median of the tried values that give the nearest K."""
        n_clusters_by_resolution: dict[float, int] = {}
        for k in candidate_n_clusters:
            low, high = _RESOLUTION_RANGE
            for _ in range(_N_BISECTIONS):
                midpoint = (low * high) ** 0.5
                if midpoint not in n_clusters_by_resolution:
                    n_clusters_by_resolution[midpoint] = self.run_leiden(midpoint, rng).max() + 1
                if n_clusters_by_resolution[midpoint] < k:
                    low = midpoint
                else:
                    high = midpoint
        resolutions, cluster_counts = np.array(sorted(n_clusters_by_resolution.items())).T
        selected = []
        for k in candidate_n_clusters:
            errors = np.abs(cluster_counts - k)
            best_resolutions = resolutions[errors == errors.min()]
            selected.append(float(best_resolutions[len(best_resolutions) // 2]))
        return tuple(selected)
