"""The heatmap of a consensus matrix."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list

from .._arguments import adapt_arguments
from .._consensus.consensus import compute_consensus_linkage
from .._docs import fill_parameter_docs
from .._labeling.names import rank_for_display
from .._numerics.co_clustering import compute_consensus_matrix
from .._numerics.parallel import use_thread_pool
from .._storage.consensus_storage import StoredRuns
from .._storage.lookup import RUN_RESULTS, open_result
from .._storage.result import StoredResult
from .._storage.stability import StoredStability
from ._canvas import escape_mathtext, estimate_text_width, save_or_show
from ._colors import build_tracks
from ._heatmap_parts import (
    COLORBAR_INCHES,
    add_colorbar,
    draw_dendrogram,
    draw_heatmap,
    draw_score_track,
    draw_tracks,
    get_heatmap_axes,
)
from ._legends import add_side_legend
from ._sampling import MAX_PLOTTED_CELLS, sample_stratified

_MAX_CELLS_IN_GRID = 400
_MAX_NAMED_CELLS = 60


@adapt_arguments
@fill_parameter_docs
def consensus_heatmap(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_clusters: int | Iterable[int] | None = None,
    annotations: str | Sequence[str] = (),
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the consensus matrix under its tree, the silhouettes and the clusters. Stable clusters are sharp blocks.

    With a key such as `"leiden_stability"`, it is the consensus of the reruns of `tl.stability`, sorted by the labels
    that were scored. Above 1,000 cells (400 in a grid), a stratified sample is drawn. Up to 60 are named.
    Pairs never drawn together are gray.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus`, `tl.nmf` or `tl.stability`.
    n_clusters
        One stored K, or several for a grid; None is the selected one.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.pl.consensus_heatmap(adata)

    """
    result: StoredResult = open_result(adata, key, *RUN_RESULTS, StoredStability)
    if isinstance(result, StoredRuns):
        ks = [result.default_n_clusters] if n_clusters is None else result.resolve_n_clusters_list(n_clusters)
        max_cells = _MAX_CELLS_IN_GRID if len(ks) > 1 else MAX_PLOTTED_CELLS
        panels = [_build_consensus_panel(result, k, max_cells) for k in ks]
    else:
        assert isinstance(result, StoredStability)
        if n_clusters is not None:
            raise ValueError(
                f"`n_clusters={n_clusters!r}` has no effect on {key!r}, which has one set of runs. Omit it."
            )
        panels = [_build_stability_panel(result)]
    is_grid = len(panels) > 1
    # The annotations' colors are generated once, to differ from those of the panel with the most clusters.
    main_column = max((panel.column for panel in panels), key=lambda column: adata.obs[column].nunique())
    annotation_tracks = build_tracks(adata, result.rows, main_column, annotations)
    legends = {name: track.legend for name, track in annotation_tracks.items() if not is_grid or name != main_column}
    del annotation_tracks[main_column]
    track_names = ["cluster" if is_grid else main_column, *annotation_tracks]
    cell_names = adata.obs_names[result.rows]
    shows_names = len(cell_names) <= _MAX_NAMED_CELLS and not is_grid
    bottom_margin = estimate_text_width(cell_names) if shows_names else 0
    # The scores are two tracks high, and the dendrogram three.
    n_tracks = len(track_names) + (2 if panels[0].linkage is None else 5)
    max_columns = 2 if len(panels) == 4 else 3
    axes = get_heatmap_axes(
        ax, len(panels), max_columns, [*track_names, panels[0].score_name], n_tracks, legends, bottom_margin
    )

    for index, (panel_ax, panel) in enumerate(zip(axes, panels, strict=True)):
        indices = panel.indices[panel.order]
        draw_heatmap(panel_ax, panel.matrix[np.ix_(panel.order, panel.order)], 1, result)
        if shows_names:
            panel_ax.set_xticks(range(len(indices)), map(escape_mathtext, cell_names[indices]), rotation=90)
            panel_ax.tick_params(axis="x", length=0, labelsize=min(8, 280 / len(indices)))
            panel_ax.set_xlabel("")
        is_leftmost = index % max_columns == 0 if ax is None else index == 0
        label_track = build_tracks(adata, result.rows, panel.column)[panel.column]
        top = draw_tracks(
            panel_ax, {track_names[0]: label_track} | annotation_tracks, indices, label_tracks=is_leftmost
        )
        top = draw_score_track(panel_ax, top, panel.scores[indices], panel.score_name if is_leftmost else "")
        if panel.linkage is not None:
            top = draw_dendrogram(panel_ax, top, panel.linkage, panel.order)
        panel_ax.set_title(escape_mathtext(panel.title), y=top, fontsize=11)
    add_colorbar(axes[-1], "Consensus")
    if legends:
        add_side_legend(axes[min(max_columns, len(axes)) - 1 if ax is None else -1], legends, COLORBAR_INCHES)
    return save_or_show(axes, show, "consensus_heatmap")


class _Panel(NamedTuple):
    """The consensus `matrix` of the cells at `indices`, their drawing `order`, and the `scores` of all cells."""

    title: str
    column: str
    indices: np.ndarray
    matrix: np.ndarray
    order: np.ndarray
    linkage: np.ndarray | None
    score_name: str
    scores: np.ndarray


def _build_consensus_panel(result: StoredRuns, n_clusters: int, max_cells: int) -> _Panel:
    indices = sample_stratified(result.read_labels(result.get_consensus_column(n_clusters)).codes, max_cells)
    with use_thread_pool():
        matrix = compute_consensus_matrix(result.read_runs(n_clusters)[indices])
        linkage = compute_consensus_linkage(matrix)
    order = leaves_list(linkage) if len(linkage) else np.arange(1)
    column = result.get_label_column(n_clusters)
    silhouettes = result.read_silhouettes(n_clusters)
    return _Panel(f"K = {n_clusters}", column, indices, matrix, order, linkage, "silhouette", silhouettes)


def _build_stability_panel(result: StoredStability) -> _Panel:
    """Sort the cells by their label, and within it as the consensus tree does."""
    result.get_current()
    runs = result.read_runs()
    groups = result.read_labels(result.groupby)
    indices = sample_stratified(groups.codes)
    with use_thread_pool():
        matrix = compute_consensus_matrix(runs[indices])
        leaf_ranks = np.argsort(leaves_list(compute_consensus_linkage(matrix)))
    display_ranks = rank_for_display(groups.names)
    order = np.lexsort((leaf_ranks, display_ranks[groups.codes[indices]]))
    scores = np.nan_to_num(result.read_cell_scores().to_numpy())
    return _Panel(
        f"Consensus of {runs.shape[1]} reruns", result.groupby, indices, matrix, order, None, "stability", scores
    )
