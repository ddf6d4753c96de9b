"""Silhouette widths from mean distances."""

import numpy as np


def compute_silhouettes(mean_distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (b − a) / max(a, b) for each cell, or 0 where it is undefined. Shape (n_cells,).

    `mean_distances`, of shape (n_cells, n_clusters), has each cell's mean distance to the other cells of each cluster.
    """
    cells = np.arange(len(labels))
    within = mean_distances[cells, labels]
    other_distances = np.where(np.isnan(mean_distances), np.inf, mean_distances)
    other_distances[cells, labels] = np.inf
    between = other_distances.min(axis=1)
    is_defined = (np.bincount(labels)[labels] > 1) & np.isfinite(between) & (np.maximum(within, between) > 0)
    return np.divide(between - within, np.maximum(within, between), out=np.zeros(len(labels)), where=is_defined)
