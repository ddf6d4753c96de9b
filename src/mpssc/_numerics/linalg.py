"""LAPACK through numba. SciPy's wrappers hold the GIL, which would serialize the resamples that run on threads."""

import numpy as np

from .jit import jit_compile


def compute_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending eigenvalues (n,) and the eigenvectors (n, n) of a symmetric matrix, in its dtype."""
    return _call_eigh(np.ascontiguousarray(matrix))


@jit_compile
def _call_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.eigh(matrix)


def orthonormalize_columns(matrix: np.ndarray) -> np.ndarray:
    """Return a float32 orthonormal basis of the column space, by Cholesky QR. The shape is that of `matrix`.

    The error is float32's epsilon times the condition number. Only the Gram matrix, whose condition number is the
    square of that, needs float64.
    """
    matrix64 = matrix.astype(np.float64)
    return np.matmul(matrix, _invert_cholesky_factor(matrix64.T @ matrix64), dtype=np.float32)


@jit_compile
def _invert_cholesky_factor(gram: np.ndarray) -> np.ndarray:
    # With this jitter, a linearly dependent column gets a small norm and the factorization does not fail.
    for k in range(len(gram)):
        gram[k, k] = gram[k, k] * (1 + 1e-12) + 1e-300
    return np.linalg.inv(np.linalg.cholesky(gram)).T
