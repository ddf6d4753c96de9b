"""`tl.consensus`."""

import random

import joblib
import numpy as np
import pytest
from anndata import AnnData
from helpers import compute_ari, is_same_partition, read_r_table
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform
from simulate import make_adata, make_blobs, make_counts
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_samples
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

import mpssc
from mpssc._consensus.methods import KMeansMethod
from mpssc._consensus.sampling import Sampler

FAST_OPTIONS = {"n_resamples": 12, "n_null": 0}


@pytest.mark.filterwarnings("ignore:The selected number")
@pytest.mark.parametrize("case", ["average_pearson", "complete_spearman", "ward_euclidean", "pam_euclidean"])
def test_consensus_matches_consensus_cluster_plus(case, monkeypatch):
    # The expected values come from fixtures/consensus_cluster_plus.R.
    def read_expected(name):
        return read_r_table("consensus_cluster_plus", f"{case}_{name}")

    draws = iter(read_expected("draws").astype(int) - 1)
    monkeypatch.setattr(Sampler, "draw_indices", lambda *_: np.sort(next(draws)))
    method, metric = case.split("_")
    options = {"method": "pam"} if method == "pam" else {"method": "hierarchical", "linkage": method}
    adata = AnnData(read_r_table("consensus_cluster_plus", "input"))
    mpssc.tl.consensus(adata, range(2, 6), metric=metric, n_resamples=40, n_null=0, n_jobs=1, **options)

    np.testing.assert_allclose(mpssc.get.summary(adata)[["area", "delta_area"]], read_expected("areas"), atol=1e-12)
    clusters = read_expected("cluster_consensus")
    items = read_expected("item_consensus")
    for n_clusters, matrix, labels in zip(
        range(2, 6), np.split(read_expected("matrices"), 4), read_expected("labels"), strict=True
    ):
        np.testing.assert_allclose(mpssc.get.consensus_matrix(adata, n_clusters), matrix, atol=1e-12)
        np.testing.assert_allclose(adata.obsp[f"consensus_k{n_clusters}"], matrix, atol=1e-7)
        codes = adata.obs[f"consensus_k{n_clusters}"].cat.codes.to_numpy()
        assert is_same_partition(codes, labels)
        code_by_r_label = codes[np.unique(labels, return_index=True)[1]]
        cluster_consensus = mpssc.get.cluster_consensus(adata, n_clusters)["consensus"].to_numpy()
        np.testing.assert_allclose(
            cluster_consensus[code_by_r_label], clusters[clusters[:, 0] == n_clusters, 2], atol=1e-12
        )
        _, cluster, item, value = items[items[:, 0] == n_clusters].T
        table = mpssc.get.item_consensus(adata, n_clusters).to_numpy()
        np.testing.assert_allclose(
            table[item.astype(int) - 1, code_by_r_label[cluster.astype(int) - 1]], value, atol=1e-12
        )


def test_consensus_statistics_match_definitions(analyzed_adata):
    matrix = mpssc.get.consensus_matrix(analyzed_adata, 5)
    row = mpssc.get.summary(analyzed_adata).loc[5]
    pairs = squareform(matrix, checks=False)
    assert row["pac"] == pytest.approx(np.mean((pairs > 0.1) & (pairs <= 0.9)))
    assert row["dispersion"] == pytest.approx(np.mean(4 * (matrix - 0.5) ** 2))
    assert row["cophenetic"] == pytest.approx(cophenet(linkage(1 - pairs, "average"), 1 - pairs)[0], abs=1e-3)
    mpssc.tl.select(analyzed_adata, 5, key="consensus")
    silhouettes = silhouette_samples(1 - matrix, analyzed_adata.obs["consensus"], metric="precomputed")
    np.testing.assert_allclose(analyzed_adata.obs["consensus_silhouette"], silhouettes, atol=1e-6)
    runs = analyzed_adata.obsm["consensus_runs_k5"].T
    labels = analyzed_adata.obs["consensus"].to_numpy()
    assert row["stability"] == pytest.approx(
        np.mean([adjusted_rand_score(labels[run >= 0], run[run >= 0]) for run in runs])
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method_kwargs": {"variant": "sc"}},
        {"method": "kmeans", "method_kwargs": {"n_init": 3}},
        {"method": "hierarchical"},
        {"method": "hierarchical", "metric": "cosine", "linkage": "complete"},
        {"method": "pam"},
        {"method": "hierarchical", "feature_fraction": 0.8, "use_rep": "X_pca"},
        {"method": "leiden"},
        {"method": AgglomerativeClustering()},
        {"method": GaussianMixture(covariance_type="spherical", n_init=2)},
        {"method": make_pipeline(PCA(4), KMeans(n_init=3))},
    ],
    ids=str,
)
def test_consensus_base_methods(options):
    adata = make_blobs()
    mpssc.tl.consensus(adata, range(2, 6), **FAST_OPTIONS, **options)
    assert adata.obs["consensus"].tolist() == adata.obs["label"].tolist()
    assert mpssc.get.summary(adata).loc[3, "pac"] < 0.05


