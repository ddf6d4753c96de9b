"""The colors of labels and annotations, shared with scanpy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb, to_rgba, to_rgba_array

from .._labeling.labeling import Groups
from .._labeling.names import sort_for_display
from .._labeling.palette import generate_colors
from .._numerics.labels import compute_contingency
from .._readers.columns import get_obs_column
from .._storage.label_columns import read_colors, write_colors
from .._storage.result import StoredResult
from .._validation import to_tuple
from ._legends import ColorGradient

MISSING_COLOR = "#d9d9d9"
_MAX_CATEGORIES = 1000
_MAX_LEGEND_ENTRIES = 60
_COLORMAP_NAMES = ("viridis", "magma_r", "YlGn", "cividis")
_COLORS_PER_LEGEND_ROW = 10


@dataclass(frozen=True)
class ColorTrack:
    """The RGBA `colors` of a result's cells, of shape (n_cells, 4), and their legend."""

    colors: np.ndarray
    legend: dict[str, Any]


def get_category_colors(adata: AnnData, column: str, used_colors: Iterable[Any] = ()) -> dict[str, str]:
    """Return the color of each category of `obs[column]`. If it has none, generate and store them."""
    values = adata.obs[column]
    categories = pd.Categorical(values).categories
    if len(categories) > _MAX_CATEGORIES:
        raise ValueError(
            f"obs[{column!r}] has {len(categories):,} values, too many to color; the limit is {_MAX_CATEGORIES:,}."
        )
    if stored_colors := read_colors(adata, column):
        return stored_colors
    colors = generate_colors(len(categories), used_colors)
    if isinstance(values.dtype, pd.CategoricalDtype):
        write_colors(adata, column, colors)
    return dict(zip(map(str, categories), colors, strict=True))


def get_cluster_colors(result: StoredResult, column: str) -> dict[str, str]:
    """Return the colors of the clusters of `result.read_labels(column)`, in the order of their codes."""
    names = result.read_labels(column).names
    colors = get_category_colors(result.adata, column)
    return {name: colors.get(name, MISSING_COLOR) for name in names}


def derive_level_colors(level: Groups, default_level: Groups, default_colors: list[str]) -> list[str]:
    """Color another level: a union like its largest part, and the parts of a cluster in shades of its color."""
    counts = compute_contingency(level.codes + 1, default_level.codes + 1)[1:, 1:]
    parents = counts.argmax(axis=1)
    colors = [""] * len(level.names)
    for parent in np.unique(parents):
        parts = np.flatnonzero(parents == parent)
        base = np.array(to_rgb(default_colors[parent]))
        for rank, part in enumerate(parts[np.argsort(-counts[parts, parent], kind="stable")]):
            # Odd ranks blend toward white, and even ranks toward black.
            blend = 0.6 * ((rank + 1) // 2) / max(len(parts) // 2, 1.5)
            colors[part] = to_hex(base + blend * (rank % 2 - base))
    return colors


def build_tracks(
    adata: AnnData, rows: np.ndarray, label_column: str, annotations: str | Sequence[str] = ()
) -> dict[str, ColorTrack]:
    """Color the `rows` by `label_column` and by each annotation. Generated colors differ from the earlier tracks'."""
    tracks: dict[str, ColorTrack] = {}
    used_colors: list[Any] = []
    colormap_names = cycle(_COLORMAP_NAMES)
    for column in dict.fromkeys((label_column, *to_tuple("annotations", annotations, allow_empty=True))):
        values = get_obs_column(adata, column, "annotations")
        if column != label_column and is_continuous_column(values):
            tracks[column] = _build_numeric_track(
                values.to_numpy(np.float64, na_value=np.nan)[rows], next(colormap_names)
            )
        else:
            tracks[column] = _build_category_track(adata, rows, column, used_colors)
            used_colors += tracks[column].legend.values()
    return tracks


def is_continuous_column(values: pd.Series) -> bool:
    """Test for numbers other than Booleans, which are drawn on a color scale."""
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def _build_category_track(adata: AnnData, rows: np.ndarray, column: str, used_colors: list[Any]) -> ColorTrack:
    colors = get_category_colors(adata, column, used_colors)
    categories = list(colors)
    codes = pd.Categorical(adata.obs[column]).codes[rows]
    names = sort_for_display([categories[code] for code in np.unique(codes[codes >= 0])])
    legend = {name: colors[name] for name in names[:_MAX_LEGEND_ENTRIES]}
    if len(names) > _MAX_LEGEND_ENTRIES:
        legend[f"and {len(names) - _MAX_LEGEND_ENTRIES} more"] = "white"
    return ColorTrack(to_rgba_array([*colors.values(), MISSING_COLOR])[codes], legend)


def _build_numeric_track(values: np.ndarray, colormap_name: str) -> ColorTrack:
    finite_values = values[np.isfinite(values)]
    minimum = finite_values.min() if len(finite_values) else 0.0
    value_range = np.ptp(finite_values) if len(finite_values) else 0.0
    colormap = colormaps[colormap_name]
    colors = colormap((values - minimum) / (value_range or 1))
    colors[np.isnan(values)] = to_rgba(MISSING_COLOR)
    # The three rows of the legend join into one color bar, with the largest value at the top.
    gradients = np.split(colormap(np.linspace(1, 0, 3 * _COLORS_PER_LEGEND_ROW)), 3)
    legend = {
        f"{float(f'{minimum + fraction * value_range:.3g}'):,g}": ColorGradient(gradient)
        for fraction, gradient in zip((1, 0.5, 0), gradients, strict=True)
    }
    return ColorTrack(colors, legend)
