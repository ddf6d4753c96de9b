"""The whole analysis: the consensus of resamples at each K, its spatial refinement, and the selected K."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._consensus.analysis import ConsensusAnalysis
from .._consensus.consensus import ConsensusResult, compute_consensus_by_k, compute_item_consensus, summarize_consensus
from .._consensus.data import ResampleData
from .._consensus.resampling import ResamplingConfig, run_resamples
from .._consensus.sampling import Sampler
from .._consensus.selection import score_consensus, select_consensus_k
from .._model.model_selection import KSelection
from .._numerics.arrays import sample_indices
from .._numerics.labels import relabel_by_size
from .._numerics.silhouette import compute_silhouettes
from .features import SpatialFeatures
from .mixture import MixtureMethod, refine_domains
from .neighborhoods import Neighborhoods

AUTOCORRELATION_ALPHA = 0.001
CELL_FRACTION = 0.5  # Neighbors share their smoothed values, so larger resamples would hardly differ.
DENSE_LIMIT = 1000


def find_domains(
    features: SpatialFeatures,
    neighborhoods: Neighborhoods,
    ks: Sequence[int],
    n_resamples: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> ConsensusAnalysis:
    """Return the domains at each of `ks`, in the order of the input."""
    n_cells = len(features.values)
    data = ResampleData(neighborhoods.restore_order(features.values), "euclidean")
    config = ResamplingConfig(data, MixtureMethod(), ks, Sampler(n_cells, CELL_FRACTION))
    (runs_by_k,) = run_resamples([config], n_resamples, rng, n_jobs, "Resampling")
    consensus_by_k = compute_consensus_by_k(runs_by_k, sample_indices(n_cells, DENSE_LIMIT, rng))
    for k, consensus in consensus_by_k.items():
        labels = relabel_by_size(refine_domains(features, neighborhoods, consensus.labels))
        consensus_by_k[k] = _replace_labels(consensus, labels)

    summary = summarize_consensus(consensus_by_k).join(score_consensus(consensus_by_k))
    selection = select_consensus_k(summary, np.nan, is_one_cluster=False)
    if len(ks) > 1 and features.p_value > AUTOCORRELATION_ALPHA:
        reason = (
            "There is one domain: neighbors are not significantly more alike than other cells of their section "
            f"(Moran's I, p = {features.p_value:.2g})."
        )
        selection = selection._replace(selected=KSelection(1, reason))
    return ConsensusAnalysis(consensus_by_k, summary, selection)


def _replace_labels(consensus: ConsensusResult, labels: np.ndarray) -> ConsensusResult:
    item_consensus = compute_item_consensus(consensus.runs, labels, DENSE_LIMIT)
    silhouettes = np.nan_to_num(compute_silhouettes(1 - item_consensus, labels)).astype(np.float32)
    statistics = consensus.statistics | {"silhouette_consensus": float(silhouettes.mean())}
    return replace(consensus, labels=labels, silhouettes=silhouettes, statistics=statistics)
