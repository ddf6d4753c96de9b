"""k-means: an approximate version for many centers, and Hartigan's algorithm for final labels.

`points` has shape (n_points, n_features) throughout.
"""

import numpy as np

from .arrays import generate_slices
from .jit import jit_compile
from .labels import average_by_label, relabel_consecutively
from .nearest import find_nearest_index, find_nearest_neighbors
from .parallel import map_threads

_N_SEEDING_ROUNDS = 24
_MAX_SWEEPS = 100
_STARTS_PER_TASK = 3  # One start on a small resample takes about as long as passing the GIL between threads.


def fit_approximate_kmeans(
    points: np.ndarray, max_centers: int, rng: np.random.Generator, n_iter: int = 2
) -> np.ndarray:
    """Run k-means++ and `n_iter` Lloyd iterations. Return centers of shape (n_centers <= max_centers, n_features)."""
    labels = assign_kmeans_plusplus(points, max_centers, rng)
    for _ in range(n_iter):
        labels = find_nearest_index(points, compute_centroids(points, labels))
    return compute_centroids(points, labels)


def assign_kmeans_plusplus(points: np.ndarray, max_centers: int, rng: np.random.Generator) -> np.ndarray:
    """Label each point by the nearest of at most `max_centers` k-means++ seeds, which are drawn in batches."""
    labels = np.zeros(len(points), np.intp)
    squared_distances = np.full(len(points), np.inf, np.float32)
    n_centers = 0
    while n_centers < max_centers and squared_distances.any():
        batch_size = min(
            n_centers // 2 + 1,
            max_centers // _N_SEEDING_ROUNDS + 1,
            max_centers - n_centers,
            int(np.count_nonzero(squared_distances)),
        )
        # The largest ratios of weight to an exponential variate are a weighted sample without replacement.
        priorities = np.minimum(squared_distances, np.float32(1e30)) / rng.standard_exponential(len(points))
        seed_indices = np.sort(np.argpartition(-priorities, batch_size - 1)[:batch_size])
        nearest_seeds, seed_distances = find_nearest_neighbors(points, points[seed_indices])
        labels = np.where(seed_distances[:, 0] < squared_distances, n_centers + nearest_seeds[:, 0], labels)
        np.minimum(squared_distances, seed_distances[:, 0], out=squared_distances)
        n_centers += batch_size
    return relabel_consecutively(labels)


def compute_centroids(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the float32 mean of each nonempty cluster. Shape (n_nonempty_clusters, n_features)."""
    return average_by_label(points, relabel_consecutively(labels)).astype(np.float32)


def fit_kmeans(points: np.ndarray, n_clusters: int, n_init: int, rng: np.random.Generator) -> np.ndarray:
    """Return the labels of the best of `n_init` runs of Hartigan's algorithm. Shape (n_points,).

    Its single-point moves escape most of the local optima of Lloyd's algorithm.
    """
    points = np.ascontiguousarray(points, np.float32)
    uniforms = rng.random((n_init, n_clusters))
    runs = map_threads(lambda starts: _run_starts(points, uniforms[starts]), generate_slices(n_init, _STARTS_PER_TASK))
    labels, _ = min(runs, key=lambda run: run[1])
    return relabel_consecutively(labels)


@jit_compile
def _run_starts(points: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the best result of `_run_hartigan` over the rows of `uniforms`."""
    best_labels, min_inertia = _run_hartigan(points, uniforms[0])
    for start in range(1, len(uniforms)):
        labels, inertia = _run_hartigan(points, uniforms[start])
        if inertia < min_inertia:
            best_labels = labels
            min_inertia = inertia
    return best_labels, min_inertia


@jit_compile
def _run_hartigan(points: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the labels and the inertia. `uniforms` has one random number in [0, 1) for each cluster."""
    n_points, n_features = points.shape
    n_clusters = len(uniforms)
    labels = _initialize_labels(points, uniforms)
    sizes = np.zeros(n_clusters)
    sums = np.zeros((n_clusters, n_features))
    centers = np.zeros((n_clusters, n_features), np.float32)
    for i in range(n_points):
        _update_center(points[i], labels[i], 1.0, sizes, sums, centers)

    # A distance is recomputed only if its center has moved since the point was last visited.
    squared_distances = np.empty((n_points, n_clusters), np.float32)
    update_steps = np.zeros(n_clusters, np.int64)
    last_move_step = 0
    for step in range(_MAX_SWEEPS * n_points):
        if step - last_move_step > n_points:
            break
        i = step % n_points
        source = labels[i]
        target = source
        for c in range(n_clusters):
            if update_steps[c] >= step - n_points:
                squared_distances[i, c] = _compute_squared_distance(points[i], centers[c])
        min_cost = 0.0
        if sizes[source] > 1:
            min_cost = 0.99999 * squared_distances[i, source] * sizes[source] / max(sizes[source] - 1, 1)
        for c in range(n_clusters):
            if c != source and squared_distances[i, c] * sizes[c] < min_cost * (sizes[c] + 1):
                target = c
                min_cost = squared_distances[i, c] * sizes[c] / (sizes[c] + 1)
        if target != source:
            _update_center(points[i], source, -1.0, sizes, sums, centers)
            _update_center(points[i], target, 1.0, sizes, sums, centers)
            labels[i] = target
            update_steps[source] = step
            update_steps[target] = step
            last_move_step = step

    inertia = 0.0
    for i in range(n_points):
        inertia += _compute_squared_distance(points[i], centers[labels[i]])
    return labels, inertia


@jit_compile
def _initialize_labels(points: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Label each point by the nearest of len(uniforms) k-means++ seeds."""
    labels = np.zeros(len(points), np.int64)
    min_distances = np.ones(len(points))
    total = float(len(points))
    for c in range(len(uniforms)):
        seed_index = 0
        remaining = uniforms[c] * total - min_distances[0]
        while remaining >= 0 and seed_index < len(points) - 1:
            seed_index += 1
            remaining -= min_distances[seed_index]
        total = 0.0
        for i in range(len(points)):
            squared_distance = _compute_squared_distance(points[i], points[seed_index])
            if c == 0 or squared_distance < min_distances[i]:
                labels[i] = c
                min_distances[i] = squared_distance
            total += min_distances[i]
    return labels


@jit_compile
def _update_center(
    point: np.ndarray, cluster: int, sign: float, sizes: np.ndarray, sums: np.ndarray, centers: np.ndarray
) -> None:
    """Add `point` to `cluster` if `sign` is 1, or remove it if `sign` is -1."""
    sizes[cluster] += sign
    for k in range(len(point)):
        sums[cluster, k] += sign * point[k]
        centers[cluster, k] = sums[cluster, k] / sizes[cluster]


@jit_compile
def _compute_squared_distance(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(first)):
        total += (first[k] - second[k]) * (first[k] - second[k])
    return total
