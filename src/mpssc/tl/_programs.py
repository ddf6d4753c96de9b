"""Consensus gene programs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._model.model_selection import KSelection
from .._nmf.programs import MAX_AUTO_PROGRAMS, ProgramFinder, select_program_count
from .._numerics.parallel import use_thread_pool
from .._preprocessing.counts import DEFAULT_N_GENES
from .._readers.columns import get_unique_gene_names
from .._readers.expression import select_counts
from .._readers.genes import read_gene_symbols
from .._readers.matrices import GeneSelection, select_genes
from .._readers.selection import find_variable_genes, resolve_gene_mask, select_cells
from .._storage.ownership import check_keys_available
from .._storage.programs import ProgramsParams, ProgramsRecord, StoredPrograms, build_program_slots, list_program_slots
from .._storage.records import describe_mask, list_masked_genes
from .._storage.write import resolve_output_key, write_result
from .._validation import check_integer, check_n_jobs, resolve_seed, to_tuple

_MAX_PROGRAMS = 200
_MAX_RUNS = 1000
_MAX_SPECTRA = 20_000  # Programs times runs. Their pairwise distances are held in memory.
_MAX_GENES = 20_000


@adapt_arguments
@fill_parameter_docs
def programs(
    adata: AnnData,
    n_programs: int | Iterable[int] | None = None,
    *,
    n_runs: int = 20,
    n_genes: int = DEFAULT_N_GENES,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    gene_symbols: str | None = None,
    key_added: str = "programs",
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find gene programs that many factorizations of the counts agree on, as cNMF does (Kotliar et al., 2019).

    The starts run through joblib, so `joblib.parallel_config(backend="dask")` spreads them over a cluster.

    Parameters
    ----------
    adata
        The cells, with raw counts.
    n_programs
        The number of programs, or the numbers to choose from. None chooses among up to 40.
    n_runs
        The number of random starts. Half as many compare the numbers.
    n_genes
        The number of overdispersed genes to fit on, unless `mask_var` or `var["highly_variable"]` names the genes.

    Returns
    -------
    None, or the copy if `copy=True`. The programs are called P1, P2, ..., most used first. With the default key,
    these are written:

    `obsm["programs_usage"]`
        The fraction of each cell's counts that comes from each program. Rename its columns to name the programs.
    `obs["programs"]`, `obs["programs_P1"]`, ...
        Each cell's main program, and the same fractions as columns for `sc.pl.umap`.
    `varm["programs_spectra"]`, `varm["programs_scores"]`
        Each gene's fraction of a program's counts, and its upregulation in standard deviations.
    `uns["programs"]`
        `n_programs` with its `reason` and the `summary` by number, and the table `programs` with their stabilities.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced().raw.to_adata()
    >>> adata.X = adata.X.expm1().rint()  # these cells come as logarithms
    >>> mpssc.tl.programs(adata, range(4, 8), n_runs=6)
    >>> sc.pl.umap(adata, color=["programs_P1", "programs_P2"])

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    check_integer("n_runs", n_runs, 2, _MAX_RUNS, "a consensus needs several runs")
    check_integer("n_genes", n_genes, 2, _MAX_GENES)
    cells = select_cells(adata)
    key = resolve_output_key(adata, key_added, copy=copy)
    check_keys_available(adata, key, list_program_slots(key))
    candidates = None if n_programs is None else _parse_n_programs(n_programs, min(len(cells), adata.n_vars), n_runs)
    params = ProgramsParams(
        n_programs=candidates,
        n_runs=n_runs,
        n_genes=n_genes,
        layer=layer,
        mask_var=describe_mask(mask_var),
        genes=list_masked_genes(select_genes(adata, cells, layer, mask_var=mask_var, all_features=True)),
        gene_symbols=gene_symbols,
        random_state=seed,
    )

    with use_thread_pool(n_jobs):
        counts = select_counts(adata, cells, layer)
        read_gene_symbols(counts.var, gene_symbols)  # An unknown column raises an error before the runs.
        finder = _create_finder(counts, params, mask_var, n_jobs)
        if candidates:
            _parse_n_programs(candidates, len(finder.gene_indices), n_runs)
        if candidates and len(candidates) == 1:
            summary = None
            selection = KSelection(candidates[0], f"The number of programmes, {candidates[0]}, was set in advance.")
        else:
            summary = finder.evaluate_candidates(candidates, max(n_runs // 2, min(n_runs, 8)))
            selection = select_program_count(summary)
        gene_programs = finder.find_programs(selection.n_clusters, n_runs)
        slots, table = build_program_slots(adata, key, counts, gene_programs, gene_symbols)

    record = ProgramsRecord(
        params=params,
        n_programs=len(table),
        recommended_n_programs=selection.n_clusters,
        reason=selection.reason,
        summary=summary,
        programs=table,
    )
    return write_result(adata, key, cells, slots, record, copy=copy)


def refit_programs(result: StoredPrograms, n_programs: int, *, copy: bool) -> AnnData | None:
    """Replace the programs by `n_programs` new ones, and keep the record of the original selection."""
    adata = result.adata
    params = result.record.params
    cells = select_cells(adata)
    with use_thread_pool():
        mask_var = None if params.genes is None else get_unique_gene_names(adata.var).isin(params.genes)
        counts = select_counts(adata, cells, params.layer)
        finder = _create_finder(counts, params, mask_var, None)
        _parse_n_programs([n_programs], min(adata.n_obs, len(finder.gene_indices)), params.n_runs)
        gene_programs = finder.find_programs(n_programs, params.n_runs)
        slots, table = build_program_slots(adata, result.key, counts, gene_programs, params.gene_symbols)
    record = replace(result.record, n_programs=len(table), programs=table)
    return write_result(adata, result.key, cells, slots, record, copy=copy)


def _create_finder(counts: GeneSelection, params: ProgramsParams, mask_var: Any, n_jobs: int | None) -> ProgramFinder:
    allowed_genes = find_variable_genes(counts.var) if mask_var is None else resolve_gene_mask(counts.var, mask_var)
    if allowed_genes is not None and counts.indices is not None:
        allowed_genes = np.flatnonzero(np.isin(counts.indices, allowed_genes))
    return ProgramFinder(counts.matrix, params.n_genes, allowed_genes, params.random_state, n_jobs)


def _parse_n_programs(n_programs: int | Iterable[int], max_value: int, n_runs: int) -> list[int]:
    max_value = min(max_value, _MAX_PROGRAMS, max(_MAX_SPECTRA // n_runs, MAX_AUTO_PROGRAMS))
    if isinstance(n_programs, range):
        n_programs = n_programs[: _MAX_PROGRAMS + 1]
    reason = "bounded by the cells, the selected genes and `n_runs`"
    return sorted(
        {check_integer("n_programs", value, 1, max_value, reason) for value in to_tuple("n_programs", n_programs)}
    )
