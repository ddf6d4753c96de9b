"""Learn the weight of each principal axis of each view, by one rule for one view or many.

Each view has a total variance of 1. The variance of an axis is then multiplied by its predictability from all other
axes, and that of a view by its predictability from the other views, which is its agreement.
`coordinates` maps the name of each view to an array of shape (n_cells, n_axes).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._numerics.arrays import sample_indices
from .._numerics.distances import compute_squared_distances
from .._numerics.labels import sum_by_label
from .._preprocessing.predictability import compute_agreement, compute_axis_predictability, to_z_score
from .._preprocessing.views import MAX_LOW_DIMENSIONS, create_views
from .rounding import fit_fast_microclusters

MIN_AGREEMENT_Z_SCORE = 3
_MAX_SAMPLE_CELLS = 2000
# The floor of both factors. The sample can miss a rare type, and a view can hold structure that no other has.
_MIN_WEIGHT = 0.25
_MIN_AXIS_Z_SCORE = 4  # The largest z-score among 100 axes of noise exceeds this with a probability of 0.003.


class ViewWeights(NamedTuple):
    """The factor of each axis (n_axes,) by view, and each view's `weight`, `agreement` and `agreement_z_score`."""

    scales: dict[str, np.ndarray]
    table: pd.DataFrame


def learn_view_weights(
    coordinates: Mapping[str, np.ndarray],
    distinct_rows: np.ndarray,
    fixed_weights: Mapping[str, float] | None,
    *,
    weigh_axes: bool,
) -> ViewWeights:
    """Return weights under which the total variance is 1. `fixed_weights` replaces the views' fractions of it."""
    # Like the principal components, the weights must not depend on `random_state`.
    rows = distinct_rows[sample_indices(len(distinct_rows), _MAX_SAMPLE_CELLS, np.random.default_rng(0))]
    samples = {name: values[rows] - values[rows].mean(axis=0) for name, values in coordinates.items()}
    scales = {name: np.zeros(values.shape[1]) for name, values in samples.items()}
    used = {name: values for name, values in samples.items() if fixed_weights is None or fixed_weights[name] > 0}
    # With few axes, each one is needed to locate a cell, so none can be held out.
    if weigh_axes and sum(values.shape[1] for values in used.values()) > MAX_LOW_DIMENSIONS:
        predictability = _predict_axes(used)
        if len(used) > 1 and fixed_weights is None:
            informative = {
                name: values for name, values in used.items() if _has_structure(values, predictability[name])
            }
            if 0 < len(informative) < len(used):
                predictability = _predict_axes(informative)
        for name, correlations in predictability.items():
            scales[name] = np.sqrt(_compute_axis_weights(samples[name].var(axis=0), correlations))
    else:
        scales |= {name: np.ones(values.shape[1]) for name, values in used.items()}

    variances = pd.Series({name: samples[name].var(axis=0) @ np.square(scales[name]) for name in samples}) + 1e-30
    table = _tabulate_agreement(samples, scales)
    if fixed_weights is not None:
        weights = pd.Series(fixed_weights)[variances.index]
    elif weigh_axes:
        weights = variances * table["agreement"].fillna(1).clip(_MIN_WEIGHT)
    else:
        weights = variances
    weights = (weights / weights.sum()).round(12)
    scales = {name: (scales[name] * np.sqrt(weights[name] / variances[name])).astype(np.float32) for name in scales}
    table.insert(0, "weight", weights)
    return ViewWeights(scales, table.rename_axis("view"))


def _predict_axes(samples: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    correlations = compute_axis_predictability(np.hstack(list(samples.values())))
    boundaries = np.cumsum([values.shape[1] for values in samples.values()])
    return dict(zip(samples, np.split(correlations, boundaries[:-1]), strict=True))


def _compute_axis_weights(variances: np.ndarray, predictability: np.ndarray) -> np.ndarray:
    """Return the fraction of each axis's variance to keep, for the axes of one view. All shapes are (n_axes,).

    No other axis predicts one that alone separates two groups. It therefore keeps at least its excess over the variance
    of the view's median axis, which stands for the noise.
    """
    excess_fractions = 1 - np.median(variances) / np.maximum(variances, 1e-30)
    return np.maximum(predictability, excess_fractions).clip(_MIN_WEIGHT, 1)


def _has_structure(points: np.ndarray, predictability: np.ndarray) -> bool:
    """Test whether a view has an axis that depends on others, or else clusters. Noise need not be Gaussian."""
    if to_z_score(predictability.max(), len(points)) > _MIN_AXIS_Z_SCORE:
        return True
    microclusters = fit_fast_microclusters(create_views(points), np.random.default_rng(0))
    return bool(microclusters.to_builder().find_clusters().labels.any())


def _tabulate_agreement(samples: Mapping[str, np.ndarray], scales: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Predict each view from the other views that have a weight. A view without such others has NaN."""
    rows = {}
    for name, points in samples.items():
        others = [samples[other] * scales[other] for other in samples if other != name and scales[other].any()]
        rows[name] = compute_agreement(points, np.hstack(others)) if others else (np.nan, np.nan)
    return pd.DataFrame(list(rows.values()), list(rows), ["agreement", "agreement_z_score"])


def list_unrelated_views(table: pd.DataFrame) -> list[str]:
    """Return the views with a weight that share no detectable structure with the others."""
    return list(table.index[(table["weight"] > 0) & (table["agreement_z_score"] < MIN_AGREEMENT_Z_SCORE)])


def compute_cluster_view_weights(coordinates: Mapping[str, np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Return each view's fraction of the squared distance from each cluster's mean to the nearest other mean.

    `coordinates` are weighted, and `labels` (n_cells,) may contain -1. The result has shape (n_clusters, n_views).
    """
    sizes = np.bincount(labels + 1)[1:]
    distances = []
    sampling_variances = []
    for points in coordinates.values():
        means = sum_by_label(points, labels + 1)[1:] / sizes[:, None]
        mean_squares = np.bincount(labels + 1, np.vecdot(points, points))[1:] / sizes
        distances.append(compute_squared_distances(means))
        sampling_variances.append((mean_squares - np.vecdot(means, means)) / np.maximum(sizes - 1, 1))
    nearest = (np.sum(distances, axis=0) + np.diag(np.full(len(sizes), np.inf))).argmin(axis=1)
    observed = np.array([matrix[np.arange(len(sizes)), nearest] for matrix in distances]).T
    # The means of small clusters differ by chance in every view, so subtract that part where anything else remains.
    expected = np.array([variances + variances[nearest] for variances in sampling_variances]).T
    excess = np.maximum(observed - expected, 0)
    contributions = np.where(excess.any(axis=1, keepdims=True), excess, observed + 1e-30)
    return contributions / contributions.sum(axis=1, keepdims=True)
