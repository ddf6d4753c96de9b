"""The selection of cells by `restrict_to`, and of genes by `mask_var`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._validation import to_tuple
from .columns import align_to_index, get_obs_column


@dataclass(frozen=True)
class CellSelection:
    """The cells that a tool uses. `rows` has their sorted indices, or is None for all cells.

    `column` and `categories` are those of `restrict_to`, if it was given.
    """

    names: pd.Index
    rows: np.ndarray | None = None
    column: str = ""
    categories: tuple[str, ...] = ()

    @classmethod
    def from_rows(cls, adata: AnnData, rows: np.ndarray) -> CellSelection:
        """Select the cells at the sorted indices `rows`."""
        return cls(adata.obs_names) if len(rows) == adata.n_obs else cls(adata.obs_names[rows], rows)

    def __len__(self) -> int:
        return len(self.names)

    def raise_for_invalid_cells(self, invalid_rows: np.ndarray, problem: str, remedy: str) -> None:
        """Raise a ValueError that counts and names the cells at `invalid_rows` of this selection, if there are any."""
        if len(invalid_rows):
            examples = ", ".join(map(repr, self.names[invalid_rows[:5]])) + (", ..." if len(invalid_rows) > 5 else "")
            subject = "1 cell has" if len(invalid_rows) == 1 else f"{len(invalid_rows):,} cells have"
            raise ValueError(f"{subject} {problem}: {examples}. {remedy}")


def select_cells(adata: AnnData, restrict_to: tuple[str, Sequence[str]] | None = None) -> CellSelection:
    """Apply `restrict_to` as scanpy's clustering tools do, and check that at least two cells remain."""
    cells = CellSelection(adata.obs_names) if restrict_to is None else _restrict_cells(adata, restrict_to)
    if len(cells) < 2:
        raise ValueError(f"Clustering requires at least 2 cells; got {len(cells)}.")
    return cells


def _restrict_cells(adata: AnnData, restrict_to: tuple[str, Sequence[str]]) -> CellSelection:
    message = (
        f"`restrict_to` must be an obs column and its categories, such as ('leiden', ['0', '3']); got {restrict_to!r}."
    )
    if isinstance(restrict_to, str) or not isinstance(restrict_to, Collection):
        raise TypeError(message)
    if len(restrict_to) != 2:
        raise ValueError(message)
    column, requested = restrict_to
    values = get_obs_column(adata, column, "restrict_to").astype("string")
    categories = tuple(map(str, to_tuple("restrict_to", requested)))
    available = sorted(values.dropna().unique())
    if missing := [category for category in categories if category not in available]:
        raise ValueError(f"`restrict_to`: no cell has {missing} in obs[{column!r}], which has {available}.")
    rows = np.flatnonzero(values.isin(categories))
    return CellSelection(adata.obs_names[rows], rows, column, categories)


def read_batch_codes(adata: AnnData, cells: CellSelection, batch_keys: Sequence[str]) -> pd.DataFrame:
    """Return the batches of `cells` as integer codes. Shape (n_cells, n_batch_keys)."""
    columns = {}
    for name in batch_keys:
        values = get_obs_column(adata, name, "batch_key")
        codes, batches = pd.factorize(values if cells.rows is None else values.iloc[cells.rows])
        cells.raise_for_invalid_cells(
            np.flatnonzero(codes < 0), f"no batch in obs[{name!r}]", "Assign one, or remove them."
        )
        if len(batches) - 1 >= max(len(cells) / 3, 2):
            raise ValueError(
                f"`batch_key`: obs[{name!r}] has {len(batches):,} values, too many to be batches of {len(cells):,} "
                "cells. A batch must have at least 3 cells on average."
            )
        columns[name] = codes
    return pd.DataFrame(columns)


def resolve_gene_mask(var: pd.DataFrame, mask_var: Any) -> Any:
    """Return the indices of the genes that `mask_var` selects, or None if it is None."""
    if mask_var is None:
        return None
    if isinstance(mask_var, str) and mask_var not in var:
        raise ValueError(f"`mask_var`: var has no column {mask_var!r}. It has {list(var)}.")
    values = var[mask_var] if isinstance(mask_var, str) else align_to_index(mask_var, var)
    mask = np.array(values.tolist() if isinstance(values, pd.Series) else values)
    if mask.dtype != bool:
        raise ValueError(f"`mask_var` must be boolean, without missing values; got dtype {mask.dtype}.")
    if mask.shape != (var.shape[0],) or not mask.any():
        raise ValueError(
            f"`mask_var` must have shape ({var.shape[0]},) and select at least one gene; got shape {mask.shape} with "
            f"{np.count_nonzero(mask):,} True."
        )
    return np.flatnonzero(mask)


def find_variable_genes(var: pd.DataFrame) -> np.ndarray | None:
    """Return the indices of the genes in `var["highly_variable"]`, or None without that column."""
    if "highly_variable" not in var:
        return None
    mask = pd.Series(np.asarray(var["highly_variable"], object))
    if not mask.isin([True, False]).all() or not mask.any():
        raise ValueError(
            f"var['highly_variable'] must be True or False for every gene, and True for some; "
            f"got {list(mask.unique())}. "
            "An outer concatenation leaves missing values. Rerun sc.pp.highly_variable_genes, or delete the column."
        )
    return np.flatnonzero(mask)
