"""Deferred handling of SIGINT, so that Ctrl-C cannot crash the interpreter.

A signal that arrives during a compiled function is handled in the next Python frame. That frame is numba's boxing of
the return value, where an exception causes a SystemError or a segmentation fault.
"""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import FrameType

_pending_handler: ContextVar[Callable[[], object] | None] = ContextVar("pending_handler", default=None)


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Defer SIGINT until the next item of `iter_interruptibly` or the end of the block. A second one is immediate."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if not callable(previous_handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle_signal(signal_number: int, _: FrameType | None) -> None:
        _run_pending_handler()
        _pending_handler.set(partial(previous_handler, signal_number, None))

    signal.signal(signal.SIGINT, handle_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        _run_pending_handler()


def iter_interruptibly[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, delivering a deferred SIGINT to its original handler before each one."""
    for item in items:
        _run_pending_handler()
        yield item


def _run_pending_handler() -> None:
    if handler := _pending_handler.get():
        _pending_handler.set(None)
        handler()
