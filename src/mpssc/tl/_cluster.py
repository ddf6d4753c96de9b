"""Multi-kernel sparse spectral clustering."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._model.fit import FitResult, fit
from .._model.settings import Settings, resolve_settings
from .._model.view_selection import preprocess_matrices
from .._numerics.chunked import ChunkedMatrix
from .._numerics.parallel import use_thread_pool
from .._preprocessing.input_data import InputData
from .._preprocessing.view_spec import InputSpec
from .._readers.input import read_input
from .._readers.selection import select_cells
from .._readers.views import resolve_input_spec
from .._storage.cluster import ClusterParams, build_cluster_record, build_cluster_slots, list_cluster_slots
from .._storage.ownership import check_keys_available, list_result_slots
from .._storage.records import InputParams, describe_mask
from .._storage.slots import build_corrected_slots
from .._storage.write import resolve_output_key, write_result
from .._tree.batch_separation import add_batch_separation
from .._validation import check_integer, check_n_jobs, resolve_seed
from ._arguments import check_unit, parse_n_clusters, warn_about_unrelated_views, warn_at_max_n_clusters


@adapt_arguments
@fill_parameter_docs
def cluster(
    adata: AnnData,
    n_clusters: int | Iterable[int] | None = None,
    *,
    preset: Literal["default", "paper"] = "default",
    variant: Literal["mpssc", "pssc", "ssc", "sc"] = "mpssc",
    kernels: Literal["auto", "dense", "anchor"] = "auto",
    use_rep: str | Sequence[str] | None = None,
    n_pcs: int | Mapping[str, int] | None = None,
    view_weights: Mapping[str, float] | None = None,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    batch_key: str | Sequence[str] | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    metric: str | Sequence[str] | Mapping[str, str] | None = None,
    view_sizes: Sequence[int] | None = None,
    n_neighbors: int | Sequence[int] | None = None,
    widths: float | Sequence[float] | None = None,
    normalization: Literal["doubly_stochastic", "symmetric"] | None = None,
    n_anchors: int | None = None,
    basis_size: int | None = None,
    ridge: float | None = None,
    sparsity: float | None = None,
    entropy: float | None = None,
    fusion: float | None = None,
    rounding: Literal["tree", "kmeans"] | None = None,
    selection: Literal["evidence", "eigengap"] | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    store_graph: bool = True,
    store_kernels: bool = False,
    unit: str = "cells",
    key_added: str = "mpssc",
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster the cells at three nested levels, and test each split, by multi-kernel sparse spectral clustering.

    The options from `metric` to `max_iter` take their values from `preset` and `variant` unless they are given.
    `use_rep` may also list several views, which are then weighted. Those of a MuData are its modalities by default.

    Parameters
    ----------
    adata
        The cells: raw counts, or after the usual preprocessing.
    n_clusters
        The number of clusters K, or the numbers to choose from. None chooses freely.
        The result has one cluster if the cells are consistent with one Gaussian.
    variant
        `"pssc"` learns no weights. `"ssc"` and `"sc"` are the paper's baselines, whatever the preset:
        sparse and plain spectral clustering on one kernel.
    kernels
        `"dense"` compares all pairs of cells, up to 10,000 cells. `"anchor"` is linear in the number of cells.
        `"auto"` is dense for the paper's configurations up to 5,000 cells, and otherwise anchor.
    metric
        One or several of `"euclidean"`, `"angular"` (direction from the data's center), `"cosine"`, `"pearson"`,
        `"spearman"` and `"auto"` (angular above 10 dimensions, else Euclidean). A dict gives single views
        `"cosine"`, `"pearson"` or `"spearman"`.
    view_sizes
        Also build kernels on these numbers of leading principal axes.
    n_neighbors
        The neighborhood sizes of the kernels (k).
    widths
        The widths of the kernels (σ).
    normalization
        `"symmetric"` is the usual D^(-1/2) K D^(-1/2). Anchor kernels are both at once.
    n_anchors
        The number of anchors in each view; with no more cells than this, the cells are the anchors.
    basis_size
        The number of eigenvectors in whose span anchor kernels are solved.
    ridge
        The weight of ‖P‖² (c).
    sparsity
        The weight of the L1 penalty on P (λ).
    entropy
        How strongly the kernels' weights are regularized toward the prior (ρ).
    fusion
        The weight of the penalty on differences between rows (μ); 0 skips that step.
    rounding
        How labels are derived from the eigenvectors: by merging microclusters, or by k-means as in the paper.
    selection
        How K is chosen: by the strength of each split in the tree, or by the paper's eigengap rule.
    tol
        The relative change at which the solvers stop.
    max_iter
        The maximum number of iterations of each solver.
    store_graph
        Whether to write anything to `obsp`. Skipping it saves much time and memory on large data.
    store_kernels
        Whether to write each kernel to `obsp` too.

    Returns
    -------
    None, or the copy if `copy=True`. With the default key, these are written:

    `obs["mpssc_coarse"]`, `obs["mpssc"]`, `obs["mpssc_fine"]`
        The labels of lineages, of cell types and of states. Each level is nested in the one before.
    `obs["mpssc_confidence"]`
        The fraction of each cell's affinity that is within its cluster.
    `obsm["X_mpssc"]`
        The top K eigenvectors after the last step.
    `obsm["X_mpssc_corrected"]`
        With `batch_key`: the corrected coordinates, for scanpy's neighbors or any other tool.
    `obsp["mpssc_affinities"]`, `obsp["mpssc_P"]`
        The weighted sum of the kernels, and P̂: dense up to 2,000 cells, then on each cell's neighbors.
    `uns["mpssc"]`
        The parameters, the `reason` for K, the tree (see :func:`~mpssc.get.tree`), the weights of the
        `views` and the `weights` of the kernels, the eigenvalues and the convergence.
    `uns["mpssc_neighbors"]`
        The learned graph, for `neighbors_key` in scanpy.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> sc.pl.umap(adata, color=["mpssc_coarse", "mpssc", "mpssc_fine"])

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    check_unit(unit)
    if store_kernels and not store_graph:
        raise ValueError("`store_kernels=True` requires `store_graph=True`. `mpssc.get.kernel` requires neither.")
    cells = select_cells(adata, restrict_to)
    key = resolve_output_key(adata, key_added, copy=copy, subcluster_key="mpssc" if restrict_to else None)
    check_keys_available(adata, key, list_cluster_slots(key))
    settings = resolve_settings(
        len(cells),
        preset,
        variant,
        kernels=kernels,
        metric=None if isinstance(metric, Mapping) else metric,
        view_sizes=view_sizes,
        n_neighbors=n_neighbors,
        widths=widths,
        normalization=normalization,
        n_anchors=n_anchors,
        basis_size=basis_size,
        ridge=ridge,
        sparsity=sparsity,
        entropy=entropy,
        fusion=fusion,
        rounding=rounding,
        selection=selection,
        tol=tol,
        max_iter=max_iter,
    )
    candidates = None if n_clusters is None else parse_n_clusters(n_clusters, len(cells), "the number of cells")
    if selection is not None and candidates and len(candidates) == 1:
        raise ValueError(
            f"`selection={selection!r}` has no effect with the single value n_clusters={candidates[0]}. Omit it."
        )

    with use_thread_pool(n_jobs):
        spec = resolve_input_spec(
            adata,
            cells,
            list_result_slots(adata),
            use_rep=use_rep,
            n_pcs=n_pcs,
            layer=layer,
            mask_var=mask_var,
            batch_key=batch_key,
            view_weights=view_weights,
            metrics=settings.metric,
            view_metrics=metric if isinstance(metric, Mapping) else None,
        )
        input_data = read_input(adata, cells, spec, settings.metric)
        corrected = None if input_data.batches is None else input_data.compute_coordinates()
        fit_result, view_table = _fit_input(
            input_data, corrected, spec, settings, candidates, seed, with_graph=store_graph
        )
        model, outputs = fit_result.collect_outputs()
        if input_data.batches is not None:
            model = replace(model, splits=add_batch_separation(model.splits, model.tree, input_data.batches))
        slots = build_cluster_slots(adata, key, cells, model, outputs, store_kernels=store_kernels)
        slots.obsm |= build_corrected_slots(key, corrected or {})
        solver_parameters = model.solution.parameters
        params = ClusterParams(
            unit=unit,
            preset=preset,
            variant=variant,
            n_clusters=candidates,
            random_state=seed,
            input=InputParams.from_spec(spec),
            mask_var=describe_mask(mask_var),
            settings=replace(settings, sparsity=solver_parameters.sparsity, entropy=solver_parameters.entropy),
            rank=solver_parameters.rank,
        )
        record = replace(build_cluster_record(adata, model, outputs, params, settings), views=view_table)

    warn_about_unrelated_views(view_table)
    if candidates:
        warn_at_max_n_clusters(record.n_clusters, candidates)
    if record.n_clusters < model.selection.n_clusters:
        warnings.warn(
            f"n_clusters={model.selection.n_clusters} was selected, "
            f"but only {record.n_clusters} clusters could be separated.",
            stacklevel=3,
        )
    if not outputs.convergence["converged"].all():
        warnings.warn(
            f"A solver stopped early, at `max_iter={settings.max_iter}`; see uns[{key!r}]['convergence'].", stacklevel=3
        )
    return write_result(adata, key, cells, slots, record, copy=copy)


def _fit_input(
    input_data: InputData,
    corrected: dict[str, ChunkedMatrix] | None,
    spec: InputSpec,
    settings: Settings,
    candidates: list[int] | None,
    seed: int,
    *,
    with_graph: bool,
) -> tuple[FitResult, pd.DataFrame | None]:
    """Preprocess and fit. The coordinates are local, so that their memory is free when the outputs are computed."""
    rng = np.random.default_rng(seed)
    data = preprocess_matrices(corrected or input_data.compute_coordinates(), settings, spec.fixed_weights)
    if candidates:
        check_integer("n_clusters", max(candidates), 1, len(data.distinct_rows), "the number of distinct cells")
    return fit(data, settings, candidates, rng, with_graph=with_graph), data.view_table
