"""The marker expression that supports an annotation."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._storage.annotation import StoredAnnotation
from .._storage.lookup import open_label_result
from .._storage.units import read_unit
from ._branches import draw_side_tree
from ._canvas import ACCENT_COLOR, escape_mathtext, estimate_text_width, get_axes, save_or_show, wrap_caption
from ._legends import add_legend
from ._scaling import get_size_inches, get_size_scale

_MAX_GENES = 90
_MAX_GENES_PER_TYPE = 8
_MAX_LISTED_ABSENT_TYPES = 12
_TREE_INCHES = 0.5
_GENE_INCHES = 0.17
_MIN_GENE_INCHES = 0.125
_COLORMAP = "Blues"
_COLOR_LIMITS = Normalize(-0.15, 1)
_ROW_INCHES = 0.24


@adapt_arguments
@fill_parameter_docs
def annotation(adata: AnnData, *, key: str | None = None, ax: Axes | None = None, show: bool | None = None) -> Any:
    """Draw the tree of the named types and of the unnamed branches, beside a dot plot of the markers.

    A type's markers are boxed, and those that do not support it are in red. Long lists are truncated. The plot shows
    the names as they are now, with your corrections.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.annotate`.
    key
        The name of the result, which was its `key_added`; needed only if there are several.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.tl.annotate(adata, {"B": ["CD79A", "MS4A1"], "T": ["CD3D"], "NK": ["GNLY", "NKG7", "CD3D-"]})
    >>> mpssc.pl.annotation(adata)

    """
    result = open_label_result(adata, StoredAnnotation, None, key)
    tree, names = result.read_leaf_tree()
    summary = result.get_summary()
    unnamed = result.record.unnamed
    row_labels = _format_row_labels(names, summary, unnamed)
    row_names = [names[leaf] for leaf in tree.order_leaves()]
    absent_types = list(summary.index[summary["size"] == 0])

    markers = result.rename_clusters(result.record.markers)
    markers = markers.sort_values("cluster", key=pd.Index([*row_names, *absent_types]).get_indexer, kind="stable")
    label_width = estimate_text_width(row_labels)
    max_genes = _MAX_GENES
    if ax is not None:
        max_genes = int((get_size_inches(ax)[0] - _TREE_INCHES - label_width / 2) / _MIN_GENE_INCHES)
    # Where not all fit, each type's first markers go before any type's later ones, and the absent types go last.
    ranks = markers.groupby("cluster").cumcount()
    priorities = ranks + _MAX_GENES_PER_TYPE * markers["cluster"].isin(absent_types)
    shown_rows = priorities[ranks < _MAX_GENES_PER_TYPE].nsmallest(max(max_genes, len(summary) - len(absent_types)))
    markers = markers[markers.index.isin(shown_rows.index)]

    width = _TREE_INCHES + max(_GENE_INCHES * len(markers), 3.5)
    ax = get_axes(ax, (width + 1.2 * label_width + 0.3, _ROW_INCHES * len(names) + 1.8))
    draw_side_tree(ax, tree, row_labels, _TREE_INCHES / width - 0.01)
    ax.set_xlim(-0.5 - len(markers) * _TREE_INCHES / (width - _TREE_INCHES), len(markers) - 0.5)
    _draw_dot_plot(ax, result.rename_clusters(result.record.levels), row_names, markers)

    _add_dot_key(ax, read_unit(adata))
    caption = "Red: does not support its type."
    if absent_types:
        ellipsis = ", ..." if len(absent_types) > _MAX_LISTED_ABSENT_TYPES else ""
        caption += f" Not found: {', '.join(absent_types[:_MAX_LISTED_ABSENT_TYPES])}{ellipsis}."
    ax.set_xlabel(wrap_caption(ax, caption, margin_inches=label_width / 2), fontsize=8)
    return save_or_show(ax, show, "annotation")


def _format_row_labels(names: list[str], summary: pd.DataFrame, unnamed: pd.DataFrame) -> list[str]:
    """Return each group's name and size, and for an unnamed group its top two genes."""
    sizes = pd.concat([summary["size"], unnamed["size"]])
    top_genes = {name: ", ".join(genes.split(", ")[:2]) for name, genes in unnamed["genes"].items()}
    return [f"{name} ({sizes[name]:,})" + (f": {top_genes[name]}" if top_genes.get(name) else "") for name in names]


def _get_max_dot_area(ax: Axes) -> float:
    return 70 * get_size_scale(ax)


def _add_dot_key(ax: Axes, unit: str) -> None:
    """Add one row above `ax`, with the sizes and then the colors."""

    def create_dot(fraction: float, color: Any) -> Line2D:
        diameter = np.sqrt(fraction * _get_max_dot_area(ax)) / get_size_scale(ax)
        return Line2D([], [], linestyle="", marker="o", markersize=diameter, color=color, markeredgewidth=0)

    colormap = colormaps[_COLORMAP]
    dots = {
        "25 %": create_dot(0.25, "0.45"),
        f"100 % of {unit}": create_dot(1, "0.45"),
        "lowest": create_dot(1, colormap(_COLOR_LIMITS(0))),
        "highest mean": create_dot(1, colormap(_COLOR_LIMITS(1))),
    }
    labels = list(map(escape_mathtext, dots))
    n_columns = 4 if get_size_scale(ax) == 1 else 2
    add_legend(
        ax,
        dots.values(),
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        handletextpad=0,
        columnspacing=0.6,
        borderaxespad=0,
    )


def _draw_dot_plot(ax: Axes, levels: pd.DataFrame, row_names: list[str], markers: pd.DataFrame) -> None:
    levels = levels.pivot(index="cluster", columns="gene").loc[row_names]
    means = levels["mean"][markers["gene"]].to_numpy()
    detection_rates = levels["share"][markers["gene"]].to_numpy()
    baselines = means.min(axis=0) if len(means) > 1 else 0
    scaled_means = (means - baselines) / np.maximum(means.max(axis=0) - baselines, 1e-9)
    ys, xs = np.indices(means.shape).reshape(2, -1)
    areas = _get_max_dot_area(ax) * detection_rates.ravel()
    ax.scatter(xs, ys, areas, scaled_means.ravel(), cmap=_COLORMAP, norm=_COLOR_LIMITS, linewidths=0)
    for row, name in enumerate(row_names):
        columns = np.flatnonzero(markers["cluster"] == name)
        if len(columns):
            corner = (columns[0] - 0.5, row - 0.5)
            ax.add_patch(Rectangle(corner, len(columns), 1, fill=False, edgecolor="0.3", linewidth=0.7, clip_on=False))
    gene_labels = markers["gene"] + np.where(markers["weight"] < 0, "−", "")
    ax.set_xticks(range(len(markers)), map(escape_mathtext, gene_labels), rotation=90, fontsize=8, style="italic")
    for label, is_supporting in zip(ax.get_xticklabels(), markers["supports"], strict=True):
        label.set_color("0.1" if is_supporting else ACCENT_COLOR)
    ax.tick_params(axis="x", length=0)
