"""Batch correction."""

import numpy as np
import pandas as pd
import pytest
from helpers import compute_ari, parametrize_cluster_and_consensus
from simulate import make_adata, make_batched_blobs, make_blobs

import mpssc
from mpssc._preprocessing.batches import correct_batches


@parametrize_cluster_and_consensus
def test_batch_correction_keeps_batch_specific_type(tool):
    adata = make_batched_blobs()
    tool(adata, batch_key="batch")
    assert compute_ari(adata, "out") > 0.97
    mpssc.tl.cluster(adata)
    assert compute_ari(adata, "mpssc") < 0.8


def test_batch_split_is_marked():
    adata = make_batched_blobs()
    adata.obs["batch"] = np.where(adata.obs["label"] == "3", "c", adata.obs["batch"])
    adata.obsm["clean"][adata.obs["label"] == "3"] *= 3
    mpssc.tl.cluster(adata, 4, use_rep="clean", batch_key=["batch"])
    tree = mpssc.get.tree(adata)
    assert tree["by_batch"].sum() == 1
    assert 80 in tree.loc[tree["by_batch"], ["first_size", "second_size"]].to_numpy()
    markers = next(line for line in mpssc.pl.tree(adata, show=False).lines if line.get_label() == "by batch")
    assert len(markers.get_xdata()) == 1


@pytest.mark.parametrize(("n_cells", "n_batches"), [(2, 2), (3000, 2), (3000, 50), (3000, 300)])
def test_batch_correction_identical_batches(n_cells, n_batches):
    adata = make_adata(np.random.default_rng(n_batches).normal(size=(n_cells, 20)))
    adata.obs["batch"] = np.arange(n_cells) % n_batches
    uncorrected, corrected = (mpssc.tl.cluster(adata, batch_key=key, copy=True) for key in (None, "batch"))
    np.testing.assert_array_equal(uncorrected.obsm["X_mpssc"], corrected.obsm["X_mpssc"])


@pytest.mark.parametrize("n_batches", [10, 50, 150])
def test_batch_correction_small_batches(n_batches):
    rng = np.random.default_rng(0)
    batches = np.arange(3000) % n_batches
    adata = make_adata(rng.normal(size=(3000, 20)) + 0.7 * rng.normal(size=(n_batches, 20))[batches])
    adata.obs["batch"] = batches
    mpssc.tl.cluster(adata, batch_key="batch")
    assert adata.obs["mpssc"].nunique() == 1
    assert "distinct" not in set(mpssc.get.tree(adata)["verdict"])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shift", [0, 4])
def test_batch_correction_ignores_composition(shift, seed):
    rng = np.random.default_rng(seed)
    adata = make_blobs(rng.integers(80, 300, 7), distance=rng.uniform(6, 9), seed=seed)
    types = adata.obs["label"].cat.codes.to_numpy()
    batches = np.where(types < 4, types % 2, rng.random(adata.n_obs) < rng.uniform(0.2, 0.8, 7)[types])
    clean = adata.obsm["X_pca"].astype(np.float32)
    direction = rng.normal(size=20)
    shifted = clean + np.outer(batches, shift * direction / np.linalg.norm(direction)).astype(np.float32)
    corrected = correct_batches(shifted, pd.DataFrame({"batch": batches}))
    assert (corrected is None) == (shift == 0)
    if shift:
        assert (corrected - clean).var(axis=0).sum() < 0.02 * clean.var(axis=0).sum()


@parametrize_cluster_and_consensus
def test_corrected_coordinates_are_stored(tool):
    adata = make_batched_blobs()
    tool(adata, batch_key="batch")
    in_first_type = adata.obs["label"] == "0"
    means = (
        pd.DataFrame(adata.obsm["X_out_corrected"], adata.obs["batch"])[in_first_type.to_numpy()]
        .groupby("batch")
        .mean()
    )
    assert np.linalg.norm(means.loc["a"] - means.loc["b"]) < 1
    mpssc.tl.cluster(adata, key_added="out")
    assert "X_out_corrected" not in adata.obsm
