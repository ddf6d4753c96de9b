"""The base class of the results that describe one column of labels, such as that of `tl.assess`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._preprocessing.view_spec import InputSpec
from .._readers.columns import read_groups
from .._tree.tree import Tree
from .codec import INLINE
from .fingerprints import ColumnFingerprint, LabelFingerprint, hash_labels
from .keys import ResultKeys
from .records import InputParams, Params, Record
from .result import StoredResult
from .slots import SlotNames, Slots

# The columns of stored tables whose values are cluster names.
CLUSTER_NAME_COLUMNS = ("cluster", "nearest", "twin", "first_parent", "second_parent")


class StaleError(ValueError):
    """The cells, the labels or the input have changed since a result was computed."""


@dataclass(frozen=True, kw_only=True)
class LabelParams(Params):
    """The column of labels, the result that the tool used if any, and its input if it read one."""

    groupby: str
    key: str | None = None
    input: InputParams | None = field(default=None, metadata=INLINE)


@dataclass(frozen=True, kw_only=True)
class LabelRecord(Record):
    """The entries that all these tools have. `summary` has one row per cluster."""

    params: LabelParams
    summary: pd.DataFrame
    fingerprint: LabelFingerprint


@dataclass(frozen=True, kw_only=True)
class LabelTreeRecord(LabelRecord):
    """A record with a tree, as the names of its `leaves` and as `Tree.children`."""

    leaves: list[str]
    children: np.ndarray


class StoredLabelResult[RecordT: LabelRecord](StoredResult[RecordT]):
    """A result about labels. Its tables are returned under the clusters' current names, unless it is stale."""

    @property
    def groupby(self) -> str:
        """The column of labels."""
        return self.record.params.groupby

    @property
    def input_spec(self) -> InputSpec | None:
        """The recorded input."""
        stored_input = self.record.params.input
        return stored_input.to_spec() if stored_input else None

    @cached_property
    def current_names(self) -> dict[str, str]:
        """The current name of each stored cluster, in the current order. Raises StaleError."""
        stored = self.record.fingerprint
        suffix = f"has changed since {self.key!r} was computed. Rerun mpssc.tl.{self.tool}."
        if stored is None or self.groupby not in self.adata.obs:
            raise StaleError(f"obs[{self.groupby!r}] {suffix}")
        groups = read_groups(self.adata, self.groupby, allow_empty=True)
        hashes = hash_labels(self.adata, groups.codes)
        if sorted(hashes) != sorted(stored.labels) or hashes[-1] != stored.labels[-1]:
            raise StaleError(f"The set of cells, or their labels in obs[{self.groupby!r}], {suffix}")
        if stored.input and self.input_spec and not stored.input.is_current(self.adata, self.input_spec):
            raise StaleError(f"The input, {self.input_spec}, {suffix}")
        if stored.columns and ColumnFingerprint.from_adata(self.adata, stored.columns.names) != stored.columns:
            raise StaleError(f"One of the columns {stored.columns.names} {suffix}")
        stored_names = dict(zip(stored.labels, stored.names, strict=False))
        return {stored_names[label_hash]: name for label_hash, name in zip(hashes, groups.names, strict=False)}

    def get_current(self) -> Self:
        """Return the result, or raise StaleError if it is stale."""
        _ = self.current_names
        return self

    def rename_clusters(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of a stored `table`, with the current names in its CLUSTER_NAME_COLUMNS."""
        table = table.copy()
        for column in table.columns.intersection(CLUSTER_NAME_COLUMNS):
            table[column] = [self.current_names.get(name, name) for name in table[column]]
        return table

    def get_summary(self) -> pd.DataFrame:
        """Return one row per cluster, in the current order. Rows without cells are last."""
        table = self.rename_clusters(self.record.summary)
        order = [*self.current_names, *table.index.difference(self.current_names, sort=False)]
        return table.loc[order].rename(self.current_names)


class StoredLabelTree[RecordT: LabelTreeRecord](StoredLabelResult[RecordT]):
    """A result about labels that has a tree over the clusters."""

    def read_leaf_tree(self) -> tuple[Tree, list[str]]:
        """Return the tree, with one cell per leaf, and the current names of the leaves."""
        names = [self.current_names.get(name, name) for name in self.record.leaves]
        return Tree(np.arange(len(names)), np.asarray(self.record.children, np.intp)), names


def list_named_label_slots(key: str) -> SlotNames:
    """Return the slots of `tl.annotate` and `tl.predict`."""
    return {"obs": [key, ResultKeys(key).get_key("confidence")]}


def build_named_label_slots(key: str, labels: pd.Categorical, confidences: np.ndarray) -> Slots:
    """Return the values of `list_named_label_slots`."""
    return Slots(obs={key: labels, ResultKeys(key).get_key("confidence"): confidences})
