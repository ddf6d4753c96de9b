"""Read the data that an `InputSpec` refers to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._numerics.chunked import ChunkedMatrix
from .._preprocessing.input_data import InputData, ViewData
from .._preprocessing.row_metrics import ROW_METRICS, find_undefined_rows
from .._preprocessing.view_spec import TRANSFORMS, InputSpec, ViewSpec
from .columns import get_unique_gene_names, read_sampling_weights
from .expression import iter_count_layers
from .matrices import GeneSelection, check_finite_embedding, find_measured_rows, select_embedding, select_genes
from .modalities import get_modalities
from .representation import ResultSlots
from .selection import CellSelection, read_batch_codes
from .views import resolve_input_spec


def locate_input(adata: AnnData, spec: InputSpec) -> InputSpec | None:
    """Return a recorded `spec` for `adata`, where counts may be in another layer, or None if data is missing."""
    views = tuple(filter(None, (_locate_view(adata, view) for view in spec.views)))
    is_complete = len(views) == len(spec.views) and all(key in adata.obs for key in spec.batch_keys)
    return replace(spec, views=views) if is_complete else None


def _locate_view(adata: AnnData, view: ViewSpec) -> ViewSpec | None:
    if view.modality and view.modality not in get_modalities(adata):
        return None
    source = _get_source(adata, view)
    if view.obsm_key:
        has_columns = view.obsm_key in source.obsm and source.obsm[view.obsm_key].shape[-1] >= (view.n_pcs or 0)
        return view if has_columns else None
    if source.n_vars == 0 or (view.genes and not get_unique_gene_names(source.var).isin(view.genes).any()):
        return None
    if TRANSFORMS[view.transform].requires_counts:
        return next((replace(view, layer=layer) for layer in iter_count_layers(source, view.layer)), None)
    has_values = source.X is not None if view.layer is None else view.layer in source.layers
    return view if has_values else None


def locate_input_or_default(
    adata: AnnData, cells: CellSelection, result_slots: ResultSlots, spec: InputSpec | None
) -> InputSpec:
    """Return `locate_input` or, if that is missing, the default input with the same batch correction."""
    if spec and (located := locate_input(adata, spec)):
        return located
    batch_keys = [key for key in spec.batch_keys if key in adata.obs] if spec else []
    return resolve_input_spec(adata, cells, result_slots, batch_key=batch_keys or None)


def _get_source(adata: AnnData, view: ViewSpec) -> AnnData:
    return get_modalities(adata)[view.modality] if view.modality else adata


def _select_view_genes(adata: AnnData, cells: CellSelection, view: ViewSpec) -> GeneSelection:
    source = _get_source(adata, view)
    mask = None if view.genes is None else get_unique_gene_names(source.var).isin(view.genes)
    return select_genes(source, cells, view.layer, mask_var=mask, all_features=True)


def select_view_matrix(adata: AnnData, cells: CellSelection, view: ViewSpec) -> ChunkedMatrix:
    """Select the values of `view` before its transform, without reading them."""
    if view.obsm_key:
        n_columns = view.n_pcs if TRANSFORMS[view.transform].preserves_columns else None
        return select_embedding(_get_source(adata, view), view.obsm_key, n_columns, cells)
    return _select_view_genes(adata, cells, view).matrix


def read_input(adata: AnnData, cells: CellSelection, spec: InputSpec, metrics: Sequence[str] = ()) -> InputData:
    """Select the matrices and the batches. Among several views, some may lack cells; see `find_measured_rows`."""
    batches = read_batch_codes(adata, cells, spec.batch_keys) if spec.batch_keys else None
    views = [_read_view(adata, cells, view, metrics, allow_unmeasured=len(spec.views) > 1) for view in spec.views]
    is_measured = np.any([view.is_measured for view in views], axis=0)
    cells.raise_for_invalid_cells(np.flatnonzero(~is_measured), "only zeros or NaN in every view", "Remove such cells.")
    return InputData(views, batches)


def _read_view(
    adata: AnnData, cells: CellSelection, view: ViewSpec, metrics: Sequence[str], *, allow_unmeasured: bool
) -> ViewData:
    """Raise ValueError for measured cells that are not finite, or that `metrics` cannot compare."""
    is_measured = np.ones(len(cells), bool)
    if allow_unmeasured:
        rows = find_measured_rows(select_view_matrix(adata, cells, view), f"the view {view.name!r}")
        is_measured = np.isin(np.arange(len(cells)), rows)
        cells = CellSelection.from_rows(adata, rows if cells.rows is None else cells.rows[rows])
    if view.obsm_key:
        matrix = select_view_matrix(adata, cells, view)
        check_finite_embedding(matrix, view.obsm_key, cells)
    else:
        genes = _select_view_genes(adata, cells, view)
        genes.check_finite(cells)
        matrix = genes.matrix
    if TRANSFORMS[view.transform].preserves_columns:
        for metric in (metric for metric in ROW_METRICS if metric in (*metrics, view.metric)):
            cells.raise_for_invalid_cells(
                find_undefined_rows(matrix, metric),
                f"no {metric} distance, being {'all zero' if metric == 'cosine' else 'constant'}",
                "Remove such cells, or use another `metric`.",
            )
    return ViewData(view, matrix, is_measured)


def read_feature_weights(
    adata: AnnData, cells: CellSelection, view: ViewSpec, weights: Any, n_features: int
) -> np.ndarray | None:
    """Return the `feature_weights` of the `n_features` columns of `view`, or None."""
    if view.obsm_key or not TRANSFORMS[view.transform].preserves_columns:
        return read_sampling_weights("feature_weights", weights, np.empty((n_features, 0)), None)
    genes = _select_view_genes(adata, cells, view)
    return read_sampling_weights("feature_weights", weights, genes.var, genes.indices)
