"""Principal and isometric coordinates, and row metrics."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from simulate import draw_normal
from sklearn.decomposition import PCA

from mpssc._numerics.chunked import ChunkedMatrix
from mpssc._preprocessing.projection import compute_isometric_coordinates, compute_principal_coordinates
from mpssc._preprocessing.row_metrics import standardize_rows


@pytest.mark.parametrize("shape", [(200, 30), (90, 300), (400, 150), (1100, 1300)])
def test_principal_coordinates_match_sklearn(shape):
    signal = draw_normal(0, shape[0], 5) * [30, 20, 14, 9, 6] @ draw_normal(1, 5, shape[1])
    values = signal + draw_normal(2, *shape) + 100
    actual = compute_principal_coordinates(ChunkedMatrix(values))
    expected = PCA(5, random_state=0).fit_transform(values)
    np.testing.assert_allclose(
        np.abs(actual[:, :5]) / actual[:, 0].std(), np.abs(expected) / expected[:, 0].std(), atol=1e-4
    )
    for converted in (sparse.csr_array(values), values[:, ::-1], values * 1e-8, values * 1e8, values + 1e4):
        np.testing.assert_allclose(
            pdist(compute_principal_coordinates(ChunkedMatrix(converted))), pdist(actual), atol=1e-3
        )


@pytest.mark.parametrize("shape", [(40, 7), (20, 3000)])
def test_isometric_coordinates_preserve_distances(shape):
    values = draw_normal(0, *shape).clip(0)
    np.testing.assert_allclose(pdist(compute_isometric_coordinates(sparse.csr_array(values))), pdist(values), rtol=1e-8)


@pytest.mark.parametrize(("metric", "scipy_metric"), [("pearson", "correlation"), ("cosine", "cosine")])
def test_standardize_rows_matches_metric(metric, scipy_metric):
    values = draw_normal(0, 20, 15) + 1
    np.testing.assert_allclose(pdist(standardize_rows(values, metric), "sqeuclidean") / 2, pdist(values, scipy_metric))
