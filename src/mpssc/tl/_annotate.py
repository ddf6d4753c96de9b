"""Cell type names from lists of marker genes."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from .._annotation.marker_lists import MarkerMatrix, locate_markers, parse_marker_lists
from .._annotation.marker_model import ClusteredCells, fit_marker_lists, select_scored_rows
from .._annotation.revision import NameHistory, decode_names
from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._model.view_selection import get_tree_views, preprocess_matrices
from .._numerics.parallel import use_thread_pool
from .._preprocessing.views import MAIN_VIEW
from .._readers.expression import read_expression
from .._readers.genes import list_gene_identifiers
from .._readers.input import locate_input_or_default, read_input
from .._readers.selection import CellSelection
from .._storage.annotation import AnnotationParams, StoredAnnotation, build_annotation_result
from .._storage.cluster import StoredClustering
from .._storage.label_results import list_named_label_slots
from .._storage.lookup import load_result, open_result
from .._storage.ownership import check_keys_available, list_result_slots
from .._storage.write import resolve_output_key, write_result
from .._tree.gap_test import DISTINCT
from .._tree.geometry import Geometry
from .._tree.tree import Tree

_MAX_LISTED_NAMES = 20


@adapt_arguments
@fill_parameter_docs
def annotate(
    adata: AnnData,
    markers: Mapping[str, Any] | pd.DataFrame,
    *,
    key: str = "mpssc",
    key_added: str = "cell_type",
    layer: str | None = None,
    gene_symbols: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name each cell after the list of marker genes that fits it, using the tree and the neighbors of `tl.cluster`.

    A list fits where its markers are high among the genes, so a type keeps its name in a sorted sample, and the lists
    may include types that the tissue lacks. A type is found even if clustering merged it. Cells that fit no list get
    no name. A rerun keeps the names that you have corrected and, with a `key` from `restrict_to`, erases no name.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`, and counts, logarithms or scaled values.
    markers
        A list of genes for each type, as `sc.pl.dotplot` takes; write `"CD14-"` for a gene that the type lacks. Or
        decoupler's table of `source`, `target` and an optional signed `weight`. Letter case does not matter, and
        one string may hold several genes with commas between them.
    layer
        What to read instead of `X`. By default `raw` is read if it has more genes, or if `X` was scaled.

    Returns
    -------
    None, or the copy if `copy=True`. With the default `key_added`, these are written:

    `obs["cell_type"]`, `obs["cell_type_confidence"]`
        The names, missing where no type fits, and the fraction of each cell's affinity that is within its type.
    `uns["cell_type"]["summary"]`
        Each type's `size`, and its markers: `supporting`, `not_supporting` and `missing` from the data.
    `uns["cell_type"]["unnamed"]`
        The clusters that have many cells without a name, with the best `genes` of those cells.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.tl.annotate(adata, {"B": ["CD79A", "MS4A1"], "T": ["CD3D"], "NK": ["GNLY", "NKG7", "CD3D-"]})
    >>> mpssc.pl.annotation(adata)

    """
    clustering = open_result(adata, key, StoredClustering)
    lists = parse_marker_lists(markers)
    tree = clustering.read_tree()
    output_key = resolve_output_key(adata, key_added, copy=copy)
    if output_key == key:
        raise ValueError(
            f"`key_added` must differ from `key`, or the names would replace the clustering; both are {key!r}."
        )
    check_keys_available(adata, output_key, list_named_label_slots(output_key))

    earlier = load_result(adata, output_key)
    history = earlier.read_history() if isinstance(earlier, StoredAnnotation) else None

    with use_thread_pool():
        scored_rows = select_scored_rows(tree.leaves)
        scored_cells = CellSelection.from_rows(adata, clustering.rows[scored_rows])
        expression = read_expression(adata, scored_cells, layer, gene_symbols=gene_symbols)
        identifiers = list_gene_identifiers(expression.genes.selected_var, gene_symbols)
        located = locate_markers(lists, expression.symbols, identifiers)
        matrix = MarkerMatrix.from_table(located, expression.symbols)
        _warn_about_missing_markers(located, matrix.type_names, output_key)
        log_values = expression.sum_duplicate_genes().to_log_scale()
        fit = fit_marker_lists(_read_clustered_cells(clustering, tree), scored_rows, log_values, matrix)

        names = decode_names(fit.codes, matrix.type_names)
        revised = (history or NameHistory.create_empty(adata.n_obs)).revise(clustering.rows, names, fit.confidences)
        if history:
            retained_types = set(revised.assigned) - set(lists["type"])
            lists = pd.concat([earlier.lists[earlier.lists["type"].isin(retained_types)], lists], ignore_index=True)
        params = AnnotationParams(groupby=output_key, key=key, layer=layer, gene_symbols=gene_symbols)
        slots, record = build_annotation_result(adata, revised, lists, params)
    retains_edits = history is not None and set(history.renames.values()) <= set(revised.current)
    cells = CellSelection(adata.obs_names)
    return write_result(adata, output_key, cells, slots, record, copy=copy, retains_edits=retains_edits)


def _warn_about_missing_markers(markers: pd.DataFrame, usable_types: list[str], output_key: str) -> None:
    missing_genes = list(markers.loc[markers["gene_index"] < 0, "gene"].unique())
    skipped_types = list(markers.loc[~markers["type"].isin(usable_types), "type"].unique())
    sentences = []
    if missing_genes:
        sentences.append(f"These markers are not in the data: {_abbreviate_names(missing_genes)}.")
    if skipped_types:
        sentences.append(
            f"These types have no positive marker left, and are skipped: {_abbreviate_names(skipped_types)}."
        )
    if sentences:
        warnings.warn(f"{' '.join(sentences)} See uns[{output_key!r}]['summary'].", stacklevel=4)


def _abbreviate_names(names: list[str]) -> str:
    n_omitted = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f", and {n_omitted} more" if n_omitted > 0 else "")


def _read_clustered_cells(clustering: StoredClustering, tree: Tree) -> ClusteredCells:
    """Recompute the coordinates that the fit used, including its batch correction."""
    adata = clustering.adata
    cells = CellSelection.from_rows(adata, clustering.rows)
    spec = locate_input_or_default(adata, cells, list_result_slots(adata), clustering.input_spec)
    matrices = read_input(adata, cells, spec).compute_coordinates()
    views = preprocess_matrices(matrices, clustering.settings, spec.fixed_weights).views
    coordinates = get_tree_views(views, clustering.settings)[MAIN_VIEW].scale_coordinates()
    has_gap = (clustering.record.tree["verdict"] == DISTINCT).to_numpy()[::-1]
    return ClusteredCells(Geometry(coordinates, clustering.read_local_kernel()), tree, has_gap)
