"""The genes of each group of a column of labels, from a stored factorization or from the expression."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._evaluation.markers import ClusterGeneStatistics
from .._labeling.labeling import Groups
from .._nmf.measures import rank_genes_by_specificity
from .._numerics.labels import compute_contingency, subsample_per_label
from .._readers.columns import read_groups
from .._readers.expression import read_expression
from .._readers.selection import CellSelection
from .nmf import StoredNmf
from .provenance import find_source_result

_MAX_CELLS_PER_GROUP = 2000


def read_signatures(
    adata: AnnData, groupby: str, rows: np.ndarray, n_genes: int, gene_symbols: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table of each `gene` and the code of its `group`, and their log-scale values (n_rows, n_table_rows)."""
    groups = read_groups(adata, groupby)
    source = find_source_result(adata, groupby)
    layer = source.layer if source and source.layer in adata.layers else None
    use_raw = True if isinstance(source, StoredNmf) and source.record.params.use_raw else None
    expression = read_expression(
        adata, CellSelection(adata.obs_names), layer, use_raw=use_raw, gene_symbols=gene_symbols
    )
    values = expression.sum_duplicate_genes()
    if isinstance(source, StoredNmf) and len(groups.names) in source.record.stored_n_clusters:
        table = _list_factor_genes(source, groups, expression.symbols, n_genes, gene_symbols)
    else:
        sample_rows = subsample_per_label(groups.codes, _MAX_CELLS_PER_GROUP)
        statistics = ClusterGeneStatistics.from_expression(values.select_rows(sample_rows), groups.codes[sample_rows])
        table = statistics.find_signature_genes(n_genes)
    if table.empty:
        raise ValueError(f"`groupby`: no gene is higher in any group of obs[{groupby!r}] than in the others.")
    log_values = values.to_log_scale().select_rows(rows).load_dense_columns(table["gene"].to_numpy())
    return table.assign(gene=expression.symbols[table["gene"]]), log_values


def _list_factor_genes(
    result: StoredNmf, groups: Groups, symbols: pd.Index, n_genes: int, gene_symbols: str | None
) -> pd.DataFrame:
    """Return each factor's genes, as indices into `symbols`, with the group in which that factor is the largest."""
    rank = len(groups.names)
    table = rank_genes_by_specificity(result.read_loadings(rank, gene_symbols), n_genes)
    first_indices = pd.Series(np.arange(len(symbols)), symbols).groupby(level=0).first()
    table = table[table["gene"].isin(first_indices.index)]
    factors = result.read_usage(rank).argmax(axis=1)
    group_by_factor = compute_contingency(factors, groups.codes[result.rows] + 1)[:, 1:].argmax(axis=1)
    table = table[table["factor"].astype(int).isin(factors)]
    return pd.DataFrame(
        {"group": group_by_factor[table["factor"].astype(int)], "gene": first_indices[table["gene"]].to_numpy()}
    )
