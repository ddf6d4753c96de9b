"""The count model: coordinates from raw counts that do not depend on sequencing depth.

Each count is compared in two ways with its expectation under a model in which cells differ only in depth. Pearson
residuals (Lause et al., 2021) emphasize rare markers; residuals of the logarithm emphasize the many genes with small
differences. The principal components of both are combined.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from .._numerics.arrays import Block, generate_slices, order_columns, sample_indices, to_csr
from .._numerics.chunked import ChunkedMatrix
from .._numerics.duplicates import hash_rows
from .._numerics.parallel import map_threads
from .._numerics.residuals import accumulate_residual_corrections, compute_count_variance, fill_residuals
from .projection import MAX_UNREDUCED_FEATURES, N_COMPONENTS, LinearProjection, compute_randomized_svd

DEFAULT_N_GENES = 2000
_MAX_SAMPLE_CELLS = 10_000
_MIN_DETECTIONS = 3
_N_GRID_DEPTHS = 24
_MAX_EXACT_MEAN = 20  # Above this Poisson mean, the expected logarithm is a second-order Taylor approximation.
_ROWS_PER_TASK = 512


@dataclass(frozen=True)
class ResidualTransform:
    """The map from counts to the Pearson and log residuals of the genes at `gene_indices`."""

    gene_indices: np.ndarray
    gene_fractions: np.ndarray  # Each selected gene's fraction of all counts. Shape (n_selected,).
    max_residual: float
    median_depth: float
    grid_log_depths: np.ndarray  # Evenly spaced. Shape (n_grid_depths,).
    expected_logs: np.ndarray  # Shape (n_grid_depths, n_selected).

    @classmethod
    def fit(cls, counts: sparse.csr_array, n_genes: int) -> ResidualTransform:
        """Select the `n_genes` columns of `counts` whose Pearson residuals have the highest variance."""
        depths = _compute_depths(counts)
        gene_fractions = (counts.sum(axis=0, dtype=np.float64) / depths.sum()).astype(np.float32)
        max_residual = float(np.sqrt(len(depths)))
        # The randomized SVD depends on the order of the columns, so that order must not be the user's.
        gene_indices = order_columns(counts)
        gene_indices = gene_indices[gene_fractions[gene_indices] > 0]
        if len(gene_indices) > n_genes:
            variances = _compute_residual_variances(counts, depths, gene_fractions, max_residual)
            gene_indices = gene_indices[np.sort(np.argsort(-variances[gene_indices], kind="stable")[:n_genes])]
        gene_fractions = gene_fractions[gene_indices]
        median_depth = float(np.median(depths))
        grid_log_depths = np.linspace(np.log(depths.min() / 2), np.log(depths.max() * 2), _N_GRID_DEPTHS)
        expected_logs = map_threads(
            lambda depth: _compute_expected_logs(depth * gene_fractions, median_depth / depth), np.exp(grid_log_depths)
        )
        return cls(
            gene_indices,
            gene_fractions,
            max_residual,
            median_depth,
            grid_log_depths,
            np.array(expected_logs, np.float32),
        )

    def transform(self, counts: Block) -> np.ndarray:
        """Return residuals of shape (n_cells, 2 * n_selected), Pearson first. The depth is the total of all genes."""
        counts = to_csr(counts)
        depths = _compute_depths(counts)
        n_selected = len(self.gene_indices)
        output_columns = np.full(counts.shape[1], n_selected, np.uint32)
        output_columns[self.gene_indices] = np.arange(n_selected)
        grid_positions = np.interp(np.log(depths), self.grid_log_depths, np.arange(_N_GRID_DEPTHS)).astype(np.float32)
        residuals = np.empty((len(depths), 2, n_selected), np.float32)
        fill_residuals(
            counts.indptr,
            counts.indices,
            counts.data,
            output_columns,
            depths,
            grid_positions,
            self.gene_fractions,
            self.expected_logs,
            np.float32(self.max_residual),
            np.float32(self.median_depth),
            residuals,
        )
        if n_selected <= MAX_UNREDUCED_FEATURES:
            self._add_dither(counts[:, self.gene_indices].toarray(), depths[:, None], residuals)
        return residuals.reshape(len(depths), -1)

    def _add_dither(self, counts: np.ndarray, depths: np.ndarray, residuals: np.ndarray) -> None:
        """Add uniform noise of ±0.5 counts in place. With few genes, the steps between integers resemble gaps."""
        # The noise is a hash of the cell's counts, so it does not depend on the other cells in the block.
        seeds = np.add.outer(hash_rows(counts), np.arange(residuals[0].size, dtype=np.uint64))
        noise = pd.util.hash_array(seeds.ravel()) / 2**64 - 0.5
        pearson_noise, log_noise = noise.reshape(residuals.shape).swapaxes(0, 1)
        means = depths * self.gene_fractions
        scales = self.median_depth / depths
        residuals[:, 0] = (counts + pearson_noise - means) / np.sqrt(compute_count_variance(means) + 1 / 12)
        residuals[:, 1] += log_noise * np.log1p(scales / (1 + scales * np.maximum(counts - (log_noise < 0), 0)))


@dataclass(frozen=True)
class CountProjection:
    """The map from counts to coordinates."""

    residuals: ResidualTransform
    projection: LinearProjection

    @classmethod
    def fit(cls, counts: ChunkedMatrix, n_genes: int = DEFAULT_N_GENES) -> CountProjection:
        """Fit on a sample of the rows of `counts`, of shape (n_cells, n_all_genes)."""
        rng = np.random.default_rng(0)  # The components must not depend on `random_state`.
        sample = to_csr(counts.load_rows(sample_indices(len(counts), _MAX_SAMPLE_CELLS, rng)))
        residuals = ResidualTransform.fit(sample, n_genes)
        blocks = map_threads(
            lambda rows: residuals.transform(sample[rows]), generate_slices(sample.shape[0], _ROWS_PER_TASK)
        )
        mean = np.sum([block.sum(axis=0) for block in blocks], axis=0) / np.float32(sample.shape[0])
        map_threads(lambda block: np.subtract(block, mean, out=block), blocks)

        n_selected = len(residuals.gene_indices)
        pearson_components, pearson_scores = _fit_scaled_components([block[:, :n_selected] for block in blocks], rng)
        log_components, log_scores = _fit_scaled_components([block[:, n_selected:] for block in blocks], rng)
        joint = LinearProjection.fit(ChunkedMatrix(np.hstack([pearson_scores, log_scores]))).truncate(N_COMPONENTS)
        components = (linalg.block_diag(pearson_components, log_components) @ joint.components).astype(np.float32)
        return cls(residuals, LinearProjection(components, mean @ components + joint.offset))

    def transform(self, counts: ChunkedMatrix) -> np.ndarray:
        """Return coordinates of shape (n_cells, n_components), for `counts` with the same genes as in `fit`."""
        return self.projection.transform(counts.transform_rows(self.residuals.transform))


def log_normalize(counts: Block, target_sum: float = 1e4) -> Block:
    """Return log1p of the counts after scaling each row to `target_sum`. Sparse input stays sparse."""
    scales = target_sum / _compute_depths(counts).astype(np.float64)
    if sparse.issparse(counts):
        return (sparse.diags_array(scales) @ counts).log1p()
    return np.log1p(counts * scales[:, None])


def _compute_depths(counts: Block) -> np.ndarray:
    return np.maximum(counts @ np.ones(counts.shape[1], np.float32), 1).astype(np.float32)


def _fit_scaled_components(blocks: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the components and the scores of centered blocks of rows, scaled to a total variance of 1."""
    components, scores = compute_randomized_svd(blocks, N_COMPONENTS, rng)
    scale = np.sqrt(max(np.square(scores).sum() / len(scores), 1e-30))
    return components / scale, scores / scale


