"""The selection of the number of clusters K, and the sentences that explain it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._tree.gap_test import CONTINUOUS, DISTINCT, GAP_TEST_ALPHA, TOO_FEW_CELLS, UNDECIDED, UNDECIDED_CAUSES


class KSelection(NamedTuple):
    """A number of clusters, and the reason for it."""

    n_clusters: int
    reason: str


ONE_CLUSTER_SELECTION = KSelection(
    1, "There is one cluster, as no split stands out from those of a single Gaussian cloud."
)


def select_fixed_k(n_clusters: int) -> KSelection:
    """Return the selection for a K that the user has given."""
    return KSelection(n_clusters, f"The number of clusters, {n_clusters}, was set in advance.")


def select_k_by_tree(n_tree_clusters: int, candidate_n_clusters: Sequence[int] | None) -> KSelection:
    """Select the K of the tree's default level, or the nearest candidate. Ties go to the larger K."""
    if n_tree_clusters == 1:
        return ONE_CLUSTER_SELECTION
    reason = f"Keeping the splits with a wide gap or little contact between their sides gave {n_tree_clusters} clusters"
    if candidate_n_clusters is None or n_tree_clusters in candidate_n_clusters:
        return KSelection(n_tree_clusters, f"{reason}.")
    nearest = min(candidate_n_clusters, key=lambda k: (abs(k - n_tree_clusters), -k))
    return KSelection(nearest, f"{reason}; {nearest} is the nearest of the numbers that were allowed.")


def select_k_by_eigengap(
    eigenvalues: np.ndarray, candidate_n_clusters: Sequence[int]
) -> tuple[KSelection, pd.DataFrame]:
    """Apply the paper's rule to the descending `eigenvalues` of P̂. Also return the table of gaps by K."""
    padded = np.r_[eigenvalues, np.zeros(max(candidate_n_clusters) + 1)]
    index = pd.Index(candidate_n_clusters, name="n_clusters")
    table = pd.DataFrame({"eigengap": padded[index - 1] - padded[index]}, index)
    best = int(table["eigengap"].idxmax())
    reason = f"The number of clusters, {best}, is that of the target matrix's eigenvalues before their largest gap."
    return KSelection(best, reason), table


def describe_verdicts(splits: pd.DataFrame) -> str:
    """Summarize the gap tests in `splits`, as a sentence with a leading space, or as "" if there are none."""
    outcomes = np.where(splits["verdict"] == UNDECIDED, splits["why_undecided"], splits["verdict"]).tolist()
    phrases = {
        DISTINCT: f"at a valley in density (binomial test, adjusted p < {GAP_TEST_ALPHA})",
        CONTINUOUS: "in a continuum",
        **{cause: f"at {cause}" for cause in UNDECIDED_CAUSES},
        TOO_FEW_CELLS: "where a side is too small to tell",
    }
    counts = [(outcomes.count(outcome), phrase) for outcome, phrase in phrases.items() if outcome in outcomes]
    if not counts:
        return ""
    first_count, first_phrase = counts[0]
    if len(outcomes) == 1:
        return f" The split between them lies {first_phrase}."
    if len(counts) == 1:
        return f" All {len(outcomes)} splits between them lie {first_phrase}."
    clauses = [f"{first_count} {'lies' if first_count == 1 else 'lie'} {first_phrase}"]
    clauses += [f"{n_splits} {phrase}" for n_splits, phrase in counts[1:]]
    return f" Of the {len(outcomes)} splits between them, {', '.join(clauses[:-1])} and {clauses[-1]}."
