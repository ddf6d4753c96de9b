"""The base classes of stored results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from anndata import AnnData

from .._labeling.labeling import Groups
from .._model.settings import Settings
from .._preprocessing.view_spec import InputSpec
from .._readers.lazy import load_into_memory
from .._tree.tree import Tree
from .._validation import to_tuple
from .fingerprints import LabelFingerprint
from .keys import ResultKeys
from .records import PartitionRecord, Record

MAX_BLOCK_CELLS = 30_000
_UNLABELED_NAME = "NA"  # As scanpy's plots show it.


@dataclass(frozen=True)
class StoredResult[RecordT: Record]:
    """The result under `key`. Per-cell values are returned for the cells that the tool used and `adata` still has."""

    record_type: ClassVar[type[Record]]

    adata: AnnData
    key: str
    record: RecordT

    @property
    def keys(self) -> ResultKeys:
        """The names of the slots."""
        return ResultKeys(self.key)

    @property
    def tool(self) -> str:
        """The name of the function in `tl`."""
        return self.record.tool

    @cached_property
    def rows(self) -> np.ndarray:
        """The indices of the result's cells in `adata`."""
        if self.record.params.restrict_to:
            return np.flatnonzero(self.get_slot("obs", self.keys.get_key("used")))
        return np.arange(self.adata.n_obs)

    @property
    def covers_all_cells(self) -> bool:
        """Whether every cell of `adata` belongs to the result."""
        return len(self.rows) == self.adata.n_obs

    @property
    def name_prefix(self) -> str:
        """The text before the number in generated cluster names, such as "3," after `restrict_to`."""
        restriction = self.record.params.restrict_to
        return "-".join(restriction.categories) + "," if restriction else ""

    @property
    def input_spec(self) -> InputSpec | None:
        """The recorded input, for the tools that have one."""
        return None

    @property
    def layer(self) -> str | None:
        """The layer that the tool read."""
        return self.input_spec.layer if self.input_spec else None

    @property
    def label_fingerprint(self) -> LabelFingerprint | None:
        """The fingerprint of `obs[key]`, for the tools whose labels have meaningful names."""
        return None

    def get_summary(self) -> pd.DataFrame:
        """Return a copy of the table of `get.summary`."""
        raise NotImplementedError

    def get_slot(self, attribute: str, name: str) -> Any:
        """Return a slot for all cells, or raise a ValueError that says what to rerun."""
        if name not in getattr(self.adata, attribute):
            option = " with store_graph=True" if attribute == "obsp" else ""
            raise ValueError(f"{attribute}[{name!r}] is missing. Rerun mpssc.tl.{self.tool}{option}.")
        return load_into_memory(getattr(self.adata, attribute)[name])

    def get_obsm(self, name: str) -> np.ndarray:
        """Return the result's rows of `obsm[name]`."""
        values = np.asarray(self.get_slot("obsm", name))
        return values if self.covers_all_cells else values[self.rows]

    def read_labels(self, column: str) -> Groups:
        """Return `obs[column]` on the result's cells. Unlabeled cells form a last cluster, "NA"."""
        codes, names = Groups.from_values(pd.Categorical(self.get_slot("obs", column))[self.rows])
        if (codes < 0).any():
            names.append(_UNLABELED_NAME)
        return Groups(codes % len(names), names)

    def resolve_cells(self, cells: Sequence[Any] | np.ndarray | slice | None) -> np.ndarray:
        """Convert names, indices into `adata`, a mask or a slice to indices into the result's cells. None is all."""
        adata_rows = self.rows if cells is None else self._find_adata_rows(cells)
        if not 0 < len(adata_rows) <= MAX_BLOCK_CELLS:
            raise ValueError(
                f"`cells` must select 1 to {MAX_BLOCK_CELLS:,} cells; got {len(adata_rows):,}, for which the block "
                f"would need {4 * len(adata_rows) ** 2 / 1e9:,.1f} GB."
            )
        indices = pd.Index(self.rows).get_indexer(adata_rows)
        if (indices < 0).any():
            raise ValueError(
                f"`cells` must be among the cells of {self.key!r}, but `restrict_to` excluded "
                f"{np.count_nonzero(indices < 0):,} of them."
            )
        return indices

    def _find_adata_rows(self, cells: Any) -> np.ndarray:
        all_rows = pd.Series(np.arange(self.adata.n_obs), self.adata.obs_names)
        indexer = cells if isinstance(cells, slice) else np.atleast_1d(np.asarray(cells))
        is_by_name = not isinstance(indexer, slice) and indexer.dtype.kind in "OUST"
        try:
            return (all_rows.loc[indexer] if is_by_name else all_rows.iloc[indexer]).to_numpy()
        except (KeyError, IndexError) as error:
            raise ValueError(f"`cells` must be names, indices or a mask of the cells: {error}") from None


