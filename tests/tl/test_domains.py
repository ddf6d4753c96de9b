"""`tl.domains` and `pl.domains`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import hash_adata
from scipy import sparse
from simulate import make_section
from sklearn.metrics import adjusted_rand_score

import mpssc
from mpssc._spatial.neighborhoods import Neighborhoods, get_rank_weights


@pytest.fixture(scope="module")
def section():
    return make_section(0)


@pytest.fixture(scope="module")
def result(section):
    return mpssc.tl.domains(section, range(2, 7), copy=True)


def find_domains(adata, n_domains=4, **options):
    return mpssc.tl.domains(adata, n_domains, copy=True, **options).obs["domains"]


@pytest.mark.parametrize("seed", range(4))
def test_domains_of_mixed_cell_types_with_free_number(seed):
    rng = np.random.default_rng(seed)
    n_domains = int(rng.integers(3, 6))
    adata = make_section(seed, n_domains=n_domains, n_dims=2 + seed // 3)
    mpssc.tl.domains(adata, range(2, 8))
    assert adata.uns["domains"]["n_clusters"] == n_domains
    assert adjusted_rand_score(adata.obs["label"], adata.obs["domains"]) > 0.7
    is_right = adata.obs.groupby("domains")["label"].transform(lambda labels: labels == labels.mode()[0]).astype(bool)
    assert adata.obs["domains_confidence"][is_right].mean() > adata.obs["domains_confidence"][~is_right].mean()


def test_domains_keep_layers_of_one_spot():
    rng = np.random.default_rng(0)
    positions = np.indices((30, 30)).reshape(2, -1).T
    labels = np.tile([0, 1, 1, 1, 2, 2, 2, 2, 2, 2], 3)[positions[:, 0]]
    adata = ad.AnnData(rng.poisson(rng.lognormal(1, 0.5, (3, 200))[labels]), obsm={"spatial": positions})
    assert adjusted_rand_score(labels, find_domains(adata, 3)) > 0.95


def test_domains_weigh_large_scales_for_mixed_cells(result):
    weights = result.uns["domains"]["scales"]["weight"]
    assert weights.sum() == pytest.approx(1)
    assert weights[[18, 50]].sum() > 0.6


@pytest.mark.parametrize("seed", range(5))
def test_domains_of_shuffled_coordinates(seed):
    adata = make_section(seed, n_cells=300 + 200 * seed)
    adata.obsm["spatial"] = np.random.default_rng(seed).permutation(adata.obsm["spatial"])
    assert find_domains(adata, [2, 3], n_resamples=2).nunique() == 1
    with pytest.warns(UserWarning, match="are not spatial"):
        assert find_domains(adata, 2, n_resamples=2).nunique() == 2


@pytest.mark.parametrize("form", ["unit", "logs", "dense", "data frame", "backed", "one thread"])
def test_domains_equivalent_forms(section, form, tmp_path):
    adata = section.copy()
    if form == "unit":
        adata.obsm["spatial"] = adata.obsm["spatial"] * 1e-6 + 3
    elif form == "logs":
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    elif form == "dense":
        adata.X = adata.X.toarray()
    elif form == "data frame":
        adata.obsm["spatial"] = pd.DataFrame(adata.obsm["spatial"], adata.obs_names, ["x", "y"])
    elif form == "backed":
        adata.write_h5ad(tmp_path / "section.h5ad")
        adata = ad.read_h5ad(tmp_path / "section.h5ad", backed="r")
    labels = find_domains(adata, n_jobs=1 if form == "one thread" else 2)
    assert adjusted_rand_score(labels, find_domains(section, n_jobs=2)) > 0.995
    adata.file.close()


def test_domains_from_embedding_without_genes(section):
    embedding = 1e6 + sc.pp.pca(section.X.log1p().toarray(), 10).astype(float)
    adata = ad.AnnData(obs=section.obs, obsm={"X_pca": embedding, "spatial": section.obsm["spatial"]})
    assert adjusted_rand_score(section.obs["label"], find_domains(adata)) > 0.7


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("source", ["library_key", "SpatialData"])
def test_domains_across_overlapping_sections_with_batch_effects(seed, source):
    rng = np.random.default_rng(seed)
    adata = make_section(seed, n_cells=4500)
    adata.obs["region"] = pd.Categorical(rng.integers(3, size=adata.n_obs).astype(str))
    sections = adata.obs["region"].cat.codes.to_numpy()
    adata.obsm["spatial"][sections == 1] = adata.obsm["spatial"][sections == 1, ::-1]
    adata.X = sparse.csr_matrix(rng.binomial(adata.X.toarray().astype(int), rng.uniform(0.3, 1, (3, 60))[sections]))
    adata = adata[(sections < 2) | (adata.obs["label"] != "0")].copy()  # The last section lacks a domain.
    if source == "SpatialData":
        adata.uns["spatialdata_attrs"] = {"region": ["0", "1", "2"], "region_key": "region", "instance_key": "id"}
    labels = find_domains(adata, library_key="region" if source == "library_key" else None)
    assert adjusted_rand_score(adata.obs["label"], labels) > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_neighborhoods_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    n_cells = 400
    positions = rng.random((n_cells, 2 + seed % 2))
    positions[:8] = 0.001 * positions[:8] + 10  # A separate core.
    sections = np.r_[np.zeros(8, int), rng.integers(2, size=n_cells - 11), 2, 2, 3]
    neighborhoods = Neighborhoods.from_positions(positions, sections)
    order = neighborhoods.order
    values = rng.normal(size=(n_cells, 19))
    means = neighborhoods.restore_order(neighborhoods.average(values[order], get_rank_weights(6)))

    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + 1e9 * (sections[:, None] != sections)
    nearest = np.argsort(distances, axis=1)[:, 1:7]
    np.testing.assert_allclose(means[:-3], values[nearest].mean(axis=1)[:-3], atol=1e-5)
    np.testing.assert_allclose(means[-3:], [values[-2], values[-3], np.zeros(19)], atol=1e-5)
    rows, ranks = np.nonzero(neighborhoods.indices >= 0)
    assert distances[order[rows], order[neighborhoods.indices[rows, ranks]]].max() < 2


def test_domains_with_holes_duplicates_and_an_isolated_cell(section):
    positions = section.obsm["spatial"]
    adata = section[np.linalg.norm(positions - 0.5, axis=1) > 0.15].copy()
    adata.obsm["spatial"] = adata.obsm["spatial"].round(1) / 2 + np.round(adata.obsm["spatial"] * 40) / 80
    adata.obsm["spatial"][0] = 50
    assert adjusted_rand_score(adata.obs["label"], find_domains(adata)) > 0.7


def test_domains_work_with_other_tools(result, tmp_path):
    result.write_h5ad(tmp_path / "section.h5ad")
    adata = ad.read_h5ad(tmp_path / "section.h5ad")
    assert set(mpssc.get.markers(adata, "domains")["cluster"]) == set(adata.obs["domains"])
    mpssc.tl.stability(adata, "domains")
    assert adata.uns["domains_stability"]["summary"]["stability"].min() > 0.75
    adata.obs["sample"] = (np.arange(adata.n_obs) % 6).astype(str)
    adata.obs["condition"] = (np.arange(adata.n_obs) % 2).astype(str)
    mpssc.tl.abundance(adata, "domains", sample_key="sample", condition_key="condition")
    assert len(adata.uns["domains_abundance"]["summary"]) == 4
    mpssc.report(adata, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "the tissue" in page
    assert "into tissue domains" in page

    mpssc.tl.select(adata, 3, key="domains")
    assert adjusted_rand_score(adata.obs["domains"], adata.obs["domains_k3"]) == 1
    mpssc.tl.undo(adata, key="domains")
    np.testing.assert_allclose(adata.obs["domains_confidence"], result.obs["domains_confidence"])


def test_domains_plot_has_one_panel_per_section(section):
    adata = section.copy()
    adata.obs["slide"] = np.where(np.arange(adata.n_obs) < 700, "$a$", "b")
    mpssc.tl.domains(adata, 4, library_key="slide")
    axes = mpssc.pl.domains(adata, show=False)
    assert [len(ax.collections[0].get_offsets()) for ax in axes[:2]] == [700, adata.n_obs - 700]
    shares = pd.crosstab(adata.obs["domains"], adata.obs["slide"], normalize="index")
    np.testing.assert_allclose([bar.get_width() for bar in axes[2].patches], shares.T.to_numpy().ravel())


def test_cluster_refuses_coordinates_as_a_view(section):
    with pytest.raises(ValueError, match=r"mpssc\.tl\.domains"):
        mpssc.tl.cluster(section, use_rep=["X", "spatial"], copy=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spatial_key": "with_nan"}, "1 cell has NaN"),
        ({"spatial_key": "wide"}, "2 or 3 columns; got 4"),
        ({"spatial_key": "constant"}, "same position"),
        ({"spatial_key": "absent"}, "obsm has no 'absent'"),
        ({"library_key": "partial"}, "no section in obs"),
        ({"library_key": "cell_id"}, "too many to be sections"),
        ({"n_domains": 101}, "n_domains"),
        ({"key_added": "label"}, "exists"),
    ],
)
def test_domains_invalid_input(section, options, message):
    adata = section.copy()
    positions = adata.obsm["spatial"]
    adata.obsm["with_nan"] = np.vstack([[np.nan, 0], positions[1:]])
    adata.obsm["wide"] = np.tile(positions, 2)
    adata.obsm["constant"] = np.ones_like(positions)
    adata.obs["partial"] = pd.Categorical.from_codes(np.arange(adata.n_obs) % 3 - 1, ["a", "b"])
    adata.obs["cell_id"] = np.arange(adata.n_obs)
    before = hash_adata(adata)
    with pytest.raises(ValueError, match=message):
        mpssc.tl.domains(adata, **options)
    assert hash_adata(adata) == before
