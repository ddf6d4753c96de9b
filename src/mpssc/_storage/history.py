"""The edits of a result, each with the labels before and after it.

The codes are stored in `obsm`, so they follow the cells through subsetting and reordering. Any difference between the
labels after one edit and those before the next is a manual change.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._labeling.labeling import Labeling
from .._labeling.names import is_generated_name
from .._numerics.labels import is_same_partition
from .label_columns import read_labeling
from .records import EditRecord, LabelingRecord
from .result import StoredPartitions


@dataclass(frozen=True)
class Edit:
    """One call of `select`, `split` or `merge`. `before` and `after` are keyed by level."""

    action: str
    before: dict[str, Labeling]
    after: dict[str, Labeling]
    previous_n_clusters: int
    derived_names: list[str]  # Names such as "B,0", which the edit created and the user did not choose.


class LabelState(NamedTuple):
    """The labels of one level as the user left them between two edits."""

    labeling: Labeling
    user_names: list[str]
    has_moved_cells: bool

    def select_user_names(self) -> Labeling:
        """Return the labeling with only the clusters that the user has named."""
        return self.labeling.select_names(self.user_names)


def read_edits(result: StoredPartitions) -> list[Edit]:
    """Return the edits, oldest first."""
    records = result.record.edits or {}
    codes = result.adata.obsm.get(result.keys.get_key("edits"))
    if codes is None:
        return []

    def decode_levels(levels: Mapping[str, LabelingRecord]) -> dict[str, Labeling]:
        return {level: _decode_labeling(record, np.asarray(codes)) for level, record in levels.items()}

    return [
        Edit(
            record.action,
            decode_levels(record.before),
            decode_levels(record.after),
            record.earlier_n_clusters,
            record.made_up,
        )
        for record in (records[index] for index in sorted(records, key=int))
    ]


def _decode_labeling(record: LabelingRecord, codes: np.ndarray) -> Labeling:
    values = pd.Categorical.from_codes(codes[:, record.column], record.names).remove_unused_categories()
    return Labeling(values, {name: color for name, color in zip(record.names, record.colours, strict=True) if color})


def encode_edits(edits: list[Edit]) -> tuple[dict[str, EditRecord], np.ndarray]:
    """Return the records of one or more edits, and their distinct columns of codes, of shape (n_obs, n_columns)."""
    columns: dict[bytes, tuple[int, np.ndarray]] = {}

    def encode_labeling(labeling: Labeling) -> LabelingRecord:
        names = list(labeling.values.categories)
        codes = labeling.values.codes
        column, _ = columns.setdefault(codes.tobytes(), (len(columns), codes))
        return LabelingRecord(column, names, [labeling.colors.get(name, "") for name in names])

    def encode_levels(levels: Mapping[str, Labeling]) -> dict[str, LabelingRecord]:
        return {level: encode_labeling(labeling) for level, labeling in levels.items()}

    records = {
        str(index): EditRecord(
            edit.action,
            encode_levels(edit.before),
            encode_levels(edit.after),
            edit.previous_n_clusters,
            edit.derived_names,
        )
        for index, edit in enumerate(edits)
    }
    return records, np.column_stack([codes for _, codes in columns.values()])


def iter_label_states(result: StoredPartitions, edits: list[Edit], level: str) -> Iterator[LabelState]:
    """Yield the states of one level, newest first. A name that the user has since replaced is not a user name."""
    edits = [edit for edit in edits if level in edit.before]
    labeling = read_labeling(result.adata, result.level_columns[level])
    excluded_names = {name for edit in edits for name in edit.derived_names}

    def list_user_names(names: list[str]) -> list[str]:
        return [
            name for name in names if name not in excluded_names and not is_generated_name(name, result.name_prefix)
        ]

    for edit in reversed(edits):
        names = labeling.get_names(result.rows)
        has_moved_cells = not is_same_partition(labeling.values.codes, edit.after[level].values.codes)
        yield LabelState(labeling, list_user_names(names), has_moved_cells)
        excluded_names.update(set(edit.after[level].get_names(result.rows)) - set(names))
        labeling = edit.before[level]
    initial_n_clusters = edits[0].previous_n_clusters if edits else result.record.n_clusters
    has_moved_cells = not _is_fitted_partition(result, labeling, initial_n_clusters)
    yield LabelState(labeling, list_user_names(labeling.get_names(result.rows)), has_moved_cells)


def _is_fitted_partition(result: StoredPartitions, labeling: Labeling, n_clusters: int) -> bool:
    codes = labeling.values.codes[result.rows]
    if result.has_tree:
        return is_same_partition(codes, result.read_tree().cut_nonempty(max(len(labeling.get_names(result.rows)), 1)))
    stored = result.adata.obs.get(result.keys.get_key_for_k(n_clusters))
    return is_same_partition(
        codes, np.zeros_like(codes) if stored is None else pd.Categorical(stored).codes[result.rows]
    )
