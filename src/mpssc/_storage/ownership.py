"""Which slots of an AnnData belong to which result."""

from collections.abc import Mapping
from typing import Any, TypeGuard
from zlib import crc32

import numpy as np
import pandas as pd
from anndata import AnnData

from .._readers.representation import ResultSlots
from .keys import ResultKeys
from .migration import IDENTIFYING_OBSM_SUFFIXES
from .slots import SLOT_ATTRIBUTES, SlotNames


def is_result_record(entry: Any) -> TypeGuard[Mapping[str, Any]]:
    """Test whether an entry of `uns` is the record of an mpssc tool."""
    return isinstance(entry, Mapping) and {"tool", "format_version", "slots"} <= set(entry)


def get_result_tool(adata: AnnData, key: str) -> str | None:
    """Return the name of the tool whose record is `uns[key]`, or None."""
    return str(adata.uns[key]["tool"]) if is_result_record(adata.uns.get(key)) else None


def get_result_keys(adata: AnnData, key: str) -> dict[str, list[str]]:
    """Return the names of the slots that the result under `key` has written, for each of SLOT_ATTRIBUTES."""
    if is_concatenated(adata, key):
        # The stored list is missing or belongs to one part of the cells, so match by name.
        keys = ResultKeys(key)
        return {
            attribute: [
                name
                for name in getattr(adata, attribute)
                if keys.is_derived_key(str(name)) and (attribute, name) != ("uns", key)
            ]
            for attribute in SLOT_ATTRIBUTES
        }
    stored_names = adata.uns[key]["slots"] if is_result_record(adata.uns.get(key)) else {}
    return {attribute: [str(name) for name in stored_names.get(attribute, ())] for attribute in SLOT_ATTRIBUTES}


def list_result_slots(adata: AnnData) -> ResultSlots:
    """Return the keys of `obsm` and `uns` that any result has written."""
    results = [get_result_keys(adata, key) for key, entry in adata.uns.items() if is_result_record(entry)]
    return ResultSlots(
        obsm={name for names in results for name in names["obsm"]},
        uns={name for names in results for name in names["uns"]},
    )


def compute_run_id(cell_names: pd.Index, labels: pd.Categorical) -> int:
    """Return a positive id that marks the cells of one run, since `ad.concat` joins the slots of different runs."""
    checksum = crc32(labels.codes.tobytes(), crc32(" ".join(map(str, cell_names[:1000])).encode()))
    return checksum % 2**23 + 1  # An outer join converts the id to float32, in which it must be exact.


def is_concatenated(adata: AnnData, key: str) -> bool:
    """Test whether there are slots under `key` that do not all come from the run that `uns[key]` records."""
    keys = ResultKeys(key)
    entry = adata.uns.get(key)
    if not is_result_record(entry):
        has_result_slots = key in adata.obs and any(
            keys.get_key(suffix) in adata.obsm for suffix in IDENTIFYING_OBSM_SUFFIXES
        )
        return has_result_slots and (entry is None or "format_version" in entry)
    run_ids = adata.obsm.get(keys.get_key("run"))
    return run_ids is not None and bool(np.any(np.asarray(run_ids) != entry.get("run")))


def check_keys_available(adata: AnnData, key: str, slot_names: SlotNames | None = None) -> None:
    """Raise ValueError if `uns[key]` or one of `slot_names` exists and was not written under `key`."""
    result_keys = get_result_keys(adata, key)
    conflicts = [
        (attribute, name)
        for attribute, names in (slot_names or {}).items()
        for name in names
        if name in getattr(adata, attribute) and name not in result_keys[attribute]
    ]
    if key in adata.uns and not is_result_record(adata.uns[key]) and not is_concatenated(adata, key):
        conflicts.insert(0, ("uns", key))
    if conflicts:
        attribute, name = conflicts[0]
        raise ValueError(
            f"{attribute}[{name!r}] exists and is not part of an earlier result under the key {key!r}. "
            "Choose another `key_added`, or delete it."
        )


def list_label_columns(adata: AnnData, key: str) -> list[str]:
    """Return the existing non-numeric columns of `obs` that the result under `key` has written."""
    columns = get_result_keys(adata, key)["obs"]
    return [
        column for column in columns if column in adata.obs and not pd.api.types.is_numeric_dtype(adata.obs[column])
    ]
