"""The input of the quality assessment: the genes, and any quality-control columns in `obs`."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._evaluation.quality import QualityInput
from .._numerics.labels import subsample_per_label
from .expression import iter_count_layers, read_expression
from .genes import mask_mitochondrial_genes
from .matrices import has_genes
from .selection import CellSelection

_MAX_CELLS_PER_CLUSTER = 2000
# The columns that scanpy and Seurat write for each metric, with the factor that converts a percentage to a fraction.
_METRIC_COLUMNS: dict[str, dict[str, float]] = {
    "depth": {"total_counts": 1, "n_counts": 1, "nCount_RNA": 1},
    "mito_share": {"pct_counts_mt": 0.01, "pct_counts_mito": 0.01, "percent.mt": 0.01, "percent_mito": 1},
    "doublet_share": {"predicted_doublet": 1},
}


QUALITY_COLUMNS = [column for factors in _METRIC_COLUMNS.values() for column in factors]


def read_quality_input(adata: AnnData, codes: np.ndarray, gene_symbols: str | None) -> QualityInput:
    """Read at most 2,000 cells of each cluster in `codes`, of shape (n_cells,)."""
    rows = subsample_per_label(codes, _MAX_CELLS_PER_CLUSTER)
    recorded_metrics = _read_recorded_metrics(adata, rows)
    if not has_genes(adata):
        return QualityInput(codes[rows], None, pd.Index([], dtype=str), np.zeros(0, bool), recorded_metrics)
    has_more_raw_genes = adata.raw is not None and adata.raw.n_vars > adata.n_vars
    layer = None if has_more_raw_genes else next(iter_count_layers(adata), None)
    expression = read_expression(adata, CellSelection.from_rows(adata, rows), layer, gene_symbols=gene_symbols)
    is_mitochondrial = mask_mitochondrial_genes(expression.genes.selected_var, expression.symbols)
    values = expression.sum_duplicate_genes()
    return QualityInput(codes[rows], values, expression.symbols, is_mitochondrial, recorded_metrics)


def _read_recorded_metrics(adata: AnnData, rows: np.ndarray) -> dict[str, np.ndarray]:
    metrics = {}
    for metric, factors in _METRIC_COLUMNS.items():
        if column := next((column for column in factors if column in adata.obs), None):
            values = pd.to_numeric(adata.obs[column].iloc[rows].astype(object), errors="coerce")
            metrics[metric] = factors[column] * values.to_numpy(np.float64, na_value=np.nan)
    if "mito_share" in metrics and (metrics["mito_share"] > 1).any():  # "percent_mito" may also be a percentage.
        metrics["mito_share"] /= 100
    return metrics
