"""Hashes that show whether the cells, the labels and the input are still those that a result was computed from.

They are sums over the cells, so they depend neither on the order of the cells nor on the names of the clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._labeling.labeling import Groups
from .._numerics.duplicates import hash_rows
from .._preprocessing.view_spec import InputSpec
from .._readers.input import locate_input, select_view_matrix
from .._readers.selection import CellSelection

_MAX_PROBE_CELLS = 256


@dataclass(frozen=True)
class InputFingerprint:
    """The number of cells, the names of a few probe cells, and a hash of those cells' input values."""

    n_cells: int
    probes: np.ndarray
    values: int

    @classmethod
    def from_adata(cls, adata: AnnData, spec: InputSpec) -> InputFingerprint:
        """Hash evenly spaced cells."""
        probes = np.asarray(adata.obs_names[:: adata.n_obs // _MAX_PROBE_CELLS + 1], object)
        return cls(adata.n_obs, probes, _hash_input(adata, spec, probes))

    def is_current(self, adata: AnnData, spec: InputSpec) -> bool:
        """Test whether the cells have the same values. An input that was deleted does not count as changed."""
        if adata.n_obs != self.n_cells or not adata.obs_names.isin(self.probes).any():
            return False
        located = locate_input(adata, spec)
        return located is None or _hash_input(adata, located, self.probes) == self.values


@dataclass(frozen=True)
class ColumnFingerprint:
    """The names of some columns of `obs`, and a hash of their values."""

    names: list[str]
    values: int

    @classmethod
    def from_adata(cls, adata: AnnData, columns: list[str]) -> ColumnFingerprint:
        """Hash those of `columns` that exist."""
        existing = {name: adata.obs[name] for name in columns if name in adata.obs}
        table = pd.DataFrame(existing, adata.obs_names)
        return cls(columns, int(pd.util.hash_pandas_object(table).to_numpy().view(np.int64).sum()))


@dataclass(frozen=True)
class LabelFingerprint:
    """The `names` of the clusters, `hash_labels` of their cells, and the fingerprints of what else a tool has read."""

    names: list[str]
    labels: np.ndarray
    input: InputFingerprint | None = None
    columns: ColumnFingerprint | None = None

    @classmethod
    def from_groups(
        cls, adata: AnnData, groups: Groups, spec: InputSpec | None = None, columns: Sequence[str] = ()
    ) -> LabelFingerprint:
        """Hash `groups`, the input `spec` and other `columns` of `obs`."""
        return cls(
            groups.names,
            hash_labels(adata, groups.codes),
            None if spec is None else InputFingerprint.from_adata(adata, spec),
            ColumnFingerprint.from_adata(adata, list(columns)) if columns else None,
        )

    def has_same_names(self, adata: AnnData, groups: Groups) -> bool:
        """Test whether each name is on the same cells in `groups`."""
        current = dict(zip(groups.names, hash_labels(adata, groups.codes), strict=False))
        return current == dict(zip(self.names, self.labels, strict=False))


def hash_labels(adata: AnnData, codes: np.ndarray) -> np.ndarray:
    """Return a hash of each cluster's cell names, followed by that of the unlabeled cells. Shape (n_clusters + 1,)."""
    hashes = np.zeros(codes.max() + 2, np.int64)
    np.add.at(hashes, codes, _hash_names(adata.obs_names))
    return hashes


def _hash_input(adata: AnnData, spec: InputSpec, probes: np.ndarray) -> int:
    cells = CellSelection.from_rows(adata, np.flatnonzero(adata.obs_names.isin(probes)))
    matrices = [select_view_matrix(adata, cells, view) for view in spec.views]
    row_hashes = np.sum([hash_rows(matrix.to_memory()).view(np.int64) for matrix in matrices], axis=0)
    return int((row_hashes ^ _hash_names(cells.names)).sum())


def _hash_names(names: pd.Index) -> np.ndarray:
    return pd.util.hash_array(np.asarray(names, object), categorize=False).view(np.int64)
