"""Gene symbols, IDs, duplicates and feature types."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from benchmarks import tissue
from benchmarks.artifacts import add_artifact_cluster, add_mitochondrial_genes
from helpers import get_figure_text
from simulate import make_counts

import mpssc


@pytest.fixture(scope="module")
def symbol_adata():
    adata = tissue.make_program_counts(900, n_types=4, n_activities=0, n_genes=600, fold=1.4, depth_spread=0.3)
    adata.var_names = "Gene" + adata.var_names
    return adata


def index_by_id(adata, column="feature_name"):
    adata = adata.copy()
    adata.var[column] = pd.Categorical(adata.var_names)
    adata.var_names = [f"ENSG{index:011}" for index in range(adata.n_vars)]
    return adata


@pytest.mark.parametrize("prefix", ["MT-", "mt:"])
def test_mitochondrial_genes_by_symbol(symbol_adata, prefix):
    adata, _ = add_artifact_cluster(add_mitochondrial_genes(symbol_adata), "mitochondrial", np.random.default_rng(0))
    adata.var_names = adata.var_names.str.replace("MT-", prefix)
    by_id = index_by_id(adata)
    mpssc.tl.assess(by_id, "label")
    summary = mpssc.get.summary(by_id)
    assert summary.loc["artifact", "flaw"] == "mitochondrial"
    assert not summary["markers"].str.contains("ENSG").any()


def test_tables_plots_and_report_show_symbols(symbol_adata, tmp_path):
    adata = index_by_id(symbol_adata)
    mpssc.tl.programs(adata, 4, n_runs=3)
    mpssc.tl.nmf(adata, 4, n_runs=2)
    pd.testing.assert_frame_equal(mpssc.get.markers(adata, "label"), mpssc.get.markers(symbol_adata, "label"))
    for key in ("programs", "nmf"):
        assert mpssc.get.top_genes(adata, key=key)["gene"].str.startswith("Gene").all()
    assert "Gene" in get_figure_text(mpssc.pl.programs(adata, show=False))
    mpssc.report(adata, tmp_path / "report.html", groupby="label")
    assert "ENSG0" not in (tmp_path / "report.html").read_text("utf-8")


def test_gene_symbols_unique_index():
    adata = make_counts()
    adata.var["gene_symbols"] = ["g0", "g0", *adata.var_names[2:]]
    assert set(mpssc.get.markers(adata, "label")["gene"]) == set(adata.var_names)


def test_symbols_of_converted_raw(symbol_adata):
    adata = symbol_adata[:, :50].copy()
    adata.raw = ad.AnnData(symbol_adata.X, var=pd.DataFrame({"_index": symbol_adata.var_names}).rename(index=str))
    pd.testing.assert_frame_equal(mpssc.get.markers(adata, "label"), mpssc.get.markers(symbol_adata, "label"))


@pytest.mark.parametrize("query_names", ["mixed", "versioned"])
def test_predict_matches_genes_through_var(symbol_adata, query_names):
    query = symbol_adata[1::2].copy()
    expected = mpssc.tl.predict(query, symbol_adata[::2], key="label", key_added="new", copy=True).obs
    reference = index_by_id(symbol_adata[::2])
    mixed_names = np.where(np.arange(600) % 10 == 0, reference.var_names, query.var_names)
    query.var_names = mixed_names if query_names == "mixed" else reference.var_names + ".7"
    mpssc.tl.predict(query, reference, key="label", key_added="new")
    pd.testing.assert_frame_equal(query.obs, expected)


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize("is_logged", [False, True])
def test_duplicate_symbols_are_summed(is_logged):
    adata = make_counts((90, 60, 40))
    first_copy = np.random.default_rng(0).binomial(adata.X[:, :2].astype(int), [0, 0.5])
    split = ad.AnnData(np.hstack([first_copy, adata.X], dtype=np.float32), adata.obs.copy())
    split.X[:, 2:4] -= first_copy
    split.var_names = ["g0", "g1", *adata.var_names]
    if is_logged:
        adata.X = np.log1p(adata.X)
        split.X = np.log1p(split.X)
    pd.testing.assert_frame_equal(mpssc.get.markers(split, "label"), mpssc.get.markers(adata, "label"), rtol=1e-3)
    mpssc.tl.cluster(split)
    mpssc.tl.annotate(split, {"first": ["g0"]})
    assert np.mean(split.obs["cell_type"].notna() == (split.obs["label"] == "0")) > 0.97


def test_mask_var_can_select_other_feature_types():
    adata = make_counts()
    adata.var["feature_types"] = np.where(np.arange(45) < 30, "Gene Expression", "Antibody Capture")
    mpssc.tl.cluster(adata, mask_var=np.arange(45) >= 30)
    assert list(adata.uns["mpssc"]["params"]["genes"]) == list(adata.var_names[30:])
