"""Anchor kernels in the basis B of their leading eigenvectors, where steps 2 and 3 are small problems."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .._numerics.arrays import compute_inverse_sqrt, generate_slices
from .._numerics.linalg import compute_eigenpairs, orthonormalize_columns
from .._numerics.low_rank import PANEL_WIDTH, LowRankKernel
from .._numerics.parallel import map_threads
from .anchors import AnchorLinks
from .pooling import pool_kernels

_MAX_FILTER_DEGREE = 12
_N_FILTER_ROUNDS = 3
_LOOSE_TOL = 1e-2  # From this solver tolerance on, the last filter round makes no difference and is skipped.
_MAX_DIRECT_CELLS = 300


class ReducedKernels:
    """The matrices Bᵀ G B, where B has the leading `basis_size` eigenvectors of the prior-weighted mean kernel."""

    def __init__(
        self, links: Sequence[AnchorLinks], prior: np.ndarray, basis_size: int, tol: float, rng: np.random.Generator
    ) -> None:
        self.prior = prior
        self._mean_kernel = pool_kernels(links, prior)
        basis = compute_leading_basis(self._mean_kernel, basis_size, rng, tol)
        self.basis: np.ndarray | None = basis
        self.n_cells = len(basis)
        self.matrices = np.concatenate(map_threads(partial(_reduce_view, basis=basis), links))

    def compute_mean_block(self, cells: np.ndarray) -> np.ndarray:
        """Return the prior-weighted mean of the kernels between `cells`."""
        return self._mean_kernel.select_rows(cells).to_dense()

    def compute_weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        """Return Σ w Bᵀ G B. Shape (basis_size, basis_size)."""
        return np.einsum("l,lij->ij", weights.astype(np.float32), self.matrices)

    def compute_alignments(self, target: np.ndarray) -> np.ndarray:
        """Return ⟨Bᵀ G B, target⟩ for each kernel. Shape (n_kernels,)."""
        return (self.matrices.reshape(len(self.matrices), -1) @ target.ravel()).astype(np.float64)


def _reduce_view(links: AnchorLinks, basis: np.ndarray) -> list[np.ndarray]:
    matrices = []
    for memberships, scales in zip(links.compute_memberships(), compute_inverse_sqrt(links.column_sums), strict=True):
        projected = LowRankKernel(links.indices, memberships, links.n_anchors).rmatmat(basis) * scales[:, None]
        matrices.append(projected.T @ projected)
    return matrices


def compute_leading_basis(
    kernel: LowRankKernel, basis_size: int, rng: np.random.Generator, tol: float = 0
) -> np.ndarray:
    """Approximate the leading eigenvectors of `kernel`, as orthonormal columns of shape (n_cells, <= basis_size).

    This is Chebyshev-filtered subspace iteration. Unlike Lanczos, it finds the whole eigenspace of a repeated
    eigenvalue, and each connected component adds an eigenvalue of 1.
    """
    if len(kernel) <= max(_MAX_DIRECT_CELLS, 2 * basis_size):
        _, vectors = compute_eigenpairs(kernel.to_dense())
        return vectors[:, ::-1][:, :basis_size].copy()
    # Oversample by a fifth, and round up to whole panels, even if that exceeds the number of anchors.
    n_columns = -(-basis_size * 6 // (5 * PANEL_WIDTH)) * PANEL_WIDTH
    subspace = rng.random((max(kernel.n_anchors, n_columns), n_columns), np.float32) - np.float32(0.5)
    for round_index in range(_N_FILTER_ROUNDS if tol < _LOOSE_TOL else _N_FILTER_ROUNDS - 1):
        cutoff = float(np.clip(_estimate_min_eigenvalue(kernel, subspace) if round_index else 0, 0.3, 0.98))
        # Limit the filter's gain at 1 to 1e4, so that float32 still resolves the other components.
        degree = min(_MAX_FILTER_DEGREE, int(np.arccosh(1e4) / np.arccosh(2 / cutoff - 1)))
        filtered = _map_panels(partial(kernel.apply_chebyshev, cutoff=cutoff, degree=degree), subspace)
        subspace = orthonormalize_columns(filtered)
    eigenvalues, rotation = compute_eigenpairs(subspace.T @ _map_panels(kernel.apply_gram, subspace))
    selected = np.flatnonzero(eigenvalues > 1e-4)[::-1][:basis_size]
    return kernel.matmat(subspace @ (rotation[:, selected] / np.sqrt(eigenvalues[selected])))


def _estimate_min_eigenvalue(kernel: LowRankKernel, subspace: np.ndarray) -> float:
    """Return the smallest Rayleigh quotient of the last panel, where ordered orthogonalization leaves the smallest."""
    panel = subspace[:, -PANEL_WIDTH:]
    return np.einsum("ij,ij->j", panel, kernel.apply_gram(panel)).min()


def _map_panels(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    panels = [matrix[:, columns] for columns in generate_slices(matrix.shape[1], PANEL_WIDTH)]
    return np.hstack(map_threads(function, panels))
