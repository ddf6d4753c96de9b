"""Find the clusters that each cluster touches, and apply the gap test to those pairs."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from .._numerics.labels import average_by_label, subsample_per_label
from .._numerics.nearest import find_nearest_neighbors
from .._numerics.parallel import map_threads
from .._tree.gap_test import CONTINUOUS, DISTINCT, MIN_TESTED_CELLS, UNDECIDED, GapTest, GapTestResult
from .._tree.split_tests import tabulate_gap_tests

_N_CROSSING_NEIGHBORS = 10
_MAX_QUERY_CELLS = 8000
_MAX_REFERENCE_CELLS = 50_000
_MAX_TESTED_NEIGHBORS = 3
_MIN_CONTACT = 0.01  # Beyond the nearest cluster, one is tested if it has this fraction of the cluster's neighbors.
# A cluster is negligible beside another if it has under a tenth of its size and under 5 % of its neighbors.
_MAX_NEGLIGIBLE_SIZE_RATIO = 0.1
_MAX_NEGLIGIBLE_CONTACT = 0.05
_VERDICTS_BY_SEPARATION = (CONTINUOUS, UNDECIDED, DISTINCT)


def compute_contacts(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the fraction of each cluster's nearest neighbors that are in each cluster. Shape (n_clusters, n_clusters).

    Large clusters are subsampled. `points` has shape (n_cells, n_dims), and rows with label -1 are ignored.
    """
    n_clusters = labels.max() + 1
    reference_rows = subsample_per_label(labels, _MAX_REFERENCE_CELLS // n_clusters + 2 * _N_CROSSING_NEIGHBORS)
    reference = points[reference_rows]
    reference_labels = labels[reference_rows]
    query_rows = subsample_per_label(reference_labels, _MAX_QUERY_CELLS // n_clusters + _N_CROSSING_NEIGHBORS)
    n_neighbors = min(_N_CROSSING_NEIGHBORS + 1, len(reference))
    neighbor_indices, _ = find_nearest_neighbors(reference[query_rows], reference, n_neighbors)
    counts = np.zeros((n_clusters, n_clusters))
    np.add.at(counts, (reference_labels[query_rows, None], reference_labels[neighbor_indices[:, 1:]]), 1)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def compare_with_neighbors(
    gap_test: GapTest, points: np.ndarray, labels: np.ndarray, cluster_rows: list[np.ndarray]
) -> pd.DataFrame:
    """Return each cluster's `crossing`, the `nearest` cluster from which it is least separated, and that test.

    `labels` (n_cells,) is -1 for unlabeled cells. `cluster_rows` has the row indices that are tested for each cluster.
    """
    contacts = compute_contacts(points, labels)
    sizes = np.bincount(labels + 1)[1:]
    centers = average_by_label(points[labels >= 0], labels[labels >= 0])
    distances = cdist(centers, centers)
    neighbors = [
        _select_neighbors(cluster, contacts[cluster], distances[cluster], sizes) for cluster in range(len(sizes))
    ]
    pairs = sorted(
        {(min(cluster, other), max(cluster, other)) for cluster, row in enumerate(neighbors) for other in row}
    )
    pair_results = map_threads(
        lambda pair: gap_test(cluster_rows[pair[0]], cluster_rows[pair[1]]), pairs, "Testing clusters"
    )
    results_by_pair = dict(zip(pairs, pair_results, strict=True))

    def find_min_separation(cluster: int) -> tuple[int, GapTestResult]:
        results = [(other, results_by_pair[min(cluster, other), max(cluster, other)]) for other in neighbors[cluster]]
        default = (-1, GapTestResult(np.nan, np.nan, 1.0, UNDECIDED, "no other cluster"))
        return min(results, key=lambda item: _VERDICTS_BY_SEPARATION.index(item[1].verdict), default=default)

    nearest, results = zip(*map(find_min_separation, range(len(sizes))), strict=True)
    table = pd.DataFrame({"nearest": nearest, "crossing": contacts.sum(axis=1) - contacts.diagonal()})
    return table.join(tabulate_gap_tests(results))


def _select_neighbors(cluster: int, contacts: np.ndarray, distances: np.ndarray, sizes: np.ndarray) -> list[int]:
    """Return the clusters to test `cluster` against, by descending contact. The arrays have shape (n_clusters,)."""
    is_small = sizes < max(_MAX_NEGLIGIBLE_SIZE_RATIO * sizes[cluster], MIN_TESTED_CELLS)
    is_negligible = is_small & (contacts < _MAX_NEGLIGIBLE_CONTACT)
    order = np.lexsort((distances, -contacts, is_negligible))
    order = order[order != cluster][:_MAX_TESTED_NEIGHBORS]
    is_tested = ~is_negligible[order] & (contacts[order] >= _MIN_CONTACT)
    is_tested[:1] = True
    return order[is_tested].tolist()
