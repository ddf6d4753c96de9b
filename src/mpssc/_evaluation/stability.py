"""Rerun a clustering method on resamples, and score how well each cluster is recovered.

A cluster's stability is its mean Jaccard index with its best match in a rerun. `codes` has shape (n_cells,), with -1
for unlabeled cells. Those count against a match like the cells of any other cluster.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._consensus.leiden import LeidenGraph
from .._consensus.matching import match_branches, match_runs
from .._consensus.sampling import Sampler
from .._model.fit import fit_untested_tree
from .._model.settings import Settings
from .._numerics.labels import compute_contingency
from .._numerics.parallel import map_jobs
from .._preprocessing.data import PreprocessedData
from .resampled_graph import ResampledGraph

_RESOLUTION_GRID = 2.0 ** np.arange(-7, 3)  # Tried if the recorded resolution does not reproduce the labels.
_MAX_CLUSTER_COUNT_RATIO = 1.25
_MIN_MEAN_JACCARD = 0.6
# A cluster gets its own resolution if that gives at least this Jaccard index, and at least this gain.
_MIN_ALTERNATIVE_JACCARD = 0.85
_MIN_JACCARD_GAIN = 0.15


class StabilityScores(NamedTuple):
    """Mean Jaccard indices of shapes (n_clusters,) and (n_cells,). NaN marks what is unlabeled or never sampled.

    `runs` (n_cells, n_runs) has one partition from each rerun, with -1 where it did not sample the cell.
    """

    by_cluster: np.ndarray
    by_cell: np.ndarray
    runs: np.ndarray


def _match_run_sets(
    run_sets: Sequence[np.ndarray], codes: np.ndarray, set_by_cluster: np.ndarray | None = None
) -> StabilityScores:
    """Score each cluster in one of `run_sets`: that in `set_by_cluster`, or by default its best.

    The result has the runs of the set in which most cells are scored.
    """
    matches = [match_runs(runs, codes + 1) for runs in run_sets]
    by_cluster = np.array([cluster_scores for cluster_scores, _ in matches])
    by_cell = np.array([cell_scores for _, cell_scores in matches])
    if set_by_cluster is None:
        selected = np.nan_to_num(by_cluster).argmax(axis=0)
    else:
        selected = np.r_[0, set_by_cluster][: by_cluster.shape[1]]
    set_by_cell = selected[codes + 1]
    main_set = int(np.bincount(set_by_cell[codes >= 0], minlength=1).argmax())
    # Column 0 belongs to the unlabeled cells.
    return StabilityScores(
        by_cluster[selected, np.arange(len(selected))][1:],
        by_cell[set_by_cell, np.arange(len(codes))],
        run_sets[main_set],
    )


def score_stored_runs(run_sets: Sequence[np.ndarray], rows: np.ndarray, codes: np.ndarray) -> StabilityScores:
    """Score each cluster at its best K. `run_sets` has the runs of the cells at `rows`, for each K.

    The result has the runs at the K that is nearest to the number of clusters.
    """
    n_clusters = len(np.unique(codes[rows][codes[rows] >= 0]))
    nearest_runs = min(run_sets, key=lambda runs: abs(int(runs.max()) + 1 - n_clusters))
    return _expand_scores(_match_run_sets(run_sets, codes[rows])._replace(runs=nearest_runs), rows, codes)


@dataclass(frozen=True)
class TreeRerun:
    """MPSSC, from the anchors on, for the label columns in `codes_by_column`. Every branch is a candidate match."""

    data: PreprocessedData
    settings: Settings
    candidate_n_clusters: Sequence[int] | None
    codes_by_column: Mapping[str, np.ndarray]

    def score_resample(self, sampled_rows: np.ndarray, seed: int) -> dict[str, StabilityScores]:
        """Return the scores of each column in one resample."""
        rows, data = self.data.select_resample(sampled_rows)
        candidates = self.candidate_n_clusters
        if candidates:
            candidates = sorted({min(k, len(data.distinct_rows)) for k in candidates})
        tree = fit_untested_tree(data, self.settings, candidates, np.random.default_rng(seed))
        scores = {}
        for column, codes in self.codes_by_column.items():
            by_cluster, by_cell = match_branches(tree, codes[rows] + 1)
            runs = tree.cut_nonempty(len(np.unique(codes)))[:, None]
            scores[column] = _expand_scores(StabilityScores(by_cluster[1:], by_cell, runs), rows, codes)
        return scores


@dataclass(frozen=True)
class LeidenRerun:
    """Leiden on scanpy's graph of the resample. `resolutions_by_column` has one resolution for each cluster."""

    graph: ResampledGraph
    n_iterations: int
    codes_by_column: Mapping[str, np.ndarray]
    resolutions_by_column: Mapping[str, np.ndarray]

    def score_resample(self, sampled_rows: np.ndarray, seed: int) -> dict[str, StabilityScores]:
        """Return the scores of each column in one resample."""
        graph = LeidenGraph(self.graph.compute_connectivities(sampled_rows))
        resolutions = np.unique(np.hstack(list(self.resolutions_by_column.values())))
        run_sets = [
            graph.run_leiden(resolution, np.random.default_rng(seed), self.n_iterations)[:, None]
            for resolution in resolutions
        ]
        scores = {}
        for column, codes in self.codes_by_column.items():
            set_by_cluster = np.searchsorted(resolutions, self.resolutions_by_column[column])
            scores[column] = _expand_scores(
                _match_run_sets(run_sets, codes[sampled_rows], set_by_cluster), sampled_rows, codes
            )
        return scores


