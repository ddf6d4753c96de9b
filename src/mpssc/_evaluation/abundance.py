"""Test each node of a tree for a change in its proportion of the samples' cells.

All tests share one false discovery rate, so testing the branches adds no false discoveries to those of the clusters.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import false_discovery_control

from .._numerics.labels import sum_by_label
from .._tree.tree import Tree
from .count_model import CountModelFit
from .design_matrix import StudyDesign

FDR_LEVEL = 0.05
_MIN_JOINT_CHANGE_P_VALUE = 0.2  # Two sibling branches change together if the test of their ratio is above this.


def compare_abundance(
    design: StudyDesign, tree: Tree, cluster_counts: np.ndarray, sample_sizes: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tests, with a row per node except the root, and the contrasts, with a row per node and condition.

    `cluster_counts` has shape (n_samples, n_leaves). `sample_sizes` also counts the unlabeled cells.
    """
    counts = tree.leaf_mask @ sum_by_label(cluster_counts, design.unit_codes).T
    unit_sizes = np.bincount(design.unit_codes, sample_sizes)
    n_nodes = max(len(counts) - 1, 1)
    # The nodes are tested within all cells, and the first child of each split within its parent.
    successes = np.vstack([counts[:n_nodes], counts[tree.children[:, 0]]])
    trials = np.vstack([np.tile(unit_sizes, (n_nodes, 1)), counts[tree.n_leaves :]])
    fit = CountModelFit.fit(design, successes, trials)
    adjusted = false_discovery_control(fit.p_values)
    within_p_values = fit.p_values[n_nodes:]

    contrasts = _compute_fold_changes(design, fit, tree.leaf_mask[:n_nodes] @ cluster_counts.T, sample_sizes)
    strongest_conditions = fit.coefficient_p_values[:, :n_nodes].argmin(axis=0)
    tests = contrasts.iloc[strongest_conditions * n_nodes + np.arange(n_nodes)].set_index("node")
    tests = tests.assign(p_value=fit.p_values[:n_nodes], p_adjusted=adjusted[:n_nodes], parent=-1)
    within_columns = ["p_within_parent", "p_within_parent_adjusted"]
    tests[within_columns] = np.nan
    for children in tree.children.T:
        tests.loc[children, "parent"] = np.arange(len(children)) + tree.n_leaves
        tests.loc[children, within_columns] = np.c_[within_p_values, adjusted[n_nodes:]]
    tests["is_finding"] = tests.index.isin(_select_findings(design, tree, counts[:n_nodes], unit_sizes, tests))
    return tests.drop(columns="parent"), contrasts


def _compute_fold_changes(
    design: StudyDesign, fit: CountModelFit, sample_counts: np.ndarray, sample_sizes: np.ndarray
) -> pd.DataFrame:
    """Convert odds ratios to ratios of proportions, around those of the pooled `sample_counts` (n_nodes, n_samples)."""
    n_nodes = len(sample_counts)
    means = (
        sum_by_label(sample_counts.T, design.condition_codes)
        / np.bincount(design.condition_codes, sample_sizes)[:, None]
    )
    mean_logits = logit(means.clip(1e-6, 1 - 1e-6))
    midpoints = (mean_logits[0] + mean_logits[1:]) / 2
    estimates = fit.estimates[:, :n_nodes]
    half_widths = fit.interval_half_widths[:, :n_nodes]

    def to_log2_ratio(log_odds_ratios: np.ndarray) -> np.ndarray:
        return np.log2(expit(midpoints + log_odds_ratios / 2) / expit(midpoints - log_odds_ratios / 2)).ravel()

    condition_indices, nodes = np.indices(estimates.shape).reshape(2, -1)
    columns = {
        "node": nodes,
        "condition": condition_indices + 1,
        "log2_fold_change": to_log2_ratio(estimates),
        "ci_low": to_log2_ratio(estimates - half_widths),
        "ci_high": to_log2_ratio(estimates + half_widths),
        "p_value": fit.coefficient_p_values[:, :n_nodes].ravel(),
    }
    if design.trend_step is not None:
        columns["slope"] = estimates.ravel() / design.trend_step
    return pd.DataFrame(columns)


def _select_findings(
    design: StudyDesign, tree: Tree, counts: np.ndarray, unit_sizes: np.ndarray, tests: pd.DataFrame
) -> list[int]:
    """Return a few nodes that explain all significant changes.

    Select the most significant node, and ascend while its sibling changes with it. An increase of one lineage lowers
    the proportions of all others, so then remove its cells, repeat the tests, and continue. `counts` has shape
    (n_nodes, n_units).
    """
    is_candidate = (tests["p_adjusted"] < FDR_LEVEL).to_numpy().copy()
    p_values = tests["p_value"].to_numpy()
    signs = np.sign(tests["log2_fold_change"].to_numpy())
    leaf_mask = tree.leaf_mask[: len(tests)]
    alpha = FDR_LEVEL
    findings = []
    while (is_candidate & (p_values <= alpha)).any():
        # The two children of the root have the same p-value. The tie goes to the smaller.
        node = int(np.lexsort((counts.sum(axis=1), np.log(p_values + 1e-300).round(6), ~is_candidate))[0])
        while (parent := tests["parent"].iloc[node]) in tests.index and is_candidate[parent]:
            has_same_sign = (signs[tree.children[parent - tree.n_leaves]] == signs[node]).all()
            if not has_same_sign or tests["p_within_parent"].iloc[node] < _MIN_JOINT_CHANGE_P_VALUE:
                break
            node = int(parent)
        findings.append(node)
        is_candidate &= ~(leaf_mask & leaf_mask[node]).any(axis=1)
        if not is_candidate.any():
            break
        unit_sizes = unit_sizes - counts[node]
        is_remaining = ~(leaf_mask & leaf_mask[findings].any(axis=0)).any(axis=1)
        trials = np.tile(unit_sizes, (is_remaining.sum(), 1))
        p_values = np.ones(len(tests))
        p_values[is_remaining] = CountModelFit.fit(design, counts[is_remaining], trials).p_values
        # The repeated tests are not covered by the false discovery rate, so they use Bonferroni's correction.
        alpha = FDR_LEVEL / len(tests)
    return findings
