"""Loops over CSR counts for the count model. The expected count is a cell's depth times the gene's fraction."""

import numpy as np
from numba.extending import register_jitable

from .jit import approximate_log, jit_compile

_OVERDISPERSION = 0.01
# With a smaller variance, cells that share one count of a rare gene by chance form a cluster.
_MIN_VARIANCE = 1 / 25


@register_jitable
def compute_count_variance[Mean: (np.float32, np.ndarray)](mean: Mean) -> Mean:
    """Return the negative binomial variance of a count with this `mean`. Callable from NumPy and compiled code."""
    return np.maximum(mean + np.float32(_OVERDISPERSION) * mean * mean, np.float32(_MIN_VARIANCE))


@jit_compile
def accumulate_residual_corrections(
    indptr: np.ndarray,
    genes: np.ndarray,
    counts: np.ndarray,
    depths: np.ndarray,
    gene_fractions: np.ndarray,
    max_squared_residual: np.float32,
    totals: np.ndarray,
) -> None:
    """Add two sums over the stored counts to `totals`, of shape (n_genes, 2).

    Column 0 gets the clipped squared Pearson residual minus that of a zero count. Column 1 counts nonzero values.
    """
    for i in range(len(depths)):
        for entry in range(indptr[i], indptr[i + 1]):
            gene = np.uint32(genes[entry])
            value = counts[entry]
            mean = depths[i] * gene_fractions[gene]
            precision = np.float32(1) / compute_count_variance(mean)
            observed = min((value - mean) * (value - mean) * precision, max_squared_residual)
            at_zero = min(mean * mean * precision, max_squared_residual)
            totals[gene, 0] += observed - at_zero
            totals[gene, 1] += value != 0


@jit_compile
def fill_residuals(
    indptr: np.ndarray,
    genes: np.ndarray,
    counts: np.ndarray,
    output_columns: np.ndarray,
    depths: np.ndarray,
    grid_positions: np.ndarray,
    gene_fractions: np.ndarray,
    expected_logs: np.ndarray,
    max_residual: np.float32,
    median_depth: np.float32,
    out: np.ndarray,
) -> None:
    """Write Pearson residuals to `out[:, 0]` and log residuals to `out[:, 1]`. `out` is (n_cells, 2, n_selected).

    `output_columns` maps each gene to its column of `out`, or to n_selected if it is not selected. `grid_positions`
    has each cell's fractional row index in `expected_logs`, of shape (n_grid_depths, n_selected).
    """
    n_selected = len(gene_fractions)
    row = np.empty(n_selected + 1, np.float32)
    for i in range(len(depths)):
        row[:] = 0
        for entry in range(indptr[i], indptr[i + 1]):
            row[output_columns[np.uint32(genes[entry])]] += counts[entry]
        grid_index = min(int(grid_positions[i]), len(expected_logs) - 2)
        lower = expected_logs[grid_index]
        upper = expected_logs[grid_index + 1]
        upper_weight = grid_positions[i] - np.float32(grid_index)
        pearson_residuals = out[i, 0]
        log_residuals = out[i, 1]
        depth = depths[i]
        scale = median_depth / depths[i]
        for g in range(n_selected):
            mean = depth * gene_fractions[g]
            residual = (row[g] - mean) / np.sqrt(compute_count_variance(mean))
            pearson_residuals[g] = min(max(residual, -max_residual), max_residual)
        for g in range(n_selected):
            log_count = approximate_log(np.float32(1) + scale * row[g])
            log_residuals[g] = log_count - lower[g] - upper_weight * (upper[g] - lower[g])
