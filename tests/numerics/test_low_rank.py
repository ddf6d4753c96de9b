"""Products with a low-rank kernel."""

import numpy as np

from mpssc._numerics.low_rank import PANEL_WIDTH, LowRankKernel


def test_low_rank_products_match_dense():
    rng = np.random.default_rng(0)
    indices = np.array([rng.choice(20, 4, replace=False) for _ in range(50)], np.int32)
    kernel = LowRankKernel(indices, rng.random((50, 4), np.float32), 20)
    matrix = np.zeros((50, 20))
    np.put_along_axis(matrix, indices, kernel.values, 1)
    panel = rng.random((20, PANEL_WIDTH), np.float32)
    labels = rng.integers(3, size=50)
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    polynomial = vectors * np.polynomial.Chebyshev.basis(3, [0, 9])(values) @ vectors.T
    np.testing.assert_allclose(kernel.apply_chebyshev(panel, 9.0, 3), polynomial @ panel, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(kernel.rmatmat(kernel.matmat(panel)), matrix.T @ matrix @ panel, rtol=1e-5)
    np.testing.assert_allclose(kernel.apply_gram(panel), matrix.T @ matrix @ panel, rtol=1e-5)
    anchor_votes = matrix.T @ np.eye(3)[labels]
    np.testing.assert_allclose(kernel.compute_anchor_votes(labels), anchor_votes, rtol=1e-5)
    log_odds = rng.normal(size=(50, 3)).astype(np.float32)
    predicted = kernel.predict_labels(kernel.compute_anchor_votes(labels), lambda rows: log_odds[rows].copy())
    np.testing.assert_array_equal(predicted, (matrix @ anchor_votes * np.exp(log_odds)).argmax(axis=1))
    np.testing.assert_allclose(kernel.compute_cluster_affinities(labels), anchor_votes.T @ anchor_votes, rtol=1e-5)
    np.testing.assert_allclose(kernel.to_dense(), matrix @ matrix.T, rtol=1e-5)
