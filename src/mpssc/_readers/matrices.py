"""Select and validate expression matrices and entries of `obsm`. Values are read only for validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._numerics.arrays import mask_rows_with_any, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._preprocessing.value_types import sample_rows_evenly
from .._validation import check_string
from .genes import find_gene_features
from .selection import CellSelection, resolve_gene_mask

_MIN_ZERO_ROW_PROBABILITY = 1e-3
_IMPUTATION_REMEDY = "impute the values, as adata.X = sklearn.impute.KNNImputer().fit_transform(adata.X) does."
_NON_FINITE_REMEDY = "Remove such cells or fill in the values."


@dataclass(frozen=True)
class GeneSelection:
    """An expression `matrix` from `layer`, of the genes at `indices` of `var`. None is all genes."""

    matrix: ChunkedMatrix
    var: pd.DataFrame
    indices: np.ndarray | None
    layer: str | None

    @property
    def selected_var(self) -> pd.DataFrame:
        """The rows of `var` of the selected genes."""
        return self.var if self.indices is None else self.var.iloc[self.indices]

    @property
    def names(self) -> pd.Index:
        """The names of the selected genes."""
        return self.selected_var.index

    def pad_genes(self, values: np.ndarray) -> np.ndarray:
        """Expand `values` (n_selected, n_columns) to all rows of `var`, with zeros."""
        padded = np.zeros((len(self.var), values.shape[1]), values.dtype)
        padded[slice(None) if self.indices is None else self.indices] = values
        return padded

    def check_finite(self, cells: CellSelection) -> None:
        """Raise ValueError for NaN or infinity. If most cells but few genes have them, the message names the genes."""
        invalid_rows = _find_non_finite_rows(self.matrix, "the expression matrix")
        if 2 * len(invalid_rows) > len(cells):
            sample = to_dense(sample_rows_evenly(self.matrix.select_rows(invalid_rows)))
            invalid_genes = self.names[~np.isfinite(sample).all(axis=0)]
            if 2 * len(invalid_genes) < len(self.names):
                raise ValueError(
                    f"{len(invalid_genes):,} genes have NaN or infinite values, as all-zero genes do after scaling or "
                    f"Pearson residuals: {list(invalid_genes[:5])}. Remove them, for example with sc.pp.filter_genes, "
                    f"or {_IMPUTATION_REMEDY}"
                )
            raise ValueError(
                f"{len(invalid_rows):,} of {len(cells):,} cells and most genes have NaN or infinite values. Do not "
                f"remove them, but {_IMPUTATION_REMEDY}"
            )
        cells.raise_for_invalid_cells(
            invalid_rows, "NaN or infinite values in the expression matrix", _NON_FINITE_REMEDY
        )


def select_genes(
    adata: AnnData,
    cells: CellSelection,
    layer: str | None = None,
    *,
    use_raw: bool = False,
    mask_var: Any = None,
    all_features: bool = False,
) -> GeneSelection:
    """Select from `X`, a layer or `raw`, without reading any values. If `X` is None, a single layer replaces it.

    Without `mask_var` or `all_features`, features that are recorded as other than genes are excluded.
    """
    if use_raw and layer is not None:
        raise ValueError(f"`use_raw=True` cannot be combined with `layer`; got layer={layer!r}.")
    if use_raw and adata.raw is None:
        raise ValueError("`use_raw=True` requires `adata.raw`, which is None.")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"`layer`: there is no layer {layer!r}. There are {list_layers(adata)}.")
    if layer is None and not use_raw and adata.X is None and len(list_layers(adata)) == 1:
        (layer,) = list_layers(adata)
    source = adata.raw if use_raw else adata
    values = source.X if layer is None else adata.layers[layer]
    if values is None or values.shape[1] == 0:
        raise ValueError(
            "There is no expression matrix: `X` is None or has no columns. Set `X`, or pass `layer` or `use_rep` if "
            f"the tool has it. The layers are {list_layers(adata)}, and obsm has {list(adata.obsm)}."
        )
    var = source.var
    if use_raw and isinstance(mask_var, str) and mask_var not in var and mask_var in adata.var:
        mask_var = source.var_names.isin(adata.var_names[resolve_gene_mask(adata.var, mask_var)])
    indices = find_gene_features(var) if mask_var is None and not all_features else resolve_gene_mask(var, mask_var)
    return GeneSelection(ChunkedMatrix(values, cells.rows, indices), var, indices, layer)


def list_layers(adata: AnnData) -> list[str]:
    """Return the names of the layers other than `X`."""
    return [name for name in adata.layers if name]


def has_genes(adata: AnnData) -> bool:
    """Test whether `X`, `raw` or a single layer has an expression matrix."""
    return adata.raw is not None or (adata.n_vars > 0 and (adata.X is not None or len(list_layers(adata)) == 1))


def check_factorizable(matrix: ChunkedMatrix, cells: CellSelection) -> None:
    """Raise ValueError for cells with negative values, or without any positive value."""
    cells.raise_for_invalid_cells(
        matrix.find_rows(lambda block: mask_rows_with_any(block, lambda values: values < 0)),
        "negative values, as after sc.pp.scale",
        "NMF requires counts or their logarithms: select them with `layer=` or `use_raw=True`.",
    )
    cells.raise_for_invalid_cells(
        matrix.find_rows(lambda block: ~mask_rows_with_any(block, lambda values: values > 0)),
        "only zeros in the selected genes",
        "Select more genes with `mask_var`, or remove these cells by name: they may have counts in other genes.",
    )


def select_embedding(adata: AnnData, key: str, n_pcs: int | None, cells: CellSelection) -> ChunkedMatrix:
    """Select the first `n_pcs` columns of `obsm[key]`, without reading any values."""
    if check_string("use_rep", key) not in adata.obsm:
        raise ValueError(f"`use_rep`: obsm has no {key!r}. Use 'X' or one of {list(adata.obsm)}.")
    values = adata.obsm[key]
    if isinstance(values, pd.DataFrame):
        if not all(map(pd.api.types.is_numeric_dtype, values.dtypes)):
            raise ValueError(
                f"obsm[{key!r}] must be a matrix of numbers; got the dtypes {sorted(set(map(str, values.dtypes)))}."
            )
        values = values.to_numpy(np.float64, na_value=np.nan)
    if len(values.shape) == 1:
        values = values[:, None]
    if len(values.shape) != 2 or values.shape[1] == 0:
        raise ValueError(f"obsm[{key!r}] must be a matrix with at least one column; got shape {values.shape}.")
    if n_pcs and n_pcs > values.shape[1]:
        raise ValueError(f"`n_pcs={n_pcs}`, but obsm[{key!r}] has only {values.shape[1]} columns.")
    return ChunkedMatrix(values, cells.rows, np.arange(n_pcs) if n_pcs else None)


def check_finite_embedding(matrix: ChunkedMatrix, key: str, cells: CellSelection) -> None:
    """Raise ValueError for NaN or infinity in `matrix`, which was selected from `obsm[key]`."""
    location = f"obsm[{key!r}]"
    invalid_rows = _find_non_finite_rows(matrix, location)
    cells.raise_for_invalid_cells(invalid_rows, f"NaN or infinite values in {location}", _NON_FINITE_REMEDY)


def find_measured_rows(matrix: ChunkedMatrix, location: str) -> np.ndarray:
    """Return the indices of the rows with a value other than 0 and NaN, of which there must be at least 2.

    If the other rows are so sparse that rows of zeros are expected, as for mutations, those count as measured too.
    """
    _check_real_dtype(matrix, location)
    rows = matrix.find_rows(lambda block: mask_rows_with_any(block, lambda values: (values != 0) & ~np.isnan(values)))
    if len(rows) < 2:
        raise ValueError(f"`use_rep`: {location} must have values other than 0 and NaN in 2 cells; got {len(rows)}.")
    sample = sample_rows_evenly(matrix.select_rows(rows))
    zero_row_probability = np.prod(1 - np.asarray((sample != 0).mean(axis=0)))
    if len(rows) == len(matrix) or zero_row_probability < _MIN_ZERO_ROW_PROBABILITY:
        return rows
    return matrix.find_rows(lambda block: ~mask_rows_with_any(block, np.isnan))


def _check_real_dtype(matrix: ChunkedMatrix, location: str) -> None:
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"The values in {location} must be real numbers; got dtype {matrix.dtype}.")


def _find_non_finite_rows(matrix: ChunkedMatrix, location: str) -> np.ndarray:
    _check_real_dtype(matrix, location)
    return matrix.find_rows(lambda block: mask_rows_with_any(block, lambda values: ~np.isfinite(values)))
