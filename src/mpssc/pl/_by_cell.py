"""Plots with one column per cell. Above 1,000 cells, they draw a stratified sample."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import StepPatch

from .._arguments import adapt_arguments
from .._consensus.matching import track_cluster_ids
from .._docs import fill_parameter_docs
from .._labeling.palette import generate_colors
from .._nmf.measures import compute_membership_scores
from .._numerics.parallel import use_thread_pool
from .._storage.lookup import PARTITION_RESULTS, RUN_RESULTS, open_result
from .._storage.nmf import StoredNmf
from .._storage.result import StoredResult
from .._storage.units import read_unit
from ._canvas import ACCENT_COLOR, escape_mathtext, get_axes, save_or_show
from ._colors import MISSING_COLOR, get_cluster_colors
from ._legends import add_side_legend
from ._sampling import format_cell_count, sample_stratified

_FIGURE_SIZE = (7.5, 3.6)


def _order_cells(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the indices of the cells to plot, sorted by label and then by descending score."""
    indices = sample_stratified(labels)
    return indices[np.lexsort((-scores[indices], labels[indices]))]


def _draw_stacked_bars(
    ax: Axes, values: np.ndarray, labels: np.ndarray, colors: Iterable[Any], result: StoredResult
) -> None:
    """Draw each row of `values` (n_plotted, n_clusters) as a stacked bar, with the column in sorted `labels` lowest."""
    values = np.nan_to_num(values)
    is_assigned = labels[:, None] == np.arange(values.shape[1])
    tops = values[is_assigned][:, None] + np.where(is_assigned, 0, np.where(is_assigned, 0, values).cumsum(axis=1))
    for top, bottom, color in zip(tops.T, (tops - values).T, colors, strict=True):
        # `ax.stairs` would iterate over every segment in Python to update the limits.
        ax.add_artist(StepPatch(top, np.arange(len(top) + 1), baseline=bottom, facecolor=color, linewidth=0))
    ax.vlines(np.flatnonzero(np.diff(labels)) + 1, 0, 1, "white", linewidth=0.8, transform=ax.get_xaxis_transform())
    ax.set(xlim=(0, len(values)), ylim=(min(tops.min(), 0), max(tops.max(), 1)), xticks=[])
    ax.set_xlabel(format_cell_count(len(values), len(result.rows), read_unit(result.adata)))


