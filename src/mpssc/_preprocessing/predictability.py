"""How well a cell's coordinates are predicted by its nearest neighbors on other coordinates.

Clusters and trajectories make the principal axes depend on each other, and noise does not. `points` has shape
(n_cells, n_axes), and its columns are centered.
"""

from typing import NamedTuple

import numpy as np

from .._numerics.arrays import compute_inverse_sqrt
from .._numerics.nearest import find_nearest_neighbors

_N_FOLDS = 5
_N_NEIGHBORS = 15
# Mutual neighbors predict each other, so under independence a correlation has this standard deviation times 1 / √n.
_NULL_STD = 1.3


class Agreement(NamedTuple):
    """The correlation of a view with its prediction from other views, and its z-score under independence."""

    correlation: float
    z_score: float


def compute_axis_predictability(points: np.ndarray) -> np.ndarray:
    """Return each axis's correlation with its mean over the neighbors on the other folds of axes. Shape (n_axes,)."""
    n_cells, n_axes = points.shape
    correlations = np.zeros(n_axes)
    if min(n_cells, n_axes) < 2:
        return correlations
    folds = np.arange(n_axes) % _N_FOLDS
    for fold in np.unique(folds):
        held_out = points[:, folds == fold]
        predictions = held_out[_find_other_neighbors(points[:, folds != fold])].mean(axis=1)
        scales = compute_inverse_sqrt(held_out.var(axis=0)) * compute_inverse_sqrt(predictions.var(axis=0))
        correlations[folds == fold] = (held_out * predictions).mean(axis=0) * scales
    return correlations


def to_z_score(correlation: float, n_values: float) -> float:
    """Standardize the correlation of `n_values` values with their predictions, under independence."""
    return float(correlation * np.sqrt(n_values) / _NULL_STD)


def compute_agreement(points: np.ndarray, other_points: np.ndarray) -> Agreement:
    """Predict all axes of `points` by their mean over the neighbors in `other_points`."""
    if len(points) < 2:
        return Agreement(np.nan, np.nan)
    predictions = points[_find_other_neighbors(other_points)].mean(axis=1)
    predictions -= predictions.mean(axis=0)
    correlation = np.vdot(points, predictions) / max(np.linalg.norm(points) * np.linalg.norm(predictions), 1e-30)
    variances = points.var(axis=0, dtype=np.float64)
    n_effective_axes = variances.sum() ** 2 / max(np.square(variances).sum(), 1e-300)
    return Agreement(float(correlation), to_z_score(correlation, len(points) * n_effective_axes))


def _find_other_neighbors(points: np.ndarray) -> np.ndarray:
    """Return each cell's nearest neighbors other than itself. Shape (n_cells, n_neighbors)."""
    n_cells = len(points)
    n_neighbors = min(_N_NEIGHBORS, max(n_cells // 4, 1))
    points = np.ascontiguousarray(points)
    indices, _ = find_nearest_neighbors(points, points, n_neighbors + 1)
    # Among tied distances, a cell can be anywhere in its list, or absent from it.
    order = np.argsort(indices == np.arange(n_cells)[:, None], axis=1, kind="stable")
    return np.take_along_axis(indices, order[:, :n_neighbors], axis=1)
