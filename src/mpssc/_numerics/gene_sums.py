"""Per-gene sums over a CSR block of shape (n_cells, n_genes), given as `indptr`, `genes` and its values."""

import numpy as np

from .jit import approximate_negative_exp, jit_compile


@jit_compile
def accumulate_count_moments(
    indptr: np.ndarray, genes: np.ndarray, counts: np.ndarray, depths: np.ndarray, totals: np.ndarray
) -> None:
    """Write each cell's total to `depths`, and add to `totals`, of shape (n_genes, 5).

    The columns are the count, its square, its fraction of the depth, the square of that, and the detections.
    """
    for i in range(len(depths)):
        depths[i] = counts[indptr[i] : indptr[i + 1]].sum()
        scale = 1 / max(depths[i], 1e-30)
        for entry in range(indptr[i], indptr[i + 1]):
            gene = np.uint32(genes[entry])
            value = np.float64(counts[entry])
            totals[gene, 0] += value
            totals[gene, 1] += value * value
            totals[gene, 2] += value * scale
            totals[gene, 3] += (value * scale) ** 2
            totals[gene, 4] += value > 0


@jit_compile
def accumulate_usage_products(
    indptr: np.ndarray, genes: np.ndarray, counts: np.ndarray, depths: np.ndarray, usage: np.ndarray, totals: np.ndarray
) -> None:
    """Add each gene's fraction of the depth times `usage` (n_cells, n_programs) to `totals` (n_genes, n_programs + 1).

    The last column gets the squared fraction times the cell's total usage.
    """
    for i in range(len(usage)):
        scale = 1 / max(depths[i], 1e-30)
        weight = usage[i].sum()
        for entry in range(indptr[i], indptr[i + 1]):
            gene = np.uint32(genes[entry])
            fraction = counts[entry] * scale
            for k in range(usage.shape[1]):
                totals[gene, k] += fraction * usage[i, k]
            totals[gene, usage.shape[1]] += weight * fraction * fraction


@jit_compile
def accumulate_log_moments(
    indptr: np.ndarray, genes: np.ndarray, log_values: np.ndarray, labels: np.ndarray, totals: np.ndarray
) -> None:
    """Add to `totals`, of shape (n_clusters, n_genes, 5).

    The last axis has the log value, its square, the detections, expm1 of the value, and the square of that.
    """
    for i in range(len(labels)):
        cluster_totals = totals[labels[i]]
        for entry in range(indptr[i], indptr[i + 1]):
            gene = np.uint32(genes[entry])
            log_value = np.float64(log_values[entry])
            linear_value = np.float64(1 / approximate_negative_exp(np.abs(log_values[entry])) - 1)
            cluster_totals[gene, 0] += log_value
            cluster_totals[gene, 1] += log_value * log_value
            cluster_totals[gene, 2] += log_value > 0
            cluster_totals[gene, 3] += linear_value
            cluster_totals[gene, 4] += linear_value * linear_value
