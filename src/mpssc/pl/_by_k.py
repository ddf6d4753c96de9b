"""Statistics as a function of the number of clusters."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._arguments import adapt_arguments
from .._consensus.consensus import DELTA_AREA_THRESHOLD
from .._docs import fill_parameter_docs
from .._storage.cluster import StoredClustering
from .._storage.consensus_storage import StoredConsensus
from .._storage.domains import StoredDomains
from .._storage.lookup import RUN_RESULTS, open_result
from .._storage.migration import SELECTION_COLUMNS
from .._storage.nmf import StoredNmf
from .._storage.result import StoredPartitions
from ._canvas import (
    ACCENT_COLOR,
    PRIMARY_COLOR,
    VERDICT_STYLES,
    add_caption,
    get_axes,
    get_panel_axes,
    remove_spines,
    save_or_show,
)
from ._legends import add_legend

_LINE_COLORS = (PRIMARY_COLOR, "#2a9d8f", "#e9a23b", "#9467bd", "0.55")
_MIN_PLOTTED_K = 10
_MAX_LEGEND_ROWS = 16
_LEGEND_ROW_POINTS = 18
_CONSENSUS_CURVES = {"score": "Score", "area": "Area under the CDF", "jaccard": "Mean Jaccard index"}
# The title of each panel of `rank_survey`, and the legend label of each of its columns.
_SURVEY_PANELS = {
    "Cophenetic coefficient": {"cophenetic": ""},
    "Dispersion": {"dispersion": ""},
    "Silhouette": {"silhouette_consensus": "consensus", "silhouette_coef": "coef", "silhouette_basis": "basis"},
    "Objective": {"objective": ""},
    "Residual sum of squares": {"rss": ""},
    "Explained variance": {"evar": ""},
    "Sparseness": {"sparseness_basis": "basis", "sparseness_coef": "coef"},
    "Ambiguous pairs (PAC)": {"pac": ""},
}


def _draw_curves(ax: Axes, table: pd.DataFrame, labels_by_column: Mapping[str, str], marked_k: int) -> None:
    """Plot columns of `table` against its index K, with a vertical line at `marked_k`."""
    for (column, label), color in zip(labels_by_column.items(), _LINE_COLORS, strict=False):
        ax.plot(table.index, table[column], "o-", color=color, markersize=4, linewidth=1.2, label=label)
    ax.axvline(marked_k, color=ACCENT_COLOR, linestyle="--", linewidth=1, zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel("Number of clusters K")


def _get_marked_k(result: StoredPartitions, n_clusters: int | None) -> int:
    return result.record.n_clusters if n_clusters is None else result.resolve_n_clusters(n_clusters)


@adapt_arguments
@fill_parameter_docs
def selection(
    adata: AnnData,
    *,
    key: str = "mpssc",
    n_clusters: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the evidence for the choice of K. Rings mark the Ks whose labels are stored.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster` or `tl.consensus` that compared several Ks.
    n_clusters
        The stored K to mark; None is the selected one.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.pl.selection(adata)

    """
    result: StoredPartitions = open_result(adata, key, StoredClustering, StoredConsensus, StoredDomains)
    table = result.get_summary()
    marked_k = _get_marked_k(result, n_clusters)
    ax = get_axes(ax, (7.5, 5) if "jaccard" in table else (6.5, 4.2))
    if "verdict" in table:
        columns = ["strength"]
        table = table.loc[: max(result.record.levels["fine"], marked_k, _MIN_PLOTTED_K)]
        _draw_curves(ax, table, {"strength": ""}, marked_k)
        ax.lines[0].set(marker="none", color="0.6")
        for verdict, style in VERDICT_STYLES.items():
            ax.plot(table.loc[table["verdict"] == verdict, "strength"], label=verdict.capitalize(), **style)
        ax.set_ylabel("Strength of the split that leads to K")
    elif "jaccard" in table:
        pac_curves = (
            {"pac_sample": "PAC, reduced analysis", "pac_null": "PAC of the null"}
            if "pac_null" in table
            else {"pac": "PAC"}
        )
        _draw_curves(ax, table, _CONSENSUS_CURVES | pac_curves, marked_k)
        columns = ["score"]
    else:
        columns = [column for column in SELECTION_COLUMNS if column in table]
        _draw_curves(ax, table, {column: column.capitalize() for column in columns}, marked_k)
    stored = table.loc[table.index.isin(result.record.stored_n_clusters), columns[0]]
    ax.scatter(stored.index, stored, s=110, facecolors="none", edgecolors="0.2", label="Stored")
    add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    add_caption(ax, result.record.reason)
    return save_or_show(ax, show, "selection")


