"""The plots that the report embeds as SVG."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from anndata import AnnData
from matplotlib import pyplot as plt

from .. import pl
from .._labeling.names import DEFAULT_UNIT
from .._readers.input import locate_input
from .._readers.subsample import anonymize_cells
from .._storage.consensus_storage import StoredConsensus
from .._storage.lookup import load_results
from .._storage.nmf import StoredNmf
from .._storage.programs import StoredPrograms
from .._storage.result import StoredPartitions, StoredResult
from .._storage.view_tables import read_view_table
from ..pl._canvas import get_figure
from .context import ReportContext


class FigureSection(NamedTuple):
    """A section of plots of the result under `key`. `images` are SVG files in base64."""

    title: str
    key: str
    note: str
    images: list[str]


def render_figures(context: ReportContext) -> list[FigureSection]:
    """Render the labels' view weights and abundance, and the object's other consensus, NMF and program results."""
    sections = []
    source = context.source_result
    if source and source.record.views is not None and len(source.record.views) > 1:
        sections.append(_render_view_weights(context, source))
    if context.abundance:
        key = context.abundance.key
        note = "Each dot is one sample. A filled dot at the right is a significant change, with its 95 % interval."
        sections.append(
            FigureSection("Changes between conditions", key, note, [render_svg(pl.abundance, context.adata, key=key)])
        )
    results: list[StoredResult] = load_results(context.sample, StoredConsensus, StoredNmf, StoredPrograms)
    return sections + [_render_result(context, result) for result in results if not source or result.key != source.key]


def _render_view_weights(context: ReportContext, source: StoredPartitions) -> FigureSection:
    weights = ", ".join(f"{name} {weight:.0%}" for name, weight in read_view_table(source)["weight"].items())
    note = f"The overall weights are: {weights}."
    images = []
    if source.input_spec and locate_input(context.sample, source.input_spec):
        note += " A cluster's bar shows which views separate it from its nearest cluster."
        images.append(render_svg(pl.view_weights, context.sample, groupby=context.groupby, key=source.key))
    return FigureSection("Weights of the views", source.key, note, images)


def _render_result(context: ReportContext, result: StoredResult) -> FigureSection:
    render = partial(render_svg, adata=context.sample, key=result.key)
    if isinstance(result, StoredConsensus):
        title = "Consensus of resamples"
        images = [render_heatmap(context, result.key), render(pl.selection)]
    elif isinstance(result, StoredNmf):
        title = "NMF consensus"
        images = [render_heatmap(context, result.key), render(pl.rank_survey)]
    else:
        title = "Gene programmes"
        images = [render(pl.programs, groupby=context.groupby)]
        if result.record.summary is not None:
            images.append(render(pl.program_selection))
    return FigureSection(title, result.key, result.record.reason, images)


def render_heatmap(context: ReportContext, key: str, **options: Any) -> str:
    """Render `pl.consensus_heatmap`, which names a few rows, with numbers in place of the names of cells."""
    adata = anonymize_cells(context.sample) if context.unit == DEFAULT_UNIT else context.sample
    return render_svg(pl.consensus_heatmap, adata, key=key, **options)


def render_svg(plot: Callable, adata: AnnData, **options: Any) -> str:
    """Return a plot of `pl` as an SVG file in base64."""
    # The text stays text, because the browser has fonts for scripts that matplotlib lacks.
    buffer = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mpssc"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = get_figure(plot(adata, show=False, **options))
        figure.savefig(buffer, format="svg", dpi=110, facecolor="white", metadata={"Date": None})
    plt.close(figure)
    return b64encode(buffer.getvalue()).decode()
