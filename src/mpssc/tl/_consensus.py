"""Consensus clustering by resampling."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._consensus.analysis import analyze_resamples
from .._consensus.data import ResampleData
from .._consensus.methods import HierarchicalMethod, create_base_method
from .._consensus.null import DEFAULT_N_NULL
from .._consensus.reference_tree import choose_k_range
from .._consensus.resampling import FeatureSampler, ResamplingConfig
from .._consensus.sampling import Sampler
from .._docs import fill_parameter_docs
from .._kernels.neighbor_search import find_coordinate_neighbors
from .._model.view_selection import combine_views
from .._numerics.chunked import ChunkedMatrix
from .._numerics.duplicates import count_distinct_rows
from .._numerics.neighbors import MAX_DENSE_OBSP_CELLS
from .._numerics.parallel import use_thread_pool
from .._preprocessing.projection import compute_principal_coordinates
from .._preprocessing.row_metrics import CORRELATION_METRICS, ROW_METRICS, apply_row_metric
from .._readers.columns import read_sampling_weights
from .._readers.input import read_feature_weights, read_input
from .._readers.selection import select_cells
from .._readers.views import resolve_input_spec
from .._storage.consensus_storage import (
    ConsensusParams,
    ConsensusRecord,
    build_consensus_matrices,
    build_consensus_slots,
    list_consensus_slots,
)
from .._storage.ownership import check_keys_available, list_result_slots
from .._storage.records import InputParams, describe_mask
from .._storage.slots import build_corrected_slots
from .._storage.write import resolve_output_key, write_result
from .._validation import check_integer, check_n_jobs, check_option, check_real, resolve_seed
from ._arguments import (
    check_consensus_size,
    check_unit,
    parse_consensus_n_clusters,
    warn_about_unrelated_views,
    warn_at_max_n_clusters,
)


@adapt_arguments
@fill_parameter_docs
def consensus(
    adata: AnnData,
    n_clusters: int | Iterable[int] | None = None,
    *,
    method: Any = "mpssc",
    method_kwargs: Mapping[str, Any] | None = None,
    n_resamples: int = 100,
    cell_fraction: float = 0.8,
    feature_fraction: float = 1.0,
    cell_weights: str | np.ndarray | None = None,
    feature_weights: str | np.ndarray | None = None,
    metric: Literal["euclidean", "pearson", "spearman", "cosine"] = "euclidean",
    linkage: Literal["average", "complete", "single", "ward", "weighted"] | None = None,
    n_null: int = DEFAULT_N_NULL,
    dense_limit: int = MAX_DENSE_OBSP_CELLS,
    store_graph: bool = True,
    use_rep: str | Sequence[str] | None = None,
    n_pcs: int | Mapping[str, int] | None = None,
    view_weights: Mapping[str, float] | None = None,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    n_top_genes: int | None = None,
    batch_key: str | Sequence[str] | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    unit: str = "cells",
    key_added: str = "consensus",
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster many resamples, to find how many clusters there are and which are stable (Monti et al., 2003).

    The resamples run through joblib, so `joblib.parallel_config(backend="dask")` spreads them over a cluster.

    Parameters
    ----------
    adata
        The cells or samples.
    n_clusters
        The numbers of clusters to try. None is 2 to 10, or up to 40 if the tree of `tl.cluster` finds more than 7.
    method
        `"mpssc"`, `"kmeans"`, `"hierarchical"`, `"pam"`, `"leiden"`, or a scikit-learn clusterer.
    method_kwargs
        Options of `tl.cluster` for `"mpssc"`, `n_init` for `"kmeans"`, or parameters of the clusterer.
        `{"rounding": "tree"}` keeps rare types better at a given K, but is slower, and less sharp about K.
    n_resamples
        The number of resamples. Each serves every K.
    cell_fraction, feature_fraction
        The fractions of the cells and of the features that a resample draws, without replacement.
        The features are the genes, unless `use_rep` says otherwise.
    cell_weights, feature_weights
        Relative sampling probabilities: an array, or the name of a column of `obs` or `var`.
    metric
        How cells are compared. Methods that take points get rows standardized to that metric.
    linkage
        For `"hierarchical"`; the default is average. `"ward"` is R's `ward.D2`, and `"weighted"` its `mcquitty`.
    n_null
        The number of Gaussian null data sets. With 0 there is no null, and never a verdict of one cluster.

    Returns
    -------
    None, or the copy if `copy=True`. With the default key, and shown for K = 4, these are written:

    `obs["consensus"]`, `obs["consensus_silhouette"]`
        The labels at the recommended K, and each cell's silhouette on 1 − consensus.
    `obs["consensus_k4"]`, `obsp["consensus_k4"]`, `obsm["consensus_runs_k4"]`
        The labels, the consensus matrix (on many cells, only on each one's neighbors), and each run's labels.
    `uns["consensus"]`
        The parameters, the recommended K with its `reason`, the Ks of the standard rules in `readings`, the `summary`
        and the `cdf`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.pl.consensus_heatmap(adata)

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    check_unit(unit)
    check_consensus_size("n_resamples", n_resamples, dense_limit)
    check_option("metric", metric, ("euclidean", *ROW_METRICS))
    check_real("cell_fraction", cell_fraction, 0, 1, exclude_min=True)
    check_real("feature_fraction", feature_fraction, 0, 1, exclude_min=True)
    if check_integer("n_null", n_null, 0, 1000) in (1, 2):
        raise ValueError(f"`n_null` must be 0, or at least 3 to estimate the null's variance; got {n_null}.")
    if feature_weights is not None and feature_fraction == 1:
        raise ValueError(f"`feature_weights` requires `feature_fraction` < 1; got {feature_fraction}.")
    cells = select_cells(adata, restrict_to)
    key = resolve_output_key(adata, key_added, copy=copy, subcluster_key="consensus" if restrict_to else None)
    base_method = create_base_method(method, method_kwargs or {}, linkage, len(cells))
    cell_sampler = Sampler(
        len(cells), cell_fraction, read_sampling_weights("cell_weights", cell_weights, adata.obs, cells.rows)
    )
    cell_sampler.check_sample_size("cell", min_size=2)
    max_k = min(cell_sampler.sample_size, dense_limit)
    ks = [] if n_clusters is None else parse_consensus_n_clusters(n_clusters, max_k, "the size of a resample")

    with use_thread_pool(n_jobs):
        spec = resolve_input_spec(
            adata,
            cells,
            list_result_slots(adata),
            use_rep=use_rep,
            n_pcs=n_pcs,
            layer=layer,
            mask_var=mask_var,
            n_top_genes=n_top_genes,
            batch_key=batch_key,
            view_weights=view_weights,
            metrics=[metric],
            samples_genes=feature_fraction < 1,
        )
        if len(spec.views) > 1 and feature_fraction < 1:
            raise ValueError(f"`feature_fraction={feature_fraction}` requires a single view; got {len(spec.views)}.")
        matrices = read_input(adata, cells, spec, [metric]).compute_coordinates()
        matrix, run_metric, view_table = combine_views(matrices, metric, spec.fixed_weights)
        feature_sampler = None
        if feature_fraction < 1:
            weights = read_feature_weights(adata, cells, spec.views[0], feature_weights, matrix.shape[1])
            sampler = Sampler(matrix.shape[1], feature_fraction, weights)
            sampler.check_sample_size("feature", min_size=2 if metric in CORRELATION_METRICS else 1)
            feature_sampler = FeatureSampler(matrix.to_memory(), sampler)
        input_kind = "points" if feature_sampler else base_method.input_kind
        data = ResampleData.from_matrix(apply_row_metric(matrix, run_metric), run_metric, input_kind)
        coordinates = compute_principal_coordinates(ChunkedMatrix(data.all_points))
        n_distinct_cells = count_distinct_rows(matrix)
        ks = ks or choose_k_range(coordinates, min(max_k, n_distinct_cells), np.random.default_rng(seed))
        check_integer("n_clusters", max(ks), 1, n_distinct_cells, "the number of distinct cells")
        check_keys_available(adata, key, list_consensus_slots(key, ks))
        config = ResamplingConfig(data, base_method, ks, cell_sampler, feature_sampler)
        rng = np.random.default_rng(seed)
        analysis = analyze_resamples(matrix, coordinates, config, n_resamples, n_null, dense_limit, rng, n_jobs)
        selected = analysis.selection.selected
        slots = build_consensus_slots(adata, key, cells, analysis.consensus_by_k, selected.n_clusters)
        slots.obsm |= build_corrected_slots(key, matrices if spec.batch_keys else {})
        if store_graph:
            find_neighbors = partial(find_coordinate_neighbors, coordinates, rng)
            slots.obsp = build_consensus_matrices(
                key, analysis.consensus_by_k, analysis.selection.best_n_clusters, find_neighbors
            )

    warn_about_unrelated_views(view_table)
    warn_at_max_n_clusters(selected.n_clusters, ks)
    params = ConsensusParams(
        input=InputParams.from_spec(spec),
        unit=unit,
        mask_var=describe_mask(mask_var),
        n_top_genes=n_top_genes,
        n_clusters=ks,
        method=method if isinstance(method, str) else repr(method),
        method_kwargs={name: repr(value) for name, value in (method_kwargs or {}).items()},
        n_resamples=n_resamples,
        cell_fraction=cell_fraction,
        feature_fraction=feature_fraction,
        weighted=cell_weights is not None or feature_weights is not None,
        metric=metric,
        linkage=base_method.linkage if isinstance(base_method, HierarchicalMethod) else None,
        n_null=n_null,
        dense_limit=dense_limit,
        random_state=seed,
    )
    record = replace(ConsensusRecord.from_analysis(analysis, params), views=view_table)
    return write_result(adata, key, cells, slots, record, copy=copy)
