"""Full matrices of pairwise distances."""

import numpy as np

from .jit import jit_compile


def compute_squared_distances(points: np.ndarray) -> np.ndarray:
    """Return the float64 squared Euclidean distances between the rows of `points`. Shape (n_points, n_points)."""
    points = np.ascontiguousarray(points, np.float64)
    matrix = points @ points.T
    _convert_gram_to_distances(matrix, matrix.diagonal().copy())
    return matrix


@jit_compile
def _convert_gram_to_distances(gram: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(norms)):
        for j in range(len(norms)):
            # Ordering the two norms keeps the result exactly symmetric, however the compiler reorders the sum.
            gram[i, j] = max(max(norms[i], norms[j]) - 2 * gram[i, j] + min(norms[i], norms[j]), 0)


@jit_compile
def extract_submatrix(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `matrix[np.ix_(indices, indices)]` in float64, without holding the GIL."""
    submatrix = np.empty((len(indices), len(indices)))
    for i in range(len(indices)):
        row = matrix[indices[i]]
        for j in range(len(indices)):
            submatrix[i, j] = row[np.uint64(indices[j])]
    return submatrix
