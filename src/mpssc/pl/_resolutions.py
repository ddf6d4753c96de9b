"""The flow of cells between several labelings."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._labeling.labeling import Groups
from .._numerics.labels import compute_contingency
from .._readers.columns import read_groups
from .._storage.lookup import list_label_result_keys, open_label_result
from .._storage.stability import StoredStability
from .._validation import to_tuple
from ._canvas import escape_mathtext, get_axes, save_or_show
from ._colors import MISSING_COLOR
from ._scaling import get_size_inches, get_size_scale

_MIN_EDGE_FRACTION = 0.05  # An edge is drawn if it carries this fraction of the lower cluster's cells.
_MIN_COLORED_STABILITY = 0.4


@adapt_arguments
@fill_parameter_docs
def resolutions(adata: AnnData, groupbys: Sequence[str], *, ax: Axes | None = None, show: bool | None = None) -> Any:
    """Draw how the cells of each labeling flow into the next, as clustree does, with clusters shaded by stability.

    A cluster with several sources is a sign that the labeling is too fine.

    Parameters
    ----------
    adata
        The cells. Labels that `tl.stability` has not scored are gray.
    groupbys
        Columns of `obs`, from coarse to fine.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.pl.resolutions(adata, ["mpssc_coarse", "mpssc", "mpssc_fine"])

    """
    columns = to_tuple("groupbys", groupbys)
    levels = [read_groups(adata, column) for column in columns]
    stabilities = [_read_stabilities(adata, column) for column in columns]
    xs_by_level, lines, line_widths = _compute_layout(levels)
    max_clusters = max(len(level.names) for level in levels)
    ax = get_axes(ax, (max(0.42 * max_clusters, 3) + 2.6, 0.9 * len(levels) + 0.9))
    scaled_widths = np.multiply(line_widths, get_size_scale(ax) ** 2)
    ax.add_collection(LineCollection(lines, linewidths=scaled_widths, colors="0.65", zorder=1))
    for row, (level, xs, level_stabilities) in enumerate(zip(levels, xs_by_level, stabilities, strict=True)):
        dots = _draw_clusters(
            ax, level, xs, row, np.array([level_stabilities.get(name, np.nan) for name in level.names])
        )
    ax.set_yticks(range(len(columns)), [escape_mathtext(column) for column in columns], fontsize=9)
    ax.set(xticks=[], xlim=(-0.02, 1.02), ylim=(len(levels) - 0.6, -0.5), frame_on=False)
    ax.tick_params(length=0)
    if any(stabilities):
        colorbar_ax = ax.inset_axes((1.01, 0.1, 0.15 / get_size_inches(ax)[0], 0.8))
        ax.figure.colorbar(dots, colorbar_ax, label="Stability", extend="min")
    return save_or_show(ax, show, "resolutions")


def _read_stabilities(adata: AnnData, column: str) -> dict[str, float]:
    if not list_label_result_keys(adata, StoredStability, column):
        return {}
    return open_label_result(adata, StoredStability, column).get_summary()["stability"].to_dict()


def _compute_layout(levels: list[Groups]) -> tuple[list[np.ndarray], list[list], list[float]]:
    """Return the x of each level's clusters in (0, 1), and the end points and the width of each edge."""
    n_top = len(levels[0].names)
    xs_by_level = [(np.arange(n_top) + 0.5) / n_top]
    lines = []
    line_widths = []
    for row, (upper, lower) in enumerate(pairwise(levels)):
        counts = compute_contingency(upper.codes + 1, lower.codes + 1)[1:, 1:]
        fractions = counts / np.maximum(counts.sum(axis=0), 1)
        upper_xs = xs_by_level[-1]
        # Sort the clusters by the x of their main source, and siblings by the mean x of all their sources.
        ranks = np.argsort(np.lexsort((upper_xs @ fractions, upper_xs[counts.argmax(axis=0)])))
        lower_xs = (ranks + 0.5) / len(ranks)
        xs_by_level.append(lower_xs)
        for source, target in np.argwhere(fractions >= _MIN_EDGE_FRACTION):
            lines.append([(upper_xs[source], row), (lower_xs[target], row + 1)])
            line_widths.append(0.3 + 2.7 * fractions[source, target])
    return xs_by_level, lines, line_widths


def _draw_clusters(ax: Axes, level: Groups, xs: np.ndarray, row: int, stabilities: np.ndarray) -> PathCollection:
    sizes = np.bincount(level.codes[level.codes >= 0])
    max_diameter = 72 * get_size_inches(ax)[0] / len(xs) / get_size_scale(ax)
    dots = ax.scatter(
        xs,
        np.full(len(xs), row),
        np.minimum(50 + 900 * np.sqrt(sizes / len(level.codes)), max_diameter**2),
        stabilities,
        cmap=colormaps["RdYlBu"].with_extremes(bad=MISSING_COLOR),
        vmin=_MIN_COLORED_STABILITY,
        vmax=1,
        edgecolors="0.3",
        linewidths=0.6,
        plotnonfinite=True,
        zorder=2,
    )
    for x, name, stability in zip(xs, level.names, stabilities, strict=True):
        if len(name) <= 3:
            is_dark = stability > 0.9 or stability < 0.47
            ax.text(x, row, escape_mathtext(name), ha="center", va="center", fontsize=7, color="w" if is_dark else "k")
        else:
            ax.annotate(escape_mathtext(name), (x, row), (7, 7), textcoords="offset points", fontsize=7, rotation=35)
    return dots
