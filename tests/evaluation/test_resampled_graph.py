"""The neighbor graph of a resample."""

import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from simulate import make_blobs
from sklearn.neighbors import NearestNeighbors

from mpssc._evaluation.resampled_graph import ResampledGraph
from mpssc._numerics.chunked import ChunkedMatrix

pytestmark = pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|scipy)")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_resampled_graph_matches_scanpy(metric):
    adata = make_blobs((150, 100), distance=4)
    sample_rows = np.flatnonzero(np.arange(250) % 5)
    graph = ResampledGraph.from_matrix(ChunkedMatrix(adata.obsm["X_pca"]), metric, 12, 0.8)
    actual = graph.compute_connectivities(sample_rows)
    subset = adata[sample_rows].copy()
    sc.pp.neighbors(subset, 12, use=A.obsm["X_pca"], metric=metric)
    np.testing.assert_allclose(actual.toarray(), subset.obsp["connectivities"].toarray(), atol=2e-3)


def test_inverted_list_search_recall(monkeypatch):
    monkeypatch.setattr("mpssc._evaluation.resampled_graph._MAX_EXACT_CELLS", 0)
    monkeypatch.setattr("mpssc._evaluation.resampled_graph._MIN_SEARCHED_CELLS", 2500)
    points = make_blobs([1500] * 4, n_dims=8).obsm["X_pca"].astype(np.float32)
    actual = ResampledGraph.from_matrix(ChunkedMatrix(points), "euclidean", 10, 1).indices[:, :10]
    expected = NearestNeighbors(n_neighbors=10).fit(points).kneighbors(points)[1]
    assert np.mean(np.sort(actual) == np.sort(expected)) > 0.97
