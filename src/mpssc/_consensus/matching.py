"""Compare given `labels`, of shape (n_cells,), with runs or with other partitions."""

from itertools import pairwise

import numpy as np

from .._numerics.co_clustering import compute_run_contingencies, sum_over_runs
from .._numerics.labels import compute_adjusted_rand_index, compute_contingency
from .._tree.tree import Tree


def compute_mean_rand_index(runs: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean adjusted Rand index between `labels` and each run, on the cells that the run sampled."""
    return float(np.mean([compute_adjusted_rand_index(table) for table in compute_run_contingencies(runs, labels)]))


def match_runs(runs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Jaccard indices, averaged over the runs. They are NaN for a cluster or a cell that no run sampled.

    Returns
    -------
    by_cluster : ndarray of shape (n_clusters,)
        The index between each cluster and its best match in a run.
    by_cell : ndarray of shape (n_cells,)
        The index between each cell's cluster and the run's cluster that contains the cell. It is low both if the cell
        changes cluster and if its whole cluster is split or merged.

    """
    intersections = compute_run_contingencies(runs, labels)
    cluster_sizes = intersections.sum(axis=1, keepdims=True)
    jaccard = intersections / np.maximum(cluster_sizes + intersections.sum(axis=2, keepdims=True) - intersections, 1)
    cell_sums = sum_over_runs(np.ascontiguousarray(runs, np.int16), jaccard)[np.arange(len(labels)), labels]
    with np.errstate(invalid="ignore"):
        by_cluster = jaccard.max(axis=1).sum(axis=0) / (cluster_sizes[:, 0] > 0).sum(axis=0)
        return by_cluster, cell_sums / (runs >= 0).sum(axis=1)


def match_branches(tree: Tree, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two arrays of `match_runs` for one tree, in which every node is a candidate match."""
    intersections = tree.count_by_label(labels)
    jaccard = intersections / np.maximum(intersections[-1] + tree.sizes[:, None] - intersections, 1)
    by_leaf = np.array([jaccard[is_ancestor].max(axis=0) for is_ancestor in tree.leaf_mask.T])
    return jaccard.max(axis=0), by_leaf[tree.leaves, labels]


def track_cluster_ids(partitions: list[np.ndarray]) -> list[np.ndarray]:
    """Return an id for each cluster of each partition. A cluster's largest successor inherits its id."""
    ids = [np.arange(partitions[0].max() + 1)]
    n_ids = len(ids[0])
    for previous, current in pairwise(partitions):
        contingency = compute_contingency(previous, current)
        parents = contingency.argmax(axis=0)
        is_largest_child = contingency.argmax(axis=1)[parents] == np.arange(len(parents))
        ids.append(np.where(is_largest_child, ids[-1][parents], n_ids + np.cumsum(~is_largest_child) - 1))
        n_ids += int(np.count_nonzero(~is_largest_child))
    return ids
