"""Partitioning around medoids (Kaufman and Rousseeuw): BUILD, then the best SWAP until none lowers the cost.

The cost change of every swap is a sum over the cells, and one swap alters few of its terms. The sums are updated
incrementally, which is over ten times faster than the kmedoids package and gives the same result.

Replacing medoid m by cell c changes the cost by `cost_changes[0, c] + cost_changes[1 + m, c]`. `medoid_distances`, of
shape (n_cells, 2), has each cell's distances to its two nearest medoids.
"""

import numpy as np

from .jit import jit_compile


@jit_compile
def fit_pam(distances: np.ndarray, candidate_n_clusters: np.ndarray) -> np.ndarray:
    """Return labels of shape (n_candidates, n_cells), for `distances` of shape (n_cells, n_cells).

    BUILD adds one medoid at a time, so it runs once for all the ascending `candidate_n_clusters`.
    """
    n_cells = len(distances)
    max_clusters = candidate_n_clusters[-1]
    medoids = np.zeros(max_clusters, np.int64)
    labels = np.zeros(n_cells, np.int64)
    medoid_distances = np.zeros((n_cells, 2))
    cost_changes = np.zeros((1 + max_clusters, n_cells))
    for cell in range(n_cells):
        for candidate in range(n_cells):
            cost_changes[0, candidate] += distances[cell, candidate]
    medoids[0] = _select_medoid(cost_changes[0], medoids[:0])
    tolerance = 1e-12 * cost_changes[0, medoids[0]]
    cost_changes[0] = 0

    results = np.empty((len(candidate_n_clusters), n_cells), np.int64)
    n_results = 0
    for k in range(1, max_clusters + 1):
        if k > 1:
            medoids[k - 1] = _select_medoid(cost_changes[0], medoids[: k - 1])
        _update_assignments(distances, medoids[:k], labels, medoid_distances, cost_changes)
        if k == candidate_n_clusters[n_results]:
            final_labels = labels.copy()
            _swap_medoids(
                distances, medoids[:k].copy(), final_labels, medoid_distances.copy(), cost_changes.copy(), tolerance
            )
            for cell in range(n_cells):
                results[n_results, cell] = final_labels[cell]
            n_results += 1
    return results


@jit_compile
def _select_medoid(costs: np.ndarray, medoids: np.ndarray) -> int:
    """Return the last cell of minimal cost that is not in `medoids`."""
    best = 0
    min_cost = np.inf
    for candidate in range(len(costs)):
        if costs[candidate] <= min_cost and candidate not in medoids:
            best = candidate
            min_cost = costs[candidate]
    return best


@jit_compile
def _swap_medoids(
    distances: np.ndarray,
    medoids: np.ndarray,
    labels: np.ndarray,
    medoid_distances: np.ndarray,
    cost_changes: np.ndarray,
    tolerance: float,
) -> None:
    while tolerance > 0:
        min_change = -tolerance
        best_medoid = -1
        best_candidate = -1
        for m in range(len(medoids)):
            for candidate in range(len(distances)):
                change = cost_changes[0, candidate] + cost_changes[1 + m, candidate]
                if change < min_change:
                    min_change = change
                    best_medoid = m
                    best_candidate = candidate
        if best_medoid < 0:
            return
        medoids[best_medoid] = best_candidate
        _update_assignments(distances, medoids, labels, medoid_distances, cost_changes)


@jit_compile
def _update_assignments(
    distances: np.ndarray,
    medoids: np.ndarray,
    labels: np.ndarray,
    medoid_distances: np.ndarray,
    cost_changes: np.ndarray,
) -> None:
    """Find each cell's two nearest medoids and, if they differ from before, replace its terms in `cost_changes`."""
    for cell in range(len(distances)):
        label = 0
        first = np.inf
        second = np.inf
        for m in range(len(medoids)):
            distance = distances[medoids[m], cell]
            if distance < first:
                label = m
                second = first
                first = distance
            elif distance < second:
                second = distance
        previous_first = medoid_distances[cell, 0]
        previous_second = medoid_distances[cell, 1]
        if label == labels[cell] and first == previous_first and second == previous_second:
            continue
        row = distances[cell]
        addition_costs = cost_changes[0]
        previous_removal_costs = cost_changes[1 + labels[cell]]
        removal_costs = cost_changes[1 + label]
        for c in range(len(row)):
            previous_removal_costs[c] -= min(row[c], previous_second) - min(row[c], previous_first)
        for c in range(len(row)):
            removal_costs[c] += min(row[c], second) - min(row[c], first)
        if first != previous_first:
            for c in range(len(row)):
                addition_costs[c] += (min(row[c], first) - first) - (min(row[c], previous_first) - previous_first)
        labels[cell] = label
        medoid_distances[cell, 0] = first
        medoid_distances[cell, 1] = second
