"""One simulated dataset, in random equivalent forms, gives the same answer from every tool."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from benchmarks import tissue
from benchmarks.artifacts import add_mitochondrial_genes
from mudata import MuData
from scipy import sparse

import mpssc

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::mudata")]


@pytest.fixture(scope="module")
def clean_adata():
    adata = tissue.make_program_counts(500, n_types=4, n_activities=0, n_genes=400, fold=0.9)
    adata = add_mitochondrial_genes(adata)
    adata.var_names = adata.var_names + "a"
    adata.obs["sample"] = (np.arange(500) % 8).astype(str)
    adata.obs["condition"] = np.arange(500) % 2 == 0
    return adata


def make_equivalent_form(adata, rng, *, is_logged):
    """Return the same data with other identifiers, gene order, features, log base, slot and container."""
    adata = adata[:, rng.permutation(adata.n_vars)].copy()
    if is_logged:
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata, base=rng.choice([np.e, 2, 10]))
    if rng.random() < 0.5:
        adata.var[rng.choice(["feature_name", "gene_symbols"])] = adata.var_names
        adata.var_names = [f"ENSG{index:011}" for index in rng.permutation(adata.n_vars)]
    if rng.random() < 0.5:
        tags = rng.poisson(1 + 2000 * np.eye(4)[rng.integers(4, size=adata.n_obs)])
        tags = sparse.csr_matrix(np.log1p(tags) if is_logged else tags, dtype=np.float32)
        tag_var = pd.DataFrame({"feature_types": "Antibody Capture"}, [f"Hashtag{index}" for index in range(4)])
        var = pd.concat([tag_var, adata.var.assign(feature_types="Gene Expression")])
        adata = ad.AnnData(sparse.hstack([tags, adata.X], "csr"), adata.obs, var, adata.uns)
    adata.X = [sparse.csr_matrix, sparse.csc_array, sparse.csr_matrix.toarray][rng.integers(3)](adata.X)
    if rng.random() < 0.5:
        adata.layers["values"] = adata.X
        adata.X = None
    if rng.random() < 0.5:
        container = MuData({"rna": adata})
        container.obs = adata.obs.copy()
        return container
    return adata


def run_all_tools(data, reference, *, is_logged):
    """Return the label columns and the tables of every tool that accepts the values."""
    markers = mpssc.get.markers(reference, "label", n_genes=4).groupby("cluster", observed=True)["gene"].agg(list)
    mpssc.tl.cluster(data)
    mpssc.tl.consensus(data, 4, n_resamples=4, n_null=0)
    mpssc.tl.stability(data, "mpssc", n_resamples=2)
    mpssc.tl.assess(data, "mpssc")
    mpssc.tl.annotate(data, markers.to_dict())
    mpssc.tl.predict(data, reference, key="label", key_added="predicted")
    mpssc.tl.abundance(data, "mpssc", sample_key="sample", condition_key="condition")
    mpssc.tl.nmf(data, 4, n_runs=2)
    columns = ["mpssc_coarse", "mpssc", "consensus", "cell_type", "predicted", "nmf"]
    keys = ["mpssc_stability", "mpssc_assessment", "mpssc_abundance", "cell_type"]
    tables = [
        data.obs[columns],
        mpssc.get.markers(data, n_genes=5),
        *(mpssc.get.summary(data, key=key) for key in keys),
    ]
    tables.append(mpssc.get.top_genes(data, key="nmf", n_genes=3))
    if not is_logged:
        mpssc.tl.programs(data, 4, n_runs=3)
        tables += [data.obsm["programs_usage"], mpssc.get.top_genes(data, key="programs", n_genes=3)]
    return tables


@pytest.mark.parametrize("is_logged", [False, True])
def test_equivalent_forms(clean_adata, is_logged):
    adata = clean_adata.copy()
    if is_logged:
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    expected_tables = run_all_tools(adata, clean_adata, is_logged=is_logged)
    for seed in range(6):
        data = make_equivalent_form(clean_adata, np.random.default_rng(seed), is_logged=is_logged)
        for actual, expected in zip(
            run_all_tools(data, clean_adata, is_logged=is_logged), expected_tables, strict=True
        ):
            pd.testing.assert_frame_equal(actual, expected, rtol=1e-2, atol=1e-3, obj=f"seed {seed}")
