"""Assign cells to clusters by a product of two experts: the votes of their anchors, and a linear discriminant."""

from dataclasses import dataclass

import numpy as np

from .._numerics.labels import average_by_label, get_parent_labels, relabel_consecutively
from .geometry import Geometry
from .moments import estimate_shrunk_covariance

MAX_REFINEMENT_ITER = 4  # Few labels change in later iterations.
# The anchor votes are too coarse to keep a rare cluster from expanding into a large one without a prior on size.
_LOG_SIZE_PRIOR_WEIGHT = 0.3


@dataclass(frozen=True)
class ClusterClassifier:
    """The discriminant gives less noisy boundaries than the votes, and the votes keep the assignment local.

    Shapes: `coefficients` (n_dims, n_clusters), `intercepts` (n_clusters,), `anchor_votes` (n_anchors, n_clusters).
    """

    coefficients: np.ndarray
    intercepts: np.ndarray
    anchor_votes: np.ndarray

    @classmethod
    def fit(cls, geometry: Geometry, labels: np.ndarray) -> ClusterClassifier:
        """Fit to consecutive `labels`, of shape (n_cells,)."""
        sizes = np.bincount(labels)
        centers = average_by_label(geometry.coordinates, labels)
        within_scatter = geometry.gram - (centers.T * sizes) @ centers
        coefficients = np.linalg.solve(estimate_shrunk_covariance(within_scatter, len(labels)), centers.T)
        intercepts = _LOG_SIZE_PRIOR_WEIGHT * np.log(sizes) - np.einsum("ij,ji->i", centers, coefficients) / 2
        anchor_votes = geometry.kernel.compute_anchor_votes(labels)
        return cls(coefficients.astype(np.float32), intercepts.astype(np.float32), anchor_votes)

    def predict(self, geometry: Geometry, parents: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
        """Return labels (n_cells,). `parents` has coarse labels of the cells and clusters, which must match."""

        def compute_log_odds(rows: slice) -> np.ndarray:
            scores = geometry.coordinates[rows] @ self.coefficients
            scores += self.intercepts
            if parents is not None:
                cell_parents, cluster_parents = parents
                np.putmask(scores, cell_parents[rows, None] != cluster_parents, -np.inf)
            return scores

        return geometry.kernel.predict_labels(self.anchor_votes, compute_log_odds)


def refine_labels(
    geometry: Geometry,
    labels: np.ndarray,
    *,
    coarse_labels: np.ndarray | None = None,
    max_iter: int = 1,
    min_clusters: int = 0,
) -> np.ndarray:
    """Repeatedly fit a classifier and relabel the cells, within `coarse_labels` if they are given.

    Clusters may become empty, but an iteration that leaves fewer than `min_clusters` is discarded.
    """
    for _ in range(max_iter):
        parents = None if coarse_labels is None else (coarse_labels, get_parent_labels(labels, coarse_labels))
        predicted = ClusterClassifier.fit(geometry, labels).predict(geometry, parents)
        if np.count_nonzero(np.bincount(predicted)) < min_clusters or np.array_equal(predicted, labels):
            break
        labels = relabel_consecutively(predicted)
    return labels
