"""Validation of arguments. A wrong type raises TypeError, and a wrong value raises ValueError."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    """Check that the parameter `name` is one of the strings in `options`."""
    message = f"`{name}` must be one of {', '.join(map(repr, options))}; got {value!r}."
    if not isinstance(value, str):
        raise TypeError(message)
    if value not in options:
        raise ValueError(message)


def check_integer(name: str, value: Any, min_value: int, max_value: float = np.inf, reason: str = "") -> int:
    """Return `value` as an int in [min_value, max_value]. `reason` explains the bounds in the error message."""
    bounds = f">= {min_value}" if max_value == np.inf else f"from {min_value} to {max_value:,}"
    explanation = f" ({reason})" if reason else ""
    message = f"`{name}` must be an integer {bounds}{explanation}; got {value!r}."
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(message)
    if not min_value <= int(value) <= max_value:
        raise ValueError(message)
    return int(value)


def check_real(
    name: str, value: Any, min_value: float, max_value: float = np.inf, *, exclude_min: bool = False
) -> float:
    """Return `value` as a finite float in [min_value, max_value], or in (min_value, max_value] if `exclude_min`."""
    lower_bound = f"> {min_value}" if exclude_min else f">= {min_value}"
    upper_bound = "" if max_value == np.inf else f" and <= {max_value}"
    message = f"`{name}` must be a finite number {lower_bound}{upper_bound}; got {value!r}."
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(message)
    number = float(value)
    if not np.isfinite(number) or not min_value <= number <= max_value or (exclude_min and number == min_value):
        raise ValueError(message)
    return number


def check_string(name: str, value: Any) -> str:
    """Return `value` if it is a string."""
    if not isinstance(value, str):
        raise TypeError(f"`{name}` must be a string; got {value!r}.")
    return value


def check_n_jobs(n_jobs: Any) -> None:
    """Check that `n_jobs` is valid under joblib's convention."""
    if n_jobs is None:
        return
    message = f"`n_jobs` must be None or a nonzero integer; got {n_jobs!r}."
    if not isinstance(n_jobs, Integral):
        raise TypeError(message)
    if n_jobs == 0:
        raise ValueError(message)


def to_tuple(name: str, value: Any, *, allow_empty: bool = False) -> tuple:
    """Convert a scalar or an iterable to a tuple. A string counts as a scalar."""
    is_iterable = isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    values = tuple(value) if is_iterable else (value,)
    if not values and not allow_empty:
        raise ValueError(f"`{name}` must not be empty; got {value!r}.")
    return values


def resolve_seed(random_state: Any, rng: Any = None) -> int:
    """Convert a seed or a generator, passed as `random_state` or as `rng`, to an integer seed that can be stored."""
    if rng is not None and random_state != 0:
        raise ValueError(f"Pass only one of `rng` and `random_state`; got {rng=} and {random_state=}.")
    source = random_state if rng is None else rng
    if isinstance(source, np.random.RandomState):
        return int(source.randint(2**31))
    if source is None or isinstance(source, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence):
        return int(np.random.default_rng(source).integers(2**31))
    return check_integer("random_state" if rng is None else "rng", source, 0, 2**63 - 1)
