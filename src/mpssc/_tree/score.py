"""The score of a split between two groups, and the thresholds on it that define the three levels.

Many published cell types are parts of a continuum, with no density valley between them. The levels therefore follow
this score, and `gap_test` reports separately which splits have a valley.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .moments import Moments, compute_effective_size, estimate_shrunk_covariance

COARSE_PROMINENCE = 2.4
DEFAULT_STRENGTH = 0.0
FINE_STRENGTH = -5.0
# These center the score, so that a threshold of 0 gives published cell types. One view separates them less well.
STRENGTH_OFFSET = 3.4
JOINT_STRENGTH_OFFSET = 4.1
_PROMINENCE_SIZE_EXPONENT = 1.5
_MIN_CONTACT = 0.003  # Smaller contacts come from a few outlying cells, and are not informative.
# Groups that were fitted to noise have about this many times the squared distance of random groups.
_SELECTION_BIAS = 10
_MIN_RESOLVED_ANCHORS = 4  # A group with at most this many anchors shares most of its links with its neighbors.


class SplitFeatures(NamedTuple):
    """The inputs of the score, each of shape (n_pairs,)."""

    first_size: np.ndarray
    second_size: np.ndarray
    squared_distance: np.ndarray  # Between the means.
    squared_mahalanobis: np.ndarray  # Between the means, under the covariance within the microclusters.
    total_scatter: np.ndarray  # The within-group sum of squares.
    discriminant_scatter: np.ndarray  # The within-group sum of squares along the discriminant.


class SplitScores(NamedTuple):
    """The strength, the gap in standard deviations, and the prominence that orders the tree. Shapes (n_pairs,)."""

    strength: np.ndarray
    gap: np.ndarray
    prominence: np.ndarray


@dataclass(frozen=True)
class SplitScorer:
    """strength = log(distance² × gap² × h × spread / (contact^1.5 × √n)); docs/method.md defines the terms."""

    precision: np.ndarray  # The inverse covariance within the microclusters. Shape (n_dims, n_dims).
    noise_variance: float  # The total variance of a cell around the true mean of its microcluster.
    total_variance: float
    n_cells: float
    anchors_per_cell: float
    offset: float

    @classmethod
    def fit(cls, microclusters: list[Moments], n_anchors: int, offset: float = STRENGTH_OFFSET) -> SplitScorer:
        """Estimate the scales that all splits are measured against."""
        sizes, means, scatters = Moments.stack(microclusters)
        n_cells = sizes.sum()
        within = scatters.sum(axis=0)
        between = sizes @ np.square(means - sizes @ means / n_cells).sum(axis=1)
        total_variance = (within.trace() + between) / n_cells or 1
        noise_variance = within.trace() / max(n_cells - len(sizes), 1) or total_variance
        # Each mean has removed one degree of freedom from the scatter. Add it back as isotropic noise.
        within += np.eye(len(within)) * len(sizes) * noise_variance / len(within)
        precision = np.linalg.inv(estimate_shrunk_covariance(within, n_cells))
        return cls(precision, noise_variance, total_variance, n_cells, n_anchors / n_cells, offset)

    def compute_features(self, group: Moments, others: Moments) -> np.ndarray:
        """Return the `SplitFeatures` of `group` against each of the stacked `others`. Shape (6, n_others)."""
        differences = others.mean - group.mean
        discriminants = differences @ self.precision
        scatters = others.scatter + group.scatter
        discriminants32 = discriminants.astype(scatters.dtype)
        features = SplitFeatures(
            first_size=np.full(len(discriminants), group.size),
            second_size=others.size,
            squared_distance=np.vecdot(differences, differences),
            squared_mahalanobis=np.vecdot(discriminants, differences) + 1e-30,
            total_scatter=np.einsum("ijj->i", scatters),
            discriminant_scatter=np.vecdot(np.matvec(scatters, discriminants32), discriminants32).clip(0),
        )
        return np.array(features)

    def score_splits(self, features: SplitFeatures, affinities: np.ndarray) -> SplitScores:
        """Score pairs of groups, given the total affinity between the groups of each pair."""
        sizes = features.first_size + features.second_size
        effective_size = compute_effective_size(features.first_size, features.second_size)
        squared_distance = features.squared_distance + 1e-30 * self.total_variance
        variance = (features.total_scatter + 2 * self.noise_variance) / sizes
        shrinkage = squared_distance / (squared_distance + _SELECTION_BIAS * variance / effective_size)

        # Regularize the variance along the discriminant with one pseudo-observation per dimension. These have the
        # covariance of the microclusters, scaled to the total variance of the two groups.
        n_dims = len(self.precision)
        prior_scatter = n_dims * features.squared_mahalanobis * variance / self.noise_variance
        discriminant_variance = (features.discriminant_scatter + prior_scatter) / (sizes + n_dims)
        squared_gap = features.squared_mahalanobis**2 / discriminant_variance * shrinkage
        relative_distance = squared_distance * shrinkage / self.total_variance
        spread = variance / self.total_variance

        # Anchors cannot resolve a gap below their spacing. Bound the contact by the overlap of two Gaussians with this
        # gap, relaxed in proportion to the groups' number of anchors.
        anchor_factor = 1 + effective_size * self.anchors_per_cell / _MIN_RESOLVED_ANCHORS
        max_contact = 2 * ndtr(-np.sqrt(squared_gap) / 2) * anchor_factor
        contact = np.minimum(affinities / effective_size, max_contact) + _MIN_CONTACT
        numerator = relative_distance * squared_gap * effective_size * spread
        strength = np.log(numerator / (contact**1.5 * np.sqrt(self.n_cells))) - self.offset
        # By strength alone, small distant groups would split off before the large lineages.
        prominence = strength + _PROMINENCE_SIZE_EXPONENT * np.log(4 * effective_size / self.n_cells)
        return SplitScores(strength, np.sqrt(squared_gap), prominence)
