"""`tl.tsne`."""

import numpy as np
import pytest
from simulate import make_blobs
from sklearn.neighbors import NearestNeighbors

import mpssc


@pytest.mark.parametrize("sizes", [(60, 40, 25), (1000, 700, 400)])
def test_tsne_separates_clusters(sizes):
    adata = make_blobs(sizes)
    mpssc.tl.cluster(adata, 3)
    mpssc.tl.tsne(adata)
    neighbors = NearestNeighbors(n_neighbors=5).fit(adata.obsm["X_mpssc_tsne"]).kneighbors(return_distance=False)
    labels = adata.obs["label"].to_numpy()
    assert np.mean(labels[neighbors] == labels[:, None]) > 0.99
    mpssc.tl.cluster(adata, 2)
    assert "X_mpssc_tsne" not in adata.obsm
