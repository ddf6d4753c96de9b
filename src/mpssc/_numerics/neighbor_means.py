"""Weighted means over each cell's nearest neighbors, where the weight depends only on a neighbor's rank."""

import numpy as np

from .arrays import generate_slices
from .jit import jit_compile
from .parallel import map_threads
from .simd import WIDE_LANES, broadcast_wide, load_wide, store_vector

_ROWS_PER_TASK = 4096


def average_neighbors(indices: np.ndarray, rank_weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average the rows of `values` (n_cells, n_columns) at `indices` (n_rows, n_ranks). Shape (n_rows, n_columns).

    Indices of -1 are skipped, as are the ranks beyond `rank_weights`. A row without any weight is 0.
    """
    n_columns = values.shape[1]
    padded = np.pad(values.astype(np.float32, copy=False), ((0, 0), (0, -n_columns % WIDE_LANES)))
    padded = np.ascontiguousarray(padded)
    weights = np.trim_zeros(rank_weights.astype(np.float32), "b")
    means = np.empty((len(indices), padded.shape[1]), np.float32)
    map_threads(
        lambda rows: _fill_means(indices[rows], weights, padded, means[rows]),
        generate_slices(len(indices), _ROWS_PER_TASK),
    )
    return means[:, :n_columns]


@jit_compile
def _fill_means(indices: np.ndarray, weights: np.ndarray, values: np.ndarray, means: np.ndarray) -> None:
    n_columns = values.shape[1]
    for i in range(len(indices)):
        for k in range(0, n_columns, WIDE_LANES):
            sums = broadcast_wide(np.float32(0))
            total = np.float32(1e-30)
            for rank in range(len(weights)):
                neighbor = indices[i, rank]
                if neighbor >= 0:
                    sums = sums + broadcast_wide(weights[rank]) * load_wide(values, neighbor * n_columns + k)
                    total += weights[rank]
            store_vector(means, i * n_columns + k, sums * broadcast_wide(np.float32(1) / total))
