"""Legends in the package's style."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.legend_handler import HandlerBase
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import ScaledTranslation

from .._numerics.arrays import generate_slices
from ._canvas import escape_mathtext, estimate_text_width
from ._scaling import get_size_inches, get_size_scale

type LegendSections = Mapping[str, Mapping[str, Any]]  # The color of each name, by heading.

_MAX_LEGEND_ROWS = 19
_ROW_HEIGHT = 1.3  # In font sizes, with the spacing.


@dataclass(frozen=True, eq=False)
class ColorGradient:
    """A legend handle whose `colors` (n_colors, 4) fill its row from top to bottom, so that adjacent rows join."""

    colors: np.ndarray


class _GradientHandler(HandlerBase):
    def create_artists(  # type: ignore[override]
        self,
        _: Legend,
        gradient: ColorGradient,
        x: float,
        y: float,
        width: float,
        height: float,
        size: float,
        transform: Any,
    ) -> list[Any]:
        bottom = (height - _ROW_HEIGHT * size) / 2 - y
        # Each rectangle reaches the bottom, and the next is drawn over it, so that no seam shows.
        heights = np.linspace(_ROW_HEIGHT * size, 0, len(gradient.colors), endpoint=False)
        return [
            Rectangle((-x, bottom), width, step_height, facecolor=color, linewidth=0, transform=transform)
            for step_height, color in zip(heights, gradient.colors, strict=True)
        ]


def add_legend(ax: Axes, *entries: Any, **options: Any) -> Legend:
    """Call `ax.legend` with a size that suits `ax`."""
    scale = get_size_scale(ax)
    return ax.legend(*entries, frameon=False, fontsize=8 * scale, markerscale=scale, **options)


def add_verdict_legend(ax: Axes, width_fraction: float = 1) -> None:
    """Add a legend of the labeled lines above `ax`, with as many columns as fit in `width_fraction` of it."""
    scale = get_size_scale(ax)
    # In a small panel, the row labels take about half of the width.
    available_inches = width_fraction * get_size_inches(ax)[0] / (1 if scale == 1 else 2)
    n_columns = max(int(available_inches / (0.9 * scale)), 1)
    add_legend(
        ax,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        handletextpad=0.2,
        handlelength=1.2,
        columnspacing=0.8,
    )


def add_side_legend(ax: Axes, sections: LegendSections, offset_inches: float = 0.1) -> Legend:
    """Add one legend with headings, `offset_inches` to the right of `ax`."""
    scale = get_size_scale(ax)
    columns = _lay_out_columns(sections, scale)
    # matplotlib gives every column the same number of rows.
    n_rows = max(map(len, columns))
    rows = [row for column in columns for row in [*column, *[("", None)] * (n_rows - len(column))]]
    legend = add_legend(
        ax,
        [_create_handle(color) for _, color in rows],
        [" "] * len(rows),  # Replaced below, because matplotlib drops labels that start with an underscore.
        loc="upper left",
        bbox_to_anchor=(1, 1),
        bbox_transform=ax.transAxes + ScaledTranslation(offset_inches * scale, 0, ax.figure.dpi_scale_trans),
        ncols=len(columns),
        handlelength=1,
        labelspacing=0.25,
        columnspacing=1,
        borderaxespad=0,
        handler_map={ColorGradient: _GradientHandler()},
    )
    for text, (name, color) in zip(legend.get_texts(), rows, strict=True):
        text.set(text=escape_mathtext(name), fontweight="bold" if color is None else "normal")
    return legend


def estimate_legend_width(sections: LegendSections) -> float:
    """Estimate the width in inches of `add_side_legend`."""
    return sum(estimate_text_width(name for name, _ in column) + 0.35 for column in _lay_out_columns(sections))


def _create_handle(color: Any) -> Any:
    return (
        color if isinstance(color, ColorGradient) else Patch(facecolor="none" if color is None else color, linewidth=0)
    )


def _lay_out_columns(sections: LegendSections, scale: float = 1) -> list[list[tuple[str, Any]]]:
    """Return the text and the color of each column's rows. Headings have the color None.

    A section is split only if it is longer than a column, and then evenly.
    """
    max_rows = int(_MAX_LEGEND_ROWS / scale)
    columns: list[list[tuple[str, Any]]] = [[]]
    for heading, colors in sections.items():
        rows = [(heading, None), *colors.items()]
        for part in generate_slices(len(rows), math.ceil(len(rows) / math.ceil(len(rows) / max_rows))):
            if len(columns[-1]) + len(rows[part]) > max_rows:
                columns.append([])
            columns[-1] += rows[part]
    return columns
