"""The thread pool. Callers split work into tasks of a fixed size, so that results do not depend on `n_jobs`."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

import joblib
import numpy as np

from .._progress import ProgressBar
from .blas import ensure_blas_limit, limit_blas_threads
from .interrupts import defer_interrupts, iter_interruptibly

_PROGRESS_DELAY_SECONDS = 2
_POLL_INTERVAL_SECONDS = 0.1

# `_pool` is None inside tasks, so nested work runs serially and without a progress bar.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_n_threads = ContextVar("n_threads", default=1)
_start_time = ContextVar("start_time", default=0.0)
_shutdown_event = ContextVar("shutdown_event", default=threading.Event())  # noqa: B039  (The default is never set.)


@contextmanager
def use_thread_pool(n_jobs: int | None = None) -> Iterator[None]:
    """Run `map_threads` on `n_jobs` threads, by joblib's convention. None follows joblib or scanpy."""
    n_jobs = _resolve_n_jobs(n_jobs)
    n_threads = max(n_jobs if n_jobs > 0 else joblib.cpu_count() + 1 + n_jobs, 1)
    with ExitStack() as stack:
        stack.enter_context(defer_interrupts())
        stack.enter_context(ensure_blas_limit())
        pool = ThreadPoolExecutor(max(n_threads - 1, 1))  # The calling thread also runs tasks.
        shutdown_event = threading.Event()
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(shutdown_event.set)
        with (
            _pool.set(pool),
            _n_threads.set(n_threads),
            _start_time.set(time.monotonic()),
            _shutdown_event.set(shutdown_event),
        ):
            yield


def _resolve_n_jobs(n_jobs: int | None) -> int:
    return n_jobs or joblib.parallel.get_active_backend()[1] or _get_scanpy_n_jobs() or -1


def _get_scanpy_n_jobs() -> int | None:
    """Return `sc.settings.n_jobs` if the user has changed it. Its default of at most 4 would leave cores idle."""
    if "scanpy" not in sys.modules:
        return None
    settings = sys.modules["scanpy"].settings
    return None if settings.n_jobs == type(settings).model_fields["n_jobs"].default else settings.n_jobs


def get_n_threads() -> int:
    """Return the number of threads of the enclosing `use_thread_pool`, or 1."""
    return _n_threads.get()


def track_progress[Item](items: Iterable[Item], description: str | None, total: int | None = None) -> Iterator[Item]:
    """Iterate interruptibly, with a progress bar from two seconds after the start of `use_thread_pool`."""
    return iter_interruptibly(_create_progress_bar(items, description, total) if description and _pool.get() else items)


def _create_progress_bar(items: Iterable | None, description: str | None, total: int | None) -> ProgressBar:
    delay = max(_start_time.get() + _PROGRESS_DELAY_SECONDS - time.monotonic(), 0.05)
    return ProgressBar(items, description, total, delay)


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item] | np.ndarray, description: str | None = None
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on the current thread pool."""
    pool = _pool.get()
    with ensure_blas_limit():
        if pool is None or len(items) < 2:
            return [function(item) for item in iter_interruptibly(items)]

        # Waking a thread costs more than a small task, so each thread consumes one shared iterator until it is empty.
        results: list[Any] = [None] * len(items)
        pending_indices = iter(range(len(items)))
        progress_bar = _create_progress_bar(None, description, len(items))
        shutdown_event = _shutdown_event.get()

        def process_items() -> None:
            try:
                for index in iter_interruptibly(pending_indices):
                    if shutdown_event.is_set():  # This is a background task whose caller has raised an exception.
                        raise CancelledError
                    results[index] = function(items[index])
                    progress_bar.update()
            finally:
                deque(pending_indices, 0)  # After an exception, exhaust the iterator to stop the other threads.

        futures = [pool.submit(_run_serially, process_items) for _ in range(min(get_n_threads(), len(items)) - 1)]
        with progress_bar:
            _run_serially(process_items)
            for future in futures:
                if not future.cancel():
                    future.result()
    return results


def submit_background_task[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """Start `function` on the pool, and return a function that waits for its result. Call that function once.

    Compiled loops in the task then use the cores that are idle while NumPy code holds the GIL. With one thread, the
    task runs when its result is requested.
    """
    pool = _pool.get()
    if pool is None or get_n_threads() == 1:
        return function

    def run_task() -> Result:
        # An infinite start time disables the task's progress bars, which would overwrite the caller's.
        with _start_time.set(np.inf), limit_blas_threads():
            return function()

    future = pool.submit(copy_context().run, run_task)

    def wait_for_result() -> Result:
        for _ in iter_interruptibly(iter(future.done, True)):
            wait([future], _POLL_INTERVAL_SECONDS)
        return future.result()

    return wait_for_result


def map_jobs[Result](
    function: Callable[..., Result], job_arguments: Sequence[tuple], n_jobs: int | None, description: str
) -> list[Result]:
    """Run independent jobs through joblib: on threads, unless `joblib.parallel_config` selects another backend."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = joblib.Parallel(_resolve_n_jobs(n_jobs), prefer="threads", return_as=return_as)
    with ensure_blas_limit():
        results = parallel(joblib.delayed(_run_serially)(function, *arguments) for arguments in job_arguments)
        return list(track_progress(results, description, len(job_arguments)))


def _run_serially[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    with _pool.set(None), ensure_blas_limit():
        return function(*arguments)
