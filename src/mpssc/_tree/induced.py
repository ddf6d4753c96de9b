"""A tree over arbitrary clusters, such as edited ones, that follows a fitted tree as far as they allow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._numerics.labels import compute_contingency
from .tree import Tree

# The statistics of a fitted split apply to an induced one if each side differs by at most this fraction.
_MAX_MISMATCH_FRACTION = 0.02


class InducedTree(NamedTuple):
    """A tree whose leaves are the clusters.

    `source_splits` has, for each split from the root down, the K of the matching split of the fitted tree. It is 0 if
    the sides have different cells, so that the fitted statistics do not apply.
    """

    tree: Tree
    source_splits: np.ndarray


class _Split(NamedTuple):
    level: int
    source_node: int
    first_clusters: np.ndarray
    second_clusters: np.ndarray


def induce_tree(source: Tree, labels_by_level: Sequence[np.ndarray]) -> InducedTree:
    """Separate the clusters of each level in turn. The label arrays (n_cells,) are nested, from coarse to fine."""
    finest_labels = labels_by_level[-1]
    n_clusters = int(finest_labels.max()) + 1
    splits = _collect_splits(source, labels_by_level, n_clusters)
    splits.sort(
        key=lambda split: (split.level, -split.source_node, -len(split.first_clusters) - len(split.second_clusters))
    )

    nodes = np.arange(n_clusters)
    children = np.empty((n_clusters - 1, 2), np.intp)
    for merge_index, split in enumerate(reversed(splits)):
        children[merge_index] = [nodes[split.first_clusters[0]], nodes[split.second_clusters[0]]]
        nodes[split.first_clusters] = n_clusters + merge_index
        nodes[split.second_clusters] = n_clusters + merge_index
    counts = source.count_by_label(finest_labels)
    source_splits = [
        2 * source.n_leaves - split.source_node if _is_unchanged(source, split, counts) else 0 for split in splits
    ]
    return InducedTree(Tree(finest_labels, children), np.array(source_splits, np.intp))


def _collect_splits(source: Tree, labels_by_level: Sequence[np.ndarray], n_clusters: int) -> list[_Split]:
    """Split the finest clusters recursively, each time at the lowest common ancestor of their majority leaves."""
    parents = [compute_contingency(labels_by_level[-1], labels).argmax(axis=1) for labels in labels_by_level]
    majority_leaves = [
        _find_majority_leaves(source, labels)[level_parents]
        for labels, level_parents in zip(labels_by_level, parents, strict=True)
    ]
    splits = []
    stack = [np.arange(n_clusters)]
    while stack:
        clusters = stack.pop()
        if len(clusters) < 2:
            continue
        level = next(level for level, level_parents in enumerate(parents) if np.ptp(level_parents[clusters]))
        leaves = majority_leaves[level][clusters]
        node = int(source.leaf_mask[:, leaves].all(axis=1).argmax())
        if node < source.n_leaves:  # A manual edit has divided one leaf.
            is_first = parents[level][clusters] == parents[level][clusters[0]]
        else:
            is_first = source.leaf_mask[source.children[node - source.n_leaves, 0], leaves]
        splits.append(_Split(level, node, clusters[is_first], clusters[~is_first]))
        stack += [clusters[is_first], clusters[~is_first]]
    return splits


def _find_majority_leaves(source: Tree, labels: np.ndarray) -> np.ndarray:
    """Return the leaf (n_clusters,) that each cluster reaches by descending to the child with more of its cells."""
    counts = source.count_by_label(labels)
    clusters = np.arange(counts.shape[1])
    nodes = np.full(len(clusters), len(counts) - 1)
    while (is_internal := nodes >= source.n_leaves).any():
        first, second = source.children[nodes[is_internal] - source.n_leaves].T
        is_first = counts[first, clusters[is_internal]] >= counts[second, clusters[is_internal]]
        nodes[is_internal] = np.where(is_first, first, second)
    return nodes


def _is_unchanged(source: Tree, split: _Split, counts: np.ndarray) -> bool:
    if split.source_node < source.n_leaves:
        return False
    children = source.children[split.source_node - source.n_leaves]
    return all(
        counts[child, clusters].sum()
        >= (1 - _MAX_MISMATCH_FRACTION) * max(counts[-1, clusters].sum(), source.sizes[child])
        for child, clusters in zip(children, (split.first_clusters, split.second_clusters), strict=True)
    )
