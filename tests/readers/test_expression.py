"""The type of the values follows scanpy's records, and values that would mislead raise an error."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from benchmarks import tissue
from benchmarks.artifacts import add_mitochondrial_genes
from helpers import compute_ari
from simulate import make_adata
from sklearn.impute import KNNImputer

import mpssc

pytestmark = pytest.mark.filterwarnings("ignore:The selected number")


@pytest.fixture(scope="module")
def count_adata():
    adata = tissue.make_program_counts(600, n_types=3, n_activities=0, n_genes=500, fold=1.4)
    return add_mitochondrial_genes(adata)


def log_normalize_copy(adata, base=None):
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata, base=base)
    return adata


def compute_quality(adata):
    return mpssc.get.summary(mpssc.tl.assess(adata, "label", copy=True))[["depth", "mito_share"]]


@pytest.mark.parametrize("base", [None, 2, 10])
def test_log_base_is_followed(count_adata, base):
    pd.testing.assert_frame_equal(
        compute_quality(log_normalize_copy(count_adata, base)), compute_quality(count_adata), rtol=1e-3
    )


def test_uncentered_scaling_is_recognized(count_adata):
    adata = log_normalize_copy(count_adata)
    expected = mpssc.get.markers(adata, "label")
    adata.raw = adata.copy()
    sc.pp.scale(adata, zero_center=False, max_value=10)
    pd.testing.assert_frame_equal(mpssc.get.markers(adata, "label"), expected)
    adata.raw = None
    assert compute_quality(adata).isna().all(axis=None)
    mpssc.tl.predict(adata, count_adata, key="label", key_added="new")
    assert np.mean(adata.obs["new"].astype(str) == adata.obs["label"]) > 0.95


def test_unscaled_layer_beside_recorded_scaling(count_adata):
    adata = log_normalize_copy(count_adata)
    expected = mpssc.get.markers(adata, "label")
    adata.layers["logs"] = adata.X.copy()
    sc.pp.scale(adata, zero_center=False)
    pd.testing.assert_frame_equal(mpssc.get.markers(adata, "label", layer="logs"), expected)


def make_cohort(seed):
    """Return the labels and the mean expression of three subtypes, whose highest genes vary without regard to them."""
    rng = np.random.default_rng(seed)
    labels = np.arange(60) % 3
    effects = np.where(rng.random((3, 1500)) < 0.1, 1.5, 0)
    baselines = rng.normal(3, 2, 1500)
    effects[:, baselines > 5] = 0
    return labels, np.exp(baselines + effects[labels] + rng.normal(0, 0.4, (60, 1500)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("unit", ["counts", "counts with summary rows", "tpm", "fpkm", "intensities"])
def test_linear_values_under_correlation(unit, seed):
    labels, means = make_cohort(seed)
    rng = np.random.default_rng(seed)
    values = {
        "counts": rng.poisson(means),
        "counts with summary rows": np.c_[rng.integers(10**5, 10**7, (60, 4)), rng.poisson(means)],
        "tpm": 1e6 * means / means.sum(axis=1, keepdims=True),
        "fpkm": means * rng.lognormal(0, 0.15, (60, 1)),
        "intensities": np.round(20 + 10 * means),
    }[unit]
    adata = ad.AnnData(values.astype(np.float32), make_adata(values, labels).obs)
    if unit == "counts with summary rows":
        adata.var_names = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous", *adata.var_names[4:]]
    options = {"method": "hierarchical", "metric": "pearson", "n_resamples": 10, "n_null": 0}
    if unit in ("tpm", "fpkm"):
        with pytest.raises(ValueError, match="not log-transformed"):
            mpssc.tl.consensus(adata, 3, **options)
    else:
        assert compute_ari(mpssc.tl.consensus(adata, 3, copy=True, **options), "consensus") == 1


def test_integer_intensities_are_not_counts(tmp_path):
    labels, means = make_cohort(0)
    adata = ad.AnnData(np.round(20 + 10 * means), make_adata(means, labels).obs)
    mpssc.tl.cluster(adata)
    assert compute_ari(adata, "mpssc") == 1
    mpssc.report(adata, tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "logarithms of the values" in text
    assert "raw counts" not in text


def test_scattered_missing_values_error():
    labels, means = make_cohort(0)
    values = np.where(np.random.default_rng(0).random(means.shape) < 0.01, np.nan, np.log(means))
    adata = ad.AnnData(values, make_adata(values, labels).obs)
    with pytest.raises(ValueError, match="KNNImputer"):
        mpssc.tl.cluster(adata)
    adata.X = KNNImputer().fit_transform(adata.X)
    assert compute_ari(mpssc.tl.cluster(adata, copy=True), "mpssc") == 1


def test_several_layers_without_x(count_adata):
    adata = ad.AnnData(obs=count_adata.obs, layers={"first": count_adata.X, "second": count_adata.X})
    with pytest.raises(ValueError, match=r"layers are \['first', 'second'\]"):
        mpssc.tl.cluster(adata)
