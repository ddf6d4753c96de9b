"""Inputs with duplicates, outliers, few cells or disconnected groups."""

import numpy as np
import pytest
from helpers import compute_ari, is_same_partition
from scipy import sparse
from simulate import make_adata, make_blobs, make_counts
from sklearn.datasets import make_circles

import mpssc

DISTANCE_TOOLS = {
    "cluster": lambda adata, n_clusters: mpssc.tl.cluster(adata, n_clusters, key_added="out"),
    "paper": lambda adata, n_clusters: mpssc.tl.cluster(adata, n_clusters, preset="paper", key_added="out"),
    "consensus": lambda adata, n_clusters: mpssc.tl.consensus(
        adata, n_clusters, n_resamples=30, n_null=0, key_added="out"
    ),
}
parametrize_distance_tools = pytest.mark.parametrize("tool", DISTANCE_TOOLS.values(), ids=DISTANCE_TOOLS)


def has_finite_outputs(adata):
    arrays = [*adata.obsm.values(), *adata.obsp.values(), adata.obs.select_dtypes("number").to_numpy()]
    return all(np.isfinite(array.data if sparse.issparse(array) else array).all() for array in arrays)


@parametrize_distance_tools
@pytest.mark.parametrize("n_copies", [3, 50])
def test_duplicate_rows_get_one_label(tool, n_copies):
    base = make_blobs()
    rows = np.r_[np.arange(125), np.repeat([0, 70], n_copies)]
    adata = make_adata(base.obsm["X_pca"][rows], base.obs["label"].to_numpy()[rows])
    tool(adata, 3)
    assert has_finite_outputs(adata)
    assert adata.obs.groupby(rows)["out"].nunique().max() == 1
    assert compute_ari(adata, "out") == 1


@parametrize_distance_tools
def test_all_rows_duplicated(tool):
    labels = np.repeat(np.arange(3), 40)
    adata = make_adata(np.eye(3)[labels], labels)
    tool(adata, 3)
    assert has_finite_outputs(adata)
    assert compute_ari(adata, "out") == 1
    with pytest.raises(ValueError, match="distinct cells"):
        tool(adata, 4)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_cluster_identical_cells(preset):
    adata = make_adata(np.ones((30, 4)))
    mpssc.tl.cluster(adata, preset=preset)
    assert adata.obs["mpssc"].nunique() == 1
    assert has_finite_outputs(adata)


@parametrize_distance_tools
@pytest.mark.parametrize("sizes", [(3, 2), (7, 5), (17, 12)])
def test_fewer_cells_than_neighbors(tool, sizes):
    adata = make_blobs(sizes, distance=30)
    tool(adata, 2)
    assert compute_ari(adata, "out") == 1


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("n_cells", [2, 3, 5, 12])
def test_cluster_n_clusters_up_to_n_cells(n_cells, preset):
    adata = make_adata(np.random.default_rng(0).normal(size=(n_cells, 6)))
    for n_clusters in (1, 2, n_cells):
        mpssc.tl.cluster(adata, n_clusters, preset=preset)
        assert adata.obs["mpssc"].nunique() == adata.uns["mpssc"]["n_clusters"] == n_clusters
    mpssc.tl.cluster(adata, preset=preset)
    assert has_finite_outputs(adata)


@parametrize_distance_tools
@pytest.mark.parametrize("n_clusters", [2, 4])
def test_more_components_than_clusters(tool, n_clusters):
    adata = make_blobs([45] * 7, distance=500)
    tool(adata, n_clusters)
    assert has_finite_outputs(adata)
    assert adata.obs["out"].nunique() == n_clusters
    assert adata.obs.groupby("label", observed=True)["out"].nunique().max() == 1


@parametrize_distance_tools
@pytest.mark.parametrize("distance", [100, 1e6])
def test_single_outlier(tool, distance):
    adata = make_blobs()
    adata.obsm["X_pca"][0, 0] += distance
    tool(adata, 3)
    assert has_finite_outputs(adata)
    assert adata.obs[1:].groupby("label", observed=True)["out"].nunique().max() == 1


