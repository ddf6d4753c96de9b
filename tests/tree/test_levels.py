"""The tree of `tl.cluster`, its levels, and the verdicts on its splits."""

import numpy as np
import pytest
from helpers import compute_ari, is_nested, is_same_partition
from simulate import (
    GAPLESS_FAMILIES,
    GAPLESS_KINDS,
    make_adata,
    make_blobs,
    make_gapless,
    make_nested_blobs,
    make_random_gapless,
    make_two_blobs,
)
from sklearn.datasets import make_moons

import mpssc

LEVEL_COLUMNS = ["mpssc_coarse", "mpssc", "mpssc_fine"]


def compute_split_table(adata, *args, **options):
    mpssc.tl.cluster(adata, *args, store_graph=False, **options)
    return mpssc.get.tree(adata)


@pytest.mark.parametrize("options", [{}, {"n_clusters": 2}, {"n_clusters": 40}, {"n_clusters": 5, "preset": "paper"}])
def test_levels_are_nested_cuts(options):
    adata = make_nested_blobs()
    tree = compute_split_table(adata, **options)
    record = adata.uns["mpssc"]
    coarse, default, fine = (adata.obs[name] for name in LEVEL_COLUMNS)
    assert is_nested(fine, default)
    assert is_nested(default, coarse)
    cluster_counts = [labels.nunique() for labels in (coarse, default, fine)]
    assert cluster_counts == list(record["levels"].values())
    assert tree["level"].value_counts(sort=False).cumsum().tolist()[:3] == [
        n_clusters - 1 for n_clusters in cluster_counts
    ]
    assert tree.loc[2, "first_size"] + tree.loc[2, "second_size"] == adata.n_obs
    for labels, n_clusters in zip((coarse, default, fine), cluster_counts, strict=True):
        assert is_same_partition(labels, mpssc.tl.select(adata, n_clusters, copy=True).obs["mpssc"])


