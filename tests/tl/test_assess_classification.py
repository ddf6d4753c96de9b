"""`tl.assess`: the classification of clusters as population, state or doubtful."""

import numpy as np
import pytest
import scanpy as sc
from benchmarks import tissue
from benchmarks.artifacts import FLAWS, add_artifact_cluster, add_mitochondrial_genes
from scipy import sparse
from simulate import make_blobs, make_counts

import mpssc


def classify_clusters(adata, column="label", **options):
    mpssc.tl.assess(adata, column, **options)
    return mpssc.get.summary(adata, key=f"{column}_assessment")


def make_valid_clusters(seed):
    return add_mitochondrial_genes(
        tissue.make_program_counts(1200, n_types=4, n_activities=0, n_genes=600, fold=1.3, depth_spread=0.3, seed=seed)
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("flaw", FLAWS)
def test_assess_detects_simulated_artifact(flaw, seed):
    adata, sources = add_artifact_cluster(make_valid_clusters(seed), flaw, np.random.default_rng(seed))
    if seed == 1:
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    table = classify_clusters(adata)
    assert table.loc["artifact", ["call", "flaw"]].tolist() == ["doubtful", flaw]
    assert set(table.index[table["call"] == "doubtful"]) == {
        "artifact",
        table.loc["artifact", "twin"] if flaw == "no markers" else "artifact",
    }
    if flaw == "doublets":
        assert set(table.loc["artifact", ["first_parent", "second_parent"]]) == sources
        adata.obs["label"] = adata.obs["label"].astype("category").cat.rename_categories(lambda name: f"type {name}")
        reason = mpssc.get.summary(adata, key="label_assessment").loc["type artifact", "reason"]
        assert all(f"type {name}" in reason for name in sources)
    if flaw == "no markers":
        assert "artifact" not in set(mpssc.get.markers(adata, "label")["cluster"])


@pytest.mark.parametrize("size", [8, 13, 60])
def test_assess_small_low_depth_type_is_not_doubtful(size):
    adata = make_counts((400, 300, size), n_genes=300, background=0.05)
    adata.X[-size:] = np.random.default_rng(0).binomial(
        adata.X[-size:].astype(int), np.where(np.arange(300) < 15, 1, 0.1)
    )
    table = classify_clusters(adata)
    assert table.loc["2", "depth_ratio"] < 0.3
    assert "doubtful" not in set(table["call"])


def test_assess_trajectory_segments_are_states():
    rng = np.random.default_rng(0)
    adata = make_counts((300, 300, 300), n_genes=200)
    pseudotime = np.linspace(0, 1, 900)[:, None]
    start, end = rng.gamma(0.5, 4, (2, 200))
    adata.X = sparse.csr_matrix(rng.poisson((1 - pseudotime) * start + pseudotime * end), dtype=np.float32)
    assert set(classify_clusters(adata)["call"]) == {"state"}


def test_assess_without_genes_uses_obs_columns():
    adata = make_blobs((200, 150, 100))
    assert classify_clusters(adata)["reason"].str.contains("markers, doublets and depth could not be checked").all()
    adata.obs["predicted_doublet"] = adata.obs["label"] == "2"
    adata.obs["label"] = adata.obs["label"].astype(str).mask(np.arange(450) < 50, "low")
    adata.obs["total_counts"] = np.where(adata.obs["label"] == "low", 300, 2000)
    assert classify_clusters(adata)["flaw"].to_dict() == {"0": "", "1": "", "2": "doublets", "low": "low depth"}


def test_assess_uses_batches_and_stability():
    adata = make_blobs((300, 150, 100))
    adata.obs["donor"] = np.where(
        adata.obs["label"] == "2", "d0", np.random.default_rng(0).choice(["d0", "d1", "d2"], 550)
    )
    adata.obs["label"] = adata.obs["label"].astype(str).mask(np.arange(550) < 60, "part")
    mpssc.tl.stability(adata, "label", n_resamples=5)
    table = classify_clusters(adata, batch_key="donor")
    assert table["flaw"].to_dict() == {"0": "", "1": "", "2": "one batch", "part": "unstable"}
    assert table["n_batches"].tolist() == [3, 3, 1, 3]
    assert "occurs in 3 samples" in table.loc["1", "reason"]


@pytest.mark.parametrize("seed", range(3))
def test_assess_cells_without_cytoplasm_are_doubtful(seed):
    """The transcripts that remain have a higher fraction than in any other cluster, but no more counts."""
    rng = np.random.default_rng(seed)
    adata = make_valid_clusters(seed)
    counts = adata.X.toarray().astype(int)
    is_stripped = (adata.obs["label"] == "0").to_numpy() & (rng.random(adata.n_obs) < 0.3)
    is_retained = counts.mean(axis=0) > np.quantile(counts.mean(axis=0), 0.98)
    counts[is_stripped] = rng.binomial(counts[is_stripped], np.where(is_retained, 0.8, 0.1))
    adata.X = counts.astype(np.float32)
    adata.obs["label"] = adata.obs["label"].mask(is_stripped, "stripped")
    assert classify_clusters(adata).loc["stripped", "flaw"] in ("low depth", "mitochondrial")


def test_assess_too_few_cells_for_markers_is_no_flaw():
    adata = make_counts((40, 300), n_genes=2000, background=4.5)
    adata.obs["label"] = adata.obs["label"].astype(str).mask(np.arange(340) < 12, "rare")
    adata.X[:12, 0] += 6
    assert classify_clusters(adata).loc["rare", "call"] != "doubtful"
