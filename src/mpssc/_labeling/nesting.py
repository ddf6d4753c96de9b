"""Keep the coarse and fine levels nested around edited labels. All arrays have shape (n_cells,), and may contain -1."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._numerics.labels import compute_contingency, relabel_by_size, relabel_consecutively

_MAX_MINORITY_FRACTION = 0.1  # A cluster with at most this fraction in a second lineage does not merge the two.


def nest_coarse_labels(coarse_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Merge the coarse clusters that one cluster of `labels` spans, and assign each cluster wholly to one."""
    counts = compute_contingency(labels + 1, coarse_labels + 1)[1:, 1:]
    if not counts.any():
        return coarse_labels
    is_spanned = counts > _MAX_MINORITY_FRACTION * counts.sum(axis=1, keepdims=True)
    is_spanned[np.arange(len(counts)), counts.argmax(axis=1)] = counts.any(axis=1)
    _, components = connected_components(is_spanned.T @ is_spanned)
    # The appended -1 maps a missing label to itself.
    majority_labels = np.r_[counts.argmax(axis=1), -1][labels]
    assigned_labels = np.where((labels >= 0) & (coarse_labels >= 0), majority_labels, coarse_labels)
    return _relabel_nonmissing_by_size(np.r_[components, -1][assigned_labels])


def nest_fine_labels(fine_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Split the fine clusters along the boundaries of `labels`."""
    return _relabel_nonmissing_by_size(np.where(fine_labels < 0, -1, fine_labels * (labels.max() + 2) + labels + 1))


def _relabel_nonmissing_by_size(labels: np.ndarray) -> np.ndarray:
    labels = labels.copy()
    is_labeled = labels >= 0
    if is_labeled.any():
        labels[is_labeled] = relabel_by_size(relabel_consecutively(labels[is_labeled]))
    return labels