def _compute_residual_variances(
    counts: sparse.csr_array, depths: np.ndarray, gene_fractions: np.ndarray, max_residual: float
) -> np.ndarray:
    """Return each gene's mean squared Pearson residual, or a negative value if it is detected in too few cells.

    The sum for an all-zero gene is approximated on strata of depth, and then corrected at the stored counts.
    """
    strata = np.array_split(np.sort(depths), min(_N_GRID_DEPTHS, len(depths)))
    stratum_sizes = np.array([len(stratum) for stratum in strata])
    means = np.outer([stratum.mean() for stratum in strata], gene_fractions)
    zero_sums = stratum_sizes @ np.minimum(means**2 / compute_count_variance(means), max_residual**2)

    def sum_corrections(rows: slice) -> np.ndarray:
        totals = np.zeros((len(gene_fractions), 2))
        indptr = counts.indptr[rows.start : rows.stop + 1]
        accumulate_residual_corrections(
            indptr, counts.indices, counts.data, depths[rows], gene_fractions, np.float32(max_residual**2), totals
        )
        return totals

    block_totals = map_threads(sum_corrections, generate_slices(len(depths), 4 * _ROWS_PER_TASK))
    corrections, detections = np.sum(block_totals, axis=0).T
    sums = np.where(detections >= _MIN_DETECTIONS, zero_sums + corrections, detections - _MIN_DETECTIONS)
    return sums / len(depths)


def _compute_expected_logs(means: np.ndarray, scale: float) -> np.ndarray:
    """Return E[log(1 + scale X)] for X ~ Poisson(means). It varies with depth, and would dominate the first PC."""
    counts = np.arange(1, 3 * _MAX_EXACT_MEAN)
    clipped_means = np.minimum(means, _MAX_EXACT_MEAN)[:, None]
    probabilities = np.exp(special.xlogy(counts, clipped_means) - clipped_means - special.gammaln(counts + 1))
    exact = probabilities @ np.log1p(scale * counts)
    approximate = np.log1p(scale * means) - scale**2 * means / (2 * (1 + scale * means) ** 2)
    return np.where(means < _MAX_EXACT_MEAN, exact, approximate)
