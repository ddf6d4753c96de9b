"""Invalid input raises an error and leaves the AnnData unchanged."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import hash_adata
from scipy import sparse
from simulate import make_blobs, make_counts

from mpssc.tl import cluster, consensus, nmf


def make_invalid_counts(row, value, convert=np.asarray):
    adata = make_counts()
    adata.X[row] = value
    adata.X = convert(adata.X)
    return adata


INVALID_VALUES = [
    *[
        (tool, make_counts, {"n_clusters": n_clusters}, "n_clusters")
        for tool in (cluster, consensus, nmf)
        for n_clusters in (0, [], 126, range(2, 10**12))
    ],
    *[
        case
        for tool in (cluster, consensus, nmf)
        for case in (
            (tool, ad.AnnData, {}, "at least 2 cells"),
            (tool, lambda: make_invalid_counts([4, 9], np.nan), {}, "2 cells have NaN.*'c4', 'c9'"),
            (tool, lambda: make_invalid_counts(7, np.inf, sparse.csr_matrix), {}, "1 cell has NaN or infinite.*'c7'"),
            (tool, make_counts, {"layer": "absent"}, "no layer 'absent'"),
            (tool, make_counts, {"mask_var": np.ones(3, bool)}, "mask_var"),
            (tool, make_counts, {"key_added": "label"}, r"obs\['label'\] exists"),
            (tool, make_counts, {"key_added": "a/b"}, "key_added"),
            (tool, make_counts, {"restrict_to": ("label", ["9"])}, "no cell has"),
            (tool, make_counts, {"random_state": -1}, "random_state"),
            (tool, make_counts, {"n_jobs": 0}, "n_jobs"),
        )
    ],
    *[
        case
        for tool in (cluster, consensus)
        for case in (
            (tool, lambda: make_invalid_counts(3, 2.0), {"metric": "pearson"}, "1 cell has no pearson.*'c3'"),
            (tool, lambda: make_invalid_counts(3, 0, sparse.csr_matrix), {"metric": "cosine"}, "no cosine.*'c3'"),
            (tool, make_blobs, {"use_rep": "X_scVI"}, "X_pca"),
            (tool, make_blobs, {"use_rep": "X"}, "no expression matrix"),
            (tool, make_blobs, {"use_rep": "X_pca", "layer": "counts"}, "select genes"),
            (tool, make_blobs, {"n_pcs": 21}, "only 20 columns"),
            (tool, make_blobs, {"metric": "manhattan"}, "metric"),
        )
    ],
    (cluster, lambda: make_blobs([15_000, 15_000]), {"kernels": "dense"}, r"57\.6 GB"),
    (cluster, make_blobs, {"preset": "fast"}, "preset"),
    (cluster, make_blobs, {"sparsity": -1}, "sparsity"),
    (cluster, make_blobs, {"normalization": "symmetric"}, "no effect with anchor"),
    (cluster, make_blobs, {"preset": "paper", "basis_size": 20}, "no effect with dense"),
    (cluster, make_blobs, {"preset": "paper", "n_anchors": 20}, "no effect with dense"),
    (cluster, make_blobs, {"variant": "pssc", "entropy": 1}, "no effect with fixed kernel weights"),
    (cluster, make_blobs, {"n_clusters": 3, "selection": "eigengap"}, "no effect with the single value"),
    (cluster, make_blobs, {"key_added": "pca"}, "X_pca"),
    (consensus, make_blobs, {"n_resamples": 1}, "several"),
    (consensus, make_blobs, {"dense_limit": 10**5}, "dense_limit"),
    (consensus, make_blobs, {"cell_fraction": 0.01}, "cell_fraction"),
    (consensus, make_blobs, {"cell_weights": np.arange(125) < 50}, "at least 100 positive"),
    (consensus, make_blobs, {"method": "louvain"}, "method"),
    (consensus, make_blobs, {"method": "kmeans", "linkage": "ward"}, "linkage"),
    (consensus, make_blobs, {"method_kwargs": {"sparsty": 1}}, "sparsty"),
    (nmf, make_counts, {"n_runs": 1}, "several"),
    (nmf, make_counts, {"use_raw": True}, "raw"),
    (nmf, lambda: make_invalid_counts([1, 2], 0), {}, "2 cells have only zeros.*'c1', 'c2'"),
    (nmf, lambda: make_invalid_counts(0, -1), {}, "negative.*layer="),
]


@pytest.mark.parametrize(("tool", "make_input", "options", "message"), INVALID_VALUES)
def test_invalid_value(tool, make_input, options, message):
    adata = make_input()
    before = hash_adata(adata)
    with pytest.raises(ValueError, match=message):
        tool(adata, **options)
    assert hash_adata(adata) == before


@pytest.mark.parametrize("tool", [cluster, consensus, nmf])
@pytest.mark.parametrize(
    ("parameter", "value"),
    [("n_clusters", 2.5), ("n_clusters", "3"), ("n_clusters", True), ("n_jobs", "all"), ("key_added", 1)],
)
def test_wrong_type(tool, parameter, value):
    adata = make_counts()
    before = hash_adata(adata)
    with pytest.raises(TypeError, match=parameter):
        tool(adata, **{parameter: value})
    assert hash_adata(adata) == before


def test_cluster_text_in_obsm():
    adata = make_blobs()
    adata.obsm["notes"] = pd.DataFrame({"note": "x"}, adata.obs_names)
    with pytest.raises(ValueError, match="numbers"):
        cluster(adata, use_rep="notes")
