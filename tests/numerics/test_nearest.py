"""The exact neighbor search and symmetric neighbor matrices."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from simulate import draw_normal

from mpssc._numerics.nearest import find_nearest_neighbors
from mpssc._numerics.symmetric_pattern import SymmetricPattern


@pytest.mark.parametrize(("n_targets", "n_neighbors"), [(1, 1), (5, 5), (33, 7), (700, 40)])
def test_nearest_neighbors_match_sorting(n_targets, n_neighbors):
    points = draw_normal(0, 300, 7)
    targets = draw_normal(1, n_targets, 7)
    indices, squared_distances = find_nearest_neighbors(points, targets, n_neighbors)
    expected = cdist(points, targets, "sqeuclidean")
    np.testing.assert_allclose(squared_distances, np.sort(expected)[:, :n_neighbors], rtol=1e-3)
    np.testing.assert_allclose(squared_distances, np.take_along_axis(expected, indices, 1), rtol=1e-5)
    assert all(len(set(row)) == n_neighbors for row in indices)


@pytest.mark.parametrize(("n_cells", "n_neighbors"), [(2, 1), (9, 8), (9000, 3)])
def test_symmetric_pattern_matches_scipy(n_cells, n_neighbors):
    points = draw_normal(0, n_cells, 3)
    neighbor_indices = find_nearest_neighbors(points, points, n_neighbors + 1)[0][:, 1:].copy()
    values = np.arange(1, neighbor_indices.size + 1, dtype=np.float32)
    directed = sparse.csr_matrix(
        (values, neighbor_indices.flatten(), np.arange(n_cells + 1) * n_neighbors), (n_cells, n_cells), copy=True
    )
    actual = SymmetricPattern.from_neighbors(neighbor_indices).build_matrix(values)
    assert actual.has_canonical_format
    assert (actual != directed.maximum(directed.T)).nnz == 0
