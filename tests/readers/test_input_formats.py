"""Every storage format of the same data gives the same result."""

import random
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata.acc import A
from helpers import compute_ari, count_strip_colors, hash_adata
from scipy import sparse
from simulate import make_blobs, make_counts
from threadpoolctl import threadpool_info

import mpssc

TOOLS = {
    "cluster": lambda adata, **options: mpssc.tl.cluster(adata, 3, key_added="out", **options),
    "paper": lambda adata, **options: mpssc.tl.cluster(adata, 3, preset="paper", key_added="out", **options),
    "consensus": lambda adata, **options: mpssc.tl.consensus(
        adata, 3, n_resamples=5, n_null=0, key_added="out", **options
    ),
    "nmf": lambda adata, use_rep=None, **options: mpssc.tl.nmf(adata, 3, n_runs=3, key_added="out", **options),
}
parametrize_tools = pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
parametrize_distance_tools = pytest.mark.parametrize("tool", list(TOOLS.values())[:3], ids=list(TOOLS)[:3])


def to_int64_csr(values):
    values = sparse.csr_matrix(values)
    values.indices = values.indices.astype(np.int64)
    values.indptr = values.indptr.astype(np.int64)
    return values


def to_duplicate_entry_csr(values):
    """Store every value as two entries, which CSR interprets as their sum."""
    values = sparse.csr_matrix(values)
    entries = np.column_stack([values.data - 1, np.ones_like(values.data)]).ravel()
    return sparse.csr_matrix((entries, values.indices.repeat(2), 2 * values.indptr), values.shape)


CONVERTERS = {
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_matrix,
    "csr_array": sparse.csr_array,
    "int64 indices": to_int64_csr,
    "split entries": to_duplicate_entry_csr,
    "float64": lambda values: values.astype(np.float64),
    "float16": lambda values: values.astype(np.float16),
    "uint8": lambda values: values.astype(np.uint8),
    "sparse int": lambda values: sparse.csr_matrix(values.astype(np.int32)),
    "fortran": np.asfortranarray,
    "dask": lambda values: da.from_array(values, chunks=(50, 70)),
    "sparse dask": lambda values: da.from_array(values, chunks=(50, -1)).map_blocks(sparse.csr_matrix),
    "tiny": lambda values: values * np.float32(1e-8),
    "huge": lambda values: values * np.float32(1e8),
}


@pytest.mark.filterwarnings("ignore:::(zarr|anndata|xarray|dask)", "ignore:.*([Zz]arr|experimental)")
def test_cluster_lazy_anndata(tmp_path):
    adata = make_counts(n_genes=90)
    adata.X = np.log1p(adata.X)
    adata.var["highly_variable"] = np.arange(90) < 60
    adata.write_h5ad(tmp_path / "cells.h5ad")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
    for _ in range(2):
        mpssc.tl.cluster(lazy)
    assert np.asarray(lazy.obs["mpssc"]).tolist() == adata.obs["label"].tolist()
    mpssc.tl.cluster(lazy, 2, restrict_to=("label", ["0", "1"]))
    ax = mpssc.pl.blocks(lazy, annotations="label", show=False)
    assert ax.images[0].get_array().shape == (125, 125)
    assert count_strip_colors(ax, "label") == 3


def make_overlapping_counts():
    """Return clusters that overlap enough for a lossy conversion to change labels."""
    return make_counts(n_genes=120, background=3.6)


def compute_labels(tool, adata, **options):
    tool(adata, **{"use_rep": "X", **options})
    return adata.obs["out"].tolist()


@pytest.mark.slow
@parametrize_tools
@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_x_formats(tool, convert):
    adata = make_overlapping_counts()
    converted = ad.AnnData(convert(adata.X), adata.obs.copy())
    assert compute_labels(tool, converted) == compute_labels(tool, adata)


@parametrize_tools
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_backed_file(tool, convert, tmp_path):
    adata = make_overlapping_counts()
    ad.AnnData(convert(adata.X), adata.obs.copy()).write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert tool(backed[:], use_rep="X", copy=True).obs["out"].tolist() == compute_labels(tool, adata)
    assert compute_labels(tool, backed) == compute_labels(tool, adata)
    assert backed.isbacked
    backed.file.close()


