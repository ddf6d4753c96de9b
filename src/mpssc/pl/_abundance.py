"""Changes in the clusters' proportions between conditions."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._evaluation.abundance import FDR_LEVEL
from .._labeling.palette import generate_colors
from .._storage.abundance import StoredAbundance
from .._storage.label_columns import read_colors
from .._storage.lookup import open_label_result
from ._branches import draw_side_tree
from ._canvas import (
    ACCENT_COLOR,
    PRIMARY_COLOR,
    escape_mathtext,
    estimate_text_width,
    get_axes,
    remove_spines,
    save_or_show,
)
from ._legends import add_legend
from ._scaling import get_size_scale

_ROW_FILL_FRACTION = 0.7  # The conditions' lanes together take this fraction of a row.


@adapt_arguments
@fill_parameter_docs
def abundance(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw each sample's proportion of each cluster by condition, the changes with their intervals, and the tree.

    A filled dot is significant. A triangle on the tree marks each branch that explains a change, and points its way.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.abundance`.
    groupby, key
        The labels that were tested, or the name of the result; needed only if there are several.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obs["sample"] = [f"s{cell % 6}" for cell in range(adata.n_obs)]
    >>> adata.obs["treated"] = adata.obs["sample"] > "s2"
    >>> mpssc.tl.abundance(adata, "bulk_labels", sample_key="sample", condition_key="treated")
    >>> mpssc.pl.abundance(adata)

    """
    result = open_label_result(adata, StoredAbundance, groupby, key)
    tree, names = result.read_leaf_tree()
    conditions = result.record.conditions
    colors = read_colors(adata, result.record.params.condition_key)
    if not set(conditions) <= set(colors):
        colors = dict(zip(conditions, generate_colors(len(conditions)), strict=True))
    ax = get_axes(ax, (7 + estimate_text_width(names), 1.5 + (0.16 + 0.07 * len(conditions)) * len(names)))
    row_by_name, node_positions, tree_ax = draw_side_tree(ax, tree, names, 0.2)
    for node, row in enumerate(result.record.tree.itertuples()):
        if row.is_finding:
            is_increase = row.log2_fold_change > 0
            color = ACCENT_COLOR if is_increase else PRIMARY_COLOR
            tree_ax.plot(*node_positions[node], "^" if is_increase else "v", color=color, markersize=7, clip_on=False)

    proportion_ax = remove_spines(ax.inset_axes((0.23, 0, 0.45, 1), sharey=tree_ax))
    change_ax = remove_spines(ax.inset_axes((0.73, 0, 0.27, 1), sharey=tree_ax))
    proportions = result.rename_clusters(result.record.shares)
    contrasts = result.rename_clusters(result.record.contrasts).set_index("cluster")
    adjusted_p_values = result.get_summary()["p_adjusted"]
    lane_height = _ROW_FILL_FRACTION / len(conditions)
    for index, condition in enumerate(conditions):
        offset = lane_height * (index + 0.5) - _ROW_FILL_FRACTION / 2
        samples = proportions[proportions["condition"] == condition]
        _draw_proportions(proportion_ax, samples, row_by_name, offset, condition, colors[condition])
        if index > 0:
            changes = contrasts[contrasts["condition"] == condition]
            ys = changes.index.map(row_by_name).to_numpy() + (offset - lane_height / 2)
            _draw_changes(change_ax, changes, adjusted_p_values.loc[changes.index], ys, colors[condition])

    _format_proportion_axis(proportion_ax, proportions["share"].max(), get_size_scale(ax))
    change_ax.axvline(0, color="0.5", linewidth=0.8, zorder=0)
    change_ax.set_xlabel("log2 fold change" if get_size_scale(ax) == 1 else "log2 FC")
    for inset in (proportion_ax, change_ax):
        inset.spines["left"].set_visible(False)
        inset.set_yticks([])
        for row in range(0, len(names), 2):
            inset.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=-1)
    entries = proportion_ax.get_legend_handles_labels()
    add_legend(ax, *entries, loc="lower left", bbox_to_anchor=(0.2, 1), ncols=3, handletextpad=0.4)
    return save_or_show(ax, show, "abundance")


def _draw_proportions(
    ax: Axes, samples: pd.DataFrame, row_by_name: dict[str, int], offset: float, condition: str, color: str
) -> None:
    ax.plot(
        samples["share"],
        samples["cluster"].map(row_by_name) + offset,
        "o",
        color=color,
        linestyle="none",
        markeredgewidth=0,
        markersize=3.5,
        alpha=0.6,
        label=escape_mathtext(condition),
        clip_on=False,
    )
    means = samples.groupby("cluster")["share"].mean()
    ax.plot(means, means.index.map(row_by_name) + offset, "|", color="0.1", markersize=6)


def _draw_changes(ax: Axes, changes: pd.DataFrame, adjusted_p_values: pd.Series, ys: np.ndarray, color: str) -> None:
    is_significant = (adjusted_p_values < FDR_LEVEL) & (changes["p_value"] < FDR_LEVEL)
    ax.hlines(ys, changes["ci_low"], changes["ci_high"], color=color, linewidth=1.2)
    ax.scatter(
        changes["log2_fold_change"], ys, 22, np.where(is_significant, color, "white"), edgecolors=color, zorder=3
    )


def _format_proportion_axis(ax: Axes, max_proportion: float, size_scale: float) -> None:
    # A square-root scale shows rare and common clusters together.
    ax.set_xscale("function", functions=(lambda proportion: np.sqrt(np.maximum(proportion, 0)), np.square))
    min_tick = 0.03 * max_proportion / size_scale**3
    ticks = [0, *(tick for tick in (0.01, 0.05, 0.2, 0.5, 1) if min_tick <= tick <= max_proportion)]
    ax.set(xlim=(0, 1.02 * max_proportion), xlabel="Share of the sample (%)")
    ax.set_xticks(ticks, [f"{100 * tick:g}" for tick in ticks])
