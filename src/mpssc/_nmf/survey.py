"""The rank survey: many random starts at each rank, and their consensus."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from .._consensus.consensus import ConsensusResult, compute_consensus_by_k, summarize_consensus
from .._numerics.arrays import Block, get_stored_values, order_columns, sample_indices, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import rank_by_size
from .._numerics.parallel import map_jobs
from .measures import compute_fit_measures
from .rank import compute_gains_over_noise, compute_rank_one_objective
from .solvers import NmfRun, pad_values, run_accelerated, run_brunet, run_frobenius, scale_factors

_MIN_DENSE_FRACTION = 0.25  # With fewer nonzero values, the sparse sweep is used.


@dataclass(frozen=True)
class NmfSolver:
    """The parameters of one factorization, which `tl.nmf` documents. The field names are stored keys."""

    loss: str
    solver: str
    scaling: str
    max_iter: int
    tol: float

    def run_start(self, values: Block, shape: tuple[int, int], rank: int, rng: np.random.Generator) -> NmfRun:
        """Factorize `values`, whose maximum is 1, from a uniform start. `shape` is its shape without padding."""
        n_cells, n_genes = shape
        loadings = rng.random((n_genes, rank))
        usage = rng.random((n_cells, rank))
        if self.loss == "frobenius":
            run = run_frobenius(values, loadings, usage, self.max_iter, self.tol)
        elif self.solver == "brunet":
            run = run_brunet(values, loadings, usage, self.max_iter, self.scaling)
        else:
            run = run_accelerated(values, loadings, usage, self.max_iter, self.tol)
        loadings, usage = scale_factors(run.loadings, run.usage, self.scaling)
        return replace(run, loadings=loadings, usage=usage)


@dataclass(frozen=True)
class RankSurvey:
    """The consensus and the best run at each rank, and the statistics by rank. Factor j of a run is its cluster j."""

    consensus_by_k: dict[int, ConsensusResult]
    best_runs: dict[int, NmfRun]
    summary: pd.DataFrame


def run_rank_survey(
    matrix: ChunkedMatrix,
    ranks: Sequence[int],
    n_runs: int,
    solver: NmfSolver,
    dense_limit: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> RankSurvey:
    """Factorize `matrix`, of shape (n_cells, n_genes), `n_runs` times at each rank."""
    from sklearn.exceptions import ConvergenceWarning

    dtype = np.float32 if solver.loss == "kl" and solver.solver != "brunet" else np.float64
    values, gene_indices, scale = _load_scaled_values(matrix, dtype)
    objectives = {1: compute_rank_one_objective(values, solver.loss)}
    shape = values.shape
    if solver.loss == "kl":
        values = pad_values(values)  # Padding once avoids a copy in each run.
    runs_by_k = {}
    best_runs = {}
    rows = []
    for rank in ranks:
        jobs = [(values, shape, rank, run_rng) for run_rng in rng.spawn(n_runs)]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # The summary reports it.
            runs = map_jobs(solver.run_start, jobs, n_jobs, f"NMF at rank {rank}")
        runs_by_k[rank] = np.column_stack([run.labels.astype(np.int8 if rank < 128 else np.int16) for run in runs])
        best_run = min(runs, key=lambda run: run.objective)
        objectives[rank] = best_run.objective
        row = compute_fit_measures(values[: shape[0], : shape[1]], best_run.loadings, best_run.usage)
        row["rss"] *= scale**2
        row["objective"] = best_run.objective * scale ** (1 if solver.loss == "kl" else 2)
        row["n_iter"] = best_run.n_iter
        row["converged"] = float(np.mean([run.converged for run in runs]))
        rows.append(row)
        best_runs[rank] = _restore_run(best_run, gene_indices, matrix.shape[1], scale, solver.scaling)

    consensus_by_k = compute_consensus_by_k(runs_by_k, sample_indices(len(matrix), dense_limit, rng))
    gains = compute_gains_over_noise(pd.Series(objectives), shape)
    table = pd.DataFrame(rows, list(ranks)).assign(gain_over_noise=gains).fillna({"gain_over_noise": 0.0})
    return RankSurvey(consensus_by_k, best_runs, summarize_consensus(consensus_by_k).join(table))


def _load_scaled_values(matrix: ChunkedMatrix, dtype: type) -> tuple[Block, np.ndarray, float]:
    """Return the nonzero columns divided by their maximum, the indices of those columns, and that maximum.

    The format depends on the fraction of zeros, not on the input's format, so sparse and dense input agree exactly.
    The order of the columns depends on their values, so the random starts do not depend on the order of the genes.
    """
    n_nonzero = sum(matrix.map_blocks(lambda _, block: np.count_nonzero(get_stored_values(block))))
    scale = float(max(matrix.map_blocks(lambda _, block: get_stored_values(block).max(initial=0))))
    is_sparse = n_nonzero < _MIN_DENSE_FRACTION * matrix.shape[0] * matrix.shape[1]

    def convert_block(block: Block) -> Block:
        if is_sparse:
            block = sparse.csr_array(block, dtype=np.float64, copy=True)
            block.sum_duplicates()
            block.eliminate_zeros()
        else:
            block = to_dense(block)
        return (block * (1 / scale)).astype(dtype)

    values = matrix.transform_rows(convert_block).to_memory()
    order = order_columns(values)
    gene_indices = order[np.asarray(values.sum(axis=0))[order] > 0]
    values = values[:, gene_indices].sorted_indices() if is_sparse else values.take(gene_indices, axis=1)
    return values, gene_indices, scale


def _restore_run(run: NmfRun, gene_indices: np.ndarray, n_genes: int, scale: float, scaling: str) -> NmfRun:
    """Sort the factors by cluster size, and restore the all-zero genes and the scale of the input."""
    order = np.argsort(rank_by_size(run.labels, run.usage.shape[1]))
    loadings = np.zeros((n_genes, len(order)))
    loadings[gene_indices] = run.loadings[:, order] * scale
    loadings, usage = scale_factors(loadings, run.usage[:, order], scaling)
    return replace(run, loadings=loadings, usage=usage)
