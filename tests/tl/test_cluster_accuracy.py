"""The default `tl.cluster` on data with known labels."""

import anndata as ad
import numpy as np
import pytest
from benchmarks.atlas import make_atlas
from benchmarks.scores import compute_lost_type_fraction, compute_type_f1
from helpers import compute_ari
from scanpy.datasets import pbmc68k_reduced
from simulate import make_adata, make_blobs, make_two_blobs
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import mpssc


def run_cluster(adata, *args, **options):
    mpssc.tl.cluster(adata, *args, store_graph=False, **options)
    return adata


@pytest.mark.parametrize(("n_cells", "distance"), [(2000, 3.5), (10_000, 3.5), (10_000, 4), (40_000, 3.5)])
@pytest.mark.parametrize("n_clusters", [None, 2])
def test_cluster_two_overlapping_groups(n_cells, distance, n_clusters):
    adata = run_cluster(make_two_blobs(n_cells, n_cells // 2, distance), n_clusters)
    kmeans_labels = KMeans(2, n_init=3, random_state=0).fit_predict(adata.obsm["X_pca"])
    assert adata.obs["mpssc"].nunique() == 2
    assert compute_ari(adata, "mpssc") > adjusted_rand_score(adata.obs["label"], kmeans_labels) - 0.025


def test_cluster_many_small_types():
    assert compute_ari(run_cluster(make_blobs([20] * 30, n_dims=30, distance=25)), "mpssc") == 1


@pytest.mark.slow
def test_cluster_hundred_types_large_input():
    adata = run_cluster(make_atlas(300_000, n_types=100))
    assert compute_ari(adata, "mpssc") > 0.95
    assert compute_lost_type_fraction(adata.obs["label"], adata.obs["mpssc"]) < 0.08


@pytest.mark.parametrize("size", [50, 200, 1000])
def test_cluster_eight_collinear_groups(size):
    labels = np.repeat(np.arange(8), size)
    points = np.random.default_rng(0).normal(size=(len(labels), 30)) + np.outer(10 * labels, np.eye(30)[0])
    assert compute_ari(run_cluster(make_adata(points, labels)), "mpssc") > 0.99


@pytest.mark.parametrize("seed", range(5))
def test_cluster_random_collinear_groups(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(rng.integers(4, 9)), 300)
    points = rng.normal(size=(len(labels), 40)) + np.outer(9 * labels, np.eye(40)[0])
    assert compute_ari(run_cluster(make_adata(points, labels)), "mpssc") > 0.99


@pytest.mark.parametrize("seed", range(6))
def test_cluster_twelve_cells(seed):
    assert compute_ari(run_cluster(make_blobs((5, 4, 3), n_dims=5 + 9 * seed, distance=25, seed=seed), 3), "mpssc") == 1


@pytest.mark.parametrize(("n_cells", "n_rare", "distance"), [(5000, 150, 5), (20_000, 100, 7), (200_000, 60, 12)])
def test_cluster_rare_group(n_cells, n_rare, distance):
    adata = run_cluster(make_two_blobs(n_cells, n_rare, distance))
    assert adata.obs["mpssc"].nunique() == 2
    assert compute_type_f1(adata.obs["label"], adata.obs["mpssc"]) > 0.95


@pytest.mark.parametrize("n_outliers", [3, 20])
def test_cluster_scaled_outliers(n_outliers):
    adata = make_blobs([300] * 3, n_dims=30, distance=8)
    is_outlier = np.random.default_rng(0).permutation(900) < n_outliers
    adata.obsm["X_pca"][is_outlier] *= 100
    assert compute_ari(run_cluster(adata)[~is_outlier], "mpssc") > 0.99


def test_cluster_outlier_in_high_dimensions():
    adata = make_blobs((30, 25, 15, 10), n_dims=900, distance=25)
    points = adata.obsm["X_pca"]
    points[0] += 30 * np.median(np.linalg.norm(points, axis=1)) * np.eye(900)[5]
    assert compute_ari(run_cluster(adata)[1:], "mpssc") == 1


@pytest.mark.parametrize("n_copies", [2, 12])
def test_cluster_duplicates_add_no_distinct_split(n_copies):
    base = make_blobs((300, 200, 100), n_dims=40, distance=8)
    rows = np.tile(np.arange(600), n_copies)
    adata = run_cluster(make_adata(base.obsm["X_pca"][rows], base.obs["label"].to_numpy()[rows]))
    assert compute_ari(adata, "mpssc") > 0.99
    assert (mpssc.get.tree(adata)["verdict"] == "distinct").sum() == 2


def test_cluster_distant_small_groups():
    labels = np.repeat(np.arange(3), [900, 15, 15])
    adata = make_adata(np.random.default_rng(0).normal(size=(930, 3)) + np.outer(labels, [200, 0, 0]), labels)
    assert compute_ari(run_cluster(adata), "mpssc") == 1


@pytest.mark.parametrize("sizes", [(80, 60), (200, 120, 80, 40, 20)])
def test_cluster_matches_consensus_on_separated_groups(sizes):
    adata = run_cluster(make_blobs(sizes, distance=9))
    mpssc.tl.consensus(adata, range(2, 8), n_resamples=12, n_null=0)
    assert adata.obs["consensus"].tolist() == adata.obs["mpssc"].tolist()
    assert adata.uns["consensus"]["n_clusters"] == len(sizes)


def test_cluster_pbmc68k_types():
    adata = run_cluster(pbmc68k_reduced(), use_rep="X_pca")
    assert compute_lost_type_fraction(adata.obs["bulk_labels"], adata.obs["mpssc"]) < 0.35
    assert compute_type_f1(adata.obs["bulk_labels"], adata.obs["mpssc"]) > 0.62


def test_cluster_stable_across_seeds_and_subsets():
    adata = run_cluster(make_atlas(6000, n_types=10, n_dims=15, seed=5))
    for seed in (1, 2):
        subset = run_cluster(adata[np.random.default_rng(seed).random(6000) < 0.8].copy(), random_state=seed)
        full_labels = adata.obs["mpssc"][subset.obs_names]
        assert adjusted_rand_score(full_labels, subset.obs["mpssc"]) > 0.9
        # A split whose score is at the threshold may move to the next level, but must not vanish.
        assert compute_type_f1(full_labels, subset.obs["mpssc"], subset.obs["mpssc_fine"]) > 0.95


def test_cluster_above_max_tree_cells(monkeypatch):
    monkeypatch.setattr("mpssc._model.fit.MAX_TREE_CELLS", 1500)
    adata = make_blobs((3000, 1800, 1000, 200))
    adata.obsm["X_pca"][1:50] = adata.obsm["X_pca"][0]
    mpssc.tl.cluster(adata)
    assert compute_ari(adata, "mpssc") == 1
    assert np.ptp(adata.obsm["mpssc_leaf"][:50]) == 0
    assert adata.obs["mpssc_confidence"].mean() > 0.95
    np.testing.assert_allclose(adata.obsm["X_mpssc"].T @ adata.obsm["X_mpssc"], np.eye(4), atol=1e-3)


def test_cluster_above_max_tree_cells_rebuilds_factor(monkeypatch, tmp_path):
    monkeypatch.setattr("mpssc._model.fit.MAX_TREE_CELLS", 1500)
    with_graph = mpssc.tl.cluster(make_blobs((3000, 1800, 1000, 200)), copy=True)
    adata = make_blobs((3000, 1800, 1000, 200))
    mpssc.tl.cluster(adata, store_graph=False)
    adata.write_h5ad(tmp_path / "lean.h5ad")
    without_graph = ad.read_h5ad(tmp_path / "lean.h5ad")
    assert "mpssc_factor" not in without_graph.obsm
    assert without_graph.obs["mpssc"].equals(with_graph.obs["mpssc"])
    factor = with_graph.obsm["mpssc_factor"][::-60]
    np.testing.assert_allclose(mpssc.get.target_matrix(without_graph[::-60].copy()), factor @ factor.T, atol=1e-7)