def test_consensus_noise_labels_are_not_co_clustered():
    adata = make_adata(np.r_[make_blobs((30, 30)).obsm["X_pca"], 100 * np.eye(20)[:2]])
    mpssc.tl.consensus(adata, 4, method=DBSCAN(9), **FAST_OPTIONS)
    assert adata.obsp["consensus_k4"][-1, -2] == 0
    assert adata.obsp["consensus_k4"][0, 1] == 1


@pytest.mark.parametrize("decay_exponent", [0, 1])
def test_consensus_noise(decay_exponent):
    adata = make_adata(np.random.default_rng(0).normal(size=(150, 15)) / np.arange(1, 16) ** decay_exponent)
    mpssc.tl.consensus(adata, range(2, 5), method="kmeans", n_resamples=20)
    assert adata.obs["consensus"].cat.categories.tolist() == ["0"]
    assert "Gaussian" in adata.uns["consensus"]["reason"]
    assert mpssc.get.summary(adata)["pac_p_value"].min() > 0.005
    assert mpssc.pl.consensus_heatmap(adata, show=False).get_title().startswith("K = ")


def test_consensus_clusters_differ_from_null(analyzed_adata):
    assert mpssc.get.summary(analyzed_adata).loc[3, "log_pac_ratio"] > 2
    assert analyzed_adata.uns["consensus"]["readings"]["least_pac"] in (2, 3)


def test_consensus_sampling_weights():
    adata = make_counts()
    adata.obs["weight"] = np.where(np.arange(adata.n_obs) % 10 == 0, 0, 1)
    adata.var["weight"] = np.arange(adata.n_vars) % 3 == 0  # the markers of cluster 0 only
    options = {"cell_weights": "weight", "feature_weights": "weight", "feature_fraction": 0.3}
    mpssc.tl.consensus(adata, [2, 3, 4], method="hierarchical", **options, **FAST_OPTIONS)
    assert (adata.obsm["consensus_runs_k2"][::10] == -1).all()
    assert is_same_partition(adata.obs["consensus_k2"], adata.obs["label"] == "0")
    assert compute_ari(adata, "consensus_k3") < 0.9


def test_consensus_excludes_pairs_never_sampled():
    adata = make_blobs()
    mpssc.tl.consensus(adata, 3, method="hierarchical", n_resamples=6, cell_fraction=0.5, n_null=0)
    pairs = squareform(mpssc.get.consensus_matrix(adata, missing=np.nan), checks=False)
    assert np.isnan(pairs).mean() > 0.1
    assert adata.uns["consensus"]["cdf"]["k3"].iloc[50] == pytest.approx(np.mean(pairs[~np.isnan(pairs)] == 0))
    assert compute_ari(adata, "consensus") == 1


def test_consensus_sampled_statistics_match_exact():
    adata = make_blobs((800, 600, 400, 200), distance=5)
    options = {"method": "kmeans", "n_resamples": 40, "n_null": 0}
    mpssc.tl.consensus(adata, range(3, 6), key_added="exact", **options)
    mpssc.tl.consensus(adata, range(3, 6), dense_limit=1000, **options)
    columns = ["area", "pac", "cophenetic", "dispersion", "silhouette_consensus"]
    exact, sampled = (mpssc.get.summary(adata, key=key) for key in ("exact", "consensus"))
    np.testing.assert_allclose(sampled[columns], exact[columns], atol=0.02)
    assert (abs(sampled["pac"] - exact["pac"]) <= 4 * sampled["pac_error"]).all()
    assert adjusted_rand_score(adata.obs["exact_k4"], adata.obs["consensus_k4"]) > 0.95
    pairs = sparse.coo_array(adata.obsp["consensus_k4"])
    np.testing.assert_allclose(
        pairs.data, mpssc.get.consensus_matrix(adata, 4, key="exact")[pairs.row, pairs.col], atol=1e-6
    )
    item_consensus = (mpssc.get.item_consensus(adata, 4, key=key).max(axis=1) for key in ("exact", "consensus"))
    np.testing.assert_allclose(*item_consensus, atol=0.02)


