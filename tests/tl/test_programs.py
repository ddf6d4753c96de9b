"""`tl.programs`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from benchmarks import tissue
from helpers import hash_adata
from scipy import sparse
from scipy.optimize import linear_sum_assignment, nnls
from simulate import make_counts

import mpssc
from mpssc._nmf.genes import GeneMoments, GeneRegression
from mpssc._numerics.chunked import ChunkedMatrix


def test_programs_cell_without_counts():
    adata = make_counts()
    adata.X[3] = 0
    mpssc.tl.programs(adata, 3, n_runs=4)
    assert adata.obs.index[adata.obs["programs"].isna()].tolist() == ["c3"]
    assert not adata.obsm["programs_usage"].loc["c3"].any()


@pytest.fixture(scope="module")
def _fitted_adata():
    adata = tissue.make_program_counts(2600, n_types=4, n_activities=1, n_genes=900, fold=1.2, seed=1)
    mpssc.tl.programs(adata, n_genes=600, n_runs=10)
    return adata


@pytest.fixture
def fitted_adata(_fitted_adata):
    return _fitted_adata.copy()


def match_columns(expected, actual):
    correlations = np.corrcoef(np.asarray(expected).T, np.asarray(actual).T)[: expected.shape[1], expected.shape[1] :]
    rows, matched_columns = linear_sum_assignment(-correlations)
    return correlations[rows, matched_columns], matched_columns


def test_programs_match_simulation(fitted_adata):
    usage = fitted_adata.obsm["programs_usage"]
    record = fitted_adata.uns["programs"]
    assert record["n_programs"] == 5
    assert usage.mean().is_monotonic_decreasing
    np.testing.assert_allclose(usage.sum(axis=1), 1, rtol=1e-5)
    correlations, matched_columns = match_columns(fitted_adata.obsm["true_usage"], usage)
    assert correlations.min() > 0.9
    assert np.abs(usage.to_numpy()[:, matched_columns] - fitted_adata.obsm["true_usage"]).mean() < 0.12
    assert record["programs"]["is_stable"].all()
    genes = mpssc.get.top_genes(fitted_adata, n_genes=8)
    true_programs = genes["factor"].map(dict(zip(usage.columns[matched_columns], range(5), strict=True)))
    assert fitted_adata.varm["true_genes"][genes["gene"].astype(int), true_programs].mean() > 0.95
    np.testing.assert_array_equal(fitted_adata.obs["programs_P2"], usage["P2"])


def test_programs_gene_regression_is_weighted_least_squares(fitted_adata):
    depths = fitted_adata.X.sum(axis=1).A1.astype(float)
    usage = fitted_adata.obsm["true_usage"]
    fractions = fitted_adata.X.toarray() / depths[:, None]
    weights = 1 / (1 / depths + 1 / np.median(depths))
    regression = GeneRegression.from_counts(
        ChunkedMatrix(fitted_adata.X), GeneMoments.from_counts(ChunkedMatrix(fitted_adata.X)).depths, usage
    )
    spectra = regression.fit_spectra()
    scores = regression.compute_scores()
    centered = fractions - np.average(fractions, axis=0, weights=weights)
    sqrt_weights = np.sqrt(weights)[:, None]
    stds = np.where(fractions.any(axis=0), np.sqrt(np.average(centered**2, axis=0, weights=weights)), 1)
    np.testing.assert_allclose(
        scores, np.linalg.lstsq(sqrt_weights * usage, sqrt_weights * centered / stds)[0].T, atol=1e-3
    )
    expected = [nnls(sqrt_weights * usage, gene)[0] for gene in (sqrt_weights * fractions).T[:50]]
    np.testing.assert_allclose(spectra[:50], expected, atol=1e-6)


def test_programs_single_population():
    adata = tissue.make_program_counts(500, n_types=1, n_activities=0, n_genes=400)
    mpssc.tl.programs(adata, n_runs=6)
    assert adata.uns["programs"]["n_programs"] == 1


def test_programs_uses_highly_variable(fitted_adata):
    fitted_adata.var["highly_variable"] = np.arange(900) % 2 == 0
    mpssc.tl.programs(fitted_adata, 5, n_runs=4)
    assert not fitted_adata.varm["programs_gene_scales"][1::2].any()
    assert fitted_adata.varm["programs_scores"][1::2].abs().max(axis=None) > 1


@pytest.mark.parametrize("input_format", ["dense", "csc", "backed", "one thread"])
def test_programs_input_formats(input_format, tmp_path):
    adata = tissue.make_program_counts(600, n_types=3, n_activities=0, n_genes=500, fold=1.2)
    converted = ad.AnnData(adata.X.toarray().astype(int) if input_format == "dense" else sparse.csc_matrix(adata.X))
    if input_format == "backed":
        converted.write_h5ad(tmp_path / "cells.h5ad")
        converted = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    mpssc.tl.programs(adata, 3, n_runs=4)
    mpssc.tl.programs(converted, 3, n_runs=4, n_jobs=1 if input_format == "one thread" else None)
    np.testing.assert_allclose(converted.obsm["programs_usage"], adata.obsm["programs_usage"], atol=1e-4)
    converted.file.close()


def test_programs_select_backs_up_names(fitted_adata, tmp_path):
    before = fitted_adata.obsm["programs_usage"].copy()
    fitted_adata.obsm["programs_usage"].columns = list("abcde")
    assert mpssc.get.top_genes(fitted_adata, n_genes=1)["factor"].tolist() == list("abcde")
    fitted_adata.write_h5ad(tmp_path / "cells.h5ad")
    loaded = ad.read_h5ad(tmp_path / "cells.h5ad")
    mpssc.tl.select(loaded, 3, key="programs")
    assert loaded.varm["programs_spectra"].shape == (900, 3)
    assert "programs_P4" not in loaded.obs
    assert list(loaded.obsm["programs_usage_named"]) == list("abcde")
    assert mpssc.pl.program_selection(loaded, show=False)[0].lines[-1].get_xdata() == [3, 3]
    mpssc.tl.select(loaded, 5, key="programs")
    pd.testing.assert_frame_equal(loaded.obsm["programs_usage"], before, atol=1e-5)


def test_programs_predict_usage(fitted_adata):
    genes = np.random.default_rng(0).permutation(900)[:800]
    query = ad.AnnData(fitted_adata.X[:200], var=fitted_adata.var[[]])[:, genes].copy()
    mpssc.tl.predict(query, fitted_adata, key="programs")
    expected = fitted_adata.obsm["programs_usage"][:200].to_numpy()
    assert np.abs(query.obsm["programs_usage"].to_numpy() - expected).mean() < 0.02


def test_programs_plot_shows_mean_usage(fitted_adata):
    ax = mpssc.pl.programs(fitted_adata, "label", show=False)
    groups = [text.get_text() for text in ax.get_xticklabels()]
    means = fitted_adata.obsm["programs_usage"].groupby(fitted_adata.obs["label"].astype(str)).mean()
    np.testing.assert_allclose(ax.images[0].get_array(), means.loc[groups].T, rtol=1e-4)


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (np.log1p, {}, "raw counts, not logarithms.*layer"),
        (lambda values: values - 1, {}, "not scaled values"),
        (np.ones_like, {}, "raw counts|At least 2 genes"),
        (np.asarray, {"n_programs": 46}, "n_programs"),
        (np.asarray, {"n_programs": range(1, 10**12)}, "n_programs"),
        (np.asarray, {"n_runs": 1}, "several"),
        (np.asarray, {"key_added": "label"}, "exists"),
    ],
)
def test_programs_invalid_input(modify, options, message):
    adata = make_counts()
    adata.X = modify(adata.X)
    before = hash_adata(adata)
    with pytest.raises(ValueError, match=message):
        mpssc.tl.programs(adata, **options)
    assert hash_adata(adata) == before


@pytest.mark.parametrize("seed", range(2))
def test_programs_ignores_high_depth_outlier(seed):
    adata = tissue.make_program_counts(1500, n_types=5, n_activities=0, n_genes=1000, fold=1.0, seed=seed)
    rng = np.random.default_rng(seed)
    values = adata.X.toarray()
    values[0] = rng.poisson(30 * values.mean(axis=0) * rng.gamma(2, 0.5, 1000))
    adata.X = values
    mpssc.tl.programs(adata, 5, n_runs=6)
    assert np.corrcoef(adata.obsm["true_usage"].T, adata.obsm["programs_usage"].T)[:5, 5:].max(axis=1).min() > 0.8


def test_programs_renamed_and_sorted_usage_columns(analyzed_adata):
    before = mpssc.get.top_genes(analyzed_adata, key="programs")
    names = dict(zip(analyzed_adata.obsm["programs_usage"], "zyxw", strict=False))
    usage = analyzed_adata.obsm["programs_usage"]
    analyzed_adata.obsm["programs_usage"] = usage.rename(columns=names).sort_index(axis=1)
    after = mpssc.get.top_genes(analyzed_adata, key="programs")
    assert set(zip(after["factor"], after["gene"], strict=True)) == set(
        zip(before["factor"].map(names), before["gene"], strict=True)
    )
