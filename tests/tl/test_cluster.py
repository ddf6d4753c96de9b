"""`tl.cluster`: its configurations and outputs."""

import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from benchmarks.atlas import make_atlas
from helpers import compute_ari, is_same_partition
from scipy import sparse
from simulate import make_adata, make_blobs
from sklearn.metrics import roc_auc_score, silhouette_score
from sklearn.neighbors import NearestNeighbors

import mpssc


@pytest.fixture(scope="module")
def large_adata():
    """Return a result on more than 20,000 cells, where the kernels are fitted on a sample."""
    adata = make_atlas(24_000, n_types=12, seed=11)
    mpssc.tl.cluster(adata)
    return adata


@pytest.mark.parametrize("n_clusters", [3, None, range(2, 7)], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernels": "dense"},
        {"n_anchors": 40},
        {"fusion": 1e-4},
        {"rounding": "kmeans"},
        {"metric": ["euclidean", "cosine"]},
        {"preset": "paper"},
        {"preset": "paper", "kernels": "anchor"},
        {"preset": "paper", "normalization": "symmetric"},
        {"variant": "pssc"},
        {"variant": "ssc"},
        {"variant": "sc"},
    ],
    ids=str,
)
def test_cluster_configurations(options, n_clusters):
    adata = make_blobs()
    assert mpssc.tl.cluster(adata, n_clusters, **options) is None
    assert adata.obs["mpssc"].tolist() == adata.obs["label"].tolist()
    assert adata.uns["mpssc"]["n_clusters"] == 3


def test_cluster_paper_circle_simulation():
    datasets = [
        mpssc.tl.cluster(mpssc.datasets.circle(random_state=seed), 5, preset="paper", use_rep="X", copy=True)
        for seed in range(4)
    ]
    # The paper reports a mean of 0.855 over 50 draws.
    assert np.mean([mpssc.metrics.compare(adata.obs["label"], adata.obs["mpssc"])["nmi"] for adata in datasets]) > 0.79


def test_cluster_eigengap_selection():
    adata = make_blobs((30, 30, 30), distance=40)
    mpssc.tl.cluster(adata, range(1, 5), preset="paper", selection="eigengap")
    assert adata.uns["mpssc"]["summary"]["eigengap"].idxmax() == adata.obs["mpssc"].nunique() == 3


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_cluster_row_order_invariance(preset):
    adata = make_blobs(distance=5)
    order = np.random.default_rng(1).permutation(adata.n_obs)
    first, second = (mpssc.tl.cluster(ordered, 3, preset=preset, copy=True) for ordered in (adata, adata[order]))
    assert is_same_partition(first.obs["mpssc"].to_numpy()[order], second.obs["mpssc"])
    np.testing.assert_allclose(first[order].obsp["mpssc_P"], second.obsp["mpssc_P"], atol=1e-4)


@pytest.mark.parametrize("n_cells", [300, 1500])
@pytest.mark.parametrize("kind", ["round", "elongated", "heavy tails"])
def test_cluster_noise(kind, n_cells):
    rng = np.random.default_rng(3)
    points = rng.standard_t(6, (n_cells, 30)) if kind == "heavy tails" else rng.normal(size=(n_cells, 30))
    adata = make_adata(points / np.arange(1, 31) if kind == "elongated" else points)
    mpssc.tl.cluster(adata)
    assert adata.obs["mpssc"].cat.categories.tolist() == ["0"]
    assert len(mpssc.pl.selection(adata, show=False).lines[0].get_xdata()) > 5


def test_cluster_warns_at_max_n_clusters():
    with pytest.warns(UserWarning, match="wider range"):
        mpssc.tl.cluster(make_blobs([40] * 6), range(2, 5))


def test_cluster_confidence_predicts_errors():
    adata = make_blobs((300, 300, 300), distance=4.5)
    mpssc.tl.cluster(adata, 3)
    majority = adata.obs.groupby("mpssc", observed=True)["label"].transform(lambda labels: labels.mode()[0])
    assert roc_auc_score(majority.astype(str) == adata.obs["label"].astype(str), adata.obs["mpssc_confidence"]) > 0.85


