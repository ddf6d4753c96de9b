"""Results about labels are valid only for their cells, labels and input, and follow their source."""

import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from simulate import make_blobs, make_nested_blobs

import mpssc

pytestmark = pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|scipy)")


def subset_and_rerun(adata):
    return mpssc.tl.cluster(adata[::2].copy(), 3, copy=True)


def swap_two_labels(adata):
    adata.obs.loc[["c0", "c124"], "mpssc"] = adata.obs.loc[["c124", "c0"], "mpssc"].to_numpy()
    return adata


def replace_input(adata):
    adata.obsm["X_pca"] = np.random.default_rng(0).normal(size=(adata.n_obs, 20))
    return adata


@pytest.mark.parametrize("modify", [subset_and_rerun, swap_two_labels, replace_input])
@pytest.mark.parametrize(("tool", "name"), [("assess", "assessment"), ("stability", "stability")])
def test_stale_result_requires_rerun(modify, tool, name):
    adata = mpssc.tl.cluster(make_blobs(), copy=True)
    getattr(mpssc.tl, tool)(adata, "mpssc")
    assert len(mpssc.get.summary(adata[::-1], key=f"mpssc_{name}")) == 3
    adata = modify(adata)
    with pytest.raises(ValueError, match=f"Rerun mpssc.tl.{tool}"):
        mpssc.get.summary(adata, key=f"mpssc_{name}")
    with pytest.raises(ValueError, match=f"Rerun mpssc.tl.{tool}"):
        getattr(mpssc.pl, name)(adata, show=False)


def compute_stability(adata, column):
    mpssc.tl.stability(adata, column, n_resamples=4)
    return mpssc.get.summary(adata, key=f"{column}_stability")["stability"]


def test_stability_unchanged_by_copy_and_other_edits():
    adata = make_nested_blobs()
    adata.obs["batch"] = (np.arange(adata.n_obs) % 2).astype(str)
    adata.obsm["X_pca"][::2, 15] += 6
    mpssc.tl.cluster(adata, 9, batch_key="batch")
    expected = compute_stability(adata, "mpssc")
    assert expected.min() < 0.9
    adata.obs["copy"] = adata.obs["mpssc"].cat.rename_categories(lambda name: f"type {name}")
    np.testing.assert_array_equal(compute_stability(adata, "copy"), expected)
    mpssc.tl.merge(adata, ["0", "1"])
    np.testing.assert_array_equal(compute_stability(adata, "mpssc").drop("0+1"), expected.drop(["0", "1"]))


@pytest.mark.filterwarnings("ignore:Observation names")
@pytest.mark.parametrize("n_copies", [1, 3, 12])
def test_label_tools_reuse_recorded_input(n_copies):
    adata = make_blobs((50, 40, 30))[np.repeat(np.arange(120), n_copies)].copy()
    mpssc.tl.cluster(adata, sparsity=1e-3)
    adata.obsm["X_harmony"] = np.random.default_rng(0).normal(size=(adata.n_obs, 20))
    assert compute_stability(adata, "mpssc").min() > 0.95
    mpssc.tl.assess(adata, "mpssc")
    table = mpssc.get.summary(adata, key="mpssc_assessment")
    assert set(table["verdict"]) == {"distinct"}
    assert not table["is_mixed"].any()


@pytest.mark.parametrize("case", ["restrict_to", "CPM", "rapids"])
def test_stability_reuses_leiden_parameters(case):
    adata = make_blobs([200] * 4, distance=15)
    options = {"flavor": "igraph", "n_iterations": 2}
    sc.pp.neighbors(adata, use=A.obsm["X_pca"])
    if case == "CPM":
        sc.tl.leiden(adata, 0.005, objective_function="CPM", **options)
    else:
        sc.tl.leiden(adata, 0.3, **options)
    if case == "restrict_to":
        sc.tl.leiden(adata, 3, restrict_to=("leiden", ["0"]), out=A.obs["leiden"], **options)
    if case == "rapids":
        adata.uns["neighbors"]["params"]["method"] = "rapids"
        adata.uns["leiden"]["params"]["resolution"] = [0.3]
    assert compute_stability(adata, "leiden")[["1", "2", "3"]].min() > 0.95
    assert adata.uns["leiden_stability"]["method"].startswith("Leiden")


def test_assessment_is_stale_after_doublet_prediction():
    adata = mpssc.tl.assess(make_blobs(), "label", copy=True)
    adata.obs["predicted_doublet"] = adata.obs["label"] == "2"
    with pytest.raises(ValueError, match=r"predicted_doublet.*Rerun mpssc.tl.assess"):
        mpssc.get.summary(adata)
