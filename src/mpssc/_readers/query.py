"""The matrices of a reference and a query for `tl.predict`."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._annotation.shared_genes import ExpressionData, ExpressionPair
from .._numerics.chunked import ChunkedMatrix
from .._preprocessing.value_types import infer_log_base, sample_rows_evenly
from .expression import NamedExpression, iter_count_layers, read_expression, read_log_base, read_value_type
from .genes import list_gene_identifiers, match_genes
from .matrices import check_finite_embedding, has_genes, select_embedding, select_genes
from .selection import CellSelection


def read_expression_pair(
    reference: AnnData,
    reference_cells: CellSelection,
    reference_layer: str | None,
    query: AnnData,
    query_layer: str | None,
    gene_symbols: str | None,
) -> ExpressionPair:
    """Read both objects and match their genes. The query's layer defaults to `reference_layer`."""
    if not (has_genes(reference) and has_genes(query)):
        raise ValueError(
            "With `use_rep=None`, both objects need genes. Pass an embedding that they share as `use_rep`."
        )
    if query_layer is None:
        query_layer = _choose_layer(query, reference_layer)
    reference_data = read_expression(reference, reference_cells, _choose_layer(reference, reference_layer))
    query_data = read_expression(query, CellSelection(query.obs_names), query_layer)
    query_indices = match_query_genes(reference_data.genes.selected_var, query_data.genes.selected_var, gene_symbols)
    return ExpressionPair(_add_scaling(reference, reference_data), _add_scaling(query, query_data), query_indices)


def match_query_genes(reference_var: pd.DataFrame, query_var: pd.DataFrame, gene_symbols: str | None) -> np.ndarray:
    """Return the query's index of each reference gene, or -1. `gene_symbols` is a column of either table or both."""
    has_column = [gene_symbols in var for var in (reference_var, query_var)]
    return match_genes(
        list_gene_identifiers(reference_var, gene_symbols if has_column[0] else None),
        # If neither has the column, this raises the error.
        list_gene_identifiers(query_var, gene_symbols if has_column[1] or not has_column[0] else None),
    )


def _choose_layer(adata: AnnData, preferred: str | None) -> str | None:
    """Return `preferred` if it exists, or else a layer of counts if `X` is scaled or missing and there is no `raw`."""
    if preferred is not None and preferred in adata.layers:
        return preferred
    if adata.raw is None and (
        adata.X is None or read_value_type(select_genes(adata, CellSelection(adata.obs_names))) == "scaled"
    ):
        return next(iter_count_layers(adata), None)
    return None


def _add_scaling(adata: AnnData, expression: NamedExpression) -> ExpressionData:
    var = expression.genes.selected_var
    value_type = expression.values.value_type
    log_base = read_log_base(adata) if value_type == "scaled" else np.e
    if value_type == "log":
        log_base = infer_log_base(sample_rows_evenly(expression.values.matrix))
    return ExpressionData(
        matrix=expression.values.matrix,
        gene_names=var.index,
        value_type=value_type,
        log_base=log_base,
        gene_means=var["mean"].to_numpy() if "mean" in var else None,
        gene_stds=var["std"].to_numpy() if "std" in var else None,
    )


def select_embedding_pair(
    reference: AnnData, reference_cells: CellSelection, query: AnnData, key: str, n_pcs: int | None
) -> tuple[ChunkedMatrix, ChunkedMatrix]:
    """Return `obsm[key]` of the reference and of the query, which must have the same number of columns."""
    query_cells = CellSelection(query.obs_names)
    reference_matrix = select_embedding(reference, key, n_pcs, reference_cells)
    query_matrix = select_embedding(query, key, n_pcs, query_cells)
    check_finite_embedding(reference_matrix, key, reference_cells)
    check_finite_embedding(query_matrix, key, query_cells)
    if reference_matrix.shape[1] != query_matrix.shape[1]:
        raise ValueError(
            f"`use_rep`: obsm[{key!r}] must have the same width in both objects; got {reference_matrix.shape[1]} "
            f"columns in the reference and {query_matrix.shape[1]} in the query."
        )
    return reference_matrix, query_matrix
