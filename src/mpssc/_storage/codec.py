"""Convert between records, which are dataclasses, and the nested dicts that h5ad and zarr can store.

A field's name is its key. The fields of a nested record with the metadata INLINE are stored in its parent's dict,
and it counts as stored if its first field is.
"""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import numpy as np

INLINE = {"inline": True}


def encode_value(value: Any) -> Any:
    """Convert records to dicts, and tuples and ranges to lists. Entries that are None are omitted."""
    if is_dataclass(value):
        entry: dict[str, Any] = {}
        for record_field in fields(value):
            item = encode_value(getattr(value, record_field.name))
            if item is not None:
                entry |= item if record_field.metadata == INLINE else {record_field.name: item}
        return entry
    if isinstance(value, dict):
        return {key: encode_value(item) for key, item in value.items() if item is not None}
    return list(value) if isinstance(value, tuple | range) else value


def decode_record(record_type: Any, entry: Mapping[str, Any]) -> Any:
    """Invert `encode_value`, also after a file has turned lists and scalars into NumPy types.

    Unknown keys are ignored. A missing key gets its field's default, or else None, so that a result from which the
    user has deleted an entry can still be replaced.
    """
    values = {}
    for record_field in fields(record_type):
        name = record_field.name
        annotation = _strip_optional(record_field.type)
        if record_field.metadata == INLINE:
            is_stored = fields(annotation)[0].name in entry
            values[name] = decode_record(annotation, entry) if is_stored else None
        elif entry.get(name) is not None:
            values[name] = _decode_value(entry[name], annotation)
        else:
            values[name] = None if record_field.default is MISSING else record_field.default
    return record_type(**values)


def _strip_optional(annotation: Any) -> Any:
    members = [member for member in get_args(annotation) if member is not NoneType]
    return members[0] if isinstance(annotation, UnionType) and len(members) == 1 else annotation


def _decode_value(value: Any, annotation: Any) -> Any:
    container = get_origin(annotation)
    if is_dataclass(annotation):
        return decode_record(annotation, value)
    if annotation in (bool, int, float, str):
        return annotation(value)
    if container in (list, tuple):
        return container(_decode_value(item, get_args(annotation)[0]) for item in np.ravel(np.asarray(value, object)))
    if container is dict:
        return {key: _decode_value(item, get_args(annotation)[1]) for key, item in value.items()}
    return value
