"""Tissue domains on their sections."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.transforms import offset_copy

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._labeling.labeling import Groups
from .._numerics.labels import compute_contingency
from .._readers.columns import read_groups
from .._readers.tissue import read_positions
from .._storage.domains import StoredDomains
from .._storage.lookup import open_result
from .._storage.units import read_unit
from ._canvas import escape_mathtext, get_panel_axes, remove_spines, save_or_show
from ._colors import get_category_colors, get_cluster_colors
from ._legends import add_side_legend
from ._sampling import sample_stratified
from ._scaling import get_size_inches

_MAX_SECTIONS = 48
_MAX_PLOTTED_CELLS = 300_000
_PANEL_INCHES = 3.6


@adapt_arguments
@fill_parameter_docs
def domains(
    adata: AnnData,
    *,
    key: str = "domains",
    composition: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Any:
    """Draw the domains on each section, beside the composition of each domain.

    As in images of tissue, y increases downward. A third coordinate is not drawn.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.domains`. To draw some of the sections, pass a subset.
    composition
        The column of `obs` whose shares are drawn for each domain. By default `"cell_type"` if there is one, or else
        the sections. Without either, the sizes of the domains are drawn.
    ax
        One Axes for each section, and one for the composition; None makes a new figure.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obsm["spatial"] = adata.obsm["X_umap"]  # In place of a tissue.
    >>> mpssc.tl.domains(adata, 4)
    >>> mpssc.pl.domains(adata, composition="bulk_labels")

    """
    result = open_result(adata, key, StoredDomains)
    params = result.record.params
    positions = read_positions(adata, params.spatial_key)
    sections = Groups(np.zeros(adata.n_obs, np.intp), [""])
    if params.library_key is not None:
        sections = read_groups(adata, params.library_key)
    if len(sections.names) > _MAX_SECTIONS:
        raise ValueError(
            f"At most {_MAX_SECTIONS} sections can be drawn; got {len(sections.names)}. Pass a subset of the cells."
        )
    if composition is None:
        composition = "cell_type" if "cell_type" in adata.obs and key != "cell_type" else params.library_key
    parts = None if composition is None else read_groups(adata, composition, "composition")
    groups = result.read_labels(key)
    colors = to_rgba_array(list(get_cluster_colors(result, key).values()))

    axes = get_panel_axes(ax, len(sections.names) + 1, (_PANEL_INCHES + 0.6, _PANEL_INCHES))
    rows = sample_stratified(groups.codes, _MAX_PLOTTED_CELLS)
    for code, name in enumerate(sections.names):
        section_rows = rows[sections.codes[rows] == code]
        _draw_section(axes[code], positions[section_rows], colors[groups.codes[section_rows]], name)
    bar_ax = remove_spines(axes[-1])
    if composition is None or parts is None:
        bar_ax.barh(range(len(groups.names)), np.bincount(groups.codes), color=colors)
        bar_ax.set_xlabel(f"Number of {escape_mathtext(read_unit(adata))}")
    else:
        _draw_shares(bar_ax, groups, parts, composition, get_category_colors(adata, composition, colors.tolist()))
    _label_domains(bar_ax, groups.names, colors)
    return save_or_show(axes, show, "domains")


def _draw_section(ax: Axes, positions: np.ndarray, colors: np.ndarray, name: str) -> None:
    # The dots about cover a square panel, whatever their number.
    area = min(0.5 * (72 * get_size_inches(ax).min()) ** 2 / max(len(positions), 1), 80)
    ax.scatter(positions[:, 0], positions[:, 1], area, colors, linewidths=0, rasterized=True)
    ax.set(aspect="equal", xticks=[], yticks=[], frame_on=False, title=escape_mathtext(name))
    ax.yaxis.set_inverted(True)


def _draw_shares(ax: Axes, groups: Groups, parts: Groups, column: str, part_colors: dict[str, str]) -> None:
    counts = compute_contingency(groups.codes, parts.codes + 1)
    shares = (counts / counts.sum(axis=1, keepdims=True))[:, 1:]
    for name, widths, right_edges in zip(parts.names, shares.T, shares.cumsum(axis=1).T, strict=True):
        ax.barh(range(len(shares)), widths, left=right_edges - widths, color=part_colors[name], linewidth=0)
    ax.set(xlim=(0, 1), xlabel=f"Share of {escape_mathtext(column)}")
    add_side_legend(ax, {column: {name: part_colors[name] for name in parts.names}})


def _label_domains(ax: Axes, names: list[str], colors: np.ndarray) -> None:
    """Name the rows, each beside a swatch of its color, which is the legend of the sections."""
    ax.set_yticks(range(len(names)), map(escape_mathtext, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
    transform = offset_copy(ax.get_yaxis_transform(), ax.get_figure(root=True), x=-8, units="points")
    ax.scatter(np.zeros(len(names)), range(len(names)), 50, colors, marker="s", transform=transform, clip_on=False)
    ax.tick_params(axis="y", length=0, pad=16)
