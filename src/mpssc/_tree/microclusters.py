"""Divide the spectral embedding into many microclusters, which are then merged into clusters."""

import numpy as np

from .._numerics.arrays import normalize_rows
from .._numerics.distances import compute_squared_distances
from .._numerics.kmeans import assign_kmeans_plusplus, compute_centroids
from .._numerics.labels import relabel_consecutively
from .._numerics.linkage import compute_linkage, cut_linkage
from .._numerics.nearest import find_nearest_index

MIN_CLUSTER_SIZE = 5
_MAX_LINKAGE_POINTS = 1000
_MIN_MICROCLUSTERS = 12


def choose_microcluster_count(n_cells: int, max_clusters: int) -> int:
    """Return about √n_cells, but at least twice the largest requested K. The split search adds what they miss."""
    return min(max(int(np.sqrt(n_cells)), _MIN_MICROCLUSTERS, 2 * max_clusters), n_cells)


def cut_microclusters(
    embedding: np.ndarray, nearest_anchors: np.ndarray, max_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Cluster the row directions of `embedding` (n_cells, rank), a factor of P̂. Return labels of shape (n_cells,).

    Average linkage keeps rare types separate, where k-means would equalize the sizes. The cells with the same entry in
    `nearest_anchors` enter the linkage as one point.
    """
    directions = normalize_rows(embedding, min_relative_norm=1e-4)
    n_cells = len(directions)
    n_microclusters = choose_microcluster_count(n_cells, max_clusters)
    point_indices = relabel_consecutively(nearest_anchors)
    points = compute_centroids(directions, point_indices)
    max_points = max(_MAX_LINKAGE_POINTS, 2 * n_microclusters)
    if len(points) > max_points:
        groups = assign_kmeans_plusplus(points, max_points, rng)
        points = compute_centroids(points, groups)
        point_indices = groups[point_indices]
    if len(points) == 1:
        return np.zeros(n_cells, np.intp)
    linkage = compute_linkage(compute_squared_distances(points))
    n_distinct_points = 1 + int(np.count_nonzero(linkage[:, 2] > 1e-10))
    labels = relabel_consecutively(cut_linkage(linkage, min(n_microclusters, n_distinct_points))[point_indices])

    # Reassign all cells to the microclusters of sufficient size, unless that leaves fewer than `max_clusters`.
    is_large = np.bincount(labels) >= min(n_cells // 20, MIN_CLUSTER_SIZE)
    if is_large.sum() < max_clusters:
        return labels
    centers = normalize_rows(compute_centroids(directions, labels)[is_large])
    reassigned_labels = relabel_consecutively(find_nearest_index(directions, centers))
    return reassigned_labels if reassigned_labels.max() + 1 >= max_clusters else labels
