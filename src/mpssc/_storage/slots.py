"""The values that a result writes outside its record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._numerics.chunked import ChunkedMatrix
from .._preprocessing.projection import compute_principal_coordinates
from .._readers.selection import CellSelection
from .keys import ResultKeys

type SlotNames = Mapping[str, Iterable[str]]  # Keys, by the name of the AnnData attribute.

SLOT_ATTRIBUTES = ("obs", "obsm", "obsp", "varm", "uns")


@dataclass
class Slots:
    """Values by attribute and key. Categorical columns cover all cells; the other per-cell values, the cells used."""

    obs: dict[str, Any] = field(default_factory=dict)
    obsm: dict[str, Any] = field(default_factory=dict)
    obsp: dict[str, Any] = field(default_factory=dict)
    varm: dict[str, Any] = field(default_factory=dict)
    uns: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Return the values by attribute."""
        return {attribute: getattr(self, attribute) for attribute in SLOT_ATTRIBUTES}

    def pad_rows(self, rows: np.ndarray, n_obs: int) -> Slots:
        """Expand the values from `rows` to `n_obs` cells, with NaN in float columns of `obs` and zeros elsewhere."""
        return Slots(
            obs={
                key: values if isinstance(values, pd.Categorical) else _pad_array(values, rows, n_obs, np.nan)
                for key, values in self.obs.items()
            },
            obsm={key: _pad_array(values, rows, n_obs, 0) for key, values in self.obsm.items()},
            obsp={key: _pad_pairwise(values, rows, n_obs) for key, values in self.obsp.items()},
            varm=self.varm,
            uns=self.uns,
        )


def _pad_array(values: np.ndarray, rows: np.ndarray, n_obs: int, float_fill_value: float) -> np.ndarray:
    padded = np.full((n_obs, *values.shape[1:]), float_fill_value if values.dtype.kind == "f" else 0, values.dtype)
    padded[rows] = values
    return padded


def _pad_pairwise(values: Any, rows: np.ndarray, n_obs: int) -> sparse.csr_matrix:
    entries = sparse.coo_matrix(values)
    return sparse.csr_matrix((entries.data, (rows[entries.row], rows[entries.col])), (n_obs, n_obs))


def build_label_column(
    adata: AnnData, cells: CellSelection, labels: np.ndarray, min_clusters: int = 0
) -> pd.Categorical:
    """Return a column for all cells. After `restrict_to`, clusters are named "3,0" and other cells keep their label."""
    names = [str(cluster) for cluster in range(max(labels.max() + 1, min_clusters))]
    if cells.rows is None:
        return pd.Categorical.from_codes(labels, names)
    parents = adata.obs[cells.column].astype("category").cat.rename_categories(str)
    prefix = "-".join(cells.categories) + ","
    while any(prefix + name in parents.cat.categories for name in names):
        prefix += ","
    names = [prefix + name for name in names]
    categories = [
        name for parent in parents.cat.categories for name in (names if parent == cells.categories[0] else [parent])
    ]
    column = parents.array.set_categories(categories)
    column[cells.rows] = np.array(names)[labels]
    return column.remove_categories([name for name in cells.categories if name in categories])


def build_corrected_slots(key: str, matrices: Mapping[str, ChunkedMatrix]) -> dict[str, np.ndarray]:
    """Return the entries of `obsm` for batch-corrected `matrices`. Those of several views are numbered from 0."""
    name = ResultKeys(key).get_corrected_key()
    return {
        f"{name}_{index}" if len(matrices) > 1 else name: compute_principal_coordinates(matrix)
        for index, matrix in enumerate(matrices.values())
    }
