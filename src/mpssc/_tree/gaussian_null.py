"""Undo splits that a single Gaussian would explain. The split score alone would keep them in a large population."""

import numpy as np
from scipy.special import bdtr, ndtr

from .._numerics.labels import relabel_consecutively
from .merging import AgglomerativeMerger
from .moments import Moments, compute_effective_size, estimate_shrunk_covariance
from .tree import Tree

GAUSSIAN_TEST_ALPHA = 0.01
# The separation of the two halves of a Gaussian, in within-half standard deviations. No other cut has a larger one.
GAUSSIAN_GAP = np.sqrt(8 / (np.pi - 2))
_MAX_TESTED_BRANCHES = 8  # A branch with several types shows a significant gap within its first few splits.
_MAX_TAIL_TEST_CELLS = 1000  # Of the smaller group.


def merge_unimodal_branches(
    points: np.ndarray, merger: AgglomerativeMerger, n_clusters: int, n_parents: int
) -> tuple[np.ndarray, float]:
    """Cut a complete tree into `n_clusters`, and merge those of each branch that is consistent with one Gaussian.

    Only branches within the cut at `n_parents` are tested. `points` has shape (n_cells, n_dims). Return the labels
    (n_cells,), and the p-value of the first tested branch, which is NaN if none was tested.
    """
    tree = merger.to_tree()
    leaf_labels = tree.label_leaves(n_clusters)
    last_split_node = tree.get_split_node(n_clusters)
    p_values = []
    for node in range(tree.get_split_node(n_parents) - 1, last_split_node - 1, -1):
        is_in_branch = tree.leaf_mask[node]
        if not merger.merges[node - tree.n_leaves].is_connected:
            p_values.append(0.0)
        elif np.ptp(leaf_labels[is_in_branch]) > 0:
            branches = tree.list_subbranches(node, last_split_node)[:_MAX_TESTED_BRANCHES]
            p_values.append(_test_gaussian_null(points, merger.node_moments, tree, node, branches))
            if p_values[-1] >= GAUSSIAN_TEST_ALPHA:
                leaf_labels[is_in_branch] = leaf_labels[is_in_branch].min()
    return relabel_consecutively(leaf_labels)[tree.leaves], p_values[0] if p_values else np.nan


def _test_gaussian_null(
    points: np.ndarray, moments: list[Moments], tree: Tree, node: int, branches: list[int]
) -> float:
    """Return a Bonferroni-adjusted p-value for the gap between any of `branches` and the rest of `node`."""
    min_p_value = 1.0
    for branch in branches:
        inside = moments[branch]
        outside = moments[node].subtract(inside)
        difference = inside.mean - outside.mean
        covariance = estimate_shrunk_covariance(inside.scatter + outside.scatter, moments[node].size)
        discriminant = np.linalg.solve(covariance, difference)
        effective_size = compute_effective_size(inside.size, outside.size)
        # Sampling adds 1 / effective_size per dimension to the squared gap, and fitting the groups adds as much again.
        gap = np.sqrt(max(discriminant @ difference - 2 * len(discriminant) / effective_size, 0))
        p_value = float(ndtr((GAUSSIAN_GAP - gap) * np.sqrt(effective_size))) * len(branches)
        if p_value >= min(min_p_value, GAUSSIAN_TEST_ALPHA):
            min_p_value = min(min_p_value, p_value)
            continue
        inside_cells = tree.get_cells(tree.leaf_mask[branch])
        outside_cells = tree.get_cells(tree.leaf_mask[node] & ~tree.leaf_mask[branch])
        if not is_heavy_tail(points, inside_cells, outside_cells, discriminant):
            return p_value
    return min_p_value


def is_heavy_tail(
    points: np.ndarray, first_indices: np.ndarray, second_indices: np.ndarray, discriminant: np.ndarray
) -> bool:
    """Test whether the smaller group is the tail of the larger group's distribution, which can have any gap.

    `points` is projected on `discriminant` and centered on the larger group's median. Let t be the lower quartile of
    the smaller group. Return True if that group has at most a third as many cells as the other, [t/2, t) contains more
    cells than [t, ∞), and a binomial test does not show (−∞, −t] to have fewer than half as many as [t, ∞).
    """
    smaller_indices, larger_indices = sorted((first_indices, second_indices), key=len)
    if 3 * len(smaller_indices) > len(larger_indices):
        return False
    stride = len(smaller_indices) // _MAX_TAIL_TEST_CELLS + 1
    discriminant = discriminant.astype(points.dtype)
    smaller = points.take(smaller_indices[::stride], axis=0) @ discriminant
    larger = points.take(larger_indices[::stride], axis=0) @ discriminant
    median = np.median(larger)
    sign = np.sign(smaller.mean() - larger.mean())
    scores = sign * (np.concatenate([smaller, larger]) - median)
    threshold = np.quantile(sign * (smaller - median), 0.25)
    n_in_tail = np.count_nonzero(scores >= threshold)
    n_beyond_half = np.count_nonzero(scores >= threshold / 2)
    n_in_opposite_tail = np.count_nonzero(scores <= -threshold)
    # The opposite tail may have half as many cells, because this one was selected for its length.
    symmetry_p_value = bdtr(n_in_opposite_tail, n_in_opposite_tail + n_in_tail, 1 / 3)
    return bool(n_beyond_half > 2 * n_in_tail and symmetry_p_value > GAUSSIAN_TEST_ALPHA / 10)
