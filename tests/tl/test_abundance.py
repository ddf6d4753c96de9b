"""`tl.abundance`."""

import anndata as ad
import numpy as np
import pytest
from helpers import hash_adata
from scipy import stats
from simulate import make_study

import mpssc

DESIGN = {"sample_key": "sample", "condition_key": "condition"}


def run_abundance(adata, **options):
    mpssc.tl.abundance(adata, "label", **DESIGN | options)
    return adata.uns["label_abundance"]


def test_abundance_equal_samples_agree_with_t_test():
    adata = make_study({"a": 1, "b": np.where(np.arange(8) == 0, 1.3, 1)})
    adata.obs["label"] = adata.obs["label"] == "0"
    proportions = adata.obs.groupby(["condition", "sample"])["label"].mean()
    expected = stats.ttest_ind(np.arcsin(np.sqrt(proportions["a"])), np.arcsin(np.sqrt(proportions["b"]))).pvalue
    summary = run_abundance(adata)["summary"]
    np.testing.assert_allclose(stats.norm.isf(summary["p_value"] / 2), stats.norm.isf(expected / 2), rtol=0.1)
    assert summary.loc["True", "mean_share_b"] == pytest.approx(proportions["b"].mean())
    expected_ratio = proportions["b"].mean() / proportions["a"].mean()
    assert 2 ** summary.loc["True", "log2_fold_change"] == pytest.approx(expected_ratio, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("increased", "finding"), [([0, 1, 2, 3], "0 | 1 | 2 | 3"), ([5], "5")])
def test_abundance_reports_one_finding_per_change(increased, finding, seed):
    record = run_abundance(make_study({"a": 1, "b": np.where(np.isin(np.arange(8), increased), 3, 1)}, seed))
    assert record["tree"].index[record["tree"]["is_finding"]].tolist() == [finding]
    summary = record["summary"]
    assert (summary["ci_low"] > 0).to_numpy().nonzero()[0].tolist() == increased
    assert ((summary["ci_low"] > 0) | (summary["ci_high"] < 0)).equals(summary["p_value"] < 0.05)


def test_abundance_false_positive_rate():
    records = (run_abundance(make_study({"a": 1, "b": 1}, seed, 4, n_cells=60)) for seed in range(60))
    assert sum(record["tree"]["p_adjusted"].min() < 0.05 for record in records) <= 6


@pytest.mark.parametrize("as_text", [False, True])
def test_abundance_donor_covariate_increases_power(as_text):
    adata = make_study({"a": 1, "b": np.where(np.arange(8) == 5, 1.7, 1)}, donor_std=0.8)
    adata.obs["donor"] = adata.obs["donor"].astype(str if as_text else int)
    assert run_abundance(adata, covariates="donor")["summary"].loc["5", "p_adjusted"] < 0.05
    assert run_abundance(adata)["summary"].loc["5", "p_adjusted"] > 0.2


def test_abundance_three_conditions_with_absent_cluster(tmp_path):
    adata = make_study({"a/1": 1, "b": np.arange(8) > 0, "control": 1})
    run_abundance(adata, reference="control")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    adata.obs["label"] = adata.obs["label"].cat.rename_categories({"0": "depleted"})
    row = mpssc.get.summary(adata, key="label_abundance").loc["depleted"]
    assert (row["condition"], row["mean_share_b"]) == ("b", 0)
    assert -10 < row["log2_fold_change"] < -4
    assert row["p_adjusted"] < 1e-6
    assert "depleted" in [label.get_text() for label in mpssc.pl.abundance(adata, show=False).get_yticklabels()]
    adata.obs["condition"] = adata.obs["condition"].cat.rename_categories(["b", "a/1", "control"])
    with pytest.raises(ValueError, match="Rerun"):
        mpssc.pl.abundance(adata, show=False)


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (
            lambda obs: obs.assign(condition=obs["condition"].mask(obs["sample"] == "0a", "c")),
            {},
            "'c' has only one sample",
        ),
        (lambda obs: obs, {"sample_key": "donor"}, "sample '0' has more than one value"),
        (lambda obs: obs.assign(site=obs["condition"] == "a"), {"covariates": "site"}, "confounded"),
        (
            lambda obs: obs.assign(age=obs["donor"].replace(3, np.nan)),
            {"covariates": "age"},
            "missing value in obs.'age'",
        ),
        (lambda obs: obs.assign(sample=obs["sample"].mask(obs["donor"] == 1)), {}, "missing value in obs.'sample'"),
        (lambda obs: obs.assign(condition="a"), {}, "at least 2 conditions"),
        (lambda obs: obs, {"reference": "healthy"}, r"`reference` must be one of .*'a', 'b'.*got 'healthy'"),
    ],
)
def test_abundance_invalid_design(modify, options, message):
    adata = make_study({"a": 1, "b": 1}, n_cells=30)
    adata.obs = modify(adata.obs)
    before = hash_adata(adata)
    with pytest.raises(ValueError, match=message):
        run_abundance(adata, **options)
    assert hash_adata(adata) == before


def test_abundance_small_sample_counts_little():
    adata = make_study({"a": 1, "b": np.where(np.arange(8) == 5, 3, 1)}, n_donors=4, n_cells=1000)
    expected = run_abundance(adata)["summary"].loc["5", "log2_fold_change"]
    outlying_cells = adata.obs_names[(adata.obs["label"] != "5") & (adata.obs["condition"] == "b")][:3]
    adata.obs.loc[outlying_cells, "sample"] = "tiny"
    row = run_abundance(adata)["summary"].loc["5"]
    assert row["p_adjusted"] < 0.05
    assert row["log2_fold_change"] == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("options", [{"subject_key": "patient"}, {"covariates": "patient"}])
def test_abundance_sums_repeated_samples(options):
    adata = make_study({"a": 1, "b": 1}, n_donors=3)
    expected = run_abundance(adata)["summary"]["p_value"]
    adata.obs["patient"] = adata.obs["sample"]
    adata.obs["sample"] = adata.obs["sample"] + (np.arange(adata.n_obs) % 3).astype(str)
    record = run_abundance(adata, **options)
    assert record["params"]["subject_key"] == "patient"
    np.testing.assert_allclose(record["summary"]["p_value"], expected)


def test_abundance_numeric_codes_are_categories():
    adata = make_study({"a": 1, "b": 1}, n_donors=6, donor_std=0.5)
    adata.obs["batch"] = adata.obs["donor"] % 3
    adata.obs["condition"] = (adata.obs["condition"] == "b").astype(float)
    as_numbers = run_abundance(adata, covariates="batch", reference=0)["summary"]["p_value"]
    adata.obs["batch"] = adata.obs["batch"].astype(str)
    np.testing.assert_allclose(as_numbers, run_abundance(adata, covariates="batch")["summary"]["p_value"])


def test_abundance_trend():
    ages = np.linspace(20, 75, 12)
    adata = make_study({age: np.where(np.arange(8) == 0, np.exp(0.03 * (age - 50)), 1) for age in ages}, n_donors=1)
    record = run_abundance(adata)
    assert record["tree"].index[record["tree"]["is_finding"]].tolist() == ["0"]
    assert record["summary"].loc["0", "slope"] == pytest.approx(0.03, abs=0.01)
    assert record["conditions"] == ["condition ≤ 45", "condition > 45"]
    assert mpssc.pl.abundance(adata, show=False).get_legend().get_texts()[1].get_text() == "condition > 45"
