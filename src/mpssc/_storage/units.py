"""The word for a row of the AnnData."""

from anndata import AnnData

from .._labeling.names import DEFAULT_UNIT
from .._readers.lazy import load_into_memory
from .ownership import is_result_record


def read_unit(adata: AnnData) -> str:
    """Return the first `unit` other than the default that a tool has recorded, since all results share the rows."""
    units = (entry["params"].get("unit") for entry in adata.uns.values() if is_result_record(entry))
    return next((str(unit) for unit in map(load_into_memory, units) if unit not in (None, DEFAULT_UNIT)), DEFAULT_UNIT)
