"""The sample of cell pairs on which the penalties are evaluated, and the weights ω of the L1 penalty."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from .._kernels.interface import Kernels

_N_PENALTY_NEIGHBORS = 10
_NEIGHBOR_PENALTY_WEIGHT = 0.01


@dataclass(frozen=True)
class PenaltySample:
    """The cells on whose pairs the penalties of P = B S Bᵀ are evaluated.

    `basis_rows` has their rows of B, of shape (n_sampled, basis_size), or is None for B = I. `fraction` is n_sampled
    over the number of cells.
    """

    basis_rows: np.ndarray | None = None
    fraction: float = 1.0

    def expand_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Return the sampled rows of B @ matrix."""
        return matrix if self.basis_rows is None else self.basis_rows @ matrix

    def expand_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Return the sampled block of B @ matrix @ Bᵀ. Shape (n_sampled, n_sampled)."""
        return matrix if self.basis_rows is None else self.basis_rows @ matrix @ self.basis_rows.T

    def reduce_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Apply the adjoint of `expand_matrix`. Shape (basis_size, basis_size)."""
        return matrix if self.basis_rows is None else self.basis_rows.T @ matrix @ self.basis_rows

    def compute_squared_norm(self) -> float:
        """Return the squared operator norm of `expand_matrix`."""
        return 1.0 if self.basis_rows is None else float(linalg.eigvalsh(self.basis_rows.T @ self.basis_rows)[-1]) ** 2


def find_penalty_neighbors(mean_kernel: np.ndarray) -> np.ndarray:
    """Return the columns of each row's 2nd to 11th largest entries, in descending order. Shape (n_cells, 10)."""
    n_largest = min(_N_PENALTY_NEIGHBORS + 1, len(mean_kernel))
    columns = np.argpartition(-mean_kernel, n_largest - 1, axis=1)[:, :n_largest]
    order = np.argsort(-np.take_along_axis(mean_kernel, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)[:, 1:]


def compute_penalty_weights(mean_kernel: np.ndarray) -> np.ndarray:
    """Return the symmetrized ω, which is reduced between neighbors. Shape (n_cells, n_cells)."""
    omega = np.ones_like(mean_kernel)
    np.put_along_axis(omega, find_penalty_neighbors(mean_kernel), _NEIGHBOR_PENALTY_WEIGHT, axis=1)
    return (omega + omega.T) / 2


def compute_sampled_penalty_weights(kernels: Kernels, cells: np.ndarray, *, discount_neighbors: bool) -> np.ndarray:
    """Return ω on the pairs of `cells`, each multiplied by the number of pairs that it represents."""
    fraction = len(cells) / kernels.n_cells
    if discount_neighbors:
        omega = compute_penalty_weights(kernels.compute_mean_block(cells))
    else:
        omega = np.ones((len(cells), len(cells)), np.float32)
    omega /= fraction**2
    omega.flat[:: len(omega) + 1] *= fraction
    return omega