class StoredPartitions[RecordT: PartitionRecord](StoredResult[RecordT]):
    """A result with labels at several Ks, one of which is selected."""

    # With a tree, any K can be selected, and there are three levels. Otherwise each K has its own column.
    has_tree: ClassVar[bool] = False

    @property
    def settings(self) -> Settings:
        """The settings with which other tools run MPSSC on these labels."""
        return Settings()

    @property
    def metric(self) -> str:
        """The main metric of the fit."""
        return self.settings.metric[-1]

    @property
    def level_columns(self) -> dict[str, str]:
        """The `obs` column of each level that still exists, from coarse to fine."""
        columns = self.keys.get_level_keys() if self.has_tree else {"default": self.key}
        return {level: column for level, column in columns.items() if column in self.adata.obs}

    @property
    def available_n_clusters(self) -> list[int]:
        """The Ks that plots and `get` accept."""
        return self.record.stored_n_clusters

    @property
    def default_n_clusters(self) -> int:
        """The K that plots and `get` use by default."""
        return self.record.n_clusters

    def get_summary(self) -> pd.DataFrame:
        """Return the statistics by K."""
        if self.record.summary is None:
            raise ValueError(
                f"uns[{self.key!r}] has no summary, because `n_clusters={self.record.recommended_n_clusters}` was a "
                "single value. Rerun with a range or None."
            )
        return self.record.summary.copy()

    def get_label_column(self, n_clusters: int) -> str:
        """Return the `obs` column with the labels at one K. For the selected K, that is the main column."""
        return self.key if n_clusters == self.record.n_clusters else self.keys.get_key_for_k(n_clusters)

    def resolve_n_clusters(self, n_clusters: int | None) -> int:
        """Check that `n_clusters` is available. None is the default."""
        if n_clusters is None:
            return self.default_n_clusters
        remedy = "call mpssc.tl.select first" if self.has_tree else f"rerun mpssc.tl.{self.tool}"
        message = (
            f"{self.key!r} has no result for n_clusters={n_clusters!r}. It has {self.available_n_clusters}; for "
            f"another, {remedy}."
        )
        if np.ndim(n_clusters) or isinstance(n_clusters, str):
            raise TypeError(message)
        if n_clusters not in self.available_n_clusters:
            raise ValueError(message)
        return int(n_clusters)

    def resolve_n_clusters_list(self, n_clusters: int | Iterable[int] | None) -> list[int]:
        """Check that one or several Ks are available. None is all stored Ks."""
        if n_clusters is None:
            return self.record.stored_n_clusters
        return [self.resolve_n_clusters(k) for k in to_tuple("n_clusters", n_clusters)]

    def read_tree(self) -> Tree:
        """Return the tree of the result's cells, or raise ValueError if `has_tree` is False."""
        raise ValueError(f"{self.key!r} was stored without its tree. Rerun mpssc.tl.cluster.")

    def read_cell_scores(self, n_clusters: int) -> dict[str, np.ndarray]:
        """Return the `obs` columns that accompany the labels at one K, for a result without a tree."""
        raise NotImplementedError


def get_scores_for_k(scores: np.ndarray, stored_n_clusters: list[int], n_clusters: int) -> np.ndarray:
    """Return one column of `scores` (n_cells, n_stored), or zeros for the single cluster, which is not stored."""
    return scores[:, stored_n_clusters.index(n_clusters)] if n_clusters in stored_n_clusters else np.zeros(len(scores))