def test_cluster_restrict_to():
    adata = make_blobs((60, 50, 40, 30))
    adata.obs["coarse"] = adata.obs["label"].map({"0": "T", "1": "B", "2": "B", "3": "NK"}).astype("category")
    mpssc.tl.cluster(adata, restrict_to=("coarse", ["B"]))
    assert adata.obs["mpssc_R"].value_counts().to_dict() == {"T": 60, "B,0": 50, "B,1": 40, "NK": 30}
    assert adata.obs["mpssc_R_confidence"].isna().sum() == 90
    np.testing.assert_allclose(mpssc.get.kernel(adata, key="mpssc_R").sum(axis=0), np.ones(90), atol=1e-5)
    assert mpssc.pl.blocks(adata, key="mpssc_R", show=False).images[0].get_array().shape == (90, 90)
    with pytest.raises(ValueError, match="`restrict_to` excluded 1 of them"):
        mpssc.get.kernel(adata, cells=["c0"], key="mpssc_R")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|scipy)")
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_cluster_graph_in_scanpy(preset):
    adata = make_blobs(distance=6.5)
    mpssc.tl.cluster(adata, 3, preset=preset)
    graph = {"use": A.obsp["mpssc_connectivities"]}
    sc.tl.leiden(adata, resolution=0.3, flavor="igraph", n_iterations=2, directed=False, **graph)
    sc.tl.umap(adata, **graph)
    sc.tl.diffmap(adata, **graph)
    sc.tl.paga(adata, "mpssc", **graph)
    assert compute_ari(adata, "leiden") > 0.9
    assert silhouette_score(adata.obsm["X_umap"], adata.obs["label"]) > 0.5
    assert silhouette_score(adata.obsm["X_diffmap"][:, 1:3], adata.obs["label"]) > 0.5
    assert adata.uns["paga"]["connectivities"].shape == (3, 3)


def test_cluster_large_input_rare_types(large_adata):
    assert large_adata.uns["mpssc"]["n_clusters"] == 12
    assert compute_ari(large_adata, "mpssc") > 0.98
    rank = large_adata.uns["mpssc"]["params"]["rank"]
    np.testing.assert_allclose(large_adata.obsm["X_mpssc"].T @ large_adata.obsm["X_mpssc"], np.eye(12), atol=1e-3)
    assert np.square(large_adata.obsm["mpssc_factor"], dtype=float).sum() == pytest.approx(rank, rel=1e-3)


def test_cluster_sparse_obsp_matches_getters(large_adata):
    cells = np.flatnonzero(large_adata.obs["mpssc"] == "8")
    for name, getter in (("affinities", mpssc.get.kernel), ("P", mpssc.get.target_matrix)):
        stored = large_adata.obsp[f"mpssc_{name}"]
        assert sparse.issparse(stored)
        assert (stored != stored.T).nnz < 1e-3 * stored.nnz or abs(stored - stored.T).max() < 1e-6
        pairs = stored[cells][:, cells].tocoo()
        block = getter(large_adata, cells=cells)
        assert pairs.nnz > 10 * len(cells)
        np.testing.assert_allclose(pairs.data, block[pairs.row, pairs.col], rtol=1e-4, atol=1e-7)
        np.testing.assert_allclose(getter(large_adata[cells[::-1]]), block[::-1, ::-1], rtol=1e-4, atol=1e-7)


def test_cluster_approximate_graph_distances(large_adata):
    graph = large_adata.obsp["mpssc_distances"]
    points = large_adata.obsm["X_pca"]
    distances = np.linalg.norm(points[:200, None] - points[graph.indices.reshape(-1, 14)[:200]], axis=2)
    exact_distances = NearestNeighbors(n_neighbors=15).fit(points).kneighbors(points[:200])[0][:, 1:]
    assert distances.mean() < 1.06 * exact_distances.mean()
    assert graph.diagonal().sum() == 0


def test_cluster_store_graph_false(large_adata):
    without_graph = mpssc.tl.cluster(large_adata, store_graph=False, n_jobs=1, copy=True)
    assert not without_graph.obsp
    assert "mpssc_neighbors" not in without_graph.uns
    assert without_graph.obs["mpssc"].equals(large_adata.obs["mpssc"])
    with pytest.raises(ValueError, match="store_graph"):
        mpssc.tl.tsne(without_graph)


def test_cluster_store_kernels():
    adata = make_blobs()
    mpssc.tl.cluster(adata, 3, store_kernels=True)
    np.testing.assert_array_equal(adata.obsp["mpssc_kernel_3"], mpssc.get.kernel(adata, 3))


def test_cluster_warns_without_convergence():
    adata = make_blobs(distance=5)
    with pytest.warns(UserWarning, match="stopped early"):
        mpssc.tl.cluster(adata, 3, max_iter=2, tol=1e-7)
    assert not adata.uns["mpssc"]["convergence"]["converged"].any()
