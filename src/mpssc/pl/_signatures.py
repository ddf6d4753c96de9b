"""The heatmap of each group's genes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._labeling.names import rank_for_display
from .._numerics.parallel import use_thread_pool
from .._readers.columns import read_groups
from .._storage.signatures import read_signatures
from .._storage.units import read_unit
from .._validation import check_integer
from ._canvas import escape_mathtext, save_or_show
from ._colors import build_tracks
from ._heatmap_parts import COLORBAR_INCHES, add_colorbar, draw_tracks, get_heatmap_axes
from ._legends import add_side_legend
from ._sampling import format_cell_count, sample_stratified

_MAX_DEFAULT_GENES = 50
_MAX_DEFAULT_GENES_PER_GROUP = 10
_MAX_Z_SCORE = 2.5


@adapt_arguments
@fill_parameter_docs
def signatures(
    adata: AnnData,
    groupby: str,
    *,
    annotations: str | Sequence[str] | None = None,
    n_genes: int | None = None,
    gene_symbols: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """Draw each group's genes across the samples, as z-scores of their logarithms, under the annotations.

    A group's genes are those that are highest in it against all the others, by Cohen's d. For the labels of `tl.nmf`,
    they are each factor's, as in :func:`~mpssc.get.top_genes`. Above 1,000 rows, a stratified sample is drawn.

    Parameters
    ----------
    adata
        The samples or cells, with their genes.
    groupby
        The column of `obs` that holds the labels. Rows without a label are left out.
    n_genes
        The maximum number of genes per group; by default 10, or fewer so that there are about 50 in all.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.pl.signatures(adata, "bulk_labels", annotations=["phase", "n_genes"])

    """
    groups = read_groups(adata, groupby)
    if len(groups.names) < 2:
        raise ValueError(f"`groupby`: obs[{groupby!r}] must have at least 2 groups to compare; got {groups.names}.")
    default_n_genes = int(np.clip(_MAX_DEFAULT_GENES // len(groups.names), 1, _MAX_DEFAULT_GENES_PER_GROUP))
    n_genes = default_n_genes if n_genes is None else check_integer("n_genes", n_genes, 1)
    labeled_rows = np.flatnonzero(groups.codes >= 0)
    rows = labeled_rows[sample_stratified(groups.codes[labeled_rows])]
    tracks = build_tracks(adata, rows, groupby, () if annotations is None else annotations)
    with use_thread_pool():
        genes, values = read_signatures(adata, groupby, rows, n_genes, gene_symbols)

    display_ranks = rank_for_display(groups.names)
    cell_ranks = display_ranks[groups.codes[rows]]
    gene_ranks = display_ranks[genes["group"]]
    z_scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-30)
    signature_scores = (z_scores * (cell_ranks[:, None] == gene_ranks)).sum(axis=1)
    cell_order = np.lexsort((-signature_scores, cell_ranks))
    gene_order = np.argsort(gene_ranks, kind="stable")
    gene_names = genes["gene"].iloc[gene_order].tolist()

    legends = {name: track.legend for name, track in tracks.items()}
    (ax,) = get_heatmap_axes(ax, 1, 1, [*tracks, *gene_names], len(tracks), legends)
    matrix = z_scores[np.ix_(cell_order, gene_order)].T
    ax.imshow(matrix, "RdBu_r", vmin=-_MAX_Z_SCORE, vmax=_MAX_Z_SCORE, aspect="auto", interpolation="nearest")
    for boundary in np.flatnonzero(np.diff(cell_ranks[cell_order])):
        ax.axvline(boundary + 0.5, color="0.15", linewidth=0.6)
    for boundary in np.flatnonzero(np.diff(gene_ranks[gene_order])):
        ax.axhline(boundary + 0.5, color="0.15", linewidth=0.6)
    ax.grid(visible=False)
    ax.set_xticks([])
    ax.set_yticks(range(len(gene_names)), map(escape_mathtext, gene_names), style="italic")
    ax.tick_params(axis="y", length=0, labelsize=min(8, 300 / len(gene_names)))
    ax.set_xlabel(format_cell_count(len(rows), len(labeled_rows), read_unit(adata)), fontsize=9)
    draw_tracks(ax, tracks, cell_order, label_tracks=True)
    add_colorbar(ax, "z-score", extend="both")
    add_side_legend(ax, legends, COLORBAR_INCHES)
    return save_or_show(ax, show, "signatures")
