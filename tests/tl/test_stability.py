"""`tl.stability`."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata.acc import A
from helpers import hash_adata
from simulate import make_blobs, make_counts, make_nested_blobs

import mpssc

pytestmark = pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|scipy)")


def get_stability(adata, column):
    return mpssc.get.summary(adata, key=f"{column}_stability")["stability"]


def run_leiden(adata, resolution=1.0, key="leiden", seed=0, **neighbors_options):
    sc.pp.neighbors(adata, use=A.obsm["X_pca"], **neighbors_options)
    sc.tl.leiden(adata, resolution, flavor="igraph", n_iterations=2, out=A.obs[key], rng=seed)
    return adata


def test_stability_leiden_matches_bootstrap():
    adata = run_leiden(make_blobs((300, 200, 150, 100), n_dims=8, distance=3.5), 1.5, n_neighbors=10)
    rng = np.random.default_rng(0)
    best_jaccard = []
    for seed in range(12):
        subset = run_leiden(adata[rng.random(750) < 0.8].copy(), 1.5, "again", seed, n_neighbors=10)
        table = pd.crosstab(subset.obs["leiden"], subset.obs["again"]).to_numpy()
        best_jaccard.append((table / (table.sum(axis=0) + table.sum(axis=1)[:, None] - table)).max(axis=1))
    mpssc.tl.stability(adata, "leiden", n_resamples=30)
    assert np.ptp(np.mean(best_jaccard, axis=0)) > 0.2
    assert np.abs(get_stability(adata, "leiden") - np.mean(best_jaccard, axis=0)).mean() < 0.06
    assert "Leiden at resolution 1.5 with 10 neighbours" in mpssc.pl.stability(adata, show=False).get_title("left")


def test_stability_columns_share_resamples():
    adata = run_leiden(run_leiden(make_nested_blobs(), 0.3, "few"), 3, "many")
    mpssc.tl.cluster(adata, use_rep="X_pca")
    columns = ["few", "many", "mpssc_coarse", "mpssc", "label"]
    mpssc.tl.stability(adata, columns, n_resamples=5)
    assert get_stability(adata, "many").mean() < 0.8
    assert min(get_stability(adata, column).min() for column in ("few", "mpssc_coarse", "mpssc", "label")) > 0.93
    methods = [adata.uns[f"{column}_stability"]["method"] for column in columns]
    for method, phrase in zip(methods, ["0.3", "resolution 3", "branch", "branch", "branch"], strict=True):
        assert phrase in method
    assert len({adata.obs[f"{column}_stability"].isna().to_numpy().tobytes() for column in columns}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("column", ["leiden", "mpssc", "mpssc_coarse", "consensus", "label"])
@pytest.mark.parametrize("restriction", ["subset", "unlabeled"])
def test_stability_separated_clusters(column, restriction):
    adata = run_leiden(make_blobs([150] * 5, distance=20))
    mpssc.tl.cluster(adata, 5, use_rep="X_pca")
    mpssc.tl.consensus(adata, range(2, 7), n_resamples=5, n_null=0)
    is_selected = adata.obs["label"].isin(["0", "3"])
    if restriction == "subset":
        adata = adata[is_selected].copy()
    else:
        adata.obs[column] = adata.obs[column].where(is_selected)
    mpssc.tl.stability(adata, column, n_resamples=5)
    assert get_stability(adata, column).tolist() == pytest.approx([1, 1], abs=0.01)


@pytest.mark.parametrize("key", [None, "consensus"])
def test_stability_random_split_is_unstable(analyzed_adata, key):
    halves = np.random.default_rng(0).choice(["a", "b"], analyzed_adata.n_obs)
    analyzed_adata.obs["cut"] = np.where(analyzed_adata.obs["label"] == "0", halves, analyzed_adata.obs["label"])
    mpssc.tl.stability(analyzed_adata, "cut", key=key)
    for scores in (get_stability(analyzed_adata, "cut"), analyzed_adata.obs.groupby("cut")["cut_stability"].mean()):
        assert scores[["a", "b"]].max() < 0.62 < 0.75 < scores[["1", "2"]].min()


def test_stability_labels_finer_than_consensus():
    adata = make_blobs((200, 60, 50, 40))
    mpssc.tl.consensus(adata, 3, method="kmeans", n_resamples=5, n_null=0)
    mpssc.tl.stability(adata, "label", n_resamples=3)
    assert get_stability(adata, "label").min() > 0.95


def test_stability_from_stored_runs(analyzed_adata):
    analyzed_adata.obs["group"] = pd.array([*(np.arange(124) // 31), None], "Int64")
    mpssc.tl.stability(analyzed_adata, "group", key="consensus")
    groups = analyzed_adata.obs["group"].to_numpy(float, na_value=np.nan)

    def compute_best_jaccard(run):
        is_member = (groups == 2) & (run >= 0)
        return max(np.sum(is_member & (run == label)) / np.sum(is_member | (run == label)) for label in range(5))

    mean_by_k = [
        np.mean(list(map(compute_best_jaccard, analyzed_adata.obsm[f"consensus_runs_k{n_clusters}"].T)))
        for n_clusters in range(2, 6)
    ]
    assert get_stability(analyzed_adata, "group")["2"] == pytest.approx(max(mean_by_k))
    assert np.isnan(analyzed_adata.obs["group_stability"].iloc[-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "many", "key": "consensus"}, r"9 groups.*2 to 5"),
        ({"groupby": ["many", "absent"]}, "no column 'absent'"),
        ({"groupby": "many", "n_resamples": 1}, "n_resamples"),
        ({"groupby": "many", "neighbors_key": "graph"}, "no scanpy graph named 'graph'"),
    ],
)
def test_stability_invalid_input(analyzed_adata, options, message):
    analyzed_adata.obs["many"] = np.arange(analyzed_adata.n_obs) % 9
    before = hash_adata(analyzed_adata)
    with pytest.raises(ValueError, match=message):
        mpssc.tl.stability(analyzed_adata, **options)
    assert hash_adata(analyzed_adata) == before


def test_stability_finds_counts_after_normalization(tmp_path):
    adata = make_counts([80, 60, 40], n_genes=120, background=3)
    adata.X = adata.X.astype(np.float32)
    mpssc.tl.cluster(adata, 5)
    before = mpssc.tl.stability(adata, "mpssc", n_resamples=3, copy=True).obs["mpssc_stability"]
    adata.layers["original"] = adata.X.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    after = mpssc.tl.stability(adata, "mpssc", n_resamples=3, copy=True).obs["mpssc_stability"]
    np.testing.assert_array_equal(after, before)

    del adata.layers["original"]
    with pytest.raises(ValueError, match=r"computed from .* raw counts"):
        mpssc.tl.stability(adata, "mpssc")
    assert mpssc.tl.assess(adata, "mpssc", copy=True).uns["mpssc_assessment"]["params"]["use_rep"] == "PCA of X"
    mpssc.report(adata, tmp_path / "report.html")


def test_stability_plot_cluster_never_sampled():
    adata = make_blobs((60, 40))
    adata.obs["given"] = [*map(str, range(20)), *["rest"] * 80]
    mpssc.tl.stability(adata, "given", n_resamples=2, cell_fraction=0.5)
    assert adata.uns["given_stability"]["summary"]["stability"].isna().any()
    assert len(mpssc.pl.stability(adata, show=False).patches) == 21
