"""Back up the user's changes to a result that is about to be replaced."""

import numpy as np
from anndata import AnnData

from .._labeling.names import get_base_name, is_generated_name, make_unique_name
from .._readers.columns import read_groups
from .history import iter_label_states, read_edits
from .keys import ResultKeys
from .label_columns import read_labeling, write_backup
from .lookup import load_result
from .ownership import get_result_keys, is_concatenated, list_label_columns
from .programs import PROGRAM_PREFIX, StoredPrograms
from .result import StoredPartitions


def back_up_manual_edits(adata: AnnData, key: str) -> None:
    """Copy each label column under `key` that has user names, edits or moved cells to `<column>_named`."""
    result_keys = get_result_keys(adata, key)
    result = None if is_concatenated(adata, key) else load_result(adata, key)
    rows = np.arange(adata.n_obs) if result is None else result.rows
    prefix = "" if result is None else result.name_prefix

    usage_key = ResultKeys(key).get_key("usage")
    has_usage = usage_key in result_keys["obsm"] and usage_key in adata.obsm
    if has_usage or isinstance(result, StoredPrograms):
        prefix = PROGRAM_PREFIX
    if has_usage and not all(is_generated_name(name, prefix) for name in adata.obsm[usage_key]):
        adata.obsm[make_unique_name(f"{usage_key}_named", list(adata.obsm))] = adata.obsm[usage_key]

    columns = list_label_columns(adata, key)
    if isinstance(result, StoredPartitions) and len(rows):
        _back_up_levels(result)
        columns = [column for column in columns if column not in result.level_columns.values()]
    for column in columns:
        labeling = read_labeling(adata, column)
        if column == key and result and result.label_fingerprint:
            is_changed = not result.label_fingerprint.has_same_names(adata, read_groups(adata, key, allow_empty=True))
        else:
            is_changed = not all(is_generated_name(name, prefix) for name in labeling.get_names(rows))
        if is_changed:
            write_backup(adata, column, labeling)


def _back_up_levels(result: StoredPartitions) -> None:
    """Back up each level's current labels if they were changed, and earlier states with names that those lack."""
    edits = read_edits(result)
    for level, column in result.level_columns.items():
        saved_names: set[str] = set()
        for index, state in enumerate(list(iter_label_states(result, edits, level))):
            names = state.labeling.get_names(result.rows)
            is_renamed = index == 0 and not all(is_generated_name(name, result.name_prefix) for name in names)
            if is_renamed or state.has_moved_cells or not saved_names.issuperset(state.user_names):
                write_backup(result.adata, column, state.labeling)
                saved_names |= {*names, *map(get_base_name, names)}
