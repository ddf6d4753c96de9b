"""The selection of K from the consensus, and the sentences that explain it.

The score of K clusters with a mean Jaccard index J is (1 − 1 / K) J³. Stability alone would prefer K = 2. The first
factor is the area under the CDF of K equal clusters with a perfect consensus; the observed area would reward arbitrary
cuts of a dominant cluster. J is cubed because resamples share most of their cells, and so reproduce even such a cut.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._model.model_selection import KSelection, select_fixed_k
from .consensus import ConsensusResult, apply_standard_k_rules
from .matching import compute_mean_rand_index, match_runs

NULL_TEST_ALPHA = 0.03  # Of the test over all Ks. It is below 0.05 because the t approximation is liberal.
_SINGLE_K_ALPHA = 0.05
_PERFECT_CONSENSUS_FACTOR = 1.1  # An arbitrary cut can come close to a PAC of 0, but rarely reaches it.
_MIN_CLUSTER_SIZE = 3  # One or two cells are outliers, which every resample sheds.
_RULE_DESCRIPTIONS = {
    "least_pac": "the PAC was lowest",
    "delta_area_elbow": "the delta area had its elbow",
    "score": "without the null, the score was highest",
}


class ConsensusSelection(NamedTuple):
    """The selected K, and the best candidate even if the selection is one cluster."""

    selected: KSelection
    best_n_clusters: int
    null_p_value: float  # Adjusted for the number of Ks. NaN without a null.


def score_consensus(consensus_by_k: Mapping[int, ConsensusResult]) -> pd.DataFrame:
    """Return the `stability`, `jaccard`, `least_jaccard` and `score` of each K."""
    rows = []
    for consensus in consensus_by_k.values():
        sizes = np.bincount(consensus.labels)
        is_cluster = sizes >= _MIN_CLUSTER_SIZE
        jaccard = np.nan_to_num(match_runs(consensus.runs, consensus.labels)[0])[is_cluster]
        jaccard = jaccard if is_cluster.any() else np.zeros(1)
        factor = _PERFECT_CONSENSUS_FACTOR if consensus.statistics["pac"] == 0 else 1
        rows.append(
            {
                "stability": compute_mean_rand_index(consensus.runs, consensus.labels),
                "jaccard": jaccard.mean(),
                "least_jaccard": jaccard.min(),
                "score": factor * (1 - 1 / len(jaccard)) * jaccard.mean() ** 3,
            }
        )
    return pd.DataFrame(rows, pd.Index(list(consensus_by_k), name="n_clusters"))


def select_consensus_k(summary: pd.DataFrame, null_p_value: float, *, is_one_cluster: bool) -> ConsensusSelection:
    """Select the highest `score` among the Ks that beat the null, or among all if none does. One row per K."""
    beats_null = summary.get("pac_p_value", pd.Series(1.0, summary.index)) < _SINGLE_K_ALPHA
    ranked_ks = summary.assign(beats_null=beats_null).sort_values(["beats_null", "score"], ascending=False).index
    best = int(ranked_ks[0])
    tried = f"K from {summary.index[0]} to {summary.index[-1]}"
    if len(summary) == 1:
        selected = select_fixed_k(best)
    elif is_one_cluster:
        reason = (
            f"There is one cluster: for {tried}, the proportion of ambiguous clustering (PAC) was not significantly "
            f"below that of Gaussian data with the same covariance (adjusted {_format_p_value(null_p_value)}). The "
            f"best candidate was K = {best}, with {_describe_pac(summary.loc[best])}."
        )
        selected = KSelection(1, reason)
    else:
        row = summary.loc[best]
        condition = " of those whose PAC was significantly below the null's" if beats_null.any() else ""
        reason = (
            f"Among {tried}, K = {best} had the highest stability score{condition} ({row['score']:.2f}): its clusters "
            f"had a mean Jaccard index of {row['jaccard']:.2f} (lowest {row['least_jaccard']:.2f}), with an area under "
            f"the consensus CDF of {row['area']:.2f}, a delta area of {row['delta_area']:.2f} and {_describe_pac(row)}."
            f" The runner-up was K = {ranked_ks[1]} (score {summary.loc[ranked_ks[1], 'score']:.2f})."
        )
        selected = KSelection(best, reason + _describe_disagreement(summary, best, null_p_value))
    return ConsensusSelection(selected, best, null_p_value)


def _describe_pac(row: pd.Series) -> str:
    text = f"a PAC of {row['pac']:.2f}"
    if "pac_p_value" not in row:
        return text
    return (
        f"{text} (in a reduced analysis, {row['pac_sample']:.2f} against {row['pac_null']:.2f} for Gaussian null data; "
        f"{_format_p_value(row['pac_p_value'])})"
    )


def _describe_disagreement(summary: pd.DataFrame, best: int, null_p_value: float) -> str:
    """Return a sentence, with a leading space, on the other criteria."""
    ks_by_rule = apply_standard_k_rules(summary) | {"score": int(summary["score"].idxmax())}
    if summary.loc[best, "pac"].round(2) == summary["pac"].min().round(2):
        ks_by_rule["least_pac"] = best
    clauses = [
        f"{text} at K = {ks_by_rule[rule]}" for rule, text in _RULE_DESCRIPTIONS.items() if ks_by_rule[rule] != best
    ]
    if null_p_value > NULL_TEST_ALPHA:
        clauses.append(
            f"the PAC did not rule out one cluster (adjusted {_format_p_value(null_p_value)}), but a gap did"
        )
    if not clauses:
        return " The lowest PAC and the elbow of the delta area agree."
    return f" The criteria disagree: {'; '.join(clauses)}."


def _format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
