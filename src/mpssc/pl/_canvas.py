"""Create, style and finish figures."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from .._tree.gap_test import CONTINUOUS, DISTINCT, UNDECIDED
from ._scaling import SIZED_FIGURE_GID, get_size_inches, get_size_scale, scale_artists

PRIMARY_COLOR = "#26456e"
ACCENT_COLOR = "#c8442b"
_DOT_STYLE: dict[str, Any] = {"marker": "o", "linestyle": "none", "markersize": 5.5, "zorder": 3}
VERDICT_STYLES: dict[str, dict[str, Any]] = {
    DISTINCT: _DOT_STYLE | {"color": PRIMARY_COLOR},
    CONTINUOUS: _DOT_STYLE | {"color": ACCENT_COLOR, "markerfacecolor": "white"},
    UNDECIDED: _DOT_STYLE | {"color": "0.65", "markersize": 3.5},
}
_MAX_PANEL_COLUMNS = 4
_CHARACTER_INCHES = 0.066  # At the font size of legends.


def get_panel_axes(ax: Axes | Sequence[Axes] | None, n_panels: int, panel_size: tuple[float, float]) -> list[Axes]:
    """Return the user's `ax` as a list, or the Axes of a new figure with panels of `panel_size` inches."""
    if ax is not None:
        axes = list(np.ravel(np.array(ax, dtype=object)))
        if len(axes) != n_panels:
            raise ValueError(f"`ax` must hold {n_panels} Axes, one for each panel; got {len(axes)}.")
        return axes
    n_columns = min(_MAX_PANEL_COLUMNS, n_panels)
    n_rows = math.ceil(n_panels / n_columns)
    width, height = panel_size
    figure = plt.figure(figsize=(width * n_columns, height * n_rows), layout="constrained", gid=SIZED_FIGURE_GID)
    return [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(n_panels)]


def get_axes(ax: Axes | None, figure_size: tuple[float, float] = (5.5, 3.8)) -> Axes:
    """Return the user's `ax` or a new one, after `remove_spines`."""
    return remove_spines(get_panel_axes(ax, 1, figure_size)[0])


def remove_spines(ax: Axes) -> Axes:
    """Remove the top and right spines, and the grid that scanpy's style adds."""
    ax.grid(visible=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def save_or_show(axes: Any, show: bool | None, file_stem: str) -> Any:
    """Show the figure or return `axes`, following scanpy's `autoshow` for None. Also save it if `autosave` is set."""
    from scanpy import settings

    for ax in axes if isinstance(axes, list) else [axes]:
        if (scale := get_size_scale(ax)) < 1:
            scale_artists(ax, scale)
    if settings.autosave:
        settings.figdir.mkdir(parents=True, exist_ok=True)
        path = settings.figdir / f"{file_stem}{settings.plot_suffix}.{settings.file_format_figs}"
        get_figure(axes).savefig(path, bbox_inches="tight")
    if settings.autoshow if show is None else show:
        plt.show()
        return None
    return axes[0] if isinstance(axes, list) and len(axes) == 1 else axes


def get_figure(axes: Any) -> Any:
    """Return the figure of one Axes or a list of them."""
    return (axes[0] if isinstance(axes, list) else axes).get_figure()


def escape_mathtext(text: object) -> str:
    """Escape user text, in which matplotlib would interpret $...$ as mathtext."""
    return str(text).replace("$", r"\$")


def estimate_text_width(texts: Iterable[str]) -> float:
    """Estimate the width in inches of the longest of `texts`."""
    return _CHARACTER_INCHES * max(map(len, texts), default=0)


def add_caption(ax: Axes, text: str, margin_inches: float = 0) -> None:
    """Set `wrap_caption` as the title."""
    ax.set_title(wrap_caption(ax, text, margin_inches), fontsize=9, loc="left")


def wrap_caption(ax: Axes, text: str, margin_inches: float = 0) -> str:
    """Escape `text`, and wrap it to the width of `ax` minus the `margin_inches` that its labels take."""
    width_inches = get_size_inches(ax)[0] / get_size_scale(ax) - margin_inches
    line_length = max(int(width_inches / (1.1 * _CHARACTER_INCHES)), 20)
    return escape_mathtext(textwrap.fill(text, line_length))
