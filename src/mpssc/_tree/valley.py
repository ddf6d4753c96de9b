"""Test for a valley in the one-dimensional density between two groups of cells.

A group's peak is its interquartile range. Windows between the two peaks are compared with the lower peak by a binomial
test. A unimodal density is never lower between two intervals than on both, so the test assumes no parametric shape.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from .moments import Moments

# A valley must be significantly below this fraction of the lower peak's density, which allows for irregular shapes.
MAX_VALLEY_RATIO = 0.8
MIN_CONTINUUM_RATIO = 0.25  # A continuum must be significantly above this fraction in every window.
# As fractions of the interval between the peaks: all of it, and its overlapping halves and quarters.
VALLEY_WINDOWS = np.array([(start, start + size) for size in (8, 4, 2) for start in range(0, 9 - size, size // 2)]) / 8


class Valley(NamedTuple):
    """The lowest density of a window over that of the lower peak, and the p-values of two one-sided tests."""

    density_ratio: float
    valley_p_value: float  # Null: no window is below MAX_VALLEY_RATIO. Not adjusted for the number of windows.
    continuum_p_value: float  # Null: some window is below MIN_CONTINUUM_RATIO.


def compute_held_out_scores(points: np.ndarray, n_first: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the discriminant (n_dims,) of `points[:n_first]` against the rest, and leave-one-out scores (n_points,).

    The discriminant is a ridge regression of the group indicator, whose leave-one-out predictions have a closed form.
    """
    first = Moments.from_points(points[:n_first])
    second = Moments.from_points(points[n_first:])
    n_points, mean, scatter = first.combine(second)
    ridge = (first.scatter.trace() + second.scatter.trace()) / n_points + 1e-9 * scatter.trace() + 1e-30
    precision = np.linalg.inv(scatter + ridge * np.eye(len(mean)))
    discriminant = (precision @ (second.mean - first.mean) * (first.size * second.size / n_points)).astype(np.float32)
    centered = points - mean.astype(np.float32)
    targets = (np.arange(n_points) >= n_first) - second.size / n_points
    leverages = np.minimum(
        np.einsum("ij,ij->i", centered @ precision.astype(np.float32), centered) + 1 / n_points, 0.999
    )
    return discriminant, (centered @ discriminant - leverages * targets) / (1 - leverages)


def find_valley(low_scores: np.ndarray, high_scores: np.ndarray) -> Valley:
    """Test the windows against the peaks, given the discriminant scores of both groups."""
    peaks = np.array(
        [np.sort(scores)[[len(scores) // 4, -1 - len(scores) // 4]] for scores in (low_scores, high_scores)]
    )
    if peaks[0, 1] >= peaks[1, 0]:
        # The peaks overlap, so a quarter of one group lies beyond any possible valley.
        return Valley(1.0, 1.0, 0.75 ** min(len(low_scores), len(high_scores)))
    scores = np.sort(np.concatenate([low_scores, high_scores]))
    windows = peaks[0, 1] + (peaks[1, 0] - peaks[0, 1]) * VALLEY_WINDOWS
    peak_counts = (scores.searchsorted(peaks[:, 1], "right") - scores.searchsorted(peaks[:, 0]))[:, None]
    window_counts = np.maximum(scores.searchsorted(windows[:, 1]) - scores.searchsorted(windows[:, 0], "right"), 0)
    # The following have shape (2, n_windows). Given their total, the two counts are binomial with odds equal to the
    # ratio of density times length.
    length_ratios = np.maximum(np.diff(peaks) / (np.diff(windows).T + 1e-30), 1e-9)
    totals = window_counts + peak_counts
    valley_p_values = bdtr(window_counts, totals, MAX_VALLEY_RATIO / (MAX_VALLEY_RATIO + length_ratios))
    continuum_p_values = bdtrc(window_counts - 1, totals, MIN_CONTINUUM_RATIO / (MIN_CONTINUUM_RATIO + length_ratios))
    density_ratio = float((window_counts * length_ratios / peak_counts).max(axis=0).min())
    return Valley(density_ratio, valley_p_values.max(axis=0).min(), continuum_p_values.min(axis=0).max())
