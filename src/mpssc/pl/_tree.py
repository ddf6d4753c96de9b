"""The tree of clusters. The branches span x from 0 to 1, and the color bars are to their right."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._labeling.labeling import Groups
from .._labeling.names import format_branch_names
from .._labeling.palette import fill_missing_colors
from .._numerics.labels import compute_contingency, group_indices_by_label, relabel_consecutively
from .._readers.columns import read_groups
from .._storage.cluster import StoredClustering
from .._storage.label_columns import read_colors, write_colors
from .._storage.lookup import open_result
from .._tree.tree import Tree
from .._validation import check_integer
from ._branches import draw_branches
from ._canvas import VERDICT_STYLES, escape_mathtext, estimate_text_width, get_axes, save_or_show
from ._colors import build_tracks, derive_level_colors, get_cluster_colors
from ._legends import add_side_legend, add_verdict_legend, estimate_legend_width

# Sizes in inches, in a figure of the default size.
_TREE_INCHES = 3.6
_ROW_INCHES = 0.17
_LEVEL_BAR_INCHES = 0.22
_ANNOTATION_BAR_INCHES = 1.1
_BAR_GAP_INCHES = 0.06
_N_BAR_SEGMENTS = 60
_BATCH_STYLE: dict[str, Any] = {"marker": "s", "linestyle": "none", "markersize": 10, "color": "#f2c14e", "zorder": 2}


class _RowLayout(NamedTuple):
    """The vertical layout: the y of the edges between leaves and between clusters, and each cluster's label."""

    leaf_edges: np.ndarray
    cluster_edges: np.ndarray
    labels: list[str]


