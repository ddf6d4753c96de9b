"""The selection of the rank for `tl.nmf`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import xlogy

from .._model.model_selection import KSelection, select_fixed_k
from .._numerics.arrays import Block, get_stored_values
from .solvers import NmfRun

_MIN_COPHENETIC_DROP = 1e-9
_MIN_GAIN_OVER_NOISE = 3  # A factor of overdispersed noise gains up to this many times as much as one of uniform noise.


def compute_rank_one_objective(values: Block, loss: str) -> float:
    """Return the minimum of the objective at rank 1, which needs no random start."""
    data = get_stored_values(values).astype(np.float64)
    if loss == "kl":
        marginals = [np.asarray(values.sum(axis=axis, dtype=np.float64)) for axis in (0, 1)]
        marginal_terms = sum(xlogy(marginal, marginal).sum() for marginal in marginals)
        return float(xlogy(data, data).sum() + xlogy(data.sum(), data.sum()) - marginal_terms)
    # Power iteration converges quickly, since the first singular value of non-negative data is far above the second.
    vector = np.ones(values.shape[1])
    for _ in range(30):
        vector = values.T @ (values @ (vector / np.linalg.norm(vector)))
    return float(np.square(data).sum() - np.linalg.norm(vector)) / 2


def compute_gains_over_noise(objectives: pd.Series, shape: tuple[int, int]) -> pd.Series:
    """Return each rank's decrease in `objectives` per added factor, divided by the decrease expected from noise.

    The first singular vector of an (n, m) noise matrix explains the fraction (√n + √m)² / nm.
    """
    ranks = objectives.index.to_numpy()
    n_cells = np.maximum(shape[0] - ranks, 1)
    n_genes = np.maximum(shape[1] - ranks, 1)
    noise_gains = objectives * (np.sqrt(n_cells) + np.sqrt(n_genes)) ** 2 / (n_cells * n_genes)
    gains = (objectives.cummin().shift() - objectives) / np.diff(ranks, prepend=0)
    return (gains / np.maximum(noise_gains, 1e-6 * objectives.iloc[0] + 1e-300)).iloc[1:]


def select_rank(gains: pd.Series, best_runs: Mapping[int, NmfRun]) -> KSelection:
    """Select the highest rank whose last factor gains clearly more than noise, and whose clusters are all nonempty."""
    if len(best_runs) == 1:
        return select_fixed_k(next(iter(best_runs)))
    has_all_clusters = pd.Series({rank: len(np.unique(run.labels)) == rank for rank, run in best_runs.items()})
    eligible_ranks = gains.index[(gains > _MIN_GAIN_OVER_NOISE) & has_all_clusters]
    if eligible_ranks.empty:
        return KSelection(1, "The rank is 1, as no further factor has a cluster and fits more than noise.")
    rank = int(eligible_ranks.max())
    reason = (
        f"The rank, {rank}, is the highest of those tried at which every factor has a cluster and the last one lowers "
        f"the objective by more than {_MIN_GAIN_OVER_NOISE} times what a factor of noise would "
        f"({gains[rank]:.1f} times)."
    )
    return KSelection(rank, reason)


def apply_cophenetic_rules(cophenetic: pd.Series) -> dict[str, int]:
    """Return the last rank before the largest drop of the cophenetic coefficient, and the last before its first."""
    differences = -cophenetic.diff().shift(-1).dropna()
    drops = differences[differences > _MIN_COPHENETIC_DROP]
    return {
        "cophenetic_largest_drop": int(drops.idxmax() if len(drops) else cophenetic.index[-1]),
        "cophenetic_first_fall": int(drops.index[0] if len(drops) else cophenetic.index[-1]),
    }