@adapt_arguments
@fill_parameter_docs
def consensus_cdf(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_clusters: int | Iterable[int] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the distribution of the consensus values at each K. A stable K is flat between 0.1 and 0.9.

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
    >>> mpssc.pl.consensus_cdf(adata)

    """
    result = open_result(adata, key, *RUN_RESULTS)
    ks = result.resolve_n_clusters_list(n_clusters)
    ax = get_axes(ax)
    for k, color in zip(ks, colormaps["viridis"](np.linspace(0, 0.92, len(ks))), strict=True):
        style: dict[str, Any] = {"color": color, "linewidth": 1.2}
        if k == result.record.n_clusters:
            style = {"color": ACCENT_COLOR, "linewidth": 2.2, "zorder": 3}
        ax.plot(result.get_cdf(k), label=f"K = {k}", **style)
    ax.set(xlabel="Consensus", ylabel="Share of pairs up to this value", xlim=(0, 1.005), ylim=(0, 1.01))
    add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1), ncols=math.ceil(len(ks) / _MAX_LEGEND_ROWS))
    return save_or_show(ax, show, "consensus_cdf")


@adapt_arguments
@fill_parameter_docs
def delta_area(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_clusters: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the relative gain in the area under the consensus CDF, with the Ks of two standard rules.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus` or `tl.nmf`.
    n_clusters
        The stored K to mark; None is the selected one.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.pl.delta_area(adata)

    """
    result = open_result(adata, key, *RUN_RESULTS)
    table = result.get_summary()
    marked_k = _get_marked_k(result, n_clusters)
    ax = get_axes(ax, (6.2, 3.8))
    _draw_curves(ax, table, {"delta_area": ""}, marked_k)
    ax.lines[-1].set_label(f"Chosen: K = {marked_k}")
    ax.axhline(DELTA_AREA_THRESHOLD, color="0.6", linestyle=":", linewidth=1)
    rules = [("delta_area_elbow", "Elbow", "s"), ("delta_area_threshold", f"Last above {DELTA_AREA_THRESHOLD}", "D")]
    for rule, label, marker in rules:
        k = result.record.readings[rule]
        value = table.loc[k, "delta_area"]
        ax.scatter(k, value, s=100, marker=marker, facecolors="none", edgecolors="0.25", label=f"{label}: K = {k}")
    ax.set_ylabel("Relative change in area under the CDF")
    add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1), labelspacing=1.1, handletextpad=1.2)
    return save_or_show(ax, show, "delta_area")


@adapt_arguments
@fill_parameter_docs
def rank_survey(
    adata: AnnData,
    *,
    key: str = "nmf",
    n_clusters: int | None = None,
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Any:
    """Draw every measure against the rank, in eight panels.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.nmf`.
    n_clusters
        The stored rank to mark; None is the selected one.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.nmf(adata, 4, use_raw=True, n_runs=4)
    >>> mpssc.pl.rank_survey(adata)

    """
    result = open_result(adata, key, StoredNmf)
    table = result.get_summary()
    marked_k = _get_marked_k(result, n_clusters)
    axes = get_panel_axes(ax, len(_SURVEY_PANELS), (2.9, 2.5))
    for panel_ax, (title, labels_by_column) in zip(axes, _SURVEY_PANELS.items(), strict=True):
        _draw_curves(remove_spines(panel_ax), table, labels_by_column, marked_k)
        panel_ax.set_xlabel("Rank")
        panel_ax.set_title(title, fontsize=10, pad=_LEGEND_ROW_POINTS)
        if len(labels_by_column) > 1:
            layout = {"ncols": len(labels_by_column), "columnspacing": 0.8, "handlelength": 1.2, "handletextpad": 0.3}
            add_legend(panel_ax, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=0, **layout)
    return save_or_show(axes, show, "rank_survey")
