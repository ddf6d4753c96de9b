"""A square heatmap and the tracks above it. A function that draws a track returns its top, in Axes units."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._storage.result import StoredResult
from .._storage.units import read_unit
from ._canvas import PRIMARY_COLOR, escape_mathtext, estimate_text_width, get_panel_axes
from ._colors import MISSING_COLOR, ColorTrack
from ._legends import LegendSections, estimate_legend_width
from ._sampling import format_cell_count
from ._scaling import SIZED_FIGURE_GID

COLORBAR_INCHES = 0.85
_TRACK_HEIGHT = 0.04
_TRACK_GAP = 0.008


def get_heatmap_axes(
    ax: Any,
    n_panels: int,
    max_columns: int,
    track_names: Iterable[str],
    n_tracks: int,
    legends: LegendSections,
    bottom_margin: float = 0,
) -> list[Axes]:
    """Return the user's `ax`, or square panels with space for the tracks and the legend.

    The layout is computed in inches, because matplotlib's layout engines cannot place decorations that are sized
    relative to Axes with a fixed aspect ratio.
    """
    if ax is not None:
        return get_panel_axes(ax, n_panels, (0, 0))
    n_columns = min(max_columns, n_panels)
    n_rows = math.ceil(n_panels / n_columns)
    side = 4.4 if n_panels == 1 else 2.8
    left_margin = 0.3 + estimate_text_width(track_names)
    column_width = side + COLORBAR_INCHES
    row_height = side * (1 + n_tracks * (_TRACK_HEIGHT + _TRACK_GAP)) + 0.75 + bottom_margin
    width = left_margin + n_columns * column_width + estimate_legend_width(legends) + 0.2
    height = n_rows * row_height
    figure = plt.figure(figsize=(width, height), layout="none", gid=SIZED_FIGURE_GID)
    axes = []
    for index in range(n_panels):
        row, column = divmod(index, n_columns)
        x = left_margin + column * column_width
        y = (n_rows - 1 - row) * row_height + 0.35 + bottom_margin
        axes.append(figure.add_axes((x / width, y / height, side / width, side / height)))
    return axes


def draw_heatmap(ax: Axes, matrix: np.ndarray, max_value: float, result: StoredResult) -> None:
    """Draw `matrix` (n_plotted, n_plotted), of some of the cells of `result`."""
    colormap = colormaps["Blues"].with_extremes(bad=MISSING_COLOR)
    ax.imshow(matrix, colormap, vmin=0, vmax=max_value, interpolation_stage="data")
    ax.set(xticks=[], yticks=[])
    ax.set_xlabel(format_cell_count(len(matrix), len(result.rows), read_unit(result.adata)), fontsize=9)


def draw_tracks(
    ax: Axes, tracks: Mapping[str, ColorTrack], plotted_indices: np.ndarray, *, label_tracks: bool
) -> float:
    """Draw the `tracks` of the cells at `plotted_indices` above `ax`."""
    top = 1.0
    for name, track in tracks.items():
        track_ax, top = _add_track_axes(ax, top, _TRACK_HEIGHT, name if label_tracks else "")
        track_ax.imshow(track.colors[plotted_indices][None], aspect="auto", interpolation="nearest")
    return top


def draw_score_track(ax: Axes, bottom: float, scores: np.ndarray, label: str) -> float:
    """Draw `scores` of at most 1, of shape (n_plotted,)."""
    track_ax, top = _add_track_axes(ax, bottom, 2 * _TRACK_HEIGHT, label)
    track_ax.stairs(scores, fill=True, color="0.55")
    track_ax.set(xlim=(0, len(scores)), ylim=(min(scores.min(), 0), 1))
    return top


def draw_dendrogram(ax: Axes, bottom: float, linkage: np.ndarray, leaf_order: np.ndarray) -> float:
    """Draw `linkage` iteratively. SciPy's `dendrogram` is recursive, and a perfect consensus is thousands deep."""
    track_ax, top = _add_track_axes(ax, bottom, 3 * _TRACK_HEIGHT, "")
    xs = list(np.argsort(leaf_order) + 0.5)
    ys = [0.0] * len(leaf_order)
    sizes = np.r_[np.ones(len(leaf_order)), linkage[:, 3]]
    lines = []
    for (first, second), height in zip(linkage[:, :2].astype(int), linkage[:, 2], strict=True):
        lines.append([(xs[first], ys[first]), (xs[first], height), (xs[second], height), (xs[second], ys[second])])
        xs.append((sizes[first] * xs[first] + sizes[second] * xs[second]) / (sizes[first] + sizes[second]))
        ys.append(height)
    track_ax.add_collection(LineCollection(lines, colors=PRIMARY_COLOR, linewidths=0.7))
    track_ax.set(xlim=(0, len(leaf_order)), ylim=(0, 1.03))
    return top


def add_colorbar(ax: Axes, label: str, extend: Any = "neither") -> None:
    """Add the color bar of the heatmap at its right."""
    colorbar = ax.figure.colorbar(ax.images[0], ax.inset_axes((1.02, 0, 0.03, 0.45)), extend=extend, format="%.2g")
    colorbar.ax.set_title(label, fontsize=8, loc="left")
    colorbar.ax.tick_params(labelsize=7)
    colorbar.ax.grid(visible=False)


def _add_track_axes(ax: Axes, bottom: float, height: float, label: str) -> tuple[Axes, float]:
    track_ax = ax.inset_axes((0, bottom + _TRACK_GAP, 1, height), xticks=[], yticks=[], frame_on=False, label=label)
    track_ax.set_ylabel(escape_mathtext(label), rotation=0, ha="right", va="center", fontsize=8)
    return track_ax, bottom + _TRACK_GAP + height
