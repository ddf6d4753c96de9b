"""Consensus gene programs: the spectra that many factorizations of the gene-scaled counts agree on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._model.model_selection import KSelection
from .._numerics.arrays import compute_inverse_sqrt, normalize_rows, sample_indices, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.distances import compute_squared_distances
from .._numerics.kmeans import fit_kmeans
from .._numerics.labels import group_indices_by_label
from .._numerics.parallel import map_jobs, map_threads, track_progress
from .._preprocessing.projection import compute_randomized_svd
from .compression import CompressedMatrix
from .genes import GeneMoments, GeneRegression
from .least_squares import factorize_least_squares, solve_nnls

MIN_MEAN_STABILITY = 0.95  # The mean stability at an appropriate number of programs.
MIN_PROGRAM_STABILITY = 0.8  # One program is below this only if many runs miss it.
MAX_AUTO_PROGRAMS = 40
_MAX_FIT_CELLS = 30_000
_MAX_HELD_OUT_CELLS = 2000
_MAX_ITER = 500
_TOL = 1e-4
# A unit-norm spectrum is an outlier if its mean distance to its nearest (0.3 × n_runs) spectra exceeds 0.5.
_NEIGHBORS_PER_RUN = 0.3
_MAX_NEIGHBOR_DISTANCE = 0.5
_MAX_DEPTH_QUANTILE = 0.97
_N_ITER_NO_CHANGE = 4  # The survey stops this many numbers after the minimum of the held-out error.
_ERROR_TOLERANCE = 0.02  # As a fraction of the range of the held-out errors.
_N_GENE_FOLDS = 4


class ConsensusSpectra(NamedTuple):
    """Spectra (n_programs, n_genes) of the scaled counts, and each one's mean correlation with its match in a run."""

    spectra: np.ndarray
    stabilities: np.ndarray


@dataclass(frozen=True)
class GenePrograms:
    """The programs, in descending order of mean usage."""

    usage: np.ndarray  # Each program's fraction of a cell's counts. Shape (n_cells, n_programs).
    spectra: np.ndarray  # Each gene's fraction of a program's counts. Shape (n_genes, n_programs).
    scores: np.ndarray  # Shape (n_genes, n_programs).
    gene_scales: np.ndarray  # The genes' weights in the fit of the usage, 0 if unused. Shape (n_genes,).
    stabilities: np.ndarray  # Shape (n_programs,).


class ProgramFinder:
    """The selected genes of a sample of the cells, which can be factorized at any number of programs."""

    def __init__(
        self, counts: ChunkedMatrix, n_genes: int, allowed_genes: np.ndarray | None, seed: int, n_jobs: int | None
    ) -> None:
        self._counts = counts
        self._seed = seed
        self._n_jobs = n_jobs
        self._moments = GeneMoments.from_counts(counts)
        self.gene_indices = self._moments.select_genes(n_genes, allowed_genes)
        if len(self.gene_indices) < 2:
            raise ValueError(
                "At least 2 genes must have nonzero variance and be detected in enough cells; got "
                f"{len(self.gene_indices)}. Check `mask_var` and `layer`."
            )
        self._gene_scales = (1 / self._moments.count_stds[self.gene_indices]).astype(np.float32)
        rows = sample_indices(len(counts), _MAX_FIT_CELLS, np.random.default_rng(0))
        # The deepest cells are scaled down; otherwise the noise of one of them could become a program.
        depths = self._moments.depths[rows, None]
        max_depth = np.quantile(depths, _MAX_DEPTH_QUANTILE)
        cell_scales = np.minimum(max_depth / np.maximum(depths, 1e-30), 1).astype(np.float32)
        sample = counts.select_rows(rows).select_columns(self.gene_indices)
        self._blocks = sample.map_blocks(
            lambda block_rows, block: to_dense(block, np.float32) * self._gene_scales * cell_scales[block_rows]
        )

    def find_programs(self, n_programs: int, n_runs: int) -> GenePrograms:
        """Find the consensus spectra, and fit their usage in every cell."""
        compressed = CompressedMatrix.from_blocks(self._blocks, n_programs)
        scaled_spectra, stabilities = self._run_consensus(compressed, n_programs, n_runs)
        genes = self.gene_indices
        selected_counts = self._counts.select_columns(genes)
        usage = fit_usage(selected_counts, (scaled_spectra / self._gene_scales).T, self._gene_scales)
        # Refitting the spectra on the fractions of all genes makes the usage a fraction of the counts.
        spectra = GeneRegression.from_counts(self._counts, self._moments.depths, usage).fit_spectra()
        gene_scales = np.zeros(self._counts.shape[1], np.float32)
        gene_scales[genes] = compute_inverse_sqrt(self._moments.fraction_variances[genes])
        usage = fit_usage(selected_counts, spectra[genes], gene_scales[genes])
        scores = GeneRegression.from_counts(self._counts, self._moments.depths, usage).compute_scores()
        order = np.argsort(-usage.mean(axis=0), kind="stable")
        return GenePrograms(usage[:, order], spectra[:, order], scores[:, order], gene_scales, stabilities[order])

    def evaluate_candidates(self, candidates: Sequence[int] | None, n_runs: int) -> pd.DataFrame:
        """Tabulate the held-out error and the stability by number of programs. None tries 1, 2, ... until no gain."""
        n_cells = sum(map(len, self._blocks))
        stride = max(n_cells // _MAX_HELD_OUT_CELLS, 5)
        held_out = np.vstack([block[::stride] for block in self._blocks])
        max_programs = min(MAX_AUTO_PROGRAMS, len(self.gene_indices) // 2, n_cells - len(held_out))
        program_counts = candidates or range(1, max_programs + 1)
        compressed = CompressedMatrix.from_blocks(
            [np.delete(block, np.s_[::stride], axis=0) for block in self._blocks], max(program_counts)
        )
        rows: dict[int, tuple[float, ...]] = {}
        for n_programs in track_progress(program_counts, "Numbers of programs"):
            spectra, stabilities = self._run_consensus(compressed, n_programs, n_runs)
            rows[n_programs] = (_compute_held_out_error(held_out, spectra), stabilities.mean(), stabilities.min())
            best_n_programs = min(rows, key=lambda candidate: rows[candidate][0])
            if candidates is None and n_programs >= best_n_programs + _N_ITER_NO_CHANGE:
                break
        columns = ["held_out_error", "stability", "least_stability"]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="n_programs"), columns)

    def _run_consensus(self, compressed: CompressedMatrix, n_programs: int, n_runs: int) -> ConsensusSpectra:
        rng = np.random.default_rng([self._seed, n_programs])
        jobs = [(compressed, n_programs, run_rng) for run_rng in rng.spawn(n_runs)]
        run_spectra = map_jobs(_run_factorization, jobs, self._n_jobs, f"{n_programs} programs")
        return _compute_consensus_spectra(np.array(run_spectra), rng)


