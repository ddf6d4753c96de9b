"""`tl.nmf`."""

import numpy as np
import pytest
from helpers import compute_ari, get_stacked_heights
from scipy.special import kl_div
from simulate import make_counts

import mpssc


@pytest.mark.parametrize("options", [{}, {"solver": "brunet"}, {"loss": "frobenius"}, {"scaling": "raw"}], ids=str)
def test_nmf_factors_match_clusters(options):
    adata = make_counts()
    mpssc.tl.nmf(adata, [3, 4], n_runs=6, **options)
    loadings = adata.varm["nmf_W_k3"]
    usage = adata.obsm["nmf_H_k3"]
    row = mpssc.get.summary(adata, key="nmf").loc[3]
    assert adata.obs["nmf"].tolist() == adata.obs["label"].tolist() == usage.argmax(axis=1).astype(str).tolist()
    assert compute_ari(adata, "nmf_tree_k3") > 0.95
    np.testing.assert_allclose(adata.obs["nmf_membership"], usage.max(axis=1) / usage.sum(axis=1))
    reconstruction = usage @ loadings.T
    assert row["rss"] == pytest.approx(np.sum((adata.X - reconstruction) ** 2), rel=1e-5)
    loss = row["rss"] / 2 if "loss" in options else kl_div(adata.X, reconstruction).sum()
    assert row["objective"] == pytest.approx(loss, rel=1e-4)
    assert np.allclose(loadings.sum(axis=0), 1) == ("scaling" not in options)
    genes = mpssc.get.top_genes(adata, n_genes=5)
    assert (genes["gene"].str[1:].astype(int) % 3).astype(str).tolist() == genes["factor"].tolist()
    assert len(genes) == 15


def test_nmf_select_rank(analyzed_adata):
    mpssc.tl.select(analyzed_adata, 5, key="nmf")
    usage = analyzed_adata.obsm["nmf_H_k5"]
    np.testing.assert_array_equal(analyzed_adata.obs["nmf"].astype(int), usage.argmax(axis=1))
    np.testing.assert_array_equal(analyzed_adata.obs["nmf_core"], usage.max(axis=1) > usage.sum(axis=1) / 2)
    assert 0 < analyzed_adata.obs["nmf_core"].mean() < 1


def test_nmf_raw_with_more_genes():
    adata = make_counts()
    adata.raw = adata
    adata = adata[:, 10:30].copy()
    adata.X -= 3
    mpssc.tl.nmf(adata, 3, n_runs=3, use_raw=True)
    assert set(mpssc.get.top_genes(adata, n_genes=50)["gene"]) == set(adata.raw.var_names)
    np.testing.assert_array_equal(adata.varm["nmf_W_k3"].argmax(axis=1), np.arange(10, 30) % 3)


def test_nmf_large_input_has_sparse_consensus():
    adata = make_counts((1200, 800, 500), background=1.5)
    mpssc.tl.nmf(adata, 3, n_runs=2, solver="brunet")
    assert mpssc.get.summary(adata, key="nmf").loc[3, "converged"] == 1
    assert adata.obsp["nmf_k3"].nnz < 30 * adata.n_obs
    assert compute_ari(adata, "nmf") > 0.99


@pytest.mark.filterwarnings("ignore:The selected number")
@pytest.mark.parametrize("loss", ["kl", "frobenius"])
@pytest.mark.parametrize("rank", range(1, 7))
def test_nmf_selects_simulated_rank(rank, loss):
    adata = make_counts([30 + 10 * cluster for cluster in range(rank)], n_genes=90, background=1, seed=rank)
    mpssc.tl.nmf(adata, n_runs=5, loss=loss, tol=1e-3 if loss == "frobenius" else 1e-4)
    assert adata.uns["nmf"]["n_clusters"] == adata.obs["nmf"].nunique() == len(adata.obs["nmf"].cat.categories) == rank
    heights = get_stacked_heights(mpssc.pl.membership(adata, show=False))
    plotted_rank = rank if rank > 1 else adata.uns["nmf"]["best_n_clusters"]
    assert heights.shape == (adata.n_obs, plotted_rank)
    np.testing.assert_allclose(heights.sum(axis=1), 1, rtol=1e-5)


def test_nmf_cell_without_selected_genes():
    adata = make_counts()
    adata.X[3, :20] = 0
    with pytest.raises(ValueError, match=r"'c3'.*more genes.*by name"):
        mpssc.tl.nmf(adata, 3, mask_var=np.arange(45) < 20)
