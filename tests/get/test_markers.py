"""`get.markers`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from benchmarks import tissue
from scipy import sparse
from simulate import make_counts

import mpssc


@pytest.fixture(scope="module")
def count_adata():
    return tissue.make_program_counts(900, n_types=5, n_activities=0, n_genes=600, fold=1.5)


def log_normalize_copy(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def test_markers_are_upregulated_genes(count_adata):
    table = mpssc.get.markers(count_adata, "label", n_genes=5)
    assert table.groupby("cluster")["effect"].is_monotonic_decreasing.all()
    assert count_adata.varm["true_genes"][table["gene"].astype(int), table["cluster"].astype(int)].mean() > 0.95


def test_markers_effect_is_cohens_d(count_adata):
    table = mpssc.get.markers(count_adata, "label", against="1", n_genes=None).query("cluster == '0'").set_index("gene")
    first, second = (
        log_normalize_copy(count_adata)[count_adata.obs["label"] == name, table.index].X.toarray() for name in "01"
    )
    effects = (first.mean(axis=0) - second.mean(axis=0)) / np.sqrt((first.var(axis=0) + second.var(axis=0)) / 2 + 1e-9)
    np.testing.assert_allclose(table["effect"][:10], effects[:10], rtol=0.03)
    np.testing.assert_allclose(table["share"], (first > 0).mean(axis=0))


@pytest.mark.parametrize("input_format", ["logged", "dense", "scaled", "backed"])
def test_markers_input_formats(count_adata, input_format, tmp_path):
    converted = log_normalize_copy(count_adata)
    if input_format in ("dense", "scaled"):
        converted.raw = converted
        converted.X = converted.X.toarray()
    if input_format == "scaled":
        sc.pp.scale(converted)
    if input_format == "backed":
        ad.AnnData(sparse.csc_matrix(count_adata.X), count_adata.obs).write_h5ad(tmp_path / "cells.h5ad")
        converted = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    pd.testing.assert_frame_equal(*(mpssc.get.markers(adata, "label") for adata in (converted, count_adata)), atol=1e-4)
    converted.file.close()


def test_markers_unknown_comparison_cluster(count_adata):
    with pytest.raises(ValueError, match=r"no cluster \['T'\]"):
        mpssc.get.markers(count_adata, "label", against=["T"])


@pytest.mark.parametrize("seed", range(3))
def test_markers_random_labels(seed):
    adata = tissue.make_program_counts(900, n_types=1, n_activities=0, n_genes=1500, seed=seed)
    adata.obs["label"] = np.random.default_rng(seed).choice(list("abc"), 900, p=[0.8, 0.19, 0.01])
    assert mpssc.get.markers(adata, "label").empty


def test_markers_scaled_values_have_no_detection_fraction():
    adata = make_counts()
    sc.pp.scale(adata)
    assert mpssc.get.markers(adata, "label")["share"].isna().all()
