"""Columns of `obs` and `var`. `parameter` is the name of the public parameter that error messages cite."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from .._labeling.labeling import Groups
from .._numerics.labels import compute_contingency
from .._validation import check_string

MAX_GROUPS = 1000
_MAX_BATCHES = 5000


def get_obs_column(adata: AnnData, name: str, parameter: str) -> pd.Series:
    """Return a column of `obs`, or raise an error that lists the available ones."""
    if check_string(parameter, name) not in adata.obs:
        raise ValueError(f"`{parameter}`: obs has no column {name!r}. It has {list(adata.obs)}.")
    return adata.obs[name]


def read_groups(adata: AnnData, column: str, parameter: str = "groupby", *, allow_empty: bool = False) -> Groups:
    """Read a column of labels of any dtype."""
    groups = Groups.from_values(get_obs_column(adata, column, parameter))
    if not (groups.names or allow_empty) or len(groups.names) > MAX_GROUPS:
        raise ValueError(
            f"`{parameter}`: obs[{column!r}] must have 1 to {MAX_GROUPS:,} different labels; got {len(groups.names):,}."
        )
    return groups


def count_groups_by_column(adata: AnnData, groups: Groups, column: str, parameter: str) -> pd.DataFrame:
    """Count each cluster's cells by the values of `column`, such as the batch. Shape (n_clusters, n_values)."""
    codes, values = pd.factorize(get_obs_column(adata, column, parameter), sort=True)
    if len(values) > _MAX_BATCHES:
        raise ValueError(
            f"`{parameter}`: obs[{column!r}] has {len(values):,} values, too many to be batches; "
            f"the limit is {_MAX_BATCHES:,}."
        )
    names = [str(value) for value in values]
    if (codes < 0).any():
        names.append("missing")
    counts = compute_contingency(groups.codes + 1, codes % len(names))[1:]
    return pd.DataFrame(counts, pd.Index(groups.names, name="cluster"), pd.Index(names, name="batch"))


def get_unique_gene_names(var: pd.DataFrame) -> pd.Index:
    """Return the gene names as `var_names_make_unique` would make them."""
    return make_index_unique(pd.Index(var.index).astype(str))


def read_sampling_weights(parameter: str, weights: Any, table: Any, rows: np.ndarray | None) -> np.ndarray | None:
    """Return the weights of `rows` of `table`, where `weights` is None, an array or the name of a column."""
    if weights is None:
        return None
    columns = list(getattr(table, "columns", []))
    if isinstance(weights, str) and weights not in columns:
        raise ValueError(f"`{parameter}`: there is no column {weights!r}. There are {columns}.")
    values = np.asarray(table[weights] if isinstance(weights, str) else align_to_index(weights, table))
    if values.dtype.kind not in "biuf":
        raise ValueError(f"`{parameter}` must be numbers; got dtype {values.dtype}.")
    if values.shape != (len(table),):
        raise ValueError(f"`{parameter}` must have shape ({len(table)},); got {values.shape}.")
    is_valid = (values >= 0) & (values < np.inf)
    if not is_valid.all():
        raise ValueError(f"`{parameter}` must be finite and not negative; got {values[~is_valid][:5].tolist()}.")
    return (values if rows is None else values[rows]).astype(np.float64)


def align_to_index(values: Any, table: Any) -> Any:
    """Reorder a Series whose index is a permutation of that of `table`. Return any other `values` unchanged."""
    is_indexed = isinstance(values, pd.Series) and isinstance(table, pd.DataFrame) and values.index.is_unique
    return values[table.index] if is_indexed and set(values.index) == set(table.index) else values
