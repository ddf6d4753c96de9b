"""The default representation follows scanpy's records, and ambiguous input raises an error."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from helpers import (
    compute_ari,
    format_cluster_sizes,
    get_figure_text,
    get_tick_labels,
    hash_adata,
    parametrize_cluster_and_consensus,
)
from simulate import make_batched_blobs, make_blobs, make_counts

import mpssc


def make_neighbors_entry(**params):
    return {"connectivities_key": "connectivities", "params": params}


pytestmark = pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|scipy)")


@parametrize_cluster_and_consensus
@pytest.mark.parametrize(
    ("name", "uns"),
    [
        ("X_pca_harmony", {}),
        ("X_scVI", {"neighbors": make_neighbors_entry()}),
        ("X_scVI", {"neighbors": make_neighbors_entry(use_rep="X_pca", n_pcs=10.0)}),
        ("latent", {"neighbors": make_neighbors_entry(), "joint": make_neighbors_entry(use_rep="latent")}),
        ("latent", {"neighbors": make_neighbors_entry(use_rep="latent", n_pcs=20.0)}),
    ],
)
def test_representation_prefers_integration(tool, name, uns):
    adata = make_batched_blobs()
    adata.obsm[name] = adata.obsm.pop("clean")
    adata.obsm["X_harmony_umap"] = adata.obsm["X_pca"][:, :2]
    adata.uns.update(uns)
    tool(adata)
    assert adata.uns["out"]["params"]["use_rep"] == name
    assert compute_ari(adata, "out") > 0.97


@pytest.mark.parametrize(
    ("n_genes", "pca", "expected"), [(20, "X_pca", "X"), (60, "X_pca", "X_pca"), (60, "pca", "pca")]
)
def test_representation_of_neighbors_graph(n_genes, pca, expected):
    points = make_blobs(n_dims=n_genes).obsm["X_pca"]
    adata = ad.AnnData(points, obsm={pca: points[:, :15]}, uns={"neighbors": make_neighbors_entry(n_pcs=10.0)})
    mpssc.tl.cluster(adata)
    mpssc.tl.cluster(adata)  # The object now also has the graph of the first run.
    assert adata.uns["mpssc"]["params"]["use_rep"] == expected


def add_two_integrations(adata):
    adata.obsm["X_scVI"] = adata.obsm["clean"]
    adata.obsm["X_pca_harmony"] = adata.obsm["clean"]


@parametrize_cluster_and_consensus
@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (add_two_integrations, {}, r"\['X_scVI', 'X_pca_harmony'\]"),
        (
            lambda adata: adata.uns.update(neighbors=make_neighbors_entry(use_rep="X_pca", bbknn={"trim": 60})),
            {},
            "BBKNN.*batch_key",
        ),
        (lambda adata: adata.uns.update(neighbors=make_neighbors_entry(neighbors_within_batch=3)), {}, "BBKNN"),
        (lambda _: None, {"batch_key": "donor"}, "no column 'donor'"),
        (lambda adata: adata.obs.insert(0, "id", range(680)), {"batch_key": "id"}, "too many"),
        (
            lambda adata: adata.obs.insert(0, "gap", [None, *"ab" * 339, "a"]),
            {"batch_key": "gap"},
            "1 cell has no batch.*'c0'",
        ),
        (lambda _: None, {"batch_key": "batch", "metric": "pearson"}, "cannot be combined with a correlation"),
    ],
)
def test_ambiguous_input(tool, modify, options, message):
    adata = make_batched_blobs()
    modify(adata)
    before = hash_adata(adata)
    with pytest.raises(ValueError, match=message):
        tool(adata, **options)
    assert hash_adata(adata) == before


def test_highly_variable_with_missing_values():
    adata = ad.AnnData(make_blobs(n_dims=60).obsm["X_pca"])
    adata.var["highly_variable"] = [None, *[True] * 59]
    with pytest.raises(ValueError, match="highly_variable"):
        mpssc.tl.cluster(adata)


@pytest.mark.parametrize("name", ["X_pca_unintegrated", "X_uncorrected", "X_pca_no_harmony", "X_before_integration"])
def test_representation_ignores_negated_integration_names(name):
    adata = make_blobs()
    adata.obsm[name] = np.random.default_rng(0).normal(size=(125, 20))
    mpssc.tl.cluster(adata)
    assert adata.uns["mpssc"]["params"]["use_rep"] == "X_pca"


def add_antibody_values(adata):
    adata.X[:, :4] = np.random.default_rng(0).normal(size=(adata.n_obs, 4))


def normalize_per_million(adata):
    sc.pp.normalize_total(adata, target_sum=1e6)


def add_missing_gene(adata):
    adata.X = np.log1p(adata.X)
    adata.X[:, 7] = np.nan


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (add_antibody_values, "antibody signals"),
        (normalize_per_million, "not log-transformed"),
        (add_missing_gene, "genes.*'g7'"),
    ],
)
def test_misleading_values(modify, message):
    adata = make_counts(n_genes=150)
    modify(adata)
    before = hash_adata(adata)
    with pytest.raises(ValueError, match=message):
        mpssc.tl.cluster(adata)
    assert hash_adata(adata) == before


def test_scanpy_2_preview(tmp_path):
    adata = make_counts((150, 100, 80), n_genes=120)
    with sc.settings.override(preset=sc.Preset.ScanpyV2Preview):
        sc.pp.log1p(adata)
        sc.pp.pca(adata, 10)
        (name,) = adata.obsm
        sc.pp.neighbors(adata, use=A.obsm[name])
        sc.tl.leiden(adata, 0.3)
        for options in ({}, {"use_rep": A.obsm[name], "rng": np.random.default_rng(0)}):
            mpssc.tl.cluster(adata, **options)
            assert adata.uns["mpssc"]["params"]["use_rep"] == name
            assert compute_ari(adata, "mpssc") == 1
        mpssc.tl.stability(adata, ["leiden", "mpssc"], n_resamples=3)
        assert adata.uns["leiden_stability"]["method"].startswith("Leiden")
        mpssc.tl.predict(adata, adata, key_added="again")
        assert np.mean(adata.obs["again"] == adata.obs["mpssc"]) > 0.95
        ax = mpssc.pl.tree(adata, annotations="leiden", show=False)
        assert get_tick_labels(ax) == format_cluster_sizes(adata.obs["mpssc"])
        assert "leiden" in get_figure_text(ax)
        mpssc.report(adata, tmp_path / "report.html")


@pytest.mark.slow
def test_representation_from_scanpy_harmony():
    adata = make_blobs((200, 150, 100))
    adata.obs["batch"] = (np.arange(450) % 2).astype(str)
    adata.obsm["X_pca"][::2] += 1.5
    sc.pp.harmony_integrate(adata, "obs.batch")
    mpssc.tl.cluster(adata)
    assert "harmony" in adata.uns["mpssc"]["params"]["use_rep"]
    assert compute_ari(adata, "mpssc") > 0.95
