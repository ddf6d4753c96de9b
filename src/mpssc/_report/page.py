"""Assemble the parts of the report, and write it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._evaluation.abundance import FDR_LEVEL
from .._evaluation.quality import ARTIFACT_FLAWS
from .._labeling.names import DEFAULT_UNIT, sort_for_display
from .._numerics.parallel import use_thread_pool
from .._readers.matrices import has_genes
from .._storage.abundance import StoredAbundance
from .._storage.label_results import CLUSTER_NAME_COLUMNS
from .._storage.lookup import get_default_label_key, list_label_result_keys
from .cell_map import build_cell_map
from .context import ReportContext
from .downloads import encode_downloads
from .evidence import KEvidence
from .figures import render_figures
from .genes import ReportMarkers
from .methods import write_methods_text
from .tree_drawing import build_tree_drawing

_N_COMPOSITION_VALUES = 3


@adapt_arguments
@fill_parameter_docs
def report(
    adata: AnnData,
    path: str | PathLike[str],
    *,
    groupby: str | None = None,
    annotations: str | Sequence[str] | None = None,
    batch_key: str | None = None,
    gene_symbols: str | None = None,
    title: str | None = None,
) -> None:
    """Write one HTML file about some clusters, which opens offline in any browser.

    It says which clusters are populations, states, unresolved or doubtful, and why. Choosing one shows it on
    the map beside its markers, its quality and its samples. There follow the results of `tl.abundance`,
    `tl.consensus`, `tl.nmf` and `tl.programs`, if any, downloads of the tables, and a methods text.

    For the labels of `tl.consensus` or `tl.nmf`, it opens with K and its evidence, and with each sample's membership.

    Unless their results are stored and still valid, `tl.assess` is run, on at most 50,000 cells, and up to 5,000 cells
    `tl.stability` too. `adata` is not changed.

    Parameters
    ----------
    adata
        The cells. Without a UMAP or a t-SNE, the first two principal components are drawn.
    path
        The file to write. It holds no names of cells. With another `unit`, the table of memberships names the rows.
    groupby
        The column of `obs` that holds the labels: mpssc's, Leiden's or any others. By default `"mpssc"`,
        or without that column the labels of `tl.consensus` or `tl.nmf`.
    annotations
        Columns of `obs` to compare the clusters with; by default those that are named like types, labels or
        stages. They are also drawn above the consensus heatmaps, where they may be numeric.
    batch_key
        A column of `obs`; by default the one that mpssc was given, or `"batch"` if there is one.
    title
        The heading.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.report(adata, "clusters.html")

    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    if not Path(path).parent.is_dir():
        raise ValueError(f"`path`: the directory {str(Path(path).parent)!r} does not exist.")
    groupby = get_default_label_key(adata) if groupby is None else groupby
    with use_thread_pool():
        context = ReportContext.from_adata(adata, groupby, annotations, batch_key, gene_symbols)
        clusters = context.tabulate_clusters()
        markers = None
        if has_genes(adata) and len(clusters) > 1:
            markers = ReportMarkers.from_context(context, clusters["flaw"].isin(ARTIFACT_FLAWS).to_numpy())
            clusters["markers"] = [", ".join(markers.gene_names[indices]) for indices in markers.top_gene_indices]
        cell_map = build_cell_map(context, markers)
        splits = _tabulate_splits(context, markers)
    tables = {"clusters": clusters.reset_index(), "splits": splits}
    if markers:
        tables["markers"] = markers.table
    evidence = KEvidence.from_context(context)
    if evidence and evidence.members is not None:
        tables["members"] = evidence.members
    rows = _build_cluster_rows(context, clusters, markers)
    environment = Environment(
        loader=PackageLoader("mpssc._report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = environment.get_template("page.html").render(
        title=f"Clusters in {groupby}" if title is None else title,
        context=context,
        unit=context.unit,
        is_single_cell=context.unit == DEFAULT_UNIT,
        evidence=evidence,
        rows=rows,
        search_index=[{field: row[field] for field in ("code", "name", "call", "all_markers")} for row in rows],
        splits=splits.to_dict("records"),
        branch_changes=_list_branch_changes(context),
        sample_counts=_count_samples(context),
        is_abundance_stale=not context.abundance and bool(list_label_result_keys(adata, StoredAbundance, groupby)),
        cell_map=cell_map,
        tree=build_tree_drawing(context.tree),
        figures=render_figures(context),
        downloads=encode_downloads(tables, context.unit),
        methods=write_methods_text(context, has_markers=markers is not None),
        is_missing=pd.isna,
    )
    Path(path).write_text(page, encoding="utf-8")


def _build_cluster_rows(
    context: ReportContext, clusters: pd.DataFrame, markers: ReportMarkers | None
) -> list[dict[str, Any]]:
    """Return the template's values for each cluster, in display order."""
    columns = [*context.annotations, context.batch_key] if context.batch_key else context.annotations
    compositions = {column: context.compute_composition(column) for column in dict.fromkeys(columns)}
    rows = []
    for name in sort_for_display(context.groups.names):
        code = context.groups.names.index(name)
        composition = {
            column: table.iloc[code][lambda proportions: proportions > 0].nlargest(_N_COMPOSITION_VALUES)
            for column, table in compositions.items()
        }
        row = clusters.iloc[code].to_dict() | {"name": name, "code": code, "composition": composition}
        named_clusters = [context.groups.names.index(row[column]) for column in CLUSTER_NAME_COLUMNS if row.get(column)]
        row["dots"] = markers.build_dot_plot(code, named_clusters) if markers else None
        row["all_markers"] = markers.gene_names[markers.marker_indices[code]].tolist() if markers else []
        row["has_changed"] = row.get("change_p_adjusted", 1) < FDR_LEVEL
        rows.append(row)
    return rows


def _tabulate_splits(context: ReportContext, markers: ReportMarkers | None) -> pd.DataFrame:
    tree = context.tree
    splits = context.splits.reset_index(drop=True)
    for side, nodes in zip(("first", "second"), tree.children[::-1].T, strict=True):
        codes_by_split = [np.flatnonzero(tree.leaf_mask[node]).tolist() for node in nodes]
        splits[f"{side}_codes"] = codes_by_split
        splits[side] = [" | ".join(context.groups.names[code] for code in codes) for codes in codes_by_split]
        splits[f"{side}_size"] = tree.sizes[nodes]
    splits["split"] = splits.index + 1
    return splits.join(markers.tabulate_split_genes(tree)) if markers else splits


def _count_samples(context: ReportContext) -> dict[str, int]:
    """Return the number of samples in each condition of `tl.abundance`."""
    if not context.abundance:
        return {}
    record = context.abundance.record
    return record.shares.groupby("condition")["sample"].nunique()[record.conditions].to_dict()


def _list_branch_changes(context: ReportContext) -> list[dict[str, Any]]:
    """Return the findings of `tl.abundance` that have several clusters, each with the codes of those."""
    if not context.abundance:
        return []
    tree, names = context.abundance.read_leaf_tree()
    codes = np.array([context.groups.names.index(name) for name in names])
    return [
        row | {"codes": codes[tree.leaf_mask[node]].tolist()}
        for node, row in enumerate(context.abundance.record.tree.to_dict("records"))
        if row["is_finding"] and node >= tree.n_leaves
    ]
