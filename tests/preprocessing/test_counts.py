"""Clustering from raw counts."""

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
from benchmarks import tissue
from helpers import compute_ari, parametrize_cluster_and_consensus
from scipy import sparse, stats
from simulate import make_adata

import mpssc
from mpssc._preprocessing.counts import ResidualTransform, _compute_expected_logs


def make_uneven_depth_counts(n_genes=400, n_types=3, n_cells=450, log_depth_std=0.8, seed=0):
    """Return Poisson counts in which depth varies much more than the types differ."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_cells) % n_types
    rates = rng.gamma(1, size=n_genes) * np.where(rng.random((n_types, n_genes)) < 0.15, 4, 1)
    depths = rng.lognormal(np.log(1000), log_depth_std, (n_cells, 1))
    means = depths * (rates / rates.sum(axis=1, keepdims=True))[labels]
    return ad.AnnData(rng.poisson(means).astype(np.float32), make_adata(means, labels).obs)


def move_counts_to_layer(adata):
    adata.layers["counts"] = adata.X
    adata.X = np.zeros(adata.shape, np.float32)
    return {"layer": "counts"}


def subtract_ambient_counts(adata):
    adata.X = np.maximum(adata.X - np.random.default_rng(0).random(adata.shape) * 0.4, 0)
    return {}


@pytest.mark.slow
@parametrize_cluster_and_consensus
@pytest.mark.parametrize("n_genes", [50, 400, 2500])
@pytest.mark.parametrize(
    "prepare",
    [
        lambda _: {},
        move_counts_to_layer,
        lambda adata: {"mask_var": np.arange(adata.n_vars) > 1},
        subtract_ambient_counts,
    ],
)
def test_counts_cluster_by_type_not_depth(tool, n_genes, prepare):
    adata = make_uneven_depth_counts(n_genes)
    try:
        tool(adata, **prepare(adata))
    except ValueError as error:
        # With few genes there are few zeros, and non-integer counts cannot be distinguished from intensities.
        assert (prepare, n_genes, "Round them" in str(error)) == (subtract_ambient_counts, 50, True)  # noqa: PT017
    else:
        assert compute_ari(adata, "out") > 0.95


def test_counts_without_normalization_cluster_by_depth():
    adata = make_uneven_depth_counts()
    mpssc.tl.cluster(adata, use_rep="X", metric="euclidean")
    assert compute_ari(adata, "mpssc") < compute_ari(mpssc.tl.cluster(adata, copy=True), "mpssc") - 0.3


def test_counts_feature_sampling_after_normalization():
    adata = make_uneven_depth_counts()
    mpssc.tl.consensus(
        adata, 3, method="kmeans", method_kwargs={"n_init": 5}, feature_fraction=0.8, n_resamples=8, n_null=0
    )
    assert compute_ari(adata, "consensus") > 0.9


@pytest.mark.parametrize("input_format", ["csr", "csc", "int", "dask", "backed csr", "backed csc", "backed dense"])
def test_counts_input_formats(input_format, tmp_path):
    adata = tissue.make_program_counts(600, n_types=5, n_genes=2300, fold=0.5)
    expected = mpssc.tl.cluster(adata, copy=True).obs["mpssc"].tolist()
    values = adata.X.toarray()
    converters = {"csr": sparse.csr_array, "csc": sparse.csc_matrix, "int": np.int32, "dask": da.from_array}
    converted = ad.AnnData(converters.get(input_format.split()[-1], np.asarray)(values))
    if "backed" in input_format:
        converted.write_h5ad(tmp_path / "cells.h5ad")
        converted = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    mpssc.tl.cluster(converted)
    assert converted.obs["mpssc"].tolist() == expected
    converted.file.close()


@pytest.mark.parametrize("seed", range(4))
def test_counts_single_population_uneven_depth(seed):
    adata = make_uneven_depth_counts(1500, n_types=1, n_cells=500, log_depth_std=0.8 + 0.2 * (seed % 2), seed=seed)
    mpssc.tl.cluster(adata)
    assert adata.obs["mpssc"].nunique() == 1
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.pca(adata)
    mpssc.tl.cluster(adata)
    assert "distinct" not in set(mpssc.get.tree(adata)["verdict"])


def test_residuals_match_scanpy_except_rare_counts():
    adata = make_uneven_depth_counts(120)
    transform = ResidualTransform.fit(sparse.csr_array(adata.X), 120)
    actual = transform.transform(adata.X)[:, np.argsort(transform.gene_indices)]
    expected = sc.experimental.pp.normalize_pearson_residuals(adata, out=True)
    is_rare = np.outer(adata.X.sum(axis=1), adata.X.sum(axis=0)) < adata.X.sum() / 25
    np.testing.assert_allclose(actual[~is_rare], expected[~is_rare], atol=1e-3)
    assert actual[adata.X == 1].max() <= 5 < expected[adata.X == 1].max()


def test_residual_gene_selection_matches_scanpy():
    adata = make_uneven_depth_counts(1000)
    gene_indices = ResidualTransform.fit(sparse.csr_array(adata.X), 200).gene_indices
    table = sc.experimental.pp.highly_variable_genes(adata, n_top_genes=200, out=True)
    assert table["highly_variable"].to_numpy()[gene_indices].mean() > 0.97


@pytest.mark.parametrize("scale", [0.2, 5])
def test_expected_logs_match_poisson_sum(scale):
    means = np.array([0.01, 1, 19, 21, 300])
    expected = stats.poisson.pmf(np.arange(1000), means[:, None]) @ np.log1p(scale * np.arange(1000))
    np.testing.assert_allclose(_compute_expected_logs(means, scale), expected, atol=2e-3)