@pytest.mark.parametrize("n_dims", [1, 2, 6, 30])
@pytest.mark.parametrize("n_clusters", [5, None])
def test_cluster_collinear_groups(n_dims, n_clusters):
    labels = np.repeat(np.arange(5), 120)
    points = np.random.default_rng(0).normal(size=(600, n_dims))
    points[:, 0] += 10 * labels
    adata = make_adata(points, labels)
    mpssc.tl.cluster(adata, n_clusters)
    assert compute_ari(adata, "mpssc") > 0.98


@pytest.mark.parametrize("n_dims", [3, 6, 30])
@pytest.mark.parametrize("n_clusters", [3, None])
def test_cluster_dominant_group_is_not_split(n_dims, n_clusters):
    adata = make_blobs((1900, 60, 40), n_dims, distance=10)
    mpssc.tl.cluster(adata, n_clusters)
    assert compute_ari(adata, "mpssc") > 0.98


@pytest.mark.parametrize("sizes", [[120] * 4, (570, 30)])
def test_consensus_two_dimensions(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    adata = make_adata(np.random.default_rng(0).normal(size=(len(labels), 2)) + np.outer(labels, [10, 0]), labels)
    mpssc.tl.consensus(adata, range(2, 7), n_resamples=10, n_null=0)
    assert compute_ari(adata, "consensus") == 1


@pytest.mark.parametrize("tool", [mpssc.tl.consensus, mpssc.tl.nmf])
def test_single_cluster_requested(tool):
    adata = make_counts((20, 20))
    tool(adata, 1, key_added="out", **({"n_runs": 2} if tool is mpssc.tl.nmf else {"n_resamples": 9, "n_null": 0}))
    assert adata.obs["out"].tolist() == ["0"] * 40
    assert has_finite_outputs(adata)


def test_cluster_concentric_circles():
    adata = make_adata(*make_circles(800, noise=0.04, factor=0.5, random_state=0))
    mpssc.tl.cluster(adata, 2)
    assert compute_ari(adata, "mpssc") == 1


@pytest.mark.parametrize("n_clusters", [7, 40])
def test_cluster_n_clusters_above_microcluster_count(monkeypatch, n_clusters):
    monkeypatch.setattr("mpssc._tree.microclusters.choose_microcluster_count", lambda *_: 3)
    adata = make_blobs()
    mpssc.tl.cluster(adata, n_clusters)
    assert adata.obs["mpssc"].nunique() == n_clusters


def test_cluster_warns_at_fewer_clusters_than_requested(monkeypatch):
    monkeypatch.setattr("mpssc._tree.microclusters.choose_microcluster_count", lambda *_: 3)
    monkeypatch.setattr("mpssc._tree.builder.TreeBuilder._bisect_groups", lambda _, leaves, __: leaves)
    monkeypatch.setattr("mpssc._tree.search.MIN_CLUSTER_SIZE", 100)
    adata = make_blobs()
    with pytest.warns(UserWarning, match="could be separated"):
        mpssc.tl.cluster(adata, 5)
    assert adata.uns["mpssc"]["n_clusters"] == adata.obs["mpssc"].nunique() == 3


def test_consensus_binary_matrix_large_input():
    adata = make_blobs((1000, 600, 400), distance=40)
    mpssc.tl.consensus(adata, 3, method="hierarchical", n_resamples=15, n_null=0)
    assert set(np.unique(adata.obsp["consensus_k3"])) == {0, 1}
    assert compute_ari(adata, "consensus") == 1
    assert mpssc.pl.consensus_heatmap(adata, show=False).images[0].get_array().shape == (1000, 1000)


@pytest.mark.parametrize("solver", ["accelerated", "brunet"])
@pytest.mark.parametrize("n_types", [3, 6])
def test_nmf_zero_genes_and_exact_zeros(solver, n_types):
    adata = make_counts([20] * n_types, background=0)
    adata.X[:, :2] = 0
    mpssc.tl.nmf(adata, n_types, n_runs=8, solver=solver)
    assert has_finite_outputs(adata)
    assert not adata.varm[f"nmf_W_k{n_types}"][:2].any()
    assert np.isfinite(mpssc.get.summary(adata, key="nmf")).all(axis=None)
    assert is_same_partition(adata.obs["nmf"], adata.obs["label"])
