"""Scale text and markers down in small Axes, such as the panels of a journal figure."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

SIZED_FIGURE_GID = "mpssc"  # Marks a figure that mpssc has sized for its plot.
_FULL_SIZE_INCHES = 4.2
_MIN_SCALE = 0.65  # Leaves fonts of 5 to 7 points, as journals require.
_POINTS_PER_INCH = 72


def get_size_inches(ax: Axes) -> np.ndarray:
    """Return the width and the height that are allocated to `ax`."""
    return np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi


def get_size_scale(ax: Axes) -> float:
    """Return the factor, at most 1, for the sizes of text and markers in `ax`."""
    if ax.figure.get_gid() == SIZED_FIGURE_GID:
        return 1
    return float(np.clip(get_size_inches(ax)[0] / _FULL_SIZE_INCHES, _MIN_SCALE, 1))


def scale_artists(ax: Axes, scale: float) -> None:
    """Scale the text, lines and markers of `ax`. Legends are scaled when they are created instead."""
    colorbar_axes = [artist.colorbar.ax for artist in (*ax.images, *ax.collections) if artist.colorbar]
    for scaled_ax in {ax, *ax.child_axes, *colorbar_axes}:
        texts = [child for child in scaled_ax.get_children() if isinstance(child, Text)]
        for text in (*texts, scaled_ax.xaxis.label, scaled_ax.yaxis.label):
            text.set_fontsize(scale * float(text.get_fontsize()))
        for axis in (scaled_ax.xaxis, scaled_ax.yaxis):
            font_size = scale * float(axis.get_major_ticks(1)[0].label1.get_fontsize())
            axis.set_tick_params(labelsize=min(font_size, _get_min_row_height(ax)) if axis is ax.yaxis else font_size)
    for line in ax.lines:
        line.set(markersize=scale * line.get_markersize(), linewidth=scale * line.get_linewidth())
    for collection in ax.collections:
        if isinstance(collection, PathCollection):
            collection.set_sizes(scale**2 * collection.get_sizes())


def _get_min_row_height(ax: Axes) -> float:
    """Return the smallest distance in points between fixed y ticks, or infinity."""
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        return np.inf
    min_spacing = min(abs(np.diff(ax.get_yticks())), default=np.inf)
    return _POINTS_PER_INCH * get_size_inches(ax)[1] * min_spacing / np.ptp(ax.get_ylim())