type Rerun = LeidenRerun | TreeRerun


class _ResolutionTrial(NamedTuple):
    count_error: float  # The absolute log ratio between the numbers of found and given clusters.
    jaccard: np.ndarray  # Shape (n_clusters,).


def choose_resolutions(
    graph: ResampledGraph, n_iterations: int, codes: np.ndarray, recorded: float, seed: int, *, is_edited: bool
) -> np.ndarray:
    """Return each cluster's Leiden resolution. Shape (n_clusters,).

    It is `recorded`, unless that does not reproduce the labels, as after subsetting, editing or `restrict_to`.
    """
    full_graph = LeidenGraph(graph.compute_connectivities(np.arange(len(codes))))

    def evaluate_resolution(resolution: float) -> _ResolutionTrial:
        labels = full_graph.run_leiden(resolution, np.random.default_rng(seed), n_iterations)
        n_mostly_labeled = np.count_nonzero(2 * np.bincount(labels, codes >= 0) > np.bincount(labels))
        count_error = abs(np.log(max(n_mostly_labeled, 1) / (codes.max() + 1)))
        return _ResolutionTrial(count_error, _match_run_sets([labels[:, None]], codes).by_cluster)

    trials = {recorded: evaluate_resolution(recorded)}
    has_wrong_count = trials[recorded].count_error > np.log(_MAX_CLUSTER_COUNT_RATIO)
    if is_edited or has_wrong_count or trials[recorded].jaccard.mean() < _MIN_MEAN_JACCARD:
        trials |= {resolution: evaluate_resolution(resolution) for resolution in _RESOLUTION_GRID}
    default = recorded
    if has_wrong_count and not is_edited:
        default = min(trials, key=lambda resolution: trials[resolution].count_error)
    jaccard = np.array([trial.jaccard for trial in trials.values()])
    is_improved = jaccard.max(axis=0) >= np.maximum(
        trials[default].jaccard + _MIN_JACCARD_GAIN, _MIN_ALTERNATIVE_JACCARD
    )
    return np.where(is_improved, np.array(list(trials))[jaccard.argmax(axis=0)], default)


def inherit_resolutions(
    resolutions: np.ndarray, codes: np.ndarray, parent_resolutions: np.ndarray, parent_codes: np.ndarray
) -> np.ndarray:
    """Give each cluster that is also a cluster of `parent_codes` the resolution that it has there."""
    contingency = compute_contingency(codes + 1, parent_codes + 1)[1:, 1:]
    parents = contingency.argmax(axis=1)
    is_unchanged = contingency.max(axis=1) == contingency.sum(axis=0)[parents]
    return np.where(is_unchanged, parent_resolutions[parents], resolutions)


def score_reruns(
    reruns: Sequence[Rerun], sampler: Sampler, n_resamples: int, seed: int, n_jobs: int | None
) -> dict[str, StabilityScores]:
    """Return the mean scores of every column of `reruns`. All columns use the same resamples."""
    jobs = [(reruns, sampler, rng) for rng in np.random.default_rng(seed).spawn(n_resamples)]
    results = map_jobs(_score_resample, jobs, n_jobs, "Resampling")
    return {
        column: StabilityScores(
            _average_ignoring_nan([result[column].by_cluster for result in results]),
            _average_ignoring_nan([result[column].by_cell for result in results]),
            np.hstack([result[column].runs for result in results]),
        )
        for column in results[0]
    }


def _score_resample(reruns: Sequence[Rerun], sampler: Sampler, rng: np.random.Generator) -> dict[str, StabilityScores]:
    sampled_rows = sampler.draw_indices(rng)
    seed = int(rng.integers(2**63))
    return {column: scores for rerun in reruns for column, scores in rerun.score_resample(sampled_rows, seed).items()}


def _expand_scores(scores: StabilityScores, rows: np.ndarray, codes: np.ndarray) -> StabilityScores:
    """Pad the `scores` of the cells at `rows`, to all clusters and all cells of `codes`."""
    sampled_codes = codes[rows]
    sampled_clusters = np.unique(sampled_codes[sampled_codes >= 0])
    by_cluster = np.full(codes.max() + 1, np.nan)
    by_cluster[sampled_clusters] = scores.by_cluster[sampled_clusters]
    by_cell = np.full(len(codes), np.nan, np.float32)
    by_cell[rows] = np.where(sampled_codes >= 0, scores.by_cell, np.nan)
    runs = np.full((len(codes), scores.runs.shape[1]), -1, np.int8 if scores.runs.max() < 128 else np.int16)
    runs[rows] = scores.runs
    return StabilityScores(by_cluster, by_cell, runs)


def _average_ignoring_nan(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return `np.nanmean(arrays, axis=0)`, without its warning for entries that are always NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(arrays, axis=0) / np.sum(~np.isnan(arrays), axis=0)
