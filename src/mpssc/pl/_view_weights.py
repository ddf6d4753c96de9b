"""The weights of several views."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._labeling.names import sort_for_display
from .._labeling.palette import generate_colors
from .._storage.cluster import StoredClustering
from .._storage.consensus_storage import StoredConsensus
from .._storage.lookup import open_result
from .._storage.view_tables import read_view_table, tabulate_view_weights
from ._canvas import escape_mathtext, estimate_text_width, get_axes, save_or_show
from ._legends import add_side_legend, estimate_legend_width


@adapt_arguments
@fill_parameter_docs
def view_weights(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str = "mpssc",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw how much each view separates each cluster from its nearest one, under the views' overall weights.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster` or `tl.consensus`.
    groupby
        The column of `obs` that holds the labels; None is the result's labels.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obsm["first"] = adata.obsm["X_pca"][:, ::2]
    >>> adata.obsm["second"] = adata.obsm["X_pca"][:, 1::2]
    >>> mpssc.tl.cluster(adata, use_rep=["first", "second"])
    >>> mpssc.pl.view_weights(adata)

    """
    result = open_result(adata, key, StoredClustering, StoredConsensus)
    table = tabulate_view_weights(result, groupby)
    table = table.loc[sort_for_display(list(table.index))]
    weights = np.vstack([read_view_table(result)["weight"], table])
    positions = np.r_[-1.5, np.arange(len(table))]
    row_labels = ["Overall", *map(escape_mathtext, table.index)]
    colors = dict(zip(table.columns, generate_colors(table.shape[1]), strict=True))
    legend = {"View": colors}
    width = 4 + estimate_text_width(row_labels) + estimate_legend_width(legend)
    ax = get_axes(ax, (width, 1.4 + 0.22 * len(row_labels)))
    for values, ends, color in zip(weights.T, weights.cumsum(axis=1).T, colors.values(), strict=True):
        ax.barh(positions, values, left=ends - values, color=color, edgecolor="white", linewidth=0.5)
    ax.set_yticks(positions, row_labels, fontsize=9)
    ax.set(xlabel="Weight of each view", ylabel=escape_mathtext(groupby or key))
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.4, -2.1))
    ax.xaxis.set_major_formatter("{x:.0%}")
    add_side_legend(ax, legend)
    return save_or_show(ax, show, "view_weights")
