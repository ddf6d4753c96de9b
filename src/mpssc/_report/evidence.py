"""The opening section of a report on the labels of `tl.consensus` or `tl.nmf`: K, its evidence and the memberships."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from .. import pl
from .._labeling.names import DEFAULT_UNIT
from .._readers.matrices import has_genes
from .._storage.consensus_storage import StoredRuns
from .._storage.nmf import StoredNmf
from .context import ReportContext
from .figures import render_heatmap, render_svg

_MAX_GRID_PANELS = 6
_MAX_LISTED_ROWS = 2000
_STATISTIC_HEADINGS = {
    "score": "Score",
    "gain_over_noise": "Gain over noise",
    "area": "Area under the CDF",
    "delta_area": "Delta area",
    "pac": "PAC",
    "pac_p_value": "p against the null",
    "jaccard": "Mean Jaccard index",
    "cophenetic": "Cophenetic",
    "silhouette_consensus": "Mean silhouette",
}


@dataclass(frozen=True)
class KEvidence:
    """`images` are SVG files in base64, by caption. `statistics` has a row per K, and `members` one per sample."""

    result: StoredRuns
    images: dict[str, str]
    statistics: pd.DataFrame
    members: pd.DataFrame | None

    @classmethod
    def from_context(cls, context: ReportContext) -> KEvidence | None:
        """Return the evidence at the K of the report's labels, or None if another method made them."""
        result = context.source_result
        if not isinstance(result, StoredRuns):
            return None
        n_groups = len(np.unique(context.groups.codes[result.rows]))
        n_clusters = result.default_n_clusters
        if context.groupby != result.key and n_groups in result.record.stored_n_clusters:
            n_clusters = n_groups
        summary = result.get_summary()
        statistics = summary[[name for name in _STATISTIC_HEADINGS if name in summary]]
        is_listed = len(result.rows) <= _MAX_LISTED_ROWS or context.unit != DEFAULT_UNIT
        return cls(
            result,
            _render_images(context, result, n_clusters),
            statistics.rename(columns=_STATISTIC_HEADINGS),
            _tabulate_members(context, result, n_clusters) if is_listed else None,
        )


def _render_images(context: ReportContext, result: StoredRuns, n_clusters: int) -> dict[str, str]:
    ks = result.record.stored_n_clusters
    nearest_ks = sorted(sorted(ks, key=lambda k: abs(k - n_clusters))[:_MAX_GRID_PANELS])
    draw_heatmap = partial(render_heatmap, context, result.key, annotations=context.bar_columns)
    images = {
        f"The consensus at K = {n_clusters}. Stable clusters are sharp blocks.": draw_heatmap(n_clusters=n_clusters)
    }
    if has_genes(context.sample) and len(context.groups.names) > 1:
        options = {"groupby": context.groupby, "annotations": context.bar_columns, "gene_symbols": context.gene_symbols}
        images["The genes of each cluster."] = render_svg(pl.signatures, context.sample, **options)
    plots: dict[str, Callable] = {
        "The silhouettes. Near 1 is a typical member of its cluster.": partial(pl.silhouette, n_clusters=n_clusters),
    }
    if isinstance(result, StoredNmf):
        plots["The membership of each factor."] = partial(pl.membership, n_clusters=n_clusters)
    if len(ks) > 1:
        images["The consensus at the nearest Ks."] = draw_heatmap(n_clusters=nearest_ks)
        plots["The CDF of the consensus. A stable K is flat between 0.1 and 0.9."] = pl.consensus_cdf
        plots["The delta area: the gain from one more cluster."] = partial(pl.delta_area, n_clusters=n_clusters)
        by_k = pl.rank_survey if isinstance(result, StoredNmf) else pl.selection
        plots["The PAC and the other statistics by K."] = partial(by_k, n_clusters=n_clusters)
    images |= {caption: render_svg(plot, context.sample, key=result.key) for caption, plot in plots.items()}
    return images


def _tabulate_members(context: ReportContext, result: StoredRuns, n_clusters: int) -> pd.DataFrame:
    """Return one row per sample. Cells are numbered instead of named, since a report holds no names of cells."""
    labels = result.read_labels(context.groupby)
    names = result.rows + 1 if context.unit == DEFAULT_UNIT else context.adata.obs_names[result.rows]
    table = pd.DataFrame({"name": names, "cluster": np.array(labels.names, object)[labels.codes]})
    if len(labels.names) == 1:
        return table
    return table.assign(membership=result.read_memberships(n_clusters), silhouette=result.read_silhouettes(n_clusters))
