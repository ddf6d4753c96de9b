"""Gene programs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._nmf.programs import MIN_MEAN_STABILITY, MIN_PROGRAM_STABILITY
from .._numerics.labels import sum_by_label
from .._readers.columns import read_groups
from .._storage.lookup import open_result
from .._storage.programs import StoredPrograms
from .._validation import check_integer
from ._canvas import (
    ACCENT_COLOR,
    PRIMARY_COLOR,
    add_caption,
    escape_mathtext,
    estimate_text_width,
    get_axes,
    get_panel_axes,
    remove_spines,
    save_or_show,
)
from ._legends import add_legend
from ._scaling import get_size_scale


@adapt_arguments
@fill_parameter_docs
def programs(
    adata: AnnData,
    groupby: str | None = None,
    *,
    n_genes: int | None = None,
    gene_symbols: str | None = None,
    key: str = "programs",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw each program's mean usage in each group of cells, beside its top genes. Unstable ones are in red.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.programs`.
    groupby
        A column of `obs`; None groups the cells by their main program.
    n_genes
        The number of genes to name; None is 6, or 3 in small Axes.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced().raw.to_adata()
    >>> adata.X = adata.X.expm1().rint()  # these cells come as logarithms
    >>> mpssc.tl.programs(adata, range(4, 8), n_runs=6)
    >>> mpssc.pl.programs(adata, "bulk_labels")

    """
    result = open_result(adata, key, StoredPrograms)
    usage = result.read_usage().to_numpy()
    scores = result.read_scores(gene_symbols)
    codes, group_names = read_groups(adata, key if groupby is None else groupby)
    mean_usage = (sum_by_label(usage, codes + 1)[1:] / np.bincount(codes + 1)[1:, None]).T
    # Sorting the groups by their main program gives a diagonal.
    order = np.lexsort((-mean_usage.max(axis=0), mean_usage.argmax(axis=0)))
    if n_genes is None:
        n_genes = 6 if ax is None or get_size_scale(ax) == 1 else 3
    check_integer("n_genes", n_genes, 0)
    gene_lists = [", ".join(map(str, values.nlargest(n_genes).index)) for _, values in scores.items()]

    # The rotated group names extend to the left of their columns, and below them.
    name_extent = 0.9 * estimate_text_width(group_names)
    left_margin = max(estimate_text_width(scores.columns), name_extent)
    width = 0.26 * len(group_names) + estimate_text_width(gene_lists) + left_margin + 1.2
    ax = get_axes(ax, (width, 0.24 * len(gene_lists) + name_extent + 1.1))
    image = ax.imshow(mean_usage[:, order], "Blues", vmin=0, vmax=1, aspect="auto")
    for row, (genes, stability) in enumerate(zip(gene_lists, result.record.programs["stability"], strict=True)):
        ax.annotate(
            escape_mathtext(genes),
            (len(group_names) - 0.5, row),
            (5, 0),
            textcoords="offset points",
            annotation_clip=False,
            va="center",
            fontsize=8,
            style="italic",
            color="0.15" if stability >= MIN_PROGRAM_STABILITY else ACCENT_COLOR,
        )
    ax.set_yticks(range(len(gene_lists)), [escape_mathtext(name) for name in scores], fontsize=9)
    ax.set_xticks(
        range(len(order)), [escape_mathtext(group_names[index]) for index in order], rotation=45, ha="right", fontsize=9
    )
    ax.set_frame_on(False)
    colorbar = ax.figure.colorbar(image, ax=ax, location="top", shrink=0.6, aspect=14, ticks=[0, 0.5, 1], pad=0.02)
    colorbar.set_label("Mean usage", fontsize=9)
    colorbar.ax.tick_params(labelsize=8)
    return save_or_show(ax, show, "programs")


@adapt_arguments
@fill_parameter_docs
def program_selection(
    adata: AnnData, *, key: str = "programs", ax: Sequence[Axes] | None = None, show: bool | None = None
) -> Any:
    """Draw the held-out error and the stability against the number of programs, in two panels.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.programs` that compared several numbers.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced().raw.to_adata()
    >>> adata.X = adata.X.expm1().rint()  # these cells come as logarithms
    >>> mpssc.tl.programs(adata, range(4, 8), n_runs=6)
    >>> mpssc.pl.program_selection(adata)

    """
    result = open_result(adata, key, StoredPrograms)
    table = result.get_summary()
    axes = [remove_spines(panel_ax) for panel_ax in get_panel_axes(ax, 2, (4.2, 3.4))]
    error_ax, stability_ax = axes
    style: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linewidth": 1.2}
    error_ax.plot(table["held_out_error"], color=PRIMARY_COLOR, **style)
    stability_ax.plot(table["stability"], color=PRIMARY_COLOR, label="Mean", **style)
    stability_ax.plot(table["least_stability"], color="0.65", label="Least", **style)
    stability_ax.axhline(MIN_MEAN_STABILITY, color="0.5", linestyle=":", linewidth=1)
    add_legend(stability_ax)
    for panel_ax, label in zip(axes, ("Held-out error", "Stability"), strict=True):
        panel_ax.axvline(result.record.n_programs, color=ACCENT_COLOR, linestyle="--", linewidth=1, zorder=0)
        panel_ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel_ax.set(xlabel="Number of programmes", ylabel=label)
    add_caption(error_ax, result.record.reason)
    return save_or_show(axes, show, "program_selection")