@adapt_arguments
@fill_parameter_docs
def silhouette(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_clusters: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw each cell's silhouette on 1 − consensus, by cluster of the consensus tree.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus` or `tl.nmf`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.pl.silhouette(adata)

    """
    result = open_result(adata, key, *RUN_RESULTS)
    k = result.resolve_n_clusters(n_clusters)
    column = result.get_consensus_column(k)
    silhouettes = result.read_silhouettes(k)
    labels = result.read_labels(column).codes
    colors = get_cluster_colors(result, column)
    indices = _order_cells(labels, silhouettes)
    ax = get_axes(ax, _FIGURE_SIZE)
    values = np.eye(len(colors))[labels[indices]] * silhouettes[indices, None]
    _draw_stacked_bars(ax, values, labels[indices], colors.values(), result)
    ax.axhline(silhouettes.mean(), color=ACCENT_COLOR, linestyle="--", linewidth=1)
    ax.set_ylabel("Silhouette")
    ax.set_title(f"K = {k}, mean {silhouettes.mean():.2f}", fontsize=11)
    add_side_legend(ax, {column: colors})
    return save_or_show(ax, show, "silhouette")


@adapt_arguments
@fill_parameter_docs
def item_consensus(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_clusters: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw each cell's mean consensus with each cluster, stacked. A stable cell has one color.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus` or `tl.nmf`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.pl.item_consensus(adata)

    """
    result = open_result(adata, key, *RUN_RESULTS)
    k = result.resolve_n_clusters(n_clusters)
    column = result.get_consensus_column(k)
    labels = result.read_labels(column).codes
    colors = get_cluster_colors(result, column)
    with use_thread_pool():
        values = result.tabulate_item_consensus(k).to_numpy()
    indices = _order_cells(labels, values[np.arange(len(labels)), labels])
    ax = get_axes(ax, _FIGURE_SIZE)
    _draw_stacked_bars(ax, values[indices], labels[indices], colors.values(), result)
    ax.set_ylabel("Item consensus")
    ax.set_title(f"K = {k}", fontsize=11)
    add_side_legend(ax, {column: colors})
    return save_or_show(ax, show, "item_consensus")


@adapt_arguments
@fill_parameter_docs
def membership(
    adata: AnnData, *, key: str = "nmf", n_clusters: int | None = None, ax: Axes | None = None, show: bool | None = None
) -> Any:
    """Draw each cell's column of H as fractions, with its membership score and the threshold for core cells.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.nmf`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.nmf(adata, 4, use_raw=True, n_runs=4)
    >>> mpssc.pl.membership(adata)

    """
    result = open_result(adata, key, StoredNmf)
    rank = result.resolve_n_clusters(n_clusters)
    usage = result.read_usage(rank)
    column = result.get_label_column(rank)
    factors = usage.argmax(axis=1)
    scores = compute_membership_scores(usage)
    cluster_colors = get_cluster_colors(result, column)
    # A factor that is not the largest in any of these cells has no cluster, and so no color.
    color_by_factor = dict(
        zip(factors, np.array(list(cluster_colors.values()), object)[result.read_labels(column).codes], strict=True)
    )
    factor_colors = [color_by_factor.get(factor, MISSING_COLOR) for factor in range(rank)]
    indices = _order_cells(factors, scores)
    threshold = result.record.params.core_threshold
    ax = get_axes(ax, _FIGURE_SIZE)
    proportions = usage[indices] / np.maximum(usage[indices].sum(axis=1, keepdims=True), 1e-300)
    _draw_stacked_bars(ax, proportions, factors[indices], factor_colors, result)
    ax.stairs(scores[indices], baseline=None, color="black", linewidth=1.3)
    ax.axhline(threshold, color="black", linestyle="--", linewidth=1)
    ax.set(ylabel="Share of H; line: membership score", ylim=(0, 1))
    core_text = f"{np.mean(scores > threshold):.0%} of {escape_mathtext(read_unit(adata))} are core"
    ax.set_title(f"Rank {rank}: {core_text} (above {threshold:g})", fontsize=11)
    add_side_legend(ax, {column: cluster_colors})
    return save_or_show(ax, show, "membership")


@adapt_arguments
@fill_parameter_docs
def tracking(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_clusters: Iterable[int] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw each cell's cluster at each K. A cluster inherits the color of the one that it mostly came from.

    Parameters
    ----------
    adata
        The cells, with a result of any tool that stored several Ks.
    n_clusters
        The stored Ks to draw; None is all of them.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.pl.tracking(adata)

    """
    result = open_result(adata, key, *PARTITION_RESULTS)
    ks = sorted(result.resolve_n_clusters_list(n_clusters))
    partitions = [result.read_labels(result.get_label_column(k)).codes for k in ks]
    ids_by_partition = track_cluster_ids(partitions)
    # The clusters of the selected K keep the colors that they have in all other plots.
    selected_index = ks.index(result.record.n_clusters) if result.record.n_clusters in ks else 0
    selected_colors = get_cluster_colors(result, result.get_label_column(ks[selected_index]))
    color_by_id = dict(zip(ids_by_partition[selected_index], selected_colors.values(), strict=True))
    n_ids = max(ids.max() for ids in ids_by_partition) + 1
    new_colors = iter(generate_colors(n_ids, color_by_id.values()))
    palette = to_rgba_array([color_by_id.get(cluster_id) or next(new_colors) for cluster_id in range(n_ids)])

    indices = sample_stratified(partitions[-1])
    cell_ids = np.array([ids[labels[indices]] for ids, labels in zip(ids_by_partition, partitions, strict=True)])
    ax = get_axes(ax, _FIGURE_SIZE)
    ax.imshow(palette[cell_ids[:, np.lexsort(cell_ids[::-1])]], aspect="auto", interpolation="nearest")
    ax.set_yticks(range(len(ks)), [str(k) for k in ks])
    ax.set(
        xticks=[],
        xlabel=format_cell_count(len(indices), len(partitions[0]), read_unit(adata)),
        ylabel="Number of clusters K",
    )
    return save_or_show(ax, show, "tracking")