def test_levels_match_lineages_types_and_states():
    adata = make_nested_blobs()
    tree = compute_split_table(adata)
    assert is_same_partition(adata.obs["mpssc_coarse"], adata.obs["label"].astype(int) // 2)
    assert compute_ari(adata, "mpssc") > 0.97
    assert adata.obs["mpssc_fine"].nunique() > 6
    assert set(tree.loc[:3, "verdict"]) == {"distinct"}
    assert "distinct" not in set(tree.loc[7:, "verdict"])
    assert sorted(tree.loc[6, ["first_size", "second_size"]]) == sorted(
        adata.obs["mpssc"].value_counts()[tree.loc[6, ["first", "second"]]]
    )


def test_n_clusters_matches_select():
    requested, selected = (mpssc.tl.cluster(make_nested_blobs(), n_clusters, copy=True) for n_clusters in (9, None))
    mpssc.tl.select(selected, 9)
    assert selected.obs["mpssc"].equals(requested.obs["mpssc"])
    np.testing.assert_allclose(selected.obs["mpssc_confidence"], requested.obs["mpssc_confidence"], rtol=1e-5)


def test_embedding_is_independent_of_n_clusters():
    first, second = (mpssc.tl.cluster(make_nested_blobs(), n_clusters, copy=True) for n_clusters in (4, 8))
    np.testing.assert_array_equal(first.obsp["mpssc_P"], second.obsp["mpssc_P"])
    vectors = second.obsm["X_mpssc"]
    np.testing.assert_array_equal(first.obsm["X_mpssc"], vectors[:, :4])
    eigenvalues = second.uns["mpssc"]["eigenvalues"][:8]
    np.testing.assert_allclose(second.obsp["mpssc_P"] @ vectors, vectors * eigenvalues, atol=1e-4)


def count_distinct_splits(adata, **options):
    return (compute_split_table(adata, **options)["verdict"] == "distinct").sum()


@pytest.mark.slow
def test_false_distinct_rate_on_simple_shapes():
    shapes = [(300, 2), (300, 8), (300, 30), (3000, 2), (3000, 30)]
    datasets = (make_gapless(kind, *shape, seed=seed) for kind in GAPLESS_KINDS for seed, shape in enumerate(shapes))
    assert np.mean([count_distinct_splits(adata) > 0 for adata in datasets]) <= 0.05


@pytest.mark.slow
def test_false_distinct_rate_on_random_shapes():
    rng = np.random.default_rng(0)
    datasets = (
        make_random_gapless(family, rng.integers(300, 3000), rng.integers(3, 51), rng)
        for family in GAPLESS_FAMILIES * 5
    )
    assert sum(count_distinct_splits(adata) > 0 for adata in datasets) <= 2


@pytest.mark.parametrize("family", ["S", "hairpin", "spiral", "spline", "panel"])
def test_curved_and_discrete_data_have_no_distinct_split(family):
    for seed in range(3):
        assert count_distinct_splits(make_random_gapless(family, 3000, 30, np.random.default_rng(seed))) == 0


def test_zero_inflated_data_has_no_distinct_split():
    assert count_distinct_splits(make_random_gapless("arcsinh", 50_000, 30, np.random.default_rng(0))) == 0


def test_undecided_split_has_cause():
    causes = set()
    for distance in np.linspace(3.4, 4.6, 7):
        tree = compute_split_table(make_two_blobs(1451, 347, distance, n_dims=10), 2)
        assert ((tree["verdict"] == "undecided") == (tree["why_undecided"] != "")).all()
        causes.add(tree.loc[2, "why_undecided"])
    assert causes - {""}
    assert "too few cells" not in causes


@pytest.mark.parametrize("seed", range(4))
def test_split_verdict_matches_assess(seed):
    rng = np.random.default_rng(seed)
    adata = make_two_blobs(1200, rng.integers(12, 600), rng.uniform(4, 9), seed=seed)
    split = compute_split_table(adata, 2, random_state=seed).loc[2]
    mpssc.tl.assess(adata, "mpssc", random_state=seed + 1)
    table = adata.uns["mpssc_assessment"]["summary"]
    assert set(table["verdict"]) == {split["verdict"]}
    np.testing.assert_allclose(table["valley"], split["valley"], atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_distant_small_type_splits_first(seed):
    labels = np.repeat(np.arange(4), [900, 600, 300, 12])
    centers = np.eye(30)[:4] * np.array([4, 4, 4, 30])[:, None]
    adata = make_adata(centers[labels] + np.random.default_rng(seed).normal(size=(len(labels), 30)), labels)
    assert compute_split_table(adata).loc[2, ["first_size", "second_size"]].min() == 12


def test_ring_splits_are_continuous():
    tree = compute_split_table(make_gapless("ring", 5000, 2))
    verdicts = tree.loc[tree["level"].isin(["coarse", "default"]), "verdict"]
    assert len(verdicts) > 2
    assert set(verdicts) == {"continuous"}


def test_two_moons_have_one_distinct_split():
    adata = make_adata(*make_moons(4000, noise=0.06, random_state=0))
    tree = compute_split_table(adata)
    assert tree.index[tree["verdict"] == "distinct"].tolist() == [2]
    assert (tree.loc[3 : adata.uns["mpssc"]["n_clusters"], "verdict"] == "continuous").mean() > 0.8
    mpssc.tl.select(adata, 2)
    assert compute_ari(adata, "mpssc") == 1


@pytest.mark.parametrize(("size", "verdict"), [(4, "undecided"), (40, "distinct")])
def test_distinct_verdict_requires_enough_cells(size, verdict):
    assert compute_split_table(make_blobs((size, size), n_dims=5, distance=9), 2).loc[2, "verdict"] == verdict


def test_reason_states_evidence():
    adata = make_blobs()
    mpssc.tl.cluster(adata)
    assert "gave 3 clusters. All 2 splits between them lie at a valley" in adata.uns["mpssc"]["reason"]


@pytest.mark.parametrize("seed", range(4))
def test_small_n_clusters_prefers_large_groups(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(7), [*rng.integers(700, 1200, 3), *rng.integers(10, 16, 4)])
    centers = np.eye(7, 30) * np.repeat([4.5, 12], [3, 4])[:, None]
    adata = make_adata(centers[labels] + rng.normal(size=(len(labels), 30)), labels)
    mpssc.tl.cluster(adata)
    assert adata.obs["mpssc"].nunique() == 7
    mpssc.tl.select(adata, 3)
    assert compute_ari(adata, "mpssc") > 0.9


@pytest.mark.parametrize("n_cells", [600, 4000])
def test_forked_curve_has_no_distinct_split(n_cells):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        positions = rng.random(n_cells)
        points = rng.normal(size=(n_cells, 20))
        points[:, 0] += 40 * positions
        points[:, 1] += 40 * np.maximum(positions - 0.5, 0) * rng.choice([-1, 1], n_cells)
        assert count_distinct_splits(make_adata(points)) == 0
