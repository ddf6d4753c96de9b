"""The K that `tl.consensus` selects, its range, its null and its reason."""

import re

import numpy as np
import pytest
from cohorts import simulate_cohort, simulate_dominant_cluster
from simulate import make_adata, make_blobs
from sklearn.metrics import adjusted_rand_score

import mpssc
from mpssc._consensus.null import _iter_rotations


@pytest.mark.slow
def test_consensus_finds_random_k_in_cohorts():
    n_exact = 0
    for seed in range(200, 208):
        adata = simulate_cohort(seed)
        mpssc.tl.consensus(adata, range(2, 13), n_resamples=12, n_null=0, store_graph=False)
        n_exact += adata.uns["consensus"]["n_clusters"] == adata.obs["label"].nunique()
    assert n_exact >= 6


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 204))
def test_consensus_does_not_cut_dominant_cluster(seed):
    adata = simulate_dominant_cluster(seed)
    mpssc.tl.consensus(adata, range(2, 9), n_resamples=20, store_graph=False)
    assert adjusted_rand_score(adata.obs["label"], adata.obs["consensus"]) > 0.98


@pytest.mark.parametrize("n_clusters", [3, 16])
def test_consensus_default_range_grows(n_clusters):
    adata = make_blobs([25] * n_clusters, distance=12)
    mpssc.tl.consensus(adata, n_resamples=6, n_null=0, store_graph=False)
    assert adata.uns["consensus"]["n_clusters"] == n_clusters
    assert adata.uns["consensus"]["stored_n_clusters"] == list(range(2, 11 if n_clusters == 3 else 22))


def test_consensus_default_range_fits_tiny_cohort():
    adata = make_blobs((5, 5), distance=20)
    mpssc.tl.consensus(adata, n_resamples=20, n_null=0)
    assert adata.uns["consensus"]["stored_n_clusters"][-1] == 8
    assert adjusted_rand_score(adata.obs["label"], adata.obs["consensus"]) == 1


def test_consensus_score_matches_runs():
    adata = make_blobs(distance=4)
    mpssc.tl.consensus(adata, 4, n_resamples=10, n_null=0)
    labels = adata.obs["consensus"].cat.codes.to_numpy()
    jaccard = np.zeros((10, 4))
    for run_index, run in enumerate(adata.obsm["consensus_runs_k4"].T):
        matches = [set(np.flatnonzero(run == label)) for label in range(4)]
        for cluster in range(4):
            members = set(np.flatnonzero((labels == cluster) & (run >= 0)))
            jaccard[run_index, cluster] = max(len(members & match) / len(members | match) for match in matches)
    row = mpssc.get.summary(adata).loc[4]
    assert row["least_jaccard"] == pytest.approx(jaccard.mean(axis=0).min())
    assert row["score"] == pytest.approx(0.75 * jaccard.mean() ** 3)


def test_consensus_reason_quotes_summary():
    adata = make_blobs()
    mpssc.tl.consensus(adata, range(2, 7), n_resamples=20, n_null=5)
    reason = adata.uns["consensus"]["reason"]
    summary = mpssc.get.summary(adata)
    assert "K = 3 had the highest" in reason
    for text, column in [
        ("CDF of", "area"),
        ("delta area of", "delta_area"),
        ("PAC of", "pac"),
        ("against", "pac_null"),
    ]:
        assert f"{text} {summary.loc[3, column]:.2f}" in reason
    runner_up = int(re.search(r"runner-up was K = (\d+)", reason)[1])
    assert runner_up in (2, 4, 5, 6)
    assert f"(score {summary.loc[runner_up, 'score']:.2f})" in reason
    assert ("disagree" in reason) == (adata.uns["consensus"]["readings"]["delta_area_elbow"] != 3)


def test_consensus_p_value_ranks_perfect_k_first():
    adata = make_blobs((90, 35), n_dims=60, distance=14)
    options = {"method": "hierarchical", "metric": "pearson", "use_rep": "X_pca", "n_resamples": 20}
    mpssc.tl.consensus(adata, **options)
    summary = mpssc.get.summary(adata)
    assert summary.loc[2, "pac"] == 0
    assert summary.loc[2, "pac_p_value"] < summary.loc[8:, "pac_p_value"].min()


@pytest.mark.parametrize("shape", [(40, 5), (12, 30)])
def test_null_has_exact_mean_and_covariance(shape):
    rng = np.random.default_rng(0)
    values = rng.exponential(size=shape)
    _, first, second = _iter_rotations(values, 2, rng)
    np.testing.assert_allclose(first.mean(axis=0), values.mean(axis=0))
    np.testing.assert_allclose(np.cov(first.T), np.cov(values.T), atol=1e-10)
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) < 0.9


def test_consensus_rare_cluster_outside_null_sample():
    points = np.random.default_rng(0).normal(size=(6000, 8))
    points[:25, 0] += 30
    adata = make_adata(points)
    mpssc.tl.consensus(adata, range(2, 5), n_resamples=5, n_null=3, store_graph=False, dense_limit=1500)
    assert adata.uns["consensus"]["n_clusters"] > 1
