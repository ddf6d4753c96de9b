"""The interface through which the solver uses dense and anchor kernels."""

from typing import Protocol

import numpy as np


class Kernels(Protocol):
    """Kernels G, as matrices in an orthonormal `basis` of shape (n_cells, basis_size). None is the identity."""

    prior: np.ndarray
    basis: np.ndarray | None
    n_cells: int

    def compute_weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        """Return Σ w G in the basis. Shape (basis_size, basis_size)."""

    def compute_alignments(self, target: np.ndarray) -> np.ndarray:
        """Return ⟨G, P⟩ for each kernel, where `target` is P in the basis. Shape (n_kernels,)."""

    def compute_mean_block(self, cells: np.ndarray) -> np.ndarray:
        """Return the prior-weighted mean of the kernels between `cells`. Shape (len(cells), len(cells))."""
