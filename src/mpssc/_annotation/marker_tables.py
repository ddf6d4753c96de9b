"""The tables that document names, however the cells got them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._evaluation.markers import DETECTED, LOG_VALUE, ClusterGeneStatistics
from .._labeling.labeling import Groups
from .._labeling.names import make_unique_name
from .._numerics.distances import compute_squared_distances
from .._numerics.linkage import compute_linkage
from .marker_levels import MarkerEvidence
from .marker_model import MIN_ON_FRACTION

_MIN_UNNAMED_CELLS = 10
_N_UNNAMED_MARKERS = 5


class NamedGroups(NamedTuple):
    """The `n_types` names that have cells, followed by the unnamed parts of clusters. Other cells have the code -1."""

    groups: Groups
    n_types: int

    @classmethod
    def from_names(cls, types: Groups, clusters: Groups) -> NamedGroups:
        """Add a group for each of `clusters` that has many cells without one of `types`."""
        is_unnamed = (types.codes < 0) & (clusters.codes >= 0)
        n_unnamed = np.bincount(clusters.codes[is_unnamed], minlength=len(clusters.names))
        sizes = np.bincount(clusters.codes[clusters.codes >= 0], minlength=len(clusters.names))
        has_part = n_unnamed >= np.clip(sizes, 1, _MIN_UNNAMED_CELLS)
        part_codes = np.where(has_part, len(types.names) + np.cumsum(has_part) - 1, -1)
        part_names = [
            make_unique_name(f"Unnamed in {clusters.names[cluster]}", types.names)
            for cluster in np.flatnonzero(has_part)
        ]
        codes = np.where(is_unnamed, part_codes[clusters.codes], types.codes)
        return cls(Groups(codes, [*types.names, *part_names]), len(types.names))


class AnnotationTables(NamedTuple):
    """The tables that `tl.annotate` documents, and a tree over the groups, as its `leaves` and `children`."""

    summary: pd.DataFrame
    markers: pd.DataFrame
    levels: pd.DataFrame
    unnamed: pd.DataFrame
    leaves: list[str]
    children: np.ndarray


def tabulate_annotation(
    named: NamedGroups, statistics: ClusterGeneStatistics, gene_names: pd.Index, markers: pd.DataFrame
) -> AnnotationTables:
    """Describe the groups by their `statistics`. `markers` comes from `locate_markers`."""
    names = pd.Index(named.groups.names)
    sizes = pd.Series(np.bincount(named.groups.codes + 1)[1:], names)
    means = statistics.totals[:, :, LOG_VALUE] / statistics.sizes[:, None]
    is_measured = markers["gene_index"] >= 0
    # A gene that several lists spell differently is shown in its first spelling.
    spellings = markers[is_measured].drop_duplicates("gene_index").set_index("gene_index")["gene"]
    genes = spellings.index.to_numpy()

    activities = MarkerEvidence.from_levels(means, sizes.to_numpy(), genes).activities
    rows = names.get_indexer(markers["type"])
    is_active = activities[rows, spellings.index.get_indexer(markers["gene_index"])] > MIN_ON_FRACTION
    markers = markers.assign(
        gene=markers["gene"].mask(is_measured, markers["gene_index"].map(spellings)),
        supports=is_measured & (rows >= 0) & (is_active == (markers["weight"] > 0)),
    )
    levels = pd.MultiIndex.from_product([names, spellings], names=["cluster", "gene"]).to_frame(index=False)
    levels["mean"] = means[:, genes].ravel()
    detection_rates = statistics.totals[:, genes, DETECTED] / statistics.sizes[:, None]
    levels["share"] = np.nan_to_num(detection_rates, nan=1).ravel()  # Scaled values do not show detection.

    def list_top_genes(group: int) -> str:
        indices = statistics.find_markers(group).index[:_N_UNNAMED_MARKERS] if len(names) > 1 else []
        return ", ".join(map(str, gene_names[indices]))

    top_genes = np.array([list_top_genes(group) for group in range(named.n_types, len(names))], object)
    unnamed = pd.DataFrame({"size": sizes.iloc[named.n_types :], "genes": top_genes}).rename_axis("branch")
    linkage = compute_linkage(compute_squared_distances(means)) if len(names) > 1 else np.zeros((0, 2))
    marker_rows = markers[is_measured].drop(columns="gene_index").rename(columns={"type": "cluster"})
    return AnnotationTables(
        summary=_summarize_types(markers, sizes.iloc[: named.n_types]),
        markers=marker_rows.reset_index(drop=True),
        levels=levels,
        unnamed=unnamed,
        leaves=list(names),
        children=linkage[:, :2].astype(np.intp),
    )


def _summarize_types(markers: pd.DataFrame, sizes: pd.Series) -> pd.DataFrame:
    is_measured = markers["gene_index"] >= 0
    signed_names = markers["gene"] + np.where(markers["weight"] < 0, "-", "")
    masks = {
        "supporting": markers["supports"],
        "not_supporting": is_measured & ~markers["supports"],
        "missing": ~is_measured,
    }
    index = pd.Index(list(dict.fromkeys([*markers["type"], *sizes.index])), name="type")
    table = pd.DataFrame({"size": sizes.reindex(index, fill_value=0)})
    for column, mask in masks.items():
        table[column] = signed_names[mask].groupby(markers["type"]).agg(", ".join).reindex(index, fill_value="")
    return table
