"""NMF consensus."""

import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._kernels.neighbor_search import find_coordinate_neighbors
from .._nmf.rank import select_rank
from .._nmf.survey import NmfSolver, run_rank_survey
from .._numerics.arrays import normalize_rows
from .._numerics.chunked import ChunkedMatrix
from .._numerics.duplicates import count_distinct_rows
from .._numerics.neighbors import MAX_DENSE_OBSP_CELLS, NeighborGraph
from .._numerics.parallel import use_thread_pool
from .._preprocessing.projection import compute_principal_coordinates
from .._readers.matrices import check_factorizable, select_genes
from .._readers.nmf_input import N_COHORT_GENES, is_log_cohort, prepare_nmf_genes
from .._readers.selection import select_cells
from .._storage.consensus_storage import build_consensus_matrices, list_consensus_slots
from .._storage.nmf import NmfParams, build_nmf_result
from .._storage.ownership import check_keys_available
from .._storage.records import describe_mask, list_masked_genes
from .._storage.write import resolve_output_key, write_result
from .._validation import check_integer, check_n_jobs, check_option, check_real, resolve_seed
from ._arguments import check_consensus_size, check_unit, parse_consensus_n_clusters, warn_at_max_n_clusters


@adapt_arguments
@fill_parameter_docs
def nmf(
    adata: AnnData,
    n_clusters: int | Iterable[int] = range(2, 7),
    *,
    n_runs: int = 30,
    loss: Literal["kl", "frobenius"] = "kl",
    solver: Literal["accelerated", "brunet"] | None = None,
    scaling: Literal["sum", "raw"] = "sum",
    core_threshold: float = 0.5,
    max_iter: int = 2000,
    tol: float = 1e-4,
    dense_limit: int = MAX_DENSE_OBSP_CELLS,
    store_graph: bool = True,
    use_raw: bool = False,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    n_top_genes: int | None = None,
    unlog: bool | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    unit: str = "cells",
    key_added: str = "nmf",
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Factorize the expression matrix from many starts at each rank, and compare the runs (Brunet et al., 2004).

    Parameters
    ----------
    adata
        The cells or samples, with values that are not negative: counts, intensities or their logarithms.
    n_clusters
        The ranks to try. The selected rank is 1 if no further factor fits more than noise.
    n_runs
        The number of random starts at each rank.
    loss
        The Kullback-Leibler divergence, or the squared error, which scikit-learn minimizes.
    solver
        For the divergence. `"brunet"` is R NMF's algorithm and stopping rule. `"accelerated"` adds momentum to
        the same updates, and stops by `tol`. It is the default, except with raw scaling, where the scales
        depend on the path that the solver takes.
    scaling
        `"sum"` scales each column of W to sum to 1 before cells are assigned. `"raw"` leaves the arbitrary scales
        in place, as R NMF does.
    core_threshold
        A cell is core when its membership score is above this.
    max_iter
        The maximum number of iterations of a run.
    tol
        A run stops when ten iterations lower the divergence by less than this fraction.
        For the squared error, this is scikit-learn's `tol`.
    use_raw
        Whether to read `adata.raw`.
    n_top_genes
        Use only this many genes, those with the largest median absolute deviation on the log scale. None is 1,000 for
        a *log cohort*, and otherwise all. That is more than 1,000 genes of mostly nonzero logarithms, unless
        `scaling="raw"` asks for R's behavior.
    unlog
        Whether to factorize the square roots of the intensities behind the logarithms, whose base is the one that
        scanpy recorded, or else 2. None does so for a log cohort.

    Returns
    -------
    None, or the copy if `copy=True`. With the default key, and shown for rank 4, these are written:

    `obs["nmf"]`, `obs["nmf_membership"]`, `obs["nmf_core"]`, `obs["nmf_silhouette"]`
        At the chosen rank: the best run's largest factor, its fraction, the core flag and the consensus silhouette.
    `obs["nmf_k4"]`, `obs["nmf_tree_k4"]`
        The labels of the best run, and those of the consensus tree.
    `obsm["nmf_H_k4"]`, `varm["nmf_W_k4"]`
        The best run's factors; factor j is cluster `"j"`.
    `obsp["nmf_k4"]`, `obsm["nmf_runs_k4"]`
        The consensus matrix, and each run's labels.
    `uns["nmf"]`
        The parameters, the chosen rank with its `reason`, other `readings`, the `summary` and the `cdf`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.nmf(adata, 4, use_raw=True, n_runs=4)
    >>> adata.obsm["nmf_H_k4"].shape
    (700, 4)

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    check_unit(unit)
    check_consensus_size("n_runs", n_runs, dense_limit)
    check_option("loss", loss, ("kl", "frobenius"))
    solver = solver or ("brunet" if scaling == "raw" and loss == "kl" else "accelerated")
    check_option("solver", solver, ("accelerated", "brunet") if loss == "kl" else ("accelerated",))
    check_option("scaling", scaling, ("sum", "raw"))
    check_real("core_threshold", core_threshold, 0, 1)
    nmf_solver = NmfSolver(loss, solver, scaling, check_integer("max_iter", max_iter, 1), check_real("tol", tol, 0))
    cells = select_cells(adata, restrict_to)
    key = resolve_output_key(adata, key_added, copy=copy, subcluster_key="nmf" if restrict_to else None)

    with use_thread_pool(n_jobs):
        genes = select_genes(adata, cells, layer, use_raw=use_raw, mask_var=mask_var)
        genes.check_finite(cells)
        check_factorizable(genes.matrix, cells)
        is_cohort = scaling != "raw" and is_log_cohort(genes)
        unlog = is_cohort if unlog is None else unlog
        if is_cohort and n_top_genes is None:
            n_top_genes = N_COHORT_GENES
        genes = prepare_nmf_genes(adata, genes, n_top_genes, unlog=unlog)
        if n_top_genes:
            check_factorizable(genes.matrix, cells)
        max_rank = min(count_distinct_rows(genes.matrix), genes.matrix.shape[1], dense_limit)
        ranks = parse_consensus_n_clusters(
            n_clusters, max_rank, "a rank cannot exceed the number of genes or of distinct cells"
        )
        check_keys_available(adata, key, list_consensus_slots(key, ranks))
        rng = np.random.default_rng(seed)
        survey = run_rank_survey(genes.matrix, ranks, n_runs, nmf_solver, dense_limit, rng, n_jobs)
        selection = select_rank(survey.summary["gain_over_noise"], survey.best_runs)
        params = NmfParams(
            n_clusters=ranks,
            n_runs=n_runs,
            core_threshold=core_threshold,
            dense_limit=dense_limit,
            layer=layer,
            use_raw=use_raw,
            mask_var=describe_mask(mask_var),
            n_top_genes=n_top_genes,
            unlog=unlog,
            unit=unit,
            genes=list_masked_genes(genes),
            method=nmf_solver,
            random_state=seed,
        )
        slots, record = build_nmf_result(adata, key, cells, genes, survey, selection, params)
        if store_graph:
            find_neighbors = partial(_find_usage_neighbors, survey.best_runs[ranks[-1]].usage, rng)
            slots.obsp = build_consensus_matrices(key, survey.consensus_by_k, selection.n_clusters, find_neighbors)

    warn_at_max_n_clusters(selection.n_clusters, ranks)
    if (survey.summary["converged"] < 0.5).any():
        warnings.warn(
            f"At some ranks most runs stopped at `max_iter={max_iter}`; see the summary's `converged`.", stacklevel=3
        )
    return write_result(adata, key, cells, slots, record, copy=copy)


def _find_usage_neighbors(usage: np.ndarray, rng: np.random.Generator) -> NeighborGraph:
    return find_coordinate_neighbors(compute_principal_coordinates(ChunkedMatrix(normalize_rows(usage))), rng)
