"""The whole resampling analysis: the runs, their consensus, the null comparison and the recommended K."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._numerics.arrays import sample_indices
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import relabel_by_size
from .._numerics.nearest import find_nearest_index
from .._preprocessing.projection import compute_principal_coordinates
from .consensus import ConsensusResult, compute_consensus_by_k, summarize_consensus
from .null import compare_pac_with_null
from .reference_tree import has_distinct_split
from .resampling import ResamplingConfig, run_resamples
from .selection import NULL_TEST_ALPHA, ConsensusSelection, score_consensus, select_consensus_k

_MAX_REFERENCE_CELLS = 8192


@dataclass(frozen=True)
class ConsensusAnalysis:
    """The consensus at each K, the statistics by K, and the selected K."""

    consensus_by_k: dict[int, ConsensusResult]
    summary: pd.DataFrame
    selection: ConsensusSelection


def analyze_resamples(
    matrix: ChunkedMatrix,
    coordinates: np.ndarray,
    config: ResamplingConfig,
    n_resamples: int,
    n_null: int,
    dense_limit: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> ConsensusAnalysis:
    """Analyze `matrix`, whose principal `coordinates` have shape (n_cells, n_components).

    Above `dense_limit` cells, the trees and the statistics use a sample of that size.
    """
    runs_rng, sample_rng, tree_rng, null_rng = rng.spawn(4)
    (runs_by_k,) = run_resamples([config], n_resamples, runs_rng, n_jobs, "Resampling")
    consensus_by_k = compute_consensus_by_k(runs_by_k, sample_indices(len(coordinates), dense_limit, sample_rng))
    consensus_by_k = {k: _label_unsampled_cells(consensus, coordinates) for k, consensus in consensus_by_k.items()}
    summary = summarize_consensus(consensus_by_k).join(score_consensus(consensus_by_k))
    null_p_value = np.nan
    if n_null:
        null_table, null_p_value = compare_pac_with_null(matrix, config, n_null, null_rng, n_jobs)
        summary = summary.join(null_table)
    is_one_cluster = null_p_value > NULL_TEST_ALPHA
    if is_one_cluster:
        # The reduced analysis can miss a rare cluster, so the gap test of all the cells must agree.
        is_one_cluster = not has_distinct_split(compute_principal_coordinates(matrix), tree_rng)
    selection = select_consensus_k(summary, null_p_value, is_one_cluster=is_one_cluster)
    return ConsensusAnalysis(consensus_by_k, summary, selection)


def _label_unsampled_cells(consensus: ConsensusResult, coordinates: np.ndarray) -> ConsensusResult:
    """Replace each label of -1 by that of the nearest labeled cell."""
    unlabeled = np.flatnonzero(consensus.labels < 0)
    if len(unlabeled) == 0:
        return consensus
    labeled = np.flatnonzero(consensus.labels >= 0)
    labeled = labeled[:: len(labeled) // _MAX_REFERENCE_CELLS + 1]
    labels = consensus.labels.copy()
    labels[unlabeled] = labels[labeled[find_nearest_index(coordinates[unlabeled], coordinates[labeled])]]
    return replace(consensus, labels=relabel_by_size(labels))
