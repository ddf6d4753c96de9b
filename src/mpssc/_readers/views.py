"""Resolve a tool's arguments to an `InputSpec`, by the order of precedence in docs/guide.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anndata import AnnData
from anndata.acc import LayerAcc

from .._preprocessing.row_metrics import CORRELATION_METRICS, ROW_METRICS
from .._preprocessing.value_types import (
    check_expression_values,
    has_integer_counts,
    is_binary_panel,
    sample_rows_evenly,
)
from .._preprocessing.view_spec import (
    COUNT_MODEL,
    DITHER,
    IDENTITY,
    LOG,
    LOG_COUNTS,
    LOG_PCA,
    PCA,
    TRANSFORMS,
    InputSpec,
    ViewSpec,
)
from .._validation import check_integer, check_option, check_real, check_string, to_tuple
from .columns import get_unique_gene_names
from .expression import read_value_type, select_top_genes
from .matrices import GeneSelection, find_measured_rows, select_embedding, select_genes
from .modalities import get_modalities
from .representation import MAX_DIRECT_GENES, MAX_LAYOUT_DIMENSIONS, ResultSlots, find_default_representation
from .selection import CellSelection, find_variable_genes


def resolve_input_spec(
    adata: AnnData,
    cells: CellSelection,
    result_slots: ResultSlots,
    *,
    use_rep: Any = None,
    n_pcs: int | Mapping[str, int] | None = None,
    layer: str | None = None,
    mask_var: Any = None,
    n_top_genes: int | None = None,
    batch_key: str | Sequence[str] | None = None,
    metrics: Sequence[str] = (),
    view_metrics: Mapping[str, str] | None = None,
    view_weights: Mapping[str, float] | None = None,
    samples_genes: bool = False,
) -> InputSpec:
    """Return the views and the batch keys.

    `metrics` apply to all views, and `view_metrics` to those that they name. `samples_genes` is True if resamples draw
    genes.
    """
    batch_keys = () if batch_key is None else to_tuple("batch_key", batch_key)
    selects_genes = layer is not None or mask_var is not None
    if use_rep is None and not selects_genes:
        use_rep = list(get_modalities(adata)) or None
    items = [use_rep] if use_rep is None or isinstance(use_rep, LayerAcc) else to_tuple("use_rep", use_rep)
    items_by_name = {_get_item_name(item): item for item in items}
    resolver = _ViewResolver(
        cells, result_slots, bool(batch_keys), metrics, samples_genes, len(items_by_name) > 1, n_top_genes
    )
    if batch_keys and resolver.requires_genes:
        raise ValueError(
            f"`batch_key={batch_key!r}` corrects principal components, so it cannot be combined with a correlation "
            "`metric` or with `feature_fraction` < 1."
        )
    n_pcs_by_name = _parse_n_pcs(n_pcs, list(items_by_name))
    view_metrics = view_metrics or {}
    check_view_names("metric", view_metrics, list(items_by_name))
    weights_by_name = _parse_view_weights(view_weights, list(items_by_name))
    views = []
    for name, item in items_by_name.items():
        metric = view_metrics.get(name)
        if metric is not None:
            check_option(f"metric[{name!r}]", metric, ROW_METRICS)
        view_resolver = replace(resolver, metrics=[metric]) if metric else resolver
        view = view_resolver.resolve_item(adata, item, n_pcs_by_name.get(name), layer, mask_var)
        views.append(replace(view, metric=metric, weight=weights_by_name.get(name)))
    if selects_genes and all(view.obsm_key or view.modality for view in views):
        raise ValueError(f"`layer` and `mask_var` select genes, but use_rep={use_rep!r} reads none. Omit one of them.")
    if n_top_genes is not None and all(view.obsm_key for view in views):
        raise ValueError(f"`n_top_genes={n_top_genes}` selects genes, but use_rep={use_rep!r} reads none. Omit one.")
    return InputSpec(tuple(views), batch_keys)


def _get_item_name(item: Any) -> str:
    """Return the name by which other arguments refer to an item of `use_rep`."""
    if isinstance(item, LayerAcc):
        return item.k or "X"
    return "X" if item is None else check_string("use_rep", item)


def check_view_names(parameter: str, values_by_view: Mapping[str, Any], names: list[str]) -> None:
    """Raise ValueError if a key of `values_by_view` is not one of `names`."""
    if unknown := [name for name in values_by_view if name not in names]:
        raise ValueError(f"The keys of `{parameter}` must be among the views {names}; got {unknown}.")


def _parse_view_weights(view_weights: Mapping[str, float] | None, names: list[str]) -> dict[str, float]:
    if view_weights is None:
        return {}
    if not isinstance(view_weights, Mapping):
        raise TypeError(f"`view_weights` must be a dict with the keys {names}; got {view_weights!r}.")
    check_view_names("view_weights", view_weights, names)
    weights = {name: check_real(f"view_weights[{name!r}]", value, 0) for name, value in view_weights.items()}
    if len(weights) < len(names) or not any(weights.values()):
        raise ValueError(f"`view_weights` must have a weight for each of {names}, not all 0; got {view_weights}.")
    return weights


def _parse_n_pcs(n_pcs: int | Mapping[str, int] | None, names: list[str]) -> dict[str, int]:
    if n_pcs is None:
        return {}
    n_pcs_by_name = n_pcs if isinstance(n_pcs, Mapping) else dict.fromkeys(names, n_pcs)
    check_view_names("n_pcs", n_pcs_by_name, names)
    return {name: check_integer("n_pcs", value, 0) for name, value in n_pcs_by_name.items()}


@dataclass(frozen=True)
class _ViewResolver:
    """The arguments that apply to every view."""

    cells: CellSelection
    result_slots: ResultSlots
    corrects_batches: bool
    metrics: Sequence[str]
    samples_genes: bool
    has_several_views: bool
    n_top_genes: int | None

    @property
    def requires_genes(self) -> bool:
        """Whether the default view must have the genes as its columns."""
        return self.samples_genes or any(metric in CORRELATION_METRICS for metric in self.metrics)

    def resolve_item(self, adata: AnnData, item: Any, n_pcs: int | None, layer: str | None, mask_var: Any) -> ViewSpec:
        """Return the view for one item of `use_rep`."""
        if item is None:
            return self._resolve_default(adata, n_pcs, layer, mask_var)
        if isinstance(item, LayerAcc) or item == "X":
            layer = getattr(item, "k", None) or layer
            if not self.has_several_views:
                return self._resolve_unchanged_values(adata, n_pcs, layer, mask_var)
            view = self._resolve_genes(adata, n_pcs, layer, mask_var, allow_pca=False)
            return replace(view, name=TRANSFORMS[view.transform].name_prefix + _get_item_name(item))
        if item in get_modalities(adata):
            view = self._resolve_default(get_modalities(adata)[item], n_pcs, None, None)
            return replace(view, name=item, modality=item)
        return self._resolve_embedding(adata, item, n_pcs)

    def _resolve_default(self, adata: AnnData, n_pcs: int | None, layer: str | None, mask_var: Any) -> ViewSpec:
        selects_genes = layer is not None or mask_var is not None or self.n_top_genes is not None
        if selects_genes or self.requires_genes or n_pcs == 0:
            return self._resolve_genes(adata, n_pcs, layer, mask_var, allow_pca=False)
        default = find_default_representation(adata, self.result_slots, corrects_batches=self.corrects_batches)
        n_pcs = default.n_pcs if n_pcs is None else n_pcs
        if default.name in (None, "X"):
            return self._resolve_genes(adata, n_pcs, default.layer, None, allow_pca=default.name is None)
        return self._resolve_embedding(adata, default.name, n_pcs)

    def _resolve_embedding(self, adata: AnnData, key: str, n_pcs: int | None) -> ViewSpec:
        if not self.has_several_views:
            return ViewSpec(name=key, obsm_key=key, n_pcs=n_pcs or None)
        matrix = select_embedding(adata, key, None, self.cells)
        if "spatial" in key.lower() and matrix.shape[1] <= MAX_LAYOUT_DIMENSIONS:
            raise ValueError(
                f"`use_rep`: as a view, the coordinates in obsm[{key!r}] would cut the tissue into tiles. For tissue "
                f"domains, call mpssc.tl.domains(adata, spatial_key={key!r})."
            )
        measured = matrix.select_rows(find_measured_rows(matrix, f"obsm[{key!r}]"))
        sample = sample_rows_evenly(measured)
        transform = COUNT_MODEL if has_integer_counts(sample) else IDENTITY
        if is_binary_panel(sample):
            transform = DITHER
        return ViewSpec(name=key, obsm_key=key, transform=transform, n_pcs=min(n_pcs or 0, matrix.shape[1]) or None)

    def _resolve_unchanged_values(
        self, adata: AnnData, n_pcs: int | None, layer: str | None, mask_var: Any
    ) -> ViewSpec:
        genes = self._restrict_genes(select_genes(adata, self.cells, layer, mask_var=mask_var, all_features=True))
        return _create_gene_view(genes, genes.indices, PCA if n_pcs else IDENTITY, n_pcs)

    def _resolve_genes(
        self, adata: AnnData, n_pcs: int | None, layer: str | None, mask_var: Any, *, allow_pca: bool
    ) -> ViewSpec:
        """Return the view whose transform suits the type of the values."""
        if n_pcs and self.requires_genes:
            raise ValueError(
                f"`n_pcs={n_pcs}` has no effect on the genes that a correlation `metric` or `feature_fraction` < 1 "
                "reads. Omit it, or pass an embedding as `use_rep`."
            )
        genes = select_genes(adata, self.cells, layer, mask_var=mask_var)
        value_type = self._read_checked_value_type(genes)
        genes = self._restrict_genes(genes)
        allow_pca = allow_pca and adata.n_vars > MAX_DIRECT_GENES
        compares_genes = self.samples_genes or (bool(set(self.metrics) & set(ROW_METRICS)) and not allow_pca)
        if value_type == "counts":
            return _create_gene_view(genes, genes.indices, LOG_COUNTS if compares_genes else COUNT_MODEL, n_pcs)
        if value_type == "intensities":
            return _create_gene_view(genes, genes.indices, LOG if compares_genes else LOG_PCA, n_pcs)
        if self.has_several_views and is_binary_panel(sample_rows_evenly(genes.matrix)):
            return _create_gene_view(genes, genes.indices, DITHER, None)
        indices = genes.indices
        if allow_pca and (variable_genes := find_variable_genes(genes.var)) is not None:  # As `sc.pp.pca` does.
            indices = variable_genes if indices is None else np.intersect1d(indices, variable_genes)
        return _create_gene_view(genes, indices, PCA if allow_pca or n_pcs else IDENTITY, n_pcs)

    def _restrict_genes(self, genes: GeneSelection) -> GeneSelection:
        if self.n_top_genes is None:
            return genes
        if not self.has_several_views:  # Among several, rows of NaN are cells that the view lacks.
            genes.check_finite(self.cells)
            return select_top_genes(genes, self.n_top_genes)
        rows = find_measured_rows(genes.matrix, "the expression matrix")
        return select_top_genes(replace(genes, matrix=genes.matrix.select_rows(rows)), self.n_top_genes)

    def _read_checked_value_type(self, genes: GeneSelection) -> str:
        cells = self.cells
        if self.has_several_views:
            rows = find_measured_rows(genes.matrix, "the expression matrix")
            cells = CellSelection(cells.names[rows])
            genes = replace(genes, matrix=genes.matrix.select_rows(rows))
        sample = sample_rows_evenly(genes.matrix)
        if genes.matrix.dtype.kind not in "biuf" or not np.isfinite(sample.sum()):
            genes.check_finite(cells)
        value_type = read_value_type(genes)
        check_expression_values(sample, value_type)
        return value_type


def _create_gene_view(genes: GeneSelection, indices: np.ndarray | None, transform: str, n_pcs: int | None) -> ViewSpec:
    return ViewSpec(
        name=TRANSFORMS[transform].name_prefix + "X",
        layer=genes.layer,
        genes=None if indices is None else tuple(get_unique_gene_names(genes.var)[indices]),
        transform=transform,
        n_pcs=None if TRANSFORMS[transform].preserves_columns else n_pcs or None,
    )
