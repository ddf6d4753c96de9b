"""Paths of high density, which can connect two groups along any curve."""

import numpy as np

from .._numerics.components import find_connected_components
from .._numerics.nearest import find_nearest_neighbors
from .._preprocessing.views import MAX_LOW_DIMENSIONS

_N_NEIGHBORS = 20  # The relative standard error of a density estimate from 20 neighbors is about 0.25.
# An axis with a smaller signal fraction would contribute less than 1 % of its variance to the distances.
_MIN_SIGNAL_FRACTION = 0.1
# A path must connect this fraction of each group, so that a few mislabeled cells cannot form one.
_MIN_COMPONENT_FRACTION = 0.25
# Sampling noise rarely lowers a ridge without a gap below this fraction of the groups' peak density.
_MIN_RIDGE_RATIO = 0.1
# A ridge runs through the densest cells of each cross-section, so it is compared with a group's densest cells.
_PEAK_QUANTILE = 0.05


class DensityRidges:
    """The maximum-density spanning forest of `points[sample_rows]`, with densities from the k-neighbor radius."""

    def __init__(self, points: np.ndarray, sample_rows: np.ndarray) -> None:
        n_samples = len(sample_rows)
        sample = _apply_wiener_filter(points[sample_rows])
        self._sample_positions = np.full(len(points), -1, np.int32)
        self._sample_positions[sample_rows] = np.arange(n_samples)
        self._n_neighbors = min(_N_NEIGHBORS, n_samples // 4 + 1)
        neighbor_indices, squared_distances = find_nearest_neighbors(
            sample, sample, min(self._n_neighbors + 1, n_samples)
        )
        log_distances = np.log(squared_distances[:, min(1, n_samples - 1) :] + 1e-30) / 2
        self._log_radii = log_distances.max(axis=1)
        # Levina and Bickel's estimate of the local intrinsic dimension.
        self._local_dimensions = 1 / (self._log_radii - log_distances.mean(axis=1) + 1e-9)

        # Edges join mutual neighbors, and are weighted by the larger radius. A minimum spanning forest keeps the
        # densest path between any two cells.
        cells, ranks = np.nonzero(neighbor_indices < np.arange(n_samples)[:, None])
        edges = np.column_stack([cells, neighbor_indices[cells, ranks]])
        edges = edges[(neighbor_indices[edges[:, 1]] == cells[:, None]).any(axis=1)]
        edge_weights = np.maximum(*self._log_radii[edges.T])
        order = edge_weights.argsort()
        _, is_forest_edge = find_connected_components(edges[order], n_samples)
        self._edges = edges[order[is_forest_edge]]
        self._edge_weights = edge_weights[order[is_forest_edge]]

    def has_path(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Test whether the groups with the row indices `first` and `second` are connected at high density.

        The path's density is compared with the geometric mean of the groups' peak densities. The denser group's alone
        would disconnect the sparse branch of a fork, and the sparser group's would connect any diffuse type.
        """
        groups = [
            positions[positions >= 0] for positions in (self._sample_positions[first], self._sample_positions[second])
        ]
        # Groups with fewer cells than neighbors would be connected at any distance.
        if max(map(len, groups)) <= self._n_neighbors or min(map(len, groups)) < self._n_neighbors / 2:
            return False
        # A density is proportional to radius ** -dimension.
        log_radii = np.array([np.quantile(self._log_radii[group], _PEAK_QUANTILE) for group in groups])
        dimensions = np.array([np.median(self._local_dimensions[group]) for group in groups])
        max_log_radius = (dimensions @ log_radii - 2 * np.log(_MIN_RIDGE_RATIO)) / dimensions.sum()
        n_edges = np.count_nonzero(self._edge_weights <= max_log_radius)
        roots, _ = find_connected_components(self._edges[:n_edges], len(self._log_radii))
        fractions = [np.bincount(roots[group], minlength=len(roots)) / len(group) for group in groups]
        return bool(np.minimum(*fractions).max() > _MIN_COMPONENT_FRACTION)


def _apply_wiener_filter(points: np.ndarray) -> np.ndarray:
    """Scale each principal axis by its fraction of signal, because isotropic noise makes all distances similar."""
    if points.shape[1] <= MAX_LOW_DIMENSIONS:
        return points
    variances, components = np.linalg.eigh(np.cov(points.T))
    noise_variance = max(np.quantile(variances, 0.25), 0)
    signal_fractions = 1 - noise_variance / np.maximum(variances, noise_variance + 1e-30)
    has_signal = signal_fractions >= min(signal_fractions.max(), _MIN_SIGNAL_FRACTION)
    return (points - points.mean(axis=0)) @ (components * signal_fractions)[:, has_signal]
