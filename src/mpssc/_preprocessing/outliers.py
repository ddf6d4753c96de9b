"""Limit the influence of distant cells on means, variances and principal components.

`points` has shape (n_cells, n_features). A cell's radius is its distance from the coordinate-wise median.
"""

import numpy as np

from .._numerics.arrays import generate_slices
from .._numerics.nearest import find_nearest_neighbors
from .._numerics.parallel import map_threads

_MAX_RELATIVE_RADIUS = 3  # In units of the median radius.
_MIN_GROUP_NEIGHBORS = 4  # A distant cell with this many others within the maximum radius is not an outlier.
_MAX_SAMPLE_CELLS = 2000


def clip_outliers(points: np.ndarray) -> np.ndarray:
    """Move the outliers toward the median, to the maximum radius. Modifies and returns `points`.

    An outlier is beyond the maximum radius both from the median and from all but a few other cells, so that a distant
    group of cells is left unchanged.
    """
    center, radii = _compute_radii(points)
    stride = len(points) // _MAX_SAMPLE_CELLS + 1
    sampled_radii = radii[::stride]
    positive_radii = sampled_radii[sampled_radii > 0]
    max_radius = _MAX_RELATIVE_RADIUS * _compute_median(positive_radii) if len(positive_radii) else np.inf
    candidates = np.flatnonzero(radii > max_radius)
    inliers = points[::stride][sampled_radii <= max_radius] - center
    # The first sample of candidates can miss a small group. The second is drawn from fewer, and includes it.
    for _ in range(2):
        if len(candidates) and len(candidates) + len(inliers) > _MIN_GROUP_NEIGHBORS:
            queries = np.clip((points[candidates] - center) / max_radius, -1e12, 1e12)
            references = np.vstack([inliers / max_radius, queries[:: len(queries) // _MAX_SAMPLE_CELLS + 1]])
            _, squared_distances = find_nearest_neighbors(queries, references, _MIN_GROUP_NEIGHBORS + 1)
            candidates = candidates[squared_distances.max(axis=1) > 1]
    scales = np.ones(len(points), points.dtype)
    scales[candidates] = max_radius / radii[candidates]
    outliers = np.flatnonzero(scales < 1)
    points[outliers] = center + (points[outliers] - center) * scales[outliers, None]
    return points


def compress_radii(points: np.ndarray) -> np.ndarray:
    """Center the points, and replace each radius r above the median m by √(r m). Modifies and returns `points`.

    Otherwise a few rare groups with large residuals would dominate the variance, which split scores are relative to.
    """
    center, radii = _compute_radii(points)
    points -= center
    points /= np.sqrt(np.maximum(radii / (_compute_median(radii) or np.inf), 1))[:, None]
    return points


def _compute_radii(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median of a sample of the cells (n_features,), and each cell's distance from it (n_cells,)."""
    center = _compute_median(points[:: len(points) // _MAX_SAMPLE_CELLS + 1])
    radii = map_threads(
        lambda rows: np.linalg.norm(points[rows] - center, axis=1), generate_slices(len(points), _MAX_SAMPLE_CELLS)
    )
    return center, np.concatenate(radii)


def _compute_median(values: np.ndarray) -> np.ndarray:
    """Return `np.median(values, axis=0)`. NumPy's vectorized sort is several times as fast as its partition."""
    sorted_values = np.sort(values, axis=0)
    return (sorted_values[(len(values) - 1) // 2] + sorted_values[len(values) // 2]) / 2
