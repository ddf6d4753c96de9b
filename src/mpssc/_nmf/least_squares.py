"""Least-squares NMF, X ≈ Uᵀ S, with `usage` U of shape (rank, n_cells) and `spectra` S of shape (rank, n_genes)."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from .._numerics.hals import compute_error_change, extrapolate_nonnegative, run_hals_sweeps

_N_NNLS_SWEEPS = 200
_N_INNER_SWEEPS = 2
_CHECK_INTERVAL = 5
_INITIAL_MOMENTUM = 0.3
_MAX_MOMENTUM = 0.85


class MatrixOperator(NamedTuple):
    """The matrix X (n_cells, n_genes), as the maps S ↦ S Xᵀ and U ↦ U X, and ‖X‖²."""

    multiply_spectra: Callable[[np.ndarray], np.ndarray]
    multiply_usage: Callable[[np.ndarray], np.ndarray]
    squared_norm: float


class LeastSquaresFactors(NamedTuple):
    """The factors, the squared error and the iteration count."""

    usage: np.ndarray
    spectra: np.ndarray
    error: float
    n_iter: int


def factorize_least_squares(
    matrix: MatrixOperator, usage: np.ndarray, spectra: np.ndarray, max_iter: int, tol: float
) -> LeastSquaresFactors:
    """Run HALS until five iterations change the error by less than `tol` times itself. `usage` is overwritten.

    Each factor is updated against the extrapolated value of the other (Ang and Gillis, 2019).
    """
    products = matrix.multiply_usage(usage)
    spectra = spectra * (np.vdot(products, spectra) / np.vdot(usage @ usage.T, spectra @ spectra.T))
    extrapolated_spectra = spectra
    momentum = _INITIAL_MOMENTUM
    error = np.inf
    last_checked_error = np.inf
    for n_iter in count(1):
        previous_usage = usage.copy()
        spectra_gram = extrapolated_spectra @ extrapolated_spectra.T
        run_hals_sweeps(usage, spectra_gram, matrix.multiply_spectra(extrapolated_spectra), _N_INNER_SWEEPS)
        extrapolated_usage = extrapolate_nonnegative(usage, previous_usage, momentum)

        previous_spectra = spectra.copy()
        usage_gram = extrapolated_usage @ extrapolated_usage.T
        products = matrix.multiply_usage(extrapolated_usage)
        run_hals_sweeps(spectra, usage_gram, products, _N_INNER_SWEEPS)
        previous_error = error
        error = matrix.squared_norm + compute_error_change(usage_gram, products, spectra)
        momentum = min(1.2 * momentum + 0.01, _MAX_MOMENTUM) if error <= previous_error else momentum / 3
        extrapolated_spectra = extrapolate_nonnegative(spectra, previous_spectra, momentum)

        if n_iter % _CHECK_INTERVAL == 0:
            if abs(last_checked_error - error) <= tol * error + 1e-7 * matrix.squared_norm:
                break
            last_checked_error = error
            # The scale of a redundant factor would otherwise drift until it overflows.
            norms = np.linalg.norm(spectra, axis=1, keepdims=True)
            norms[norms == 0] = 1
            spectra = spectra / norms
            extrapolated_spectra = extrapolated_spectra / norms
            usage = usage * norms
        if n_iter == max_iter:
            break
    return LeastSquaresFactors(extrapolated_usage, spectra, max(error, 0), n_iter)


def solve_nnls(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Return the non-negative least-squares U (rank, n_columns), for `gram` = S Sᵀ and `products` = S Xᵀ."""
    products = np.ascontiguousarray(products, np.float32)
    solution = np.maximum(np.linalg.pinv(gram, 1e-6, hermitian=True).astype(np.float32) @ products, 0)
    run_hals_sweeps(solution, gram.astype(np.float32), products, _N_NNLS_SWEEPS)
    return solution
