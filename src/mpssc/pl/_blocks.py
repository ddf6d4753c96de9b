"""The heatmap of the spectral embedding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._numerics.parallel import use_thread_pool
from .._storage.cluster import StoredClustering
from .._storage.lookup import open_result
from ._canvas import save_or_show
from ._colors import build_tracks
from ._heatmap_parts import (
    COLORBAR_INCHES,
    add_colorbar,
    draw_heatmap,
    draw_tracks,
    get_heatmap_axes,
)
from ._legends import add_side_legend
from ._sampling import sample_stratified


@adapt_arguments
@fill_parameter_docs
def blocks(
    adata: AnnData,
    *,
    key: str = "mpssc",
    n_clusters: int | None = None,
    annotations: str | Sequence[str] = (),
    steps: bool = False,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the absolute values of VVᵀ, with the cells sorted by cluster. Good clusters are solid blocks.

    Above 1,000 cells, a stratified sample is drawn.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.
    n_clusters
        The stored K to sort by; None is the selected one.
    steps
        Whether to draw four panels: the kernels of lowest and highest weight, step 2 and step 3.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.pl.blocks(adata)

    """
    result = open_result(adata, key, StoredClustering)
    column = result.get_label_column(result.resolve_n_clusters(n_clusters))
    labels = result.read_labels(column).codes
    tracks = build_tracks(adata, result.rows, column, annotations)
    indices = sample_stratified(labels)
    indices = indices[np.argsort(labels[indices], kind="stable")]
    vectors_by_title = {"": result.read_embedding()[indices]}
    if steps:
        with use_thread_pool():
            vectors_by_title = _compute_step_vectors(result, indices, vectors_by_title[""])
    legends = {name: track.legend for name, track in tracks.items()}
    axes = get_heatmap_axes(ax, len(vectors_by_title), 4, tracks, len(tracks), legends)
    for panel_ax, (title, vectors) in zip(axes, vectors_by_title.items(), strict=True):
        matrix = np.abs(vectors @ vectors.T)
        # The entries of a small cluster are far larger than those of a large one, which the maximum would hide.
        max_value = 1.2 * np.median(np.quantile(matrix, 0.95, axis=1)) or 1
        draw_heatmap(panel_ax, matrix, max_value, result)
        top = draw_tracks(panel_ax, tracks, indices, label_tracks=panel_ax is axes[0])
        panel_ax.set_title(title, y=top, fontsize=11)
        add_colorbar(panel_ax, "|VVᵀ|", extend="max")
    add_side_legend(axes[-1], legends, COLORBAR_INCHES)
    return save_or_show(axes, show, "blocks")


def _compute_step_vectors(
    result: StoredClustering, indices: np.ndarray, embedding: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the leading eigenvectors at each stage, of the shape of `embedding`, by the title of their panel."""
    weights = result.read_weights()
    kernels = result.read_kernels()
    n_vectors = embedding.shape[1]
    return {
        "Lightest kernel": kernels.compute_eigenvectors(indices, result.read_weights(int(weights.argmin())), n_vectors),
        "Heaviest kernel": kernels.compute_eigenvectors(indices, result.read_weights(int(weights.argmax())), n_vectors),
        "After step 2": (result.read_factor(indices) / np.sqrt(result.record.eigenvalues))[:, :n_vectors],
        "After step 3" if result.settings.fusion > 0 else "Step 3 skipped": embedding,
    }
