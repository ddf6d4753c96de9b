"""The origin of Leiden's labels is what scanpy recorded, or it is unknown."""

import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from simulate import make_blobs, make_counts

import mpssc

pytestmark = pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|scipy)")

LEIDEN_OPTIONS = {"flavor": "igraph", "n_iterations": 2}


@pytest.fixture
def adata():
    adata = make_blobs((200, 150, 100, 80), n_dims=8, distance=4.5)
    sc.pp.neighbors(adata, use=A.obsm["X_pca"], transformer="sklearn")
    return adata


def get_rerun_method(adata, column):
    return mpssc.tl.stability(adata, column, n_resamples=2, copy=True).uns[f"{column}_stability"]["method"]


def read_report(adata, column, directory):
    mpssc.report(adata, directory / "report.html", groupby=column)
    return (directory / "report.html").read_text("utf-8")


@pytest.mark.parametrize("resolution", [0.5, 1])
def test_leiden_graph_is_identified_among_several(adata, resolution, tmp_path):
    del adata.uns["neighbors"]
    for n_neighbors in (10, 30):
        sc.pp.neighbors(adata, n_neighbors, use=A.obsm["X_pca"], transformer="sklearn", out=A.obsp[f"k{n_neighbors}"])
    for n_neighbors in (10, 30):
        sc.tl.leiden(adata, resolution, use=A.obsp[f"k{n_neighbors}"], **LEIDEN_OPTIONS)
        assert f"with {n_neighbors} neighbours" in get_rerun_method(adata, "leiden")
    assert "graph of 30 neighbours" in read_report(adata, "leiden", tmp_path)


def test_leiden_on_mpssc_graph_has_unknown_origin(adata):
    mpssc.tl.cluster(adata)
    sc.tl.leiden(adata, use=A.obsp["mpssc_connectivities"], **LEIDEN_OPTIONS)
    assert get_rerun_method(adata, "leiden").startswith("mpssc.tl.cluster")


@pytest.mark.parametrize("case", ["union", "random after deletion"])
def test_report_claims_only_recorded_origin(adata, case, tmp_path):
    sc.tl.leiden(adata, **LEIDEN_OPTIONS)
    adata.obs["other"] = (adata.obs["leiden"].astype(int) // 2).astype(str)
    if case != "union":
        adata.obs["other"] = np.random.default_rng(0).integers(3, size=adata.n_obs)
        del adata.obs["leiden"]
    text = read_report(adata, "other", tmp_path)
    assert "origin was not recorded" in text
    assert "Leiden" not in text


@pytest.mark.parametrize("seed", range(3))
def test_subclustering_keeps_stability_of_other_clusters(adata, seed):
    sc.tl.leiden(adata, 1.2, rng=seed, **LEIDEN_OPTIONS)
    sc.tl.leiden(adata, 0.3 + seed, restrict_to=("leiden", ["0"]), **LEIDEN_OPTIONS)
    scores = []
    for column in ("leiden", "leiden_R"):
        mpssc.tl.stability(adata, column, n_resamples=8)
        scores.append(mpssc.get.summary(adata, key=f"{column}_stability")["stability"])
    untouched = scores[0].drop("0")
    assert untouched.min() < 0.9
    np.testing.assert_allclose(scores[1][untouched.index], untouched)


def test_spatial_graph_is_no_integration(adata):
    adata.obsm["spatial"] = np.random.default_rng(0).random((adata.n_obs, 2))
    sc.pp.neighbors(adata, use=A.obsm["spatial"], transformer="sklearn", out=A.obsp["tissue"])
    assert mpssc.tl.cluster(adata, copy=True).uns["mpssc"]["params"]["use_rep"] == "X_pca"


def test_gene_subset_after_pca_keeps_representation():
    adata = make_counts((100, 80, 60), n_genes=300, background=2)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, 10)
    sc.pp.neighbors(adata, transformer="sklearn")
    sc.tl.leiden(adata, 0.3, **LEIDEN_OPTIONS)
    subset = adata[:, ::9].copy()
    assert mpssc.tl.cluster(subset, copy=True).uns["mpssc"]["params"]["use_rep"] == "X_pca"
    assert "in X_pca" in get_rerun_method(subset, "leiden")


def test_graph_with_scalars_stored_as_arrays():
    adata = sc.datasets.pbmc68k_reduced()
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    adata.uns["neighbors"]["params"] = {"n_neighbors": np.array([10]), "method": np.array(["umap"], object)}
    mpssc.tl.stability(adata, "leiden", n_resamples=2)
    assert "with 10 neighbours" in adata.uns["leiden_stability"]["method"]