def select_program_count(summary: pd.DataFrame) -> KSelection:
    """Select the smallest stable number of programs whose held-out error is within tolerance of the minimum."""
    is_stable = summary["stability"] >= min(MIN_MEAN_STABILITY, summary["stability"].max())
    errors = summary.loc[is_stable, "held_out_error"]
    max_error = errors.min() + _ERROR_TOLERANCE * (summary["held_out_error"].max() - errors.min())
    n_programs = int((errors <= max_error).idxmax())
    reason = (
        f"Of the numbers from {summary.index[0]} to {summary.index[-1]} at which the runs agree, {n_programs} is the "
        f"fewest programmes that give {1 - _ERROR_TOLERANCE:.0%} of the best gain in predicting held-out genes in "
        "held-out cells."
    )
    return KSelection(n_programs, reason)


def fit_usage(counts: ChunkedMatrix, spectra: np.ndarray, gene_scales: np.ndarray) -> np.ndarray:
    """Fit `spectra` (n_genes, n_programs) to `counts` (n_cells, n_genes). Return usage (n_cells, n_programs).

    Each row sums to 1, or to 0 for a cell without counts.
    """
    scaled_spectra = spectra * gene_scales[:, None].astype(np.float64)
    gram = scaled_spectra.T @ scaled_spectra
    weights = (scaled_spectra * gene_scales[:, None]).astype(np.float32)
    coefficients = np.vstack(
        counts.map_blocks(lambda _, block: solve_nnls(gram, (block @ weights).T).T, "Fitting usage")
    )
    totals = coefficients.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(coefficients / np.where(totals > 0, totals, 1), np.float32)


def _run_factorization(compressed: CompressedMatrix, n_programs: int, rng: np.random.Generator) -> np.ndarray:
    """Return the unit-norm spectra (n_programs, n_genes) of one random start."""
    usage = np.abs(rng.standard_normal((n_programs, compressed.cell_scores.shape[1]), np.float32))
    spectra = np.abs(rng.standard_normal((n_programs, compressed.gene_components.shape[1]), np.float32))
    return normalize_rows(
        factorize_least_squares(compressed.to_operator(n_programs), usage, spectra, _MAX_ITER, _TOL).spectra
    )


def _compute_consensus_spectra(run_spectra: np.ndarray, rng: np.random.Generator) -> ConsensusSpectra:
    """Drop the outliers of `run_spectra` (n_runs, n_programs, n_genes), cluster the others, and take medians."""
    n_runs, n_programs, n_genes = run_spectra.shape
    spectra = run_spectra.reshape(-1, n_genes)
    n_neighbors = max(int(_NEIGHBORS_PER_RUN * n_runs), 1)
    distances = np.sqrt(np.sort(compute_squared_distances(spectra), axis=1)[:, 1 : n_neighbors + 1]).mean(axis=1)
    inliers = spectra[distances <= max(_MAX_NEIGHBOR_DISTANCE, np.median(distances))]
    # The spectra span few dimensions, in which k-means is fast.
    _, points = compute_randomized_svd([inliers], 3 * n_programs, rng)
    labels = fit_kmeans(points, n_programs, 10, rng)
    medians = np.array([np.median(inliers[rows], axis=0) for rows in group_indices_by_label(labels)])
    centered_spectra = normalize_rows(spectra - spectra.mean(axis=1, keepdims=True))
    centered_medians = normalize_rows(medians - medians.mean(axis=1, keepdims=True))
    correlations = (centered_spectra @ centered_medians.T).reshape(n_runs, n_programs, -1)
    return ConsensusSpectra(medians, correlations.max(axis=1).mean(axis=0, dtype=np.float64))


def _compute_held_out_error(values: np.ndarray, spectra: np.ndarray) -> float:
    """Return the relative squared error on `values` (n_cells, n_genes), by cross-validation over the genes."""

    def compute_fold_error(fold: int) -> float:
        test_spectra = spectra[:, fold::_N_GENE_FOLDS]
        train_spectra = spectra * (np.arange(spectra.shape[1]) % _N_GENE_FOLDS != fold)
        usage = solve_nnls(train_spectra @ train_spectra.T, train_spectra @ values.T).astype(np.float64)
        return float(np.vdot(usage, test_spectra @ test_spectra.T @ usage - 2 * (spectra - train_spectra) @ values.T))

    squared_norm = float(np.einsum("ij,ij->i", values, values).sum(dtype=np.float64))
    return 1 + sum(map_threads(compute_fold_error, range(_N_GENE_FOLDS))) / squared_norm
