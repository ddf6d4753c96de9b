"""The containers and accessors that every public function accepts."""

import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any

from anndata import AnnData

from ._readers.accessors import resolve_accessors
from ._readers.lazy import load_annotations
from ._storage.mudata import open_mudata


def adapt_arguments[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Let `function`, which takes names and AnnData objects, also take accessors, MuData and lazy objects."""
    signature = inspect.signature(function)
    containers = [name for name, parameter in signature.parameters.items() if parameter.annotation is AnnData]

    @wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        arguments = bound.arguments
        for name, value in arguments.items():
            arguments[name] = resolve_accessors(name, value)
        mudata_copy = None
        if _is_mudata(arguments[containers[0]]) and arguments.get("copy"):
            mudata_copy = arguments[containers[0]].copy()
            arguments |= {containers[0]: mudata_copy, "copy": False}
        with ExitStack() as stack:
            opened = {}
            for name in containers:
                value = arguments[name]
                if id(value) not in opened:
                    opened[id(value)] = stack.enter_context(open_mudata(value)) if _is_mudata(value) else value
                arguments[name] = _check_container(name, opened[id(value)])
                load_annotations(arguments[name])
            result = function(*bound.args, **bound.kwargs)
        return result if mudata_copy is None else mudata_copy

    return call_function


def _is_mudata(value: Any) -> bool:
    """Test the type without importing mudata, which is optional."""
    return "mudata" in sys.modules and isinstance(value, sys.modules["mudata"].MuData)


def _check_container(parameter: str, value: Any) -> AnnData:
    if not isinstance(value, AnnData):
        raise TypeError(
            f"`{parameter}` must be an AnnData or a MuData; got {type(value).__name__}. Convert a table or an array "
            "with one row per cell by anndata.AnnData(values)."
        )
    return value
