"""Frobenius inner products of float32 matrices, accumulated in float64."""

import numpy as np

from .._numerics.arrays import generate_slices
from .._numerics.parallel import map_threads

_ROWS_PER_TASK = 128


def compute_inner_product(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Frobenius inner product of two matrices of the same shape."""
    return float(np.einsum("ij,ij->i", first, second).sum(dtype=np.float64))


def compute_relative_difference(first: np.ndarray, second: np.ndarray) -> float:
    """Return ‖first − second‖ / ‖first‖."""

    def sum_squares(rows: slice) -> tuple[float, float]:
        difference = first[rows] - second[rows]
        return compute_inner_product(difference, difference), compute_inner_product(first[rows], first[rows])

    numerator, denominator = np.sum(map_threads(sum_squares, generate_slices(len(first), _ROWS_PER_TASK)), axis=0)
    return float(np.sqrt(numerator / (denominator or 1)))
