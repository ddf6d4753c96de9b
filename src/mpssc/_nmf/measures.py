"""The statistics that R NMF reports for one factorization.

`loadings` is W, of shape (n_genes, rank), and `usage` is Hᵀ, of shape (n_cells, rank).
"""

import numpy as np
import pandas as pd
from scipy.special import xlogy

from .._numerics.arrays import Block, get_stored_values
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import relabel_consecutively
from .._numerics.silhouette import compute_silhouettes
from .._preprocessing.row_metrics import standardize_rows


def compute_fit_measures(values: Block, loadings: np.ndarray, usage: np.ndarray) -> dict[str, float]:
    """Return the residuals, the sparseness and the silhouettes for `values` (n_cells, n_genes), without forming WH."""

    def sum_block(rows: slice, block: Block) -> tuple[float, float]:
        block = block.astype(np.float64)
        return np.square(get_stored_values(block)).sum(), np.sum((block @ loadings) * usage[rows])

    sum_of_squares, cross_product = np.sum(ChunkedMatrix(values).map_blocks(sum_block), axis=0)
    rss = max(sum_of_squares - 2 * cross_product + np.sum((loadings.T @ loadings) * (usage.T @ usage)), 0)
    return {
        "rss": rss,
        "evar": 1 - rss / sum_of_squares,
        "sparseness_basis": compute_sparseness(loadings.T),
        "sparseness_coef": compute_sparseness(usage),
        "silhouette_coef": compute_profile_silhouette(usage),
        "silhouette_basis": compute_profile_silhouette(loadings),
    }


def compute_sparseness(vectors: np.ndarray) -> float:
    """Return Hoyer's sparseness, averaged over the nonzero rows of `vectors`."""
    vectors = vectors[vectors.any(axis=1)]
    max_ratio = np.sqrt(vectors.shape[1])
    return float(np.mean((max_ratio - vectors.sum(axis=1) / np.linalg.norm(vectors, axis=1)) / (max_ratio - 1 or 1)))


def compute_profile_silhouette(profiles: np.ndarray) -> float:
    """Return the mean silhouette on 1 − Pearson's r between the rows, each labeled by its largest column."""
    profiles = profiles[np.ptp(profiles, axis=1) > 0]
    if len(profiles) == 0:
        return 0.0
    labels = relabel_consecutively(profiles.argmax(axis=1))
    directions = standardize_rows(profiles, "pearson")
    one_hot = np.eye(labels.max() + 1)[labels]
    sizes = one_hot.sum(axis=0)
    mean_distances = (sizes - directions @ (directions.T @ one_hot)) / np.maximum(sizes - one_hot, 1)
    return float(compute_silhouettes(mean_distances, labels).mean())


def compute_membership_scores(usage: np.ndarray) -> np.ndarray:
    """Return the largest factor's fraction of each cell's usage. Shape (n_cells,)."""
    totals = usage.sum(axis=1)
    return usage.max(axis=1) / np.where(totals > 0, totals, 1)


def compute_gene_specificity(loadings: np.ndarray) -> np.ndarray:
    """Return Kim and Park's score, from 0 for equal loadings to 1 for a single factor. Shape (n_genes,)."""
    rank = loadings.shape[1]
    totals = loadings.sum(axis=1, keepdims=True)
    proportions = np.divide(loadings, totals, out=np.full(loadings.shape, 1 / rank), where=totals > 0)
    return 1 + xlogy(proportions, proportions).sum(axis=1) / np.log(max(rank, 2))


def rank_genes_by_specificity(loadings: pd.DataFrame, n_genes: int) -> pd.DataFrame:
    """Tabulate each factor's most specific genes, among those with above-average loadings.

    Genes with small loadings are excluded because they are often specific by chance.
    """
    values = loadings.to_numpy(np.float64)
    factors = values.argmax(axis=1)
    max_loadings = values.max(axis=1)
    table = pd.DataFrame(
        {"factor": factors, "gene": loadings.index, "score": compute_gene_specificity(values), "loading": max_loadings}
    )
    mean_loadings = values.sum(axis=0) / max(np.count_nonzero(max_loadings), 1)
    table = table[(max_loadings >= mean_loadings[factors]) & (max_loadings > 0)]
    table = table.sort_values(["factor", "score", "loading"], ascending=[True, False, False])
    return table.groupby("factor").head(n_genes).astype({"factor": str}).reset_index(drop=True)


def rank_genes_by_score(scores: pd.DataFrame, loadings: pd.DataFrame, n_genes: int) -> pd.DataFrame:
    """Return the table of `rank_genes_by_specificity` for given `scores`, of shape (n_genes, rank)."""
    top_genes = np.argsort(-scores.to_numpy(), axis=0, kind="stable")[:n_genes].T
    gene_indices = top_genes.ravel()
    factor_indices = np.repeat(np.arange(len(top_genes)), top_genes.shape[1])
    columns = {
        "factor": scores.columns[factor_indices],
        "gene": scores.index[gene_indices],
        "score": scores.to_numpy()[gene_indices, factor_indices],
        "loading": loadings.to_numpy()[gene_indices, factor_indices],
    }
    return pd.DataFrame(columns)
