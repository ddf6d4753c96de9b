"""Plots with one bar per cluster."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._labeling.names import sort_for_display
from .._numerics.parallel import use_thread_pool
from .._storage.assessment import StoredAssessment
from .._storage.lookup import RUN_RESULTS, open_label_result, open_result
from .._storage.stability import StoredStability
from ._canvas import (
    ACCENT_COLOR,
    VERDICT_STYLES,
    add_caption,
    escape_mathtext,
    estimate_text_width,
    get_axes,
    save_or_show,
)
from ._colors import get_category_colors, get_cluster_colors
from ._legends import add_verdict_legend

_STABILITY_THRESHOLD = 0.75


@adapt_arguments
@fill_parameter_docs
def cluster_consensus(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_clusters: int | Iterable[int] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the mean consensus within each cluster, grouped by K, with the largest cluster first.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus` or `tl.nmf`.
    n_clusters
        The stored Ks to draw; None is all of them.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.pl.cluster_consensus(adata)

    """
    result = open_result(adata, key, *RUN_RESULTS)
    ks = result.resolve_n_clusters_list(n_clusters)
    ax = get_axes(ax, (7.5, 3.4))
    start = 0
    tick_positions = []
    for k in ks:
        with use_thread_pool():
            values = result.tabulate_cluster_consensus(k)["consensus"]
        positions = start + np.arange(len(values))
        ax.bar(
            positions,
            values,
            width=0.9,
            color=list(get_cluster_colors(result, result.get_consensus_column(k)).values()),
        )
        tick_positions.append(positions.mean())
        start += len(values) + 2
    ax.set_xticks(tick_positions, [str(k) for k in ks])
    ax.set(xlabel="Number of clusters K", ylabel="Cluster consensus", ylim=(0, 1.02), xlim=(-1.5, start - 1.5))
    return save_or_show(ax, show, "cluster_consensus")


@adapt_arguments
@fill_parameter_docs
def stability(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw each cluster's stability as a bar, with the median and the middle 80 % of its cells' scores.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.stability`.
    groupby
        The labels that were scored; needed only if several were.
    key
        The name of the result, such as `"leiden_stability"`, or of the runs that it used.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.stability(adata, "bulk_labels", n_resamples=5)
    >>> mpssc.pl.stability(adata)

    """
    result = open_label_result(adata, StoredStability, groupby, key)
    table = _sort_clusters(result.get_summary())
    scores = result.read_cell_scores()
    labels = result.get_slot("obs", result.groupby).astype("string").where(scores.notna())
    scores_by_cluster = scores.groupby(labels.array)
    low, median, high = (
        scores_by_cluster.quantile(quantile).reindex(table.index).to_numpy() for quantile in (0.1, 0.5, 0.9)
    )
    colors = get_category_colors(adata, result.groupby)
    positions = np.arange(len(table))
    row_labels = _format_row_labels(table)
    label_width = 1.2 * estimate_text_width(row_labels)
    ax = get_axes(ax, (5 + label_width, 1.6 + 0.28 * len(table)))
    ax.barh(positions, table["stability"], color=[colors[name] for name in table.index])
    ax.errorbar(
        median, positions, xerr=(median - low, high - median), fmt="o", color="black", markersize=3, linewidth=1
    )
    ax.axvline(_STABILITY_THRESHOLD, color="0.4", linestyle=":", linewidth=1)
    ax.set_yticks(positions, row_labels, fontsize=9)
    ax.set(xlabel="Stability (Jaccard index)", ylabel=escape_mathtext(result.groupby))
    ax.set(xlim=(0, 1.02), ylim=(len(table) - 0.4, -0.6))
    add_caption(ax, result.record.method, margin_inches=label_width)
    return save_or_show(ax, show, "stability")


@adapt_arguments
@fill_parameter_docs
def assessment(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the valley between each cluster and its nearest neighbor, with its call, and the flaw of a doubtful one.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.assess`.
    groupby, key
        The labels that were tested, or the name of the result; needed only if there are several.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.assess(adata, "bulk_labels")
    >>> mpssc.pl.assessment(adata)

    """
    result = open_label_result(adata, StoredAssessment, groupby, key)
    table = _sort_clusters(result.get_summary())
    positions = np.arange(len(table))
    density_drops = 1 - table["valley"].fillna(1).clip(upper=1).to_numpy()
    row_labels = _format_row_labels(table)
    notes = [_format_call(row) for row in table.itertuples()]
    colors = get_category_colors(adata, result.groupby)
    ax = get_axes(ax, (3.8 + estimate_text_width(row_labels) + estimate_text_width(notes), 1.4 + 0.26 * len(table)))
    ax.barh(positions, density_drops, 0.5, color=[colors[name] for name in table.index])
    for verdict, style in VERDICT_STYLES.items():
        mask = (table["verdict"] == verdict).to_numpy()
        ax.plot(density_drops[mask], positions[mask], label=verdict, clip_on=False, in_layout=False, **style)
    for position, (note, flaw) in enumerate(zip(notes, table["flaw"], strict=True)):
        ax.text(1.05, position, escape_mathtext(note), va="center", fontsize=8, color=ACCENT_COLOR if flaw else "0.35")
    ax.set_yticks(positions, row_labels, fontsize=9)
    ax.set(xlabel="Drop in density toward the nearest cluster", ylabel=escape_mathtext(result.groupby))
    ax.set(xlim=(-0.02, 1.02), ylim=(len(table) - 0.4, -0.6))
    ax.xaxis.set_major_formatter("{x:.0%}")
    add_verdict_legend(ax)
    return save_or_show(ax, show, "assessment")


def _sort_clusters(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[sort_for_display(list(table.index))]


def _format_row_labels(table: pd.DataFrame) -> list[str]:
    return [f"{escape_mathtext(name)} ({size:,})" for name, size in table["size"].items()]


def _format_call(row: Any) -> str:
    if row.flaw:
        return f"doubtful: {row.flaw}"
    parts = [row.call, f"next to {row.nearest}" if row.nearest else "", "mixed" if row.is_mixed else ""]
    return ", ".join(filter(None, parts))
