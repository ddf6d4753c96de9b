"""Change the selected labels of a result, and undo changes. The tree and the labels stored for each K never change.

Each public function returns the AnnData that it has written to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from anndata import AnnData

from .._labeling.labeling import Labeling
from .._labeling.names import is_generated_name
from .._labeling.nesting import nest_coarse_labels, nest_fine_labels
from .._labeling.renaming import transfer_names
from .._numerics.labels import is_same_partition, relabel_by_size
from .cluster import StoredClustering
from .history import Edit, encode_edits, iter_label_states, read_edits
from .label_columns import read_labeling, write_backup, write_labeling
from .ownership import check_keys_available, get_result_keys
from .records import EditRecord
from .result import StoredPartitions
from .slots import Slots
from .write import prepare_for_writing, update_result


@dataclass(frozen=True, kw_only=True)
class _RecordChanges:
    """The fields of a record that an edit replaces."""

    n_clusters: int
    edits: dict[str, EditRecord]
    levels: dict[str, int] | None = None
    stored_n_clusters: list[int] | None = None


def select_partition(result: StoredPartitions, n_clusters: int, *, copy: bool) -> AnnData:
    """Select another K: any cut of the tree, or without a tree a stored K."""
    if result.has_tree:
        labels = relabel_by_size(result.read_tree().cut_nonempty(n_clusters))
        if labels.max() + 1 < n_clusters:
            raise ValueError(
                f"`n_clusters={n_clusters}`, but the tree of {result.key!r} has 1 to {labels.max() + 1} clusters "
                f"of these cells. Rerun mpssc.tl.cluster with n_clusters={n_clusters}, or on one cluster with "
                "`restrict_to`."
            )
        labeling = _apply_numbered_labels(result, _read_column(result, result.key), labels)
    elif n_clusters == result.record.recommended_n_clusters == 1:
        labeling = _apply_numbered_labels(result, _read_column(result, result.key), np.zeros(len(result.rows), np.intp))
    else:
        labeling = _read_column(result, result.keys.get_key_for_k(result.resolve_n_clusters(n_clusters)))
    labeling, derived_names = _restore_names(result, "default", labeling)
    return _apply_edit(result, f"cut at {n_clusters} clusters", labeling, derived_names, n_clusters, copy=copy)


def split_cluster(result: StoredClustering, cluster: str, n_parts: int, *, copy: bool) -> AnnData:
    """Replace `cluster` by its first `n_parts` branches in the tree."""
    current = _read_column(result, result.key)
    indices = np.flatnonzero(_mask_clusters(result, current, [cluster]))
    parts = result.read_tree().select_rows(indices).cut_nonempty(n_parts)
    if parts.max() + 1 < n_parts:
        raise ValueError(
            f"`n_parts={n_parts}`, but the tree has cluster {cluster!r} in only {parts.max() + 1} part(s). "
            f"To recluster its {len(indices):,} cells, call mpssc.tl.cluster with "
            f"restrict_to=({result.key!r}, [{cluster!r}])."
        )
    rows = result.rows[indices]
    labeling = current.replace_labels(rows, relabel_by_size(parts), [f"{cluster},{part}" for part in range(n_parts)])
    labeling = _inherit_color(labeling, rows, current, cluster)
    action = f"split {cluster} in {n_parts}"
    return _apply_edit(result, action, labeling, labeling.get_names(rows), result.record.n_clusters, copy=copy)


def merge_clusters(result: StoredPartitions, clusters: Sequence[str], name: str | None, *, copy: bool) -> AnnData:
    """Replace `clusters` by one cluster, called `name` or by default after its parts."""
    current = _read_column(result, result.key)
    rows = result.rows[_mask_clusters(result, current, clusters)]
    derived_names = []
    if name is None:
        name = "+".join(clusters)
        derived_names.append(name)
    if name in current.get_names_outside(rows):
        raise ValueError(f"Another cluster is called {name!r}. Include it in `clusters`, or choose another `name`.")
    labeling = _inherit_color(
        current.replace_labels(rows, np.zeros(len(rows), np.intp), [name]), rows, current, clusters[0]
    )
    action = f"merged {' and '.join(clusters)} as {name}"
    return _apply_edit(result, action, labeling, derived_names, result.record.n_clusters, copy=copy)


def undo_edit(result: StoredPartitions, *, copy: bool) -> AnnData:
    """Restore the labels from before the last edit, after backing up any manual changes since."""
    edits = read_edits(result)
    if not edits:
        raise ValueError(f"{result.key!r} has no select, split or merge to undo.")
    last_edit = edits.pop()
    columns = result.level_columns
    current = {level: _read_column(result, columns[level]) for level in last_edit.before if level in columns}
    restored = {
        level: labeling for level, labeling in last_edit.before.items() if level in current or level == "default"
    }
    adata = _write_levels(result, restored, edits, last_edit.previous_n_clusters, copy=copy)
    for level, labeling in current.items():
        if not labeling.has_same_labels(last_edit.after[level]):
            write_backup(adata, columns[level], labeling)
    return adata


def _read_column(result: StoredPartitions, column: str) -> Labeling:
    result.get_slot("obs", column)  # Raises an error that says what to rerun.
    return read_labeling(result.adata, column)


def _mask_clusters(result: StoredPartitions, labeling: Labeling, clusters: Sequence[str]) -> np.ndarray:
    """Return a mask of the result's cells that are in `clusters`."""
    available = labeling.get_names(result.rows)
    if unknown := [name for name in clusters if name not in available]:
        raise ValueError(f"obs[{result.key!r}] has no cluster {unknown}. It has {available}.")
    return np.asarray(labeling.values[result.rows].isin(clusters))


