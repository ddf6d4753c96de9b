"""Projection on the Fantope {0 ⪯ P ⪯ I, tr P = rank}."""

from typing import NamedTuple

import numpy as np

from .._numerics.arrays import generate_slices
from .._numerics.linalg import compute_eigenpairs, orthonormalize_columns
from .._numerics.parallel import map_threads

# The iterative eigensolver is faster than a full decomposition from this size, and with this many rows per vector.
_MIN_ITERATIVE_SIZE = 400
_MIN_ROWS_PER_VECTOR = 5
_N_EXTRA_VECTORS = 8
_MAX_ITER = 30
_ROWS_PER_TASK = 256


class Spectrum(NamedTuple):
    """A positive semidefinite matrix, as its nonzero eigenvalues (r,) in descending order and eigenvectors (n, r)."""

    values: np.ndarray
    vectors: np.ndarray

    def to_factor(self) -> np.ndarray:
        """Return F, of shape (n, r), such that the matrix is F Fᵀ."""
        return self.vectors * np.sqrt(self.values).astype(self.vectors.dtype)

    def to_matrix(self) -> np.ndarray:
        """Return the matrix, of shape (n, n)."""
        factor = self.to_factor()
        return _multiply_blockwise(factor, factor.T)

    def expand_basis(self, basis: np.ndarray | None) -> Spectrum:
        """Multiply the eigenvectors by `basis`, of shape (n_cells, n). None is the identity."""
        return self if basis is None else Spectrum(self.values, basis @ self.vectors)


def project_to_fantope(matrix: np.ndarray, rank: int) -> Spectrum:
    """Project a symmetric matrix. Eigenvalues that are clipped to 1 keep their original order."""
    return _clip_spectrum(*compute_eigenpairs(matrix), rank)


class FantopeProjector:
    """Projects a sequence of similar (size, size) matrices. For large ones, it warm-starts a partial eigensolver."""

    def __init__(self, rank: int, size: int) -> None:
        self._rank = rank
        self._rng = np.random.default_rng(0)
        self._vectors = np.empty((size, 0), np.float32)
        self._n_vectors = 2 * rank + _N_EXTRA_VECTORS

    def project_approximately(self, matrix: np.ndarray, tol: float) -> Spectrum:
        """Return the projection with a Frobenius error below tol * √rank."""
        return self._project_iteratively(matrix, tol) or self.project_exactly(matrix)

    def project_exactly(self, matrix: np.ndarray) -> Spectrum:
        """Return the projection from a full decomposition, which then initializes the next one."""
        values, self._vectors = compute_eigenpairs(matrix)
        spectrum = _clip_spectrum(values, self._vectors, self._rank)
        self._n_vectors = len(spectrum.values) + _N_EXTRA_VECTORS
        return spectrum

    def _project_iteratively(self, matrix: np.ndarray, tol: float) -> Spectrum | None:
        """Return the projection, or None if a full decomposition is faster or the iteration does not converge."""
        images = None
        for _ in range(_MAX_ITER):
            if len(matrix) < max(_MIN_ITERATIVE_SIZE, _MIN_ROWS_PER_VECTOR * self._n_vectors):
                break
            vectors = self._get_initial_vectors()
            if images is None:
                images = _multiply_blockwise(matrix, vectors)
            values, self._vectors, images = _refine_ritz_pairs(matrix, vectors, images)
            spectrum = _clip_spectrum(values, self._vectors, self._rank)
            n_nonzero = len(spectrum.values)
            # The projection is 1-Lipschitz, so the residuals of the eigenpairs bound its error.
            if np.linalg.norm((images - self._vectors * values)[:, -n_nonzero - 1 :]) < tol * np.sqrt(self._rank):
                if n_nonzero + _N_EXTRA_VECTORS // 2 <= len(values):
                    self._n_vectors = n_nonzero + _N_EXTRA_VECTORS
                    return spectrum
                self._n_vectors *= 2
                images = None
        return None

    def _get_initial_vectors(self) -> np.ndarray:
        """Return the previous leading eigenvectors, extended with random ones if there are too few."""
        size, n_previous = self._vectors.shape
        if n_previous >= self._n_vectors:
            return self._vectors[:, -self._n_vectors :]
        random_vectors = self._rng.standard_normal((size, self._n_vectors - n_previous), np.float32)
        return orthonormalize_columns(np.hstack([self._vectors, random_vectors]))


def _refine_ritz_pairs(matrix: np.ndarray, vectors: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the leading Ritz values, vectors and images in the span of `vectors` and `images = matrix @ vectors`."""
    n_vectors = vectors.shape[1]
    residuals = orthonormalize_columns(images - vectors @ (vectors.T @ images))
    residuals = orthonormalize_columns(residuals - vectors @ (vectors.T @ residuals))  # float32 needs a second pass.
    basis = np.hstack([vectors, residuals])
    images = np.hstack([images, _multiply_blockwise(matrix, residuals)])
    values, rotation = compute_eigenpairs(basis.T @ images)
    return values[-n_vectors:], *map_threads(lambda columns: columns @ rotation[:, -n_vectors:], [basis, images])


def _multiply_blockwise(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    result = np.empty((len(left), right.shape[1]), left.dtype)
    map_threads(lambda rows: np.matmul(left[rows], right, out=result[rows]), generate_slices(len(left), _ROWS_PER_TASK))
    return result


def _clip_spectrum(values: np.ndarray, vectors: np.ndarray, rank: int) -> Spectrum:
    clipped = clip_to_sum(values.astype(np.float64), np.ones(len(values)), rank)
    nonzero_indices = np.flatnonzero(clipped > 0)[::-1]
    return Spectrum(clipped[nonzero_indices], vectors[:, nonzero_indices])


def clip_to_sum(values: np.ndarray, slopes: np.ndarray, total: float) -> np.ndarray:
    """Return clip(values + ν slopes, 0, 1), with ν such that the sum is `total`. Both arrays have shape (n,)."""
    # The sum is piecewise linear in ν, with a breakpoint wherever an entry reaches 0 or 1.
    breakpoints = np.concatenate([-values / slopes, (1 - values) / slopes])
    order = breakpoints.argsort()
    breakpoints = breakpoints[order]
    derivatives = np.concatenate([slopes, -slopes])[order].cumsum()
    sums = np.zeros(len(order))
    sums[1:] = (derivatives[:-1] * (breakpoints[1:] - breakpoints[:-1])).cumsum()
    clipped = np.minimum(values + np.interp(total, sums, breakpoints) * slopes, 1)
    return np.where(clipped > 1e-12, clipped, 0)
