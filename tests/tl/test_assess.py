"""`tl.assess`: gaps between clusters and within them."""

import anndata as ad
import numpy as np
import pytest
from simulate import make_blobs, make_gapless
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

import mpssc


def assess_labels(adata, labels, **options):
    adata.obs["given"] = labels
    mpssc.tl.assess(adata, "given", **options)
    return adata.uns["given_assessment"]["summary"]


def test_assess_split_is_continuous_and_union_is_mixed(tmp_path):
    adata = make_blobs((600, 300, 200, 200, 40), distance=8)
    labels = adata.obs["label"].map({"0": "left", "1": "alone", "2": "A/B", "3": "A/B", "4": None}).astype(object)
    labels[(labels == "left") & (adata.obsm["X_pca"][:, 0] > adata.obsm["X_pca"][:600, 0].mean())] = "right"
    adata.obs["batch"] = np.where((labels == "alone") | (np.arange(1340) % 3 == 0), "x/1", "y")
    assess_labels(adata, labels, batch_key="batch")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    table = mpssc.get.summary(ad.read_h5ad(tmp_path / "cells.h5ad"), key="given_assessment")
    assert table["size"].to_dict() == labels.value_counts().to_dict()
    assert table["verdict"].to_dict() == {
        "A/B": "distinct",
        "alone": "distinct",
        "left": "continuous",
        "right": "continuous",
    }
    assert table.loc[["left", "right"], "nearest"].tolist() == ["right", "left"]
    assert table.index[table["is_mixed"]].tolist() == ["A/B"]
    assert table.index[table["is_one_batch"]].tolist() == ["alone"]


def test_assess_small_union_is_mixed():
    adata = make_blobs((15_000, 18, 18), distance=14)
    assert assess_labels(adata, adata.obs["label"] != "0")["is_mixed"].tolist() == [False, True]


def test_assess_rare_subgroup_is_mixed():
    adata = make_blobs((3000, 60, 500), distance=9)
    assert assess_labels(adata, adata.obs["label"] == "2")["is_mixed"].tolist() == [True, False]


@pytest.mark.parametrize("kind", ["round", "elongated", "radial tails", "sheet"])
@pytest.mark.parametrize(("n_cells", "n_dims"), [(150, 50), (3000, 2), (3000, 30)])
@pytest.mark.parametrize("n_clusters", [2, 7])
def test_assess_kmeans_on_noise_is_not_distinct(kind, n_cells, n_dims, n_clusters):
    adata = make_gapless(kind, n_cells, n_dims)
    table = assess_labels(adata, KMeans(n_clusters, n_init=2, random_state=0).fit_predict(adata.obsm["X_pca"]))
    assert "distinct" not in set(table["verdict"])
    assert not table["is_mixed"].any()


@pytest.mark.parametrize("n_dims", [2, 30])
def test_assess_ring_arcs_are_continuous(n_dims):
    adata = make_gapless("ring", 6000, n_dims)
    x, y = adata.obsm["X_pca"][:, :2].T
    assert assess_labels(adata, (np.arctan2(y, x) + np.pi) // (2 * np.pi / 3))["verdict"].tolist() == ["continuous"] * 3


def test_assess_counts_unlabeled_cells_in_valley():
    adata = make_gapless("round", 4000, 20)
    positions = adata.obsm["X_pca"][:, 0]
    table = assess_labels(adata, np.select([positions < -0.5, positions > 0.5], ["low", "high"], None))
    assert set(table["verdict"]) == {"continuous"}


def test_assess_tiny_cluster_keeps_neighbor_distinct():
    adata = make_blobs((900, 350), distance=10)
    labels = adata.obs["label"].astype(str).mask(np.arange(1250) >= 1244, "six")
    assert assess_labels(adata, labels)["verdict"].to_dict() == {"0": "distinct", "1": "distinct", "six": "undecided"}


def test_assess_single_cluster():
    row = assess_labels(make_blobs(), "all").loc["all"]
    assert row[["nearest", "verdict", "is_mixed"]].tolist() == ["", "undecided", True]


def test_assess_uses_input_of_source_result():
    adata = make_blobs()
    adata.obsm["custom"] = adata.obsm["X_pca"]
    adata.obsm["X_pca"] = np.random.default_rng(0).normal(size=(125, 20))
    mpssc.tl.cluster(adata, use_rep="custom")
    mpssc.tl.assess(adata, "mpssc")
    assert set(adata.uns["mpssc_assessment"]["summary"]["verdict"]) == {"distinct"}


@pytest.mark.parametrize("n_cells", [1, 7])
def test_assess_untested_cluster_is_unresolved(n_cells):
    adata = make_blobs((300, 200, n_cells), distance=100)
    table = assess_labels(adata, adata.obs["label"])
    assert table["call"].tolist() == ["population", "population", "unresolved"]


@pytest.mark.parametrize("seed", range(3))
def test_assess_stray_group_demotes_nothing(seed):
    adata = make_blobs((2000, 500), distance=10, seed=seed)
    scores = np.where(
        adata.obs["label"] == "0", adata.obsm["X_pca"] @ np.random.default_rng(seed).normal(size=20), -np.inf
    )
    table = assess_labels(adata, adata.obs["label"].astype(str).mask(scores >= np.sort(scores)[-22], "stray"))
    assert table.loc[["0", "1"], "call"].tolist() == ["population"] * 2
    assert table.loc["stray", "nearest"] == "0"
    assert table.loc["stray", "call"] != "population"


def test_assess_reports_separation_and_crossing():
    adata = make_blobs((700, 500), n_dims=5, distance=5)
    codes = adata.obs["label"].cat.codes.to_numpy()
    neighbor_indices = NearestNeighbors(n_neighbors=10).fit(adata.obsm["X_pca"]).kneighbors(return_distance=False)
    expected = np.bincount(codes, (codes[neighbor_indices] != codes[:, None]).mean(axis=1)) / np.bincount(codes)
    table = assess_labels(adata, adata.obs["label"])
    np.testing.assert_allclose(table["crossing"], expected, atol=0.002)
    np.testing.assert_allclose(table["separation"], 5, atol=0.2)
    assert table["valley"].between(0.03, 0.25).all()