def _inherit_color(labeling: Labeling, rows: np.ndarray, previous: Labeling, cluster: str) -> Labeling:
    """Give the first cluster in `rows` the color that `cluster` has in `previous`."""
    if not previous.colors:
        return labeling
    return Labeling(labeling.values, labeling.colors | {labeling.get_names(rows)[0]: previous.colors[cluster]})


def _apply_numbered_labels(result: StoredPartitions, labeling: Labeling, labels: np.ndarray) -> Labeling:
    names = [f"{result.name_prefix}{cluster}" for cluster in range(labels.max() + 1)]
    return labeling.replace_labels(result.rows, labels, names)


def _restore_names(result: StoredPartitions, level: str, labeling: Labeling) -> tuple[Labeling, list[str]]:
    """Transfer the user's names from the history of `level`, and from the result's other label columns."""
    edits = read_edits(result)
    history = [state.select_user_names() for state in iter_label_states(result, edits, level)]
    other_columns = [
        next(iter_label_states(result, edits, other)).select_user_names()
        for other in result.level_columns
        if other != level
    ]
    for column in map(result.keys.get_key_for_k, _list_ks_with_columns(result)):
        if column in result.adata.obs:
            stored = read_labeling(result.adata, column)
            user_names = [
                name for name in stored.get_names(result.rows) if not is_generated_name(name, result.name_prefix)
            ]
            other_columns.append(Labeling(stored.values.set_categories(user_names), stored.colors))
    return transfer_names(labeling, result.rows, result.name_prefix, history, other_columns)


def _list_ks_with_columns(result: StoredPartitions) -> list[int]:
    columns = get_result_keys(result.adata, result.key)["obs"]
    return [k for k in result.record.stored_n_clusters if result.keys.get_key_for_k(k) in columns]


def _apply_edit(
    result: StoredPartitions, action: str, labeling: Labeling, derived_names: list[str], n_clusters: int, *, copy: bool
) -> AnnData:
    """Write `labeling` as the default level, nest the other levels around it, and record the edit."""
    edits = read_edits(result)
    before = {level: _read_column(result, column) for level, column in result.level_columns.items()}
    after = before | {"default": labeling}
    default_labels = labeling.values.codes[result.rows].astype(np.intp)
    for level in sorted(before.keys() - {"default"}):
        # Start from the last manual change, or else from the fit, so that the level returns to it when possible.
        states = list(iter_label_states(result, edits, level))
        base_state = next((state for state in states if state.has_moved_cells), states[-1])
        nest_labels = nest_coarse_labels if level == "coarse" else nest_fine_labels
        labels = nest_labels(base_state.labeling.values.codes[result.rows].astype(np.intp), default_labels)
        if not is_same_partition(labels, before[level].values.codes[result.rows]):
            after[level], level_names = _restore_names(
                result, level, _apply_numbered_labels(result, before[level], labels)
            )
            derived_names = derived_names + level_names
    edits.append(Edit(action, before, after, result.record.n_clusters, derived_names))
    return _write_levels(result, after, edits, n_clusters, copy=copy)


def _write_levels(
    result: StoredPartitions, labelings: dict[str, Labeling], edits: list[Edit], n_clusters: int, *, copy: bool
) -> AnnData:
    """Write the labels, their scores and the history. Without a tree, `n_clusters` is the K of the runs."""
    changes = _RecordChanges(n_clusters=n_clusters, edits={})
    if isinstance(result, StoredClustering) and result.has_tree:
        levels = result.record.levels | {
            level: len(labeling.get_names(result.rows)) for level, labeling in labelings.items()
        }
        stored_n_clusters = sorted({*_list_ks_with_columns(result), *levels.values()})
        changes = replace(changes, n_clusters=levels["default"], levels=levels, stored_n_clusters=stored_n_clusters)
        # Unlabeled cells count as one more cluster.
        labels = labelings["default"].values.codes[result.rows].astype(np.intp) + 1
        scores = {result.keys.get_key("confidence"): result.read_local_kernel().compute_within_cluster_affinity(labels)}
    else:
        scores = {} if n_clusters == result.record.n_clusters else result.read_cell_scores(n_clusters)
    slots = Slots(obs=scores).pad_rows(result.rows, result.adata.n_obs)
    edits_key = result.keys.get_key("edits")
    check_keys_available(result.adata, result.key, {"obs": scores, "obsm": [edits_key]})
    if edits:
        edit_records, slots.obsm[edits_key] = encode_edits(edits)
        changes = replace(changes, edits=edit_records)

    adata = prepare_for_writing(result.adata, copy=copy)
    adata.obsm.pop(edits_key, None)
    update_result(adata, result.key, slots, changes)
    for level, labeling in labelings.items():
        write_labeling(adata, result.keys.get_level_keys()[level], labeling)
    return adata
