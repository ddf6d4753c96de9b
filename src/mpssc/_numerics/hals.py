"""The inner loops of hierarchical alternating least squares (Cichocki and Phan, 2009).

`factor` and `products` have shape (rank, n_columns), and `gram` has shape (rank, rank).
"""

import numpy as np

from .jit import jit_compile

_TILE_WIDTH = 256


@jit_compile
def compute_error_change(gram: np.ndarray, products: np.ndarray, factor: np.ndarray) -> float:
    """Return ‖X − Uᵀ S‖² − ‖X‖², summed in float64, for gram = U Uᵀ, products = U X and factor = S."""
    predicted = np.dot(gram, factor)
    total = 0.0
    for k in range(len(factor)):
        for j in range(factor.shape[1]):
            total += factor[k, j] * (predicted[k, j] - 2 * products[k, j])
    return total


@jit_compile
def extrapolate_nonnegative(current: np.ndarray, previous: np.ndarray, momentum: float) -> np.ndarray:
    """Overwrite `previous` with max(current + momentum * (current - previous), 0), and return it."""
    coefficient = current.dtype.type(momentum)
    for k in range(len(current)):
        for j in range(current.shape[1]):
            previous[k, j] = max(current[k, j] + coefficient * (current[k, j] - previous[k, j]), current.dtype.type(0))
    return previous


@jit_compile
def run_hals_sweeps(factor: np.ndarray, gram: np.ndarray, products: np.ndarray, n_sweeps: int) -> None:
    """Update each row of `factor` in place, `n_sweeps` times, on tiles of columns that fit in the cache."""
    rank = len(factor)
    zero = factor.dtype.type(0)
    # The loop over rows is unrolled four times, so `tile` and `weights` have three rows and columns of padding.
    tile = np.zeros((rank + 3, _TILE_WIDTH), factor.dtype)
    residual = np.zeros(_TILE_WIDTH, factor.dtype)
    weights = np.zeros((rank, rank + 3), factor.dtype)
    weights[:, :rank] = gram
    min_diagonal = 1e-12 * gram.max()
    for start in range(0, factor.shape[1], _TILE_WIDTH):
        n_columns = min(_TILE_WIDTH, factor.shape[1] - start)
        tile[:rank, :n_columns] = factor[:, start : start + n_columns]
        for _ in range(n_sweeps):
            for k in range(rank):
                if gram[k, k] > min_diagonal:
                    row = tile[k]
                    target = products[k, start : start + n_columns]
                    step_size = factor.dtype.type(1) / gram[k, k]
                    for j in range(n_columns):
                        residual[j] = target[j]
                    for other in range(0, rank, 4):
                        row0 = tile[other]
                        row1 = tile[other + 1]
                        row2 = tile[other + 2]
                        row3 = tile[other + 3]
                        weight0 = weights[k, other]
                        weight1 = weights[k, other + 1]
                        weight2 = weights[k, other + 2]
                        weight3 = weights[k, other + 3]
                        for j in range(n_columns):
                            residual[j] -= weight0 * row0[j] + weight1 * row1[j] + weight2 * row2[j] + weight3 * row3[j]
                    for j in range(n_columns):
                        row[j] = max(row[j] + step_size * residual[j], zero)
        factor[:, start : start + n_columns] = tile[:rank, :n_columns]