@parametrize_distance_tools
@pytest.mark.parametrize("input_format", ["frame", "shifted", "reversed columns", "memory map"])
def test_obsm_formats(tool, input_format, tmp_path):
    adata = make_blobs(distance=5)
    points = adata.obsm["X_pca"].astype(np.float32)
    np.save(tmp_path / "points.npy", points)
    adata.obsm["other"] = {
        "frame": pd.DataFrame(points, adata.obs_names),
        "shifted": points.astype(float) + 1e4,
        "reversed columns": points[:, ::-1],
        "memory map": np.load(tmp_path / "points.npy", mmap_mode="r"),
    }[input_format]
    assert compute_labels(tool, adata, use_rep="other") == compute_labels(tool, adata, use_rep="X_pca")


@parametrize_tools
def test_sparse_input_is_not_densified(tool, monkeypatch):
    adata = make_counts((300, 200, 100), n_genes=5000, background=0.01)
    adata.X = sparse.csr_array(adata.X * (np.random.default_rng(0).random(adata.shape) < 0.1))
    sizes = []
    for sparse_type in (sparse.csr_array, sparse.csc_array):

        def record_size(self, toarray=sparse_type.toarray):
            sizes.append(np.prod(self.shape))
            return toarray(self)

        monkeypatch.setattr(sparse_type, "toarray", record_size)
    tool(adata, use_rep="X")
    assert max(sizes, default=0) < np.prod(adata.shape) / 2
    assert compute_ari(adata, "out") > 0.95


def test_lazy_input_is_read_in_blocks(monkeypatch):
    monkeypatch.setattr("mpssc._numerics.chunked._ENTRIES_PER_BLOCK", 1000)
    adata = make_blobs((2500, 1500, 1000))
    read_sizes = []

    class RecordingArray(np.ndarray):
        def __getitem__(self, index):
            block = np.asarray(self)[index]
            read_sizes.append(len(block))
            return block

    adata.obsm["X_pca"] = adata.obsm["X_pca"].view(RecordingArray)
    mpssc.tl.cluster(adata, 3)
    assert 0 < max(read_sizes) < adata.n_obs / 2
    assert compute_ari(adata, "mpssc") == 1


@parametrize_tools
def test_view_parent_is_unchanged(tool):
    parent = make_counts()
    tool(parent, use_rep="X")
    before = hash_adata(parent)
    view = parent[::2]
    assert len(compute_labels(tool, view)) == 63
    assert hash_adata(parent) == before


@parametrize_tools
def test_layer_mask_var_and_copy(tool):
    adata = make_counts()
    adata.layers["good"] = adata.X.copy()
    adata.var["markers"] = np.arange(45) < 30
    adata.layers["good"][:, 30:] = 50 * np.random.default_rng(0).random((125, 15))
    adata.X = np.ones_like(adata.X)
    before = hash_adata(adata)
    assert compute_ari(tool(adata, layer="good", mask_var="markers", copy=True), "out") == 1
    assert hash_adata(adata) == before


@parametrize_distance_tools
def test_neighbors_representation_is_used(tool):
    adata = make_blobs()
    adata.obsm["X_harmony"] = np.c_[adata.obsm["X_pca"], 99 * (np.arange(125) % 2)]
    adata.obsm["X_pca"] = np.random.default_rng(0).normal(size=(125, 20))
    sc.pp.neighbors(adata, use=A.obsm["X_harmony"], n_pcs=20, method="gauss")
    tool(adata)
    assert compute_ari(adata, "out") == 1
    assert (adata.uns["out"]["params"]["use_rep"], adata.uns["out"]["params"]["n_pcs"]) == ("X_harmony", 20)


@parametrize_distance_tools
def test_x_is_reduced_without_representation(tool):
    adata = make_counts(n_genes=200)
    adata.X = np.log1p(adata.X)
    tool(adata)
    assert compute_ari(adata, "out") == 1
    assert "X_pca" not in adata.obsm


@parametrize_tools
def test_result_is_independent_of_threads(tool):
    def get_global_state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return numpy_state, random.getstate(), [pool["num_threads"] for pool in threadpool_info()]

    expected = compute_labels(tool, make_overlapping_counts(), n_jobs=1)
    before = get_global_state()
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda n_jobs: compute_labels(tool, make_overlapping_counts(), n_jobs=n_jobs), (2, 3, None))
        assert list(results) == [expected] * 3
    assert get_global_state() == before
