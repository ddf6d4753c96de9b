"""Read an expression matrix, and decide the type of its values. scanpy's records take precedence over inference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._numerics.arrays import Block, to_dense
from .._preprocessing.expression import Expression
from .._preprocessing.gene_ranking import find_top_genes
from .._preprocessing.value_types import VALUE_TYPE_DESCRIPTIONS, ValueType, infer_value_type, sample_rows_evenly
from .._validation import check_integer
from .genes import read_gene_symbols
from .matrices import GeneSelection, list_layers, select_genes
from .selection import CellSelection

_N_SCALING_PROBE_GENES = 20
_MAX_LOG_STD_ERROR = 0.3  # The largest |log(std)| of a scaled gene, which clipping and subsetting move away from 0.


@dataclass(frozen=True)
class NamedExpression:
    """The values of the selected `genes`, and their `symbols` (n_genes,)."""

    genes: GeneSelection
    values: Expression
    symbols: pd.Index

    def sum_duplicate_genes(self) -> Expression:
        """Return the values with all copies of a symbol summed in the first one. The others are zero."""
        if self.symbols.is_unique:
            return self.values
        codes, _ = pd.factorize(self.symbols)
        _, first_indices = np.unique(codes, return_index=True)
        return self.values.sum_columns(first_indices[codes])


def read_value_type(genes: GeneSelection) -> ValueType:
    """Return the type of the values. Every tool decides it here."""
    sample = sample_rows_evenly(genes.matrix)
    value_type = infer_value_type(sample)
    return "scaled" if value_type != "scaled" and _has_recorded_scaling(sample, genes.selected_var) else value_type


def _has_recorded_scaling(sample: Block, var: pd.DataFrame) -> bool:
    """Test whether these are the values that `sc.pp.scale` has scaled. It records its statistics, but not the layer."""
    if not {"mean", "std"} <= set(var.select_dtypes("number")):
        return False
    probes = np.argsort(-var["mean"].to_numpy(), kind="stable")[:_N_SCALING_PROBE_GENES]
    stds = np.maximum(to_dense(sample[:, probes]).std(axis=0), 1e-30)
    error_if_scaled = np.median(np.abs(np.log(stds)))
    error_if_unscaled = np.median(np.abs(np.log(stds / np.maximum(var["std"].to_numpy()[probes], 1e-30))))
    is_integer = (to_dense(sample[:, probes]) % 1 == 0).all()
    return bool(not is_integer and error_if_scaled < min(error_if_unscaled, _MAX_LOG_STD_ERROR))


def read_log_base(adata: AnnData) -> float:
    """Return the base that `sc.pp.log1p` has recorded, or e."""
    return float(adata.uns.get("log1p", {}).get("base") or np.e)


def read_expression(
    adata: AnnData,
    cells: CellSelection,
    layer: str | None = None,
    *,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
) -> NamedExpression:
    """Read the finite values of all genes. By default, `raw` replaces an `X` that is scaled or has fewer genes."""
    if use_raw is None and layer is None and adata.raw is not None:
        has_more_genes = adata.X is None or adata.raw.n_vars > adata.n_vars
        use_raw = has_more_genes or read_value_type(select_genes(adata, cells)) == "scaled"
    genes = select_genes(adata, cells, layer, use_raw=bool(use_raw))
    genes.check_finite(cells)
    value_type = read_value_type(genes)
    matrix = genes.matrix
    if value_type == "log" and read_log_base(adata) != np.e:
        factor = np.float32(np.log(read_log_base(adata)))
        matrix = matrix.transform_rows(lambda block: block * factor)
    return NamedExpression(genes, Expression(matrix, value_type), read_gene_symbols(genes.selected_var, gene_symbols))


def iter_count_layers(adata: AnnData, preferred: str | None = None) -> Iterator[str | None]:
    """Yield the layers that hold raw counts, where None is `X`, starting with `preferred` and "counts"."""
    cells = CellSelection(adata.obs_names)
    for layer in (preferred, "counts", None, *adata.layers):
        values = adata.X if layer is None else adata.layers.get(layer)
        if values is not None and adata.n_vars and read_value_type(select_genes(adata, cells, layer)) == "counts":
            yield layer


def select_counts(adata: AnnData, cells: CellSelection, layer: str | None) -> GeneSelection:
    """Select all genes of `layer`, and raise ValueError if the values are logarithms or scaled."""
    genes = select_genes(adata, cells, layer)
    genes.check_finite(cells)
    value_type = read_value_type(genes)
    if value_type in ("log", "scaled"):
        raise ValueError(
            f"Gene programs require raw counts, not {VALUE_TYPE_DESCRIPTIONS[value_type]}; got `layer={layer!r}`. "
            f"Pass the layer of the counts; the layers are {list_layers(adata)}."
        )
    return genes


def select_top_genes(genes: GeneSelection, n_top_genes: int) -> GeneSelection:
    """Restrict `genes` to those of the largest median absolute deviation, or to all if there are no more."""
    columns = find_top_genes(
        Expression(genes.matrix, read_value_type(genes)), check_integer("n_top_genes", n_top_genes, 1)
    )
    indices = columns if genes.indices is None else genes.indices[columns]
    return replace(genes, matrix=genes.matrix.select_columns(columns), indices=indices)
