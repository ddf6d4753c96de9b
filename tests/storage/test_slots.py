"""Reruns, several keys, subsets and failures."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import assert_plots_have_data, hash_adata
from simulate import make_blobs

import mpssc

LABEL_PLOTS = ["abundance", "annotation", "assessment", "stability"]


def list_slots(adata):
    return {(name, key) for name in ("obs", "obsm", "obsp", "varm", "uns") for key in getattr(adata, name)}


@pytest.mark.parametrize(
    ("key", "rerun"),
    [
        ("mpssc", lambda adata: mpssc.tl.cluster(adata, 2, preset="paper", store_graph=False)),
        ("consensus", lambda adata: mpssc.tl.consensus(adata, 2, method="pam", n_resamples=3, n_null=0)),
        ("nmf", lambda adata: mpssc.tl.nmf(adata, 2, n_runs=2)),
    ],
)
def test_rerun_replaces_only_its_slots(analyzed_adata, key, rerun):
    fresh = ad.AnnData(analyzed_adata.X, analyzed_adata.obs[["label"]], obsm={"X_pca": analyzed_adata.obsm["X_pca"]})
    initial_slots = list_slots(fresh)
    rerun(fresh)
    mpssc.pl.tracking(analyzed_adata, key=key, show=False)
    analyzed_adata.obs[f"{key}_celltype"] = "manual"
    other_slots = {slot for slot in list_slots(analyzed_adata) if key not in slot[1]} | {("obs", f"{key}_celltype")}
    rerun(analyzed_adata)
    assert list_slots(analyzed_adata) == other_slots | (list_slots(fresh) - initial_slots)


def test_two_keys_are_independent(analyzed_adata):
    before = analyzed_adata.obs["mpssc"].copy()
    mpssc.tl.cluster(analyzed_adata, 2, key_added="mpssc_two")
    pd.testing.assert_series_equal(analyzed_adata.obs["mpssc"], before)
    assert [analyzed_adata.obsm[f"X_{key}"].shape[1] for key in ("mpssc", "mpssc_two")] == [3, 2]


def test_getters_on_reordered_subset(analyzed_adata):
    rows = np.random.default_rng(0).permutation(np.arange(30, 100))  # without the smallest cluster
    subset = analyzed_adata[rows]
    before = hash_adata(analyzed_adata)
    for getter in (mpssc.get.kernel, mpssc.get.target_matrix, mpssc.get.consensus_matrix):
        np.testing.assert_allclose(getter(subset), getter(analyzed_adata)[np.ix_(rows, rows)], atol=1e-6)
        np.testing.assert_array_equal(
            getter(analyzed_adata, cells=subset.obs_names), getter(analyzed_adata, cells=rows)
        )
    assert mpssc.get.cluster_consensus(subset, 3)["size"].tolist() == [30, 40]
    assert_plots_have_data(subset, exclude=LABEL_PLOTS)
    image = mpssc.pl.blocks(subset, show=False).images[0].get_array()
    assert image[:30, :30].min() > 10 * image[:30, 30:].max()
    assert hash_adata(analyzed_adata) == before


def test_interrupt_leaves_adata_unchanged(analyzed_adata, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mpssc._kernels.graph.KernelGraph.build_matrices", raise_interrupt)
    before = hash_adata(analyzed_adata)
    with pytest.raises(KeyboardInterrupt):
        mpssc.tl.cluster(analyzed_adata, 2)
    assert hash_adata(analyzed_adata) == before


def test_missing_slot_requires_rerun(analyzed_adata):
    del analyzed_adata.obsm["consensus_runs_k3"]
    with pytest.raises(ValueError, match=r"Rerun mpssc\.tl\.consensus"):
        mpssc.pl.consensus_heatmap(analyzed_adata, show=False)
    with pytest.raises(ValueError, match="names, indices"):
        mpssc.get.kernel(analyzed_adata, cells=["absent"])


def test_target_matrix_block_limit():
    adata = make_blobs((20_000, 11_000))
    mpssc.tl.cluster(adata, 2, store_graph=False)
    with pytest.raises(ValueError, match=r"3\.8 GB"):
        mpssc.get.target_matrix(adata)
