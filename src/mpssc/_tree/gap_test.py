"""The test of whether a gap in density separates two groups of cells.

It looks for a valley along the groups' linear discriminant, and rules out two causes of a valley without a gap: a
ridge of dense cells that connects the groups off that line, and discrete values.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._numerics.nearest import find_nearest_neighbors
from .ridges import DensityRidges
from .valley import VALLEY_WINDOWS, compute_held_out_scores, find_valley

DISTINCT = "distinct"
CONTINUOUS = "continuous"
UNDECIDED = "undecided"
VERDICTS = (DISTINCT, CONTINUOUS, UNDECIDED)
TOO_FEW_CELLS = "too few cells"
SHALLOW_VALLEY = "a dip that may be chance"
BRIDGED_VALLEY = "a valley that a thin bridge crosses"
DISCRETE_VALUES = "a step between discrete values"
UNDECIDED_CAUSES = (TOO_FEW_CELLS, SHALLOW_VALLEY, BRIDGED_VALLEY, DISCRETE_VALUES)

GAP_TEST_ALPHA = 0.01  # A tree has several large splits, and at most 5 % of gapless trees may have a distinct one.
_CONTINUUM_ALPHA = 0.05
MIN_TESTED_CELLS = 8  # With fewer cells in a group, its interquartile range does not estimate a density.
_MIN_CELLS_FOR_POWER = 30  # With this many cells in each group, an empty valley is significant.
_MAX_SAMPLE_CELLS = 2000  # Of the smaller group.
_MAX_RIDGE_CELLS = 8192
_MAX_PROBE_CELLS = 200
_MAX_LINEAR_ERROR = 0.05
_N_UNADJUSTED_SPLITS = 20  # A split of at least 1/20 of the cells is not adjusted for the number of splits.
# Without a ridge, "continuous" requires the valley's p-value to exceed this, so that a few cells cannot change it to
# "distinct".
_MIN_NULL_P_VALUE = 0.2
_MAX_DISCRETE_QUARTILE = 0.1  # The lower quartile of |N(0, 1)| is 0.32.
_PRIORITY_SEED = [116, 105, 99, 107, 101, 116, 115]  # Differs from the small seeds that simulations draw labels with.


class GapTestResult(NamedTuple):
    """The `separation` of the means in standard deviations, the valley's density ratio, and the verdict.

    `p_value` is that of a gap: the valley's, adjusted, or 1 if the valley has another explanation.
    """

    separation: float
    valley: float
    p_value: float
    verdict: str
    why_undecided: str = ""


class GapTest:
    """Tests any two sets of rows of `points` (n_cells, n_dims). The result depends on no seed and no other labels."""

    def __init__(self, points: np.ndarray) -> None:
        self._points = points
        # Subsamples keep the rows of lowest priority, so overlapping index sets give overlapping subsamples.
        self._priorities = np.random.default_rng(_PRIORITY_SEED).random(len(points), np.float32)
        self._ridges = DensityRidges(points, np.flatnonzero(self._priorities < _MAX_RIDGE_CELLS / len(points)))

    def __call__(self, first: np.ndarray, second: np.ndarray, n_family_cells: int | None = None) -> GapTestResult:
        """Test the groups with the row indices `first` and `second`.

        The p-value is adjusted for the number of splits of this size among `n_family_cells`, by default all cells.
        """
        min_size = min(len(first), len(second))
        if min_size < MIN_TESTED_CELLS:
            return GapTestResult(np.nan, np.nan, 1.0, UNDECIDED, TOO_FEW_CELLS)
        samples = [indices[self._priorities[indices] < _MAX_SAMPLE_CELLS / min_size] for indices in (first, second)]
        samples, discriminant, scores = self._project_groups(samples)
        valley = find_valley(*scores)
        # Each split gets a part of the error rate in proportion to its size, as in Meinshausen (2008).
        n_tests = max((n_family_cells or len(self._points)) / (len(first) + len(second)) / _N_UNADJUSTED_SPLITS, 1)
        p_value = min(valley.valley_p_value * len(VALLEY_WINDOWS) * n_tests, 1.0)
        report = partial(GapTestResult, _compute_separation(*scores), valley.density_ratio)

        has_dip = valley.valley_p_value <= _MIN_NULL_P_VALUE
        is_bridged = has_dip and self._ridges.has_path(first, second)
        if valley.continuum_p_value < _CONTINUUM_ALPHA and (is_bridged or not has_dip):
            return report(1.0, CONTINUOUS)
        if is_bridged:
            return report(1.0, UNDECIDED, BRIDGED_VALLEY)
        if p_value >= GAP_TEST_ALPHA:
            return report(p_value, UNDECIDED, TOO_FEW_CELLS if min_size < _MIN_CELLS_FOR_POWER else SHALLOW_VALLEY)
        if any(self._is_discrete(sample, discriminant) for sample in samples if len(sample) > 2 * _MIN_CELLS_FOR_POWER):
            return report(1.0, UNDECIDED, DISCRETE_VALUES)
        return report(p_value, DISTINCT)

    def _project_groups(self, groups: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray, list[np.ndarray]]:
        """Return the indices of both groups, their discriminant (n_dims,) and each group's scores on it.

        Groups that are separable, but not linearly, are reduced recursively to the half nearest to their contact.
        """
        points = self._points.take(np.concatenate(groups), axis=0)
        discriminant, all_scores = compute_held_out_scores(points, len(groups[0]))
        scores = np.split(all_scores, [len(groups[0])])
        midpoint = (scores[0].mean() + scores[1].mean()) / 2
        linear_error = (np.mean(scores[0] > midpoint) + np.mean(scores[1] < midpoint)) / 2
        if linear_error > _MAX_LINEAR_ERROR and min(map(len, groups)) > 2 * _MIN_CELLS_FOR_POWER:
            first_probes, second_probes = map(self._sample_probes, groups)
            # The nearest-neighbor classifier beats the linear one by this margin only if the boundary is curved.
            if _compute_nearest_neighbor_error(first_probes, second_probes) < linear_error / 4:
                contact = _find_contact_point(first_probes, second_probes)
                return self._project_groups([self._select_nearest_half(indices, contact) for indices in groups])
        return groups, discriminant, scores

    def _select_nearest_half(self, indices: np.ndarray, point: np.ndarray) -> np.ndarray:
        squared_distances = np.square(self._points[indices] - point).sum(axis=1)
        return indices[squared_distances <= np.median(squared_distances)]

    def _is_discrete(self, indices: np.ndarray, discriminant: np.ndarray) -> bool:
        """Test whether nearest neighbors differ far less along `discriminant` than along other directions."""
        probes = self._sample_probes(indices)
        neighbor_indices, _ = find_nearest_neighbors(probes, probes, 2)
        differences = probes - probes[neighbor_indices[:, 1]]
        rms_differences = np.sqrt(np.square(differences).mean(axis=1) + 1e-30)
        ratios = np.abs(differences @ discriminant) / np.linalg.norm(discriminant) / rms_differences
        return bool(np.quantile(ratios, 0.25) < _MAX_DISCRETE_QUARTILE)

    def _sample_probes(self, indices: np.ndarray) -> np.ndarray:
        return self._points[indices[np.argsort(self._priorities[indices])[:_MAX_PROBE_CELLS]]]


def _compute_separation(first_scores: np.ndarray, second_scores: np.ndarray) -> float:
    pooled_variance = (first_scores.var() + second_scores.var()) / 2
    return float(abs(second_scores.mean() - first_scores.mean()) / np.sqrt(pooled_variance + 1e-30))


def _compute_nearest_neighbor_error(first_points: np.ndarray, second_points: np.ndarray) -> float:
    """Return the fraction of the points whose nearest other point is in the other group."""
    points = np.vstack([first_points, second_points])
    is_first = np.arange(len(points)) < len(first_points)
    neighbor_indices, _ = find_nearest_neighbors(points, points, 2)
    return np.mean(is_first[neighbor_indices[:, 1]] != is_first)


def _find_contact_point(first_points: np.ndarray, second_points: np.ndarray) -> np.ndarray:
    """Return the midpoint between a point of the first group and its three neighbors in the second, where nearest."""
    neighbor_indices, squared_distances = find_nearest_neighbors(first_points, second_points, 3)
    closest = squared_distances.sum(axis=1).argmin()
    return (first_points[closest] + second_points[neighbor_indices[closest]].mean(axis=0)) / 2
