"""The results of step 2: the kernel weights and the eigenvalues."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._storage.cluster import StoredClustering
from .._storage.lookup import open_result
from ._canvas import ACCENT_COLOR, PRIMARY_COLOR, escape_mathtext, get_axes, save_or_show
from ._legends import add_legend, add_side_legend

_VIEW_COLUMNS = ["rep", "metric", "n_dims"]


@adapt_arguments
@fill_parameter_docs
def kernel_weights(adata: AnnData, *, key: str = "mpssc", ax: Axes | None = None, show: bool | None = None) -> Any:
    """Draw each kernel's learned weight; with several views, stacked into each view's total.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.pl.kernel_weights(adata)

    """
    table = open_result(adata, key, StoredClustering).record.weights
    widths = sorted(set(table["width"]))
    color_by_width = dict(zip(widths, colormaps["Blues"](np.linspace(0.9, 0.4, len(widths))), strict=True))
    ax = get_axes(ax, (6.5, 3.6))
    draw_weights = _draw_view_weights if len(table[_VIEW_COLUMNS].drop_duplicates()) > 1 else _draw_kernel_weights
    draw_weights(ax, table, [color_by_width[width] for width in table["width"]])
    add_side_legend(ax, {"Width σ": {f"{width:g}": color for width, color in color_by_width.items()}})
    return save_or_show(ax, show, "kernel_weights")


def _draw_kernel_weights(ax: Axes, table: pd.DataFrame, colors: list) -> None:
    groups, neighbor_counts = pd.factorize(table["n_neighbors"])
    positions = pd.Series(np.arange(len(table)) + groups)
    ax.bar(positions, table["weight"], width=0.95, color=colors)
    ax.axhline(1 / len(table), color="0.4", linestyle=":", linewidth=1)
    ax.set_xticks(positions.groupby(groups).mean(), [str(k) for k in neighbor_counts])
    ax.set(xlabel="Neighbours k", ylabel="Weight")


def _draw_view_weights(ax: Axes, table: pd.DataFrame, colors: list) -> None:
    by_view = table.groupby(_VIEW_COLUMNS, sort=False, observed=True)["weight"]
    ax.barh(by_view.ngroup(), table["weight"], left=by_view.cumsum() - table["weight"], color=colors, edgecolor="white")
    totals = by_view.sum()
    for row, total in enumerate(totals):
        ax.text(total, row, f" {total:.0%}", va="center", fontsize=9)
    labels = [f"{escape_mathtext(name)}\n{n_dims} dims, {metric}" for name, metric, n_dims in totals.index]
    ax.set_yticks(range(len(totals)), labels)
    ax.set(xlabel="Share of the weight", xlim=(0, 1.15 * totals.max()), ylim=(len(totals) - 0.5, -0.5))


@adapt_arguments
@fill_parameter_docs
def eigenvalues(
    adata: AnnData,
    *,
    key: str = "mpssc",
    n_clusters: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the leading eigenvalues of the weighted kernel and of P̂.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.
    n_clusters
        The stored K to mark; None is the selected one.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.pl.eigenvalues(adata)

    """
    result = open_result(adata, key, StoredClustering)
    k = result.resolve_n_clusters(n_clusters)
    kernel_values = result.record.kernel_eigenvalues
    target_values = np.pad(result.record.eigenvalues, (0, len(kernel_values)))[: len(kernel_values)]
    ranks = np.arange(1, len(kernel_values) + 1)
    ax = get_axes(ax)
    ax.plot(ranks, kernel_values, "o-", color=PRIMARY_COLOR, markersize=4, linewidth=1, label="Weighted kernel")
    ax.plot(
        ranks, target_values, "s-", color=ACCENT_COLOR, markersize=3.5, linewidth=1, label=r"Target matrix $\hat P$"
    )
    ax.axvline(k + 0.5, color="0.4", linestyle=":", linewidth=1, label=f"K = {k}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Rank", ylabel="Eigenvalue", ylim=(-0.03, 1.05))
    add_legend(ax)
    return save_or_show(ax, show, "eigenvalues")