@adapt_arguments
@fill_parameter_docs
def tree(
    adata: AnnData,
    *,
    key: str = "mpssc",
    n_clusters: int | None = None,
    annotations: str | Sequence[str] = (),
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the tree with its three levels, the clusters' sizes and the verdict on each split.

    The splits stand in the order in which they are made. A filled dot has a valley in density under it, an open one
    cuts a continuum, and one that your edits have changed has no dot. With `batch_key`, a square marks a split that
    mostly separates batches.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.
    n_clusters
        The number of branches to draw; None is that of the fine level. Give the number of your current clusters to see
        exactly those.
    annotations
        Columns of `obs`, whose composition is drawn for each branch.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.pl.tree(adata, annotations="bulk_labels")

    """
    result = open_result(adata, key, StoredClustering)
    level_columns = list((result.level_columns | {"default": key}).values())
    clusters = result.read_labels(key)
    labels_by_level = _get_plotted_levels(result, n_clusters)
    plotted_tree, splits = result.induce_tree(labels_by_level)
    _ensure_level_colors(result, level_columns, clusters)
    level_tracks = [(column, build_tracks(adata, result.rows, column)[column]) for column in level_columns]
    annotation_tracks = list(build_tracks(adata, result.rows, key, annotations).items())[1:]
    legends = {name: track.legend for name, track in annotation_tracks}
    leaves = plotted_tree.order_leaves()
    layout = _lay_out_rows(plotted_tree, leaves, clusters)
    edges = layout.leaf_edges

    bar_widths = [_LEVEL_BAR_INCHES] * len(level_tracks) + [_ANNOTATION_BAR_INCHES] * len(annotation_tracks)
    label_width = estimate_text_width(layout.labels)
    width = _TREE_INCHES + sum(bar_widths) + _BAR_GAP_INCHES * len(bar_widths)
    ax = get_axes(
        ax, (width + label_width + estimate_legend_width(legends) + 0.7, max(_ROW_INCHES * edges[-1], 1.8) + 1.7)
    )
    node_positions = draw_branches(ax, plotted_tree, leaves, (edges[:-1] + edges[1:]) / 2)
    _draw_verdicts(ax, splits, node_positions[plotted_tree.n_leaves :][::-1])

    cells_by_leaf = group_indices_by_label(plotted_tree.leaves)
    x = 1.0
    for (name, track), bar_width in zip(level_tracks + annotation_tracks, bar_widths, strict=True):
        right = x + bar_width / _TREE_INCHES
        _draw_color_bar(ax, track.colors, [cells_by_leaf[leaf] for leaf in leaves], edges, x, right)
        style: dict[str, Any] = {"fontsize": 8, "ha": "center", "va": "bottom", "transform": ax.get_xaxis_transform()}
        ax.text(
            (x + right) / 2, 1.01, escape_mathtext(name), rotation=90 if bar_width == _LEVEL_BAR_INCHES else 0, **style
        )
        x = right + _BAR_GAP_INCHES / _TREE_INCHES

    ax.hlines(layout.cluster_edges[1:-1], 1, x, color="white", linewidth=1.2)
    ax.set(xlim=(-0.02, x), ylim=(edges[-1], 0), xlabel="Number of clusters")
    ax.set_yticks((layout.cluster_edges[:-1] + layout.cluster_edges[1:]) / 2, layout.labels, fontsize=8)
    ax.tick_params(axis="y", left=False, labelleft=False, labelright=True, pad=0)
    _mark_levels(ax, sorted({int(labels.max()) + 1 for labels in labels_by_level}))
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(0, 1)
    ax.xaxis.label.set(x=0.5 / x, fontsize=9)
    if legends:
        ax.add_artist(add_side_legend(ax, legends, label_width + 0.15)).set_clip_on(False)
    add_verdict_legend(ax, width_fraction=1 / x)
    return save_or_show(ax, show, "tree")


def _get_plotted_levels(result: StoredClustering, n_clusters: int | None) -> list[np.ndarray]:
    """Return the labels of the levels with at most `n_clusters`. The last array has those of the plotted leaves."""
    fitted_tree = result.read_tree()
    default_labels = result.read_labels(result.key).codes
    n_default = default_labels.max() + 1

    def nest_in_default(labels: np.ndarray) -> np.ndarray:
        # After manual changes, a finer partition may cross the boundaries of the default level.
        return labels if labels.max() < n_default else relabel_consecutively(labels * n_default + default_labels)

    levels = [nest_in_default(result.read_labels(column).codes) for column in result.level_columns.values()]
    if n_clusters is None:
        return levels
    max_clusters = max(np.count_nonzero(fitted_tree.sizes[: fitted_tree.n_leaves]), n_default)
    check_integer("n_clusters", n_clusters, 1, int(max_clusters), "the tree has no more leaves")
    cut = default_labels if n_clusters == n_default else fitted_tree.cut_nonempty(n_clusters)
    return [*(labels for labels in levels if labels.max() < cut.max()), nest_in_default(cut)]


def _ensure_level_colors(result: StoredClustering, level_columns: list[str], clusters: Groups) -> None:
    """Store colors for the other levels that derive from those of the default level, unless they have colors."""
    adata = result.adata
    default_colors = list(get_cluster_colors(result, result.key).values())
    for column in level_columns:
        if column != result.key and not read_colors(adata, column) and result.covers_all_cells:
            level = read_groups(adata, column)
            colors = dict(zip(level.names, derive_level_colors(level, clusters, default_colors), strict=True))
            write_colors(adata, column, fill_missing_colors(colors, pd.Categorical(adata.obs[column]).categories))


def _lay_out_rows(plotted_tree: Tree, leaves: np.ndarray, clusters: Groups) -> _RowLayout:
    counts = compute_contingency(plotted_tree.leaves, clusters.codes)[leaves]
    if plotted_tree.n_leaves < len(clusters.names):
        names = format_branch_names(counts, counts.sum(axis=0), clusters.names)
    else:
        names = np.array(clusters.names, object)[counts.argmax(axis=1)]
    # Consecutive leaves with the same name share one label.
    boundaries = np.flatnonzero(np.r_[True, names[1:] != names[:-1], True])
    leaf_counts = np.diff(boundaries)
    # The height of a cluster grows as its number of leaves to the power 0.6.
    leaf_edges = np.r_[0, np.cumsum(np.repeat(leaf_counts**-0.4, leaf_counts))]
    sizes = np.add.reduceat(plotted_tree.sizes[leaves], boundaries[:-1])
    labels = [f"{escape_mathtext(name)} ({size:,})" for name, size in zip(names[boundaries[:-1]], sizes, strict=True)]
    return _RowLayout(leaf_edges, leaf_edges[boundaries], labels)


def _draw_verdicts(ax: Axes, splits: pd.DataFrame, split_positions: np.ndarray) -> None:
    for verdict, style in VERDICT_STYLES.items():
        ax.plot(*split_positions[(splits["verdict"] == verdict).to_numpy()].T, label=verdict, **style)
    if "by_batch" in splits:
        ax.plot(*split_positions[splits["by_batch"].eq(True).to_numpy()].T, label="by batch", **_BATCH_STYLE)


def _mark_levels(ax: Axes, cluster_counts: list[int]) -> None:
    """Draw a line after each level's last split. A tick label that would overlap the previous one is lowered."""
    xs = np.minimum((np.array(cluster_counts) - 0.5) / cluster_counts[-1], 1)
    labels = [str(n_clusters) for n_clusters in cluster_counts]
    for index in range(1, len(labels)):
        if xs[index] - xs[index - 1] < 0.15 and not labels[index - 1].startswith("\n"):
            labels[index] = "\n" + labels[index]
    ax.set_xticks(xs, labels)
    for x in xs[:-1]:
        ax.axvline(x, color="0.6", linestyle=":", linewidth=0.9, zorder=0)


def _draw_color_bar(
    ax: Axes, colors: np.ndarray, cells_by_row: list[np.ndarray], row_edges: np.ndarray, left: float, right: float
) -> None:
    """Draw the `colors` (n_cells, 4) of each row's cells side by side, in proportion to their frequency."""
    sort_keys = colors[:, :3] @ [1, 7, 49]  # Any key that keeps equal colors adjacent.
    quantiles = (np.arange(_N_BAR_SEGMENTS) + 0.5) / _N_BAR_SEGMENTS
    image = [
        colors[cells[np.argsort(sort_keys[cells])[(quantiles * len(cells)).astype(int)]]] for cells in cells_by_row
    ]
    ax.pcolormesh(np.linspace(left, right, _N_BAR_SEGMENTS + 1), row_edges, np.array(image), rasterized=True)
