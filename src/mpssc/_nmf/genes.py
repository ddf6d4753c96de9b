"""The selection of genes for programs, and the scores of all genes, as in cNMF (Kotliar et al., 2019).

A gene's fraction in a cell is its count over the cell's depth.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._numerics.arrays import compute_inverse_sqrt
from .._numerics.chunked import ChunkedMatrix
from .._numerics.gene_sums import accumulate_count_moments, accumulate_usage_products
from .least_squares import solve_nnls

_MIN_DETECTIONS = 10
_N_HIGHEST_GENES = 20


class GeneMoments(NamedTuple):
    """Each cell's depth (n_cells,), and statistics of shape (n_genes,) from one pass over the counts."""

    depths: np.ndarray
    count_stds: np.ndarray
    fraction_means: np.ndarray
    fraction_variances: np.ndarray
    detections: np.ndarray

    @classmethod
    def from_counts(cls, counts: ChunkedMatrix) -> GeneMoments:
        """Read `counts`, of shape (n_cells, n_genes)."""
        depths = np.zeros(len(counts))

        def add_block(rows: slice, block: sparse.csr_array, totals: np.ndarray) -> None:
            accumulate_count_moments(block.indptr, block.indices, block.data, depths[rows], totals)

        means = counts.accumulate_blocks((counts.shape[1], 5), add_block, "Reading genes").T / len(counts)
        count_means, count_squares, fraction_means, fraction_squares, detection_rates = means
        return cls(
            depths=depths,
            count_stds=np.sqrt(np.maximum(count_squares - count_means**2, 0)),
            fraction_means=fraction_means,
            fraction_variances=np.maximum(fraction_squares - fraction_means**2, 0),
            detections=detection_rates * len(counts),
        )

    def select_genes(self, n_genes: int, allowed_indices: np.ndarray | None) -> np.ndarray:
        """Return the indices of the `n_genes` most overdispersed genes, or else all `allowed_indices` that vary."""
        is_detected = self.detections >= min(_MIN_DETECTIONS, self.detections.max() / 10)
        usable = np.flatnonzero(is_detected & (self.fraction_variances > 0) & (self.count_stds > 0))
        # The random starts depend on the order of the genes, so that order must not be the user's.
        usable = usable[np.argsort(self.fraction_means[usable], kind="stable")]
        if allowed_indices is not None:
            return usable[np.isin(usable, allowed_indices)]
        if len(usable) <= n_genes:
            return usable
        means = self.fraction_means[usable]
        fano_factors = self.fraction_variances[usable] / means
        # The expected Fano factor is a constant from sampling, plus the mean times the smallest squared coefficient of
        # variation among the highest genes.
        slope = (fano_factors / means)[np.argsort(-means)[:_N_HIGHEST_GENES]].min()
        is_typical = _mask_central_ranks(means) & _mask_central_ranks(fano_factors)
        overdispersion = fano_factors / (slope * means + np.median(fano_factors[is_typical]))
        return usable[np.sort(np.argsort(-overdispersion, kind="stable")[:n_genes])]


def _mask_central_ranks(values: np.ndarray) -> np.ndarray:
    """Return a mask of the values between the 10th and the 90th percentile."""
    return abs(values.argsort().argsort() / len(values) - 0.5) < 0.4


class GeneRegression(NamedTuple):
    """The sufficient statistics of a weighted regression of each gene's fraction on the usage.

    A fraction has a sampling variance inverse to the depth, and a biological variance that is assumed to equal the
    sampling variance at the median depth. Cells are weighted by the inverse of the sum.
    """

    usage_gram: np.ndarray  # Shape (n_programs, n_programs).
    cross_products: np.ndarray  # Shape (n_genes, n_programs).
    mean_squares: np.ndarray  # Shape (n_genes,).

    @classmethod
    def from_counts(cls, counts: ChunkedMatrix, depths: np.ndarray, usage: np.ndarray) -> GeneRegression:
        """Read `counts` (n_cells, n_genes), for `usage` (n_cells, n_programs) with rows that sum to 1."""
        weights = depths / (depths + np.median(depths[depths > 0]))
        weighted_usage = usage * (weights / weights.sum())[:, None]

        def add_block(rows: slice, block: sparse.csr_array, totals: np.ndarray) -> None:
            accumulate_usage_products(
                block.indptr, block.indices, block.data, depths[rows], weighted_usage[rows], totals
            )

        totals = counts.accumulate_blocks((counts.shape[1], usage.shape[1] + 1), add_block, "Scoring genes")
        return cls(weighted_usage.T @ usage, totals[:, :-1], totals[:, -1])

    def fit_spectra(self) -> np.ndarray:
        """Return the non-negative least-squares coefficients. Shape (n_genes, n_programs)."""
        return solve_nnls(self.usage_gram, self.cross_products.T).T

    def compute_scores(self) -> np.ndarray:
        """Return the least-squares coefficients of the standardized fractions. Shape (n_genes, n_programs)."""
        # These row sums are means because each cell's usage sums to 1.
        gene_means = self.cross_products.sum(axis=1)
        usage_means = self.usage_gram.sum(axis=1)
        centered_products = self.cross_products - np.outer(gene_means, usage_means)
        coefficients = centered_products @ np.linalg.pinv(self.usage_gram, hermitian=True)
        return coefficients * compute_inverse_sqrt(self.mean_squares - gene_means**2)[:, None]
