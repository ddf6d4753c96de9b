"""The directed edge weights of UMAP's fuzzy simplicial set (McInnes et al., 2018)."""

import numpy as np

from .jit import approximate_negative_exp, jit_compile

_N_BISECTIONS = 24


@jit_compile
def fill_umap_weights(
    indices: np.ndarray,
    distances: np.ndarray,
    sampled_cells: np.ndarray,
    sample_positions: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill `columns` and `weights`, of shape (n_sampled, k - 1), with each sampled cell's nearest sampled neighbors.

    `indices` and `distances` are the sorted neighbor lists of all cells. `sample_positions` has each cell's index in
    `sampled_cells`, or -1. Each row's bandwidth is found by bisection, so that its weights sum to log₂ k.
    """
    target_sum = np.float32(np.log2(columns.shape[1] + 1))
    for row, cell in enumerate(sampled_cells):
        values = weights[row]
        n_edges = 0
        min_distance = np.float32(0)
        for rank in range(indices.shape[1]):
            neighbor = indices[cell, rank]
            if neighbor != cell and sample_positions[neighbor] >= 0 and n_edges < len(values):
                columns[row, n_edges] = sample_positions[neighbor]
                values[n_edges] = distances[cell, rank]
                min_distance = min_distance or distances[cell, rank]
                n_edges += 1
        for edge in range(n_edges):
            values[edge] = max(values[edge] - min_distance, np.float32(0))
        low = np.float32(0)
        high = values[max(n_edges - 1, 0)] + np.float32(1e-30)
        for _ in range(_N_BISECTIONS):
            bandwidth = (low + high) / np.float32(2)
            total = np.float32(0)
            for edge in range(n_edges):
                total += approximate_negative_exp(values[edge] / bandwidth)
            if total > target_sum:
                high = bandwidth
            else:
                low = bandwidth
        for edge in range(n_edges):
            values[edge] = approximate_negative_exp(values[edge] / high)
