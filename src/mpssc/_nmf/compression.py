"""A small matrix with nearly the same non-negative factors as a large one, shared by all random starts.

Programs lie in the span of the leading singular vectors, so the others are dropped. Cells with the same direction
contribute to the squared error like one cell of larger norm, so they are pooled.
"""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import normalize_rows
from .._numerics.kmeans import fit_approximate_kmeans
from .._numerics.labels import relabel_consecutively, sum_by_label
from .._numerics.nearest import find_nearest_index
from .._preprocessing.projection import compute_randomized_svd
from .least_squares import MatrixOperator

_N_POOLS = 2000
_N_POWER_ITERATIONS = 6  # The singular values of weak programs are close to those of the noise.
_N_EXTRA_DIMENSIONS = 40


@dataclass(frozen=True)
class CompressedMatrix:
    """The matrix `cell_scores.T @ gene_components`, with shapes (n_dims, n_pools) and (n_dims, n_genes)."""

    cell_scores: np.ndarray
    gene_components: np.ndarray

    @classmethod
    def from_blocks(cls, blocks: list[np.ndarray], max_programs: int) -> CompressedMatrix:
        """Compress dense blocks of shape (n_block_cells, n_genes)."""
        rng = np.random.default_rng(0)  # `random_state` seeds only the starts.
        components, scores = compute_randomized_svd(
            blocks, max_programs + _N_EXTRA_DIMENSIONS, rng, _N_POWER_ITERATIONS
        )
        if len(scores) > 2 * _N_POOLS:
            norms = np.linalg.norm(scores, axis=1)
            directions = normalize_rows(scores[:, : max_programs + 5])
            pools = relabel_consecutively(
                find_nearest_index(directions, fit_approximate_kmeans(directions, _N_POOLS, rng))
            )
            pool_norms = np.sqrt(np.maximum(np.bincount(pools, norms**2), 1e-30))
            scores = sum_by_label(scores * norms[:, None], pools) / pool_norms[:, None]
        return cls(np.ascontiguousarray(scores.T, np.float32), np.ascontiguousarray(components.T, np.float32))

    def to_operator(self, n_programs: int) -> MatrixOperator:
        """Return the matrix, truncated to the dimensions that `n_programs` need."""
        # dask can deserialize to unaligned memory, on which NumPy's products round differently.
        scores = np.require(self.cell_scores[: n_programs + _N_EXTRA_DIMENSIONS], requirements="A")
        components = np.require(self.gene_components[: n_programs + _N_EXTRA_DIMENSIONS], requirements="A")
        return MatrixOperator(
            multiply_spectra=lambda spectra: spectra @ components.T @ scores,
            multiply_usage=lambda usage: usage @ scores.T @ components,
            squared_norm=float(np.square(scores, dtype=np.float64).sum()),
        )