def test_consensus_assigns_cells_above_max_cells(monkeypatch):
    monkeypatch.setattr(KMeansMethod, "max_cells", 200)
    adata = make_blobs((500, 300, 100))
    mpssc.tl.consensus(adata, 3, method="kmeans", method_kwargs={"n_init": 5}, **FAST_OPTIONS)
    for run in adata.obsm["consensus_runs_k3"].T:
        assert np.sum(run >= 0) == 720
        assert is_same_partition(run[run >= 0], adata.obs["label"][run >= 0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:::distributed")
def test_consensus_dask_backend_matches_serial():
    from distributed import Client, LocalCluster

    adata = make_counts()
    serial = adata.copy()
    parallel = adata.copy()
    mpssc.tl.consensus(serial, range(2, 6), n_jobs=1, **FAST_OPTIONS)
    mpssc.tl.nmf(serial, 4, n_runs=4, n_jobs=1)
    mpssc.tl.programs(serial, 3, n_runs=4, n_jobs=1)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        mpssc.tl.consensus(parallel, range(2, 6), **FAST_OPTIONS)
        mpssc.tl.nmf(parallel, 4, n_runs=4)
        mpssc.tl.programs(parallel, 3, n_runs=4)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    for name in ("consensus_runs_k5", "nmf_runs_k4", "programs_usage"):
        np.testing.assert_array_equal(parallel.obsm[name], serial.obsm[name])


def test_consensus_leiden_runs_have_n_clusters():
    adata = make_blobs((120, 100, 60, 40), distance=4.5)
    mpssc.tl.consensus(adata, [2, 4, 7], method="leiden", **FAST_OPTIONS)
    for n_clusters in (2, 4, 7):
        assert set(adata.obsm[f"consensus_runs_k{n_clusters}"].max(axis=0)) == {n_clusters - 1}


def test_consensus_estimator_finds_only_noise():
    with pytest.raises(ValueError, match=r"DBSCAN.* labels every cell"):
        mpssc.tl.consensus(make_blobs(), method=DBSCAN(0.01), **FAST_OPTIONS)


def test_consensus_nested_pipeline_gets_n_clusters():
    adata = make_blobs()
    mpssc.tl.consensus(adata, [2, 3, 4], method=make_pipeline(PCA(6), make_pipeline(PCA(4), KMeans())), **FAST_OPTIONS)
    assert [adata.obsm[f"consensus_runs_k{n_clusters}"].max() for n_clusters in (2, 3, 4)] == [1, 2, 3]


def test_consensus_estimator_with_distance_threshold():
    adata = make_blobs()
    mpssc.tl.consensus(adata, range(2, 6), method=AgglomerativeClustering(None, distance_threshold=30), **FAST_OPTIONS)
    assert compute_ari(adata, "consensus") == 1
    assert adata.obsm["consensus_runs_k5"].max() == 2


@pytest.mark.parametrize("method", ["kmeans", "leiden"])
def test_consensus_resamples_have_independent_seeds(method):
    def compute_runs(**options):
        adata = make_blobs(distance=3)
        mpssc.tl.consensus(adata, 4, method=method, n_resamples=6, n_null=0, **options)
        return adata.obsm["consensus_runs_k4"]

    random_state = random.getstate()
    np.testing.assert_array_equal(compute_runs(n_jobs=1), compute_runs(n_jobs=3))
    assert np.unique(compute_runs() >= 0, axis=1).shape[1] == 6
    assert not np.array_equal(compute_runs(), compute_runs(random_state=1))
    assert random.getstate() == random_state


@pytest.mark.parametrize("metric", ["euclidean", "pearson"])
def test_consensus_hierarchical_ignores_outlier(metric):
    adata = make_blobs((30, 30), n_dims=100, distance=12)
    adata.obsm["X_pca"][0] += 5
    mpssc.tl.consensus(adata, range(2, 7), method="hierarchical", metric=metric, use_rep="X_pca", n_null=3)
    assert compute_ari(adata[1:], "consensus") == 1
