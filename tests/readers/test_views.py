"""Each view has its own source, transform, components and metric."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from helpers import compute_ari
from simulate import make_adata, make_blobs, make_counts

import mpssc

# The simulated views have independent factors.
pytestmark = pytest.mark.filterwarnings("ignore:The views")


def get_views(adata, key="mpssc"):
    return list(adata.uns[key]["params"]["views"].values())


def make_two_view_counts():
    """Return counts of uneven depth that separate {0, 1} from {2, 3}, and proteins that separate the rest."""
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 4
    rates = rng.gamma(1, size=300) * np.where(rng.random((2, 300)) < 0.15, 4, 1)
    counts = rng.poisson(rng.lognormal(0.5, 0.8, (600, 1)) * rates[labels // 2])
    obs = make_adata(counts, labels).obs
    return ad.AnnData(
        counts.astype(np.float32), obs, obsm={"protein": rng.normal(size=(600, 8)) + 4 * (labels % 2)[:, None]}
    )


def test_counts_in_list_use_count_model():
    adata = make_two_view_counts()
    mpssc.tl.cluster(adata, use_rep=["X", "protein"])
    assert [view["transform"] for view in get_views(adata)] == ["count_model", "identity"]
    assert compute_ari(adata, "mpssc") > 0.97


def test_several_layers_are_separate_views():
    adata = make_counts((100, 100, 100, 100), n_genes=120)
    rng = np.random.default_rng(0)
    codes = adata.obs["label"].cat.codes.to_numpy()[:, None]
    for name, groups in (("spliced", codes // 2), ("unspliced", codes % 2)):
        adata.layers[name] = rng.poisson(np.where(groups == np.arange(120) % 2, 5, 0.3))
    mpssc.tl.cluster(adata, use_rep=[A.layers["spliced"], A.layers["unspliced"]])
    assert [view["layer"] for view in get_views(adata)] == ["spliced", "unspliced"]
    assert compute_ari(adata, "mpssc") == 1


@pytest.mark.parametrize(("n_pcs", "expected"), [(20, [20, 8]), ({"X": 12}, [12, None]), ({"protein": 5}, [None, 5])])
def test_n_pcs_by_view(n_pcs, expected):
    adata = mpssc.tl.cluster(make_two_view_counts(), use_rep=["X", "protein"], n_pcs=n_pcs, copy=True)
    assert [view.get("n_pcs") for view in get_views(adata)] == expected


def test_n_pcs_of_unchanged_values_is_applied():
    adata = ad.AnnData(make_blobs().obsm["X_pca"])
    mpssc.tl.cluster(adata, use_rep="X", n_pcs=2)
    assert set(adata.uns["mpssc"]["weights"]["n_dims"]) == {2}


def test_metric_by_view():
    adata = make_blobs()
    adata.obsm["scaled"] = make_blobs(seed=1).obsm["X_pca"]
    options = {"use_rep": ["X_pca", "scaled"], "metric": {"scaled": "cosine"}, "copy": True}
    expected = mpssc.get.kernel(mpssc.tl.cluster(adata, **options))
    adata.obsm["scaled"] *= np.random.default_rng(0).lognormal(0, 2, (125, 1))
    np.testing.assert_allclose(mpssc.get.kernel(mpssc.tl.cluster(adata, **options)), expected, atol=1e-4)


@pytest.mark.parametrize("option", [{"n_pcs": {"rna": 5}}, {"metric": {"rna": "cosine"}}], ids=str)
def test_option_for_unknown_view(option):
    with pytest.raises(ValueError, match=r"among the views \['X', 'protein'\]; got \['rna'\]"):
        mpssc.tl.cluster(make_two_view_counts(), use_rep=["X", "protein"], **option)


@pytest.mark.parametrize("fill_value", [0, np.nan])
def test_cells_without_one_view_use_their_other_views(fill_value):
    adata = make_blobs((240, 180, 120, 60), distance=10)
    adata.obsm["protein"] = make_blobs((240, 180, 120, 60), n_dims=12, distance=14, seed=1).obsm["X_pca"] + 5
    adata.obsm["protein"][::3] = fill_value
    mpssc.tl.cluster(adata, use_rep=["X_pca", "protein"])
    assert adata.obs["mpssc"].nunique() == 4
    assert compute_ari(adata, "mpssc") > 0.98


def test_cell_without_any_view():
    adata = make_blobs()
    adata.obsm["X_pca"][7] = np.nan
    adata.obsm["protein"] = np.nan_to_num(adata.obsm["X_pca"])
    with pytest.raises(ValueError, match=r"1 cell has only zeros or NaN in every view: 'c7'"):
        mpssc.tl.cluster(adata, use_rep=["X_pca", "protein"])


def test_recorded_views_are_replayed(tmp_path):
    adata = make_two_view_counts()
    mpssc.tl.cluster(adata, use_rep=["X", "protein"], n_pcs={"X": 10})
    adata.layers["counts"] = adata.X.copy()
    sc.pp.log1p(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    mpssc.tl.assess(adata, "mpssc")
    genes, protein = get_views(adata, "mpssc_assessment")
    assert (genes["layer"], genes["transform"], genes["n_pcs"]) == ("counts", "count_model", 10)
    assert protein["obsm_key"] == "protein"
    assert set(mpssc.get.summary(adata, key="mpssc_assessment")["verdict"]) == {"distinct"}
