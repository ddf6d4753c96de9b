"""Write a result, replacing exactly what an earlier run wrote under the same key."""

from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._readers.selection import CellSelection
from .._validation import check_string
from .codec import encode_value
from .keys import ResultKeys, get_colors_key
from .manual_edits import back_up_manual_edits
from .migration import FORMAT_VERSION, migrate_record
from .ownership import check_keys_available, compute_run_id, get_result_keys
from .records import Record, Restriction
from .slots import Slots


def resolve_output_key(adata: AnnData, key_added: str, *, copy: bool, subcluster_key: str | None = None) -> str:
    """Validate `key_added`, and that `adata` is writable.

    `subcluster_key` is the tool's default key if `restrict_to` was given. It gets the suffix "_R", as in scanpy.
    """
    if not check_string("key_added", key_added) or "/" in key_added or key_added == "_index":
        raise ValueError(
            f"Files cannot store a result under {key_added!r}. `key_added`, or else `groupby`, must be a nonempty name "
            "other than '_index', without '/'."
        )
    if adata.is_view and adata.isbacked and not copy:
        raise ValueError("`copy=False` cannot write to a view of a backed file. Use copy=True or `restrict_to`.")
    return f"{key_added}_R" if key_added == subcluster_key else key_added


def prepare_for_writing(adata: AnnData, *, copy: bool) -> AnnData:
    """Return the object to write to. A view becomes an actual object, so that its parent is not changed."""
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if adata.is_view:
        adata.obs = adata.obs.copy()
    return adata


def write_result(
    adata: AnnData,
    key: str,
    cells: CellSelection,
    slots: Slots,
    record: Record,
    *,
    copy: bool,
    retains_edits: bool = False,
) -> Any:
    """Store a new result. Return the copy if `copy` is True, and otherwise None.

    The user's changes to the earlier result are backed up, unless `retains_edits` says that `slots` retain them.
    """
    keys = ResultKeys(key)
    if cells.rows is not None:
        slots = replace(slots, obs=slots.obs | {keys.get_key("used"): np.ones(len(cells), bool)})
        slots = slots.pad_rows(cells.rows, adata.n_obs)
        record = replace(record, params=replace(record.params, restrict_to=Restriction(cells.column, cells.categories)))
    run_id = 0
    if record.has_run_id:
        run_id = compute_run_id(cells.names, slots.obs[key])
        slots = replace(slots, obsm=slots.obsm | {keys.get_key("run"): np.full((adata.n_obs, 1), run_id, np.int32)})
    check_keys_available(adata, key, slots.to_dict())

    adata = prepare_for_writing(adata, copy=copy)
    previous_keys = get_result_keys(adata, key)
    if not retains_edits:
        back_up_manual_edits(adata, key)
    previous_keys["uns"] += [get_colors_key(column) for column in previous_keys["obs"]]
    for attribute, names in previous_keys.items():
        for name in names:
            if name in getattr(adata, attribute):
                del getattr(adata, attribute)[name]
    adata.uns[key] = {"tool": record.tool, "format_version": FORMAT_VERSION, "slots": {}, "run": run_id}
    update_result(adata, key, slots, record)
    return adata if copy else None


def update_result(adata: AnnData, key: str, slots: Slots, changes: Any = None) -> None:
    """Add or replace `slots`, which must cover all cells. `changes` is a dataclass of record fields to replace."""
    check_keys_available(adata, key, slots.to_dict())
    result_keys = get_result_keys(adata, key)
    for attribute, values in slots.to_dict().items():
        for name, value in values.items():
            getattr(adata, attribute)[name] = value
        result_keys[attribute] = list(dict.fromkeys([*result_keys[attribute], *values]))
    for column in slots.obs:
        adata.uns.pop(get_colors_key(column), None)
    written_keys = {attribute: names for attribute, names in result_keys.items() if names}
    adata.uns[key] = migrate_record(adata, key) | (encode_value(changes) or {}) | {"slots": written_keys}
