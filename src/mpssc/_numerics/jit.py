"""The numba decorators, and approximations of exp and log that LLVM can vectorize."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zlib import crc32

import numba
import numpy as np
from numba.core.caching import FunctionCache

# These fastmath flags allow sums to be reordered, and so vectorized, but preserve NaN and infinity.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# numba invalidates a cached function only when its own file changes, but inlines callees from other files.
_PACKAGE_CHECKSUM = crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

jit_inline = numba.njit(inline="always", **_OPTIONS)


class _FaultTolerantCache(FunctionCache):
    """A cache that recompiles after a corrupt file or a full disk, where numba's raises an exception."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # Unpickling corrupt data can raise any exception.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(*arguments)


def jit_compile(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial, cached function that releases the GIL. `parallel=True` would abort if called from threads."""
    function.__qualname__ += f"_{_PACKAGE_CHECKSUM:08x}"  # numba derives the cache's file name from `__qualname__`.
    dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Raised if no cache directory is writable.
        dispatcher._cache = _FaultTolerantCache(function)
    return dispatcher


@jit_compile
def approximate_negative_exp(x: np.float32) -> np.float32:
    """Return exp(-x) for x >= 0, with a relative error below 3e-6. A call to libm's exp would prevent vectorization."""
    log2_result = min(x, np.float32(60)) * np.float32(-1.442695041)
    exponent = np.floor(log2_result + np.float32(0.5))
    t = (log2_result - exponent) * np.float32(0.6931471806)
    high_terms = np.float32(1 / 24) + t * (np.float32(1 / 120) + t * np.float32(1 / 720))
    series = np.float32(1) + t * (np.float32(1) + t * (np.float32(0.5) + t * (np.float32(1 / 6) + t * high_terms)))
    return series * np.int32((np.int32(exponent) + 127) << 23).view(np.float32)


@jit_compile
def approximate_log(x: np.float32) -> np.float32:
    """Return log(x) to about float32 precision. The result is finite for x = 0."""
    # Write x as mantissa * 2**exponent, with the mantissa in [√½, √2).
    exponent = np.int32((np.float32(x).view(np.int32) - 0x3F3504F3) >> 23)
    mantissa = np.int32(np.float32(x).view(np.int32) - (exponent << 23)).view(np.float32)
    t = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    t2 = t * t
    series = np.float32(2) + t2 * (np.float32(2 / 3) + t2 * (np.float32(2 / 5) + t2 * np.float32(2 / 7)))
    return np.float32(exponent) * np.float32(0.6931471806) + t * series
