"""Apply the gap test to any labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._model.rounding import fit_fast_microclusters
from .._model.settings import Settings
from .._model.view_selection import get_tree_views
from .._numerics.labels import get_parent_labels, group_indices_by_label, relabel_consecutively
from .._numerics.low_rank import LowRankKernel
from .._preprocessing.data import PreprocessedData
from .._tree.builder import TreeBuilder
from .._tree.gap_test import DISTINCT, GapTest, GapTestResult
from .._tree.induced import induce_tree
from .._tree.merging import AgglomerativeMerger
from .._tree.search import split_clusters_recursively
from .._tree.split_tests import compute_split_statistics
from .._tree.tree import Tree
from .nearest_clusters import compare_with_neighbors


class GapAssessment(NamedTuple):
    """A table with one row per cluster, a tree whose leaves are the clusters, and the tests of its splits."""

    clusters: pd.DataFrame
    tree: Tree
    splits: pd.DataFrame


def assess_gaps(
    data: PreprocessedData, settings: Settings, codes: np.ndarray, rng: np.random.Generator
) -> GapAssessment:
    """Test each cluster against its nearest clusters, and search it for a distinct split.

    Cells with -1 in `codes`, of shape (n_cells,), belong to no cluster, but can still fill the valley between two.
    """
    cluster_sizes = np.bincount(codes[codes >= 0])
    n_clusters = len(cluster_sizes)
    # Duplicate cells count once, as in the tree, unless their labels differ.
    _, distinct_rows = np.unique(data.first_duplicates * (n_clusters + 1) + codes + 1, return_index=True)
    distinct_rows = np.sort(distinct_rows)
    tree_views = get_tree_views(data.views, settings)
    all_geometry, microclusters = fit_fast_microclusters(tree_views, rng).select_rows(distinct_rows)
    labeled_rows = np.flatnonzero(codes[distinct_rows] >= 0)
    labels = codes[distinct_rows][labeled_rows]
    geometry = all_geometry if len(labeled_rows) == len(distinct_rows) else all_geometry.select_rows(labeled_rows)
    gap_test = GapTest(all_geometry.coordinates)
    distinct_sizes = np.bincount(labels)

    def test_pair(first: np.ndarray, second: np.ndarray) -> GapTestResult:
        # The splits within a cluster share their own error rate, so the other clusters do not reduce their power.
        label = labels[first[0]]
        n_family_cells = distinct_sizes[label] if label == labels[second[0]] else None
        return gap_test(labeled_rows[first], labeled_rows[second], n_family_cells)

    builder = TreeBuilder.from_microclusters(geometry, relabel_consecutively(microclusters[labeled_rows]))
    leaves = split_clusters_recursively(geometry.coordinates, builder.find_fine_clusters(labels))
    leaf_clusters = get_parent_labels(leaves, labels)
    merger = AgglomerativeMerger(geometry, leaves, builder.scorer)
    merger.merge_groups(leaf_clusters)
    merger.merge_groups()
    tree = merger.to_tree()
    splits = compute_split_statistics(test_pair, tree, merger.merges)

    inner_splits = splits.index[(splits.index > n_clusters) & (splits["verdict"] == DISTINCT)]
    mixed_clusters = [leaf_clusters[tree.leaf_mask[tree.get_split_node(k)].argmax()] for k in inner_splits]
    cluster_rows = _add_adjacent_unlabeled_cells(all_geometry.kernel, codes[distinct_rows])
    table = compare_with_neighbors(gap_test, all_geometry.coordinates, codes[distinct_rows], cluster_rows)
    table = table.assign(is_mixed=np.isin(np.arange(n_clusters), mixed_clusters), size=cluster_sizes)
    return GapAssessment(table, induce_tree(tree, [labels]).tree, splits.loc[:n_clusters])


def _add_adjacent_unlabeled_cells(kernel: LowRankKernel, codes: np.ndarray) -> list[np.ndarray]:
    """Return each cluster's row indices, with the unlabeled cells whose nearest anchor is mostly that cluster's."""
    codes = codes.copy()
    unlabeled_rows = np.flatnonzero(codes < 0)
    if len(unlabeled_rows):
        anchor_votes = kernel.compute_anchor_votes(codes + 1)[:, 1:]
        nearest_anchors = kernel.indices[unlabeled_rows, kernel.values[unlabeled_rows].argmax(axis=1)]
        anchor_labels = np.where(anchor_votes.any(axis=1), anchor_votes.argmax(axis=1), -1)
        codes[unlabeled_rows] = anchor_labels[nearest_anchors]
    return group_indices_by_label(codes + 1)[1:]
