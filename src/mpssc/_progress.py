"""Progress bars, and the notice that numba is compiling."""

import sys
import time
from collections.abc import Iterable
from typing import Any

from numba.core import event
from tqdm import tqdm


def _is_silent() -> bool:
    return "scanpy" in sys.modules and sys.modules["scanpy"].settings.verbosity == 0


class _CompilationListener(event.Listener):
    """Records when an mpssc function was last compiled, and prints a notice for the first one."""

    last_compilation_time = 0.0

    def on_start(self, compilation: event.Event) -> None:
        # numba reports every compilation in the process. A function created by `exec` has no module.
        module_name = compilation.data["dispatcher"].py_func.__module__ or ""
        if not module_name.startswith("mpssc."):
            return
        if not self.last_compilation_time and not _is_silent():
            tqdm.write("mpssc is compiling its inner loops. They are cached, so later calls are faster.", sys.stderr)
        self.last_compilation_time = time.time()

    def on_end(self, compilation: event.Event) -> None:
        self.on_start(compilation)


_compilation_listener = _CompilationListener()
event.register("numba:compile", _compilation_listener)


class ProgressBar(tqdm):
    """A progress bar that omits the rate and the remaining time if its elapsed time includes compilation."""

    monitor_interval = 0

    def __init__(self, items: Iterable | None, description: str | None, total: int | None, delay: float) -> None:
        super().__init__(items, description, total, leave=False, delay=delay, disable=_is_silent() or not description)

    @property
    def format_dict(self) -> dict[str, Any]:
        """The values that tqdm formats."""
        includes_compilation = _compilation_listener.last_compilation_time > getattr(self, "start_t", time.time())
        return super().format_dict | ({"bar_format": "{desc}: {n_fmt} [{elapsed}]"} if includes_compilation else {})
