"""A reentrant, thread-safe limit of BLAS to one thread. Idle BLAS threads spin on the cores that our threads need."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (Loads SciPy's BLAS before the controller looks for it.)
from threadpoolctl import ThreadpoolController

_is_limited = ContextVar("is_limited", default=False)
_get_controller = cache(ThreadpoolController)


class _ProcessWideLimit:
    """A reference-counted limit.

    OpenBLAS has one limit per process, and only the thread that set it may restore it. A dedicated thread does both.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._reference_count == 0:
                self._executor = ThreadPoolExecutor(1)
                self._stack = ExitStack()
                self._executor.submit(lambda: self._stack.enter_context(_set_single_thread())).result()
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self._executor.submit(self._stack.close)
                self._executor.shutdown()


_process_wide_limit = _ProcessWideLimit()


def _set_single_thread() -> Any:
    return _get_controller().limit(limits=1, user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, for the process and, as MKL requires, for the calling thread."""
    with _process_wide_limit, _set_single_thread(), _is_limited.set(True):
        yield


def ensure_blas_limit() -> AbstractContextManager:
    """Return `limit_blas_threads()`, or a no-op if this context is already within it."""
    return nullcontext() if _is_limited.get() else limit_blas_threads()
