"""`tl.select`, `tl.split`, `tl.merge` and `tl.undo`, and user-assigned cluster names."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import (
    compute_ari,
    count_strip_colors,
    format_cluster_sizes,
    get_figure_text,
    get_tick_labels,
    hash_adata,
    is_nested,
    is_same_partition,
)
from simulate import make_nested_blobs

import mpssc

NAMES = ["CD4 T", "CD8 T", "B", "Plasma", "Mono/DC", "$NK$"]
COLORS = ["#110000", "#220000", "#330000", "#440000", "#550000", "#660000"]


def test_select_updates_labels_and_confidence(analyzed_adata):
    n_clusters = 5
    mean_confidence = analyzed_adata.obs["mpssc_confidence"].mean()
    mpssc.tl.select(analyzed_adata, n_clusters, key="mpssc")
    assert analyzed_adata.obs["mpssc"].nunique() == analyzed_adata.uns["mpssc"]["n_clusters"] == n_clusters
    assert analyzed_adata.obs["mpssc_confidence"].mean() < mean_confidence
    mpssc.tl.select(analyzed_adata, 3, key="mpssc")
    assert compute_ari(analyzed_adata, "mpssc") == 1


@pytest.fixture(scope="module")
def _clustered_adata():
    return mpssc.tl.cluster(make_nested_blobs(), copy=True)


@pytest.fixture
def clustered_adata(_clustered_adata):
    return _clustered_adata.copy()


@pytest.fixture
def named_adata(clustered_adata):
    clustered_adata.obs["mpssc"] = clustered_adata.obs["mpssc"].cat.rename_categories(NAMES)
    clustered_adata.uns["mpssc_colors"] = COLORS
    return clustered_adata


def get_colors(adata, column="mpssc"):
    return dict(zip(adata.obs[column].cat.categories, adata.uns[f"{column}_colors"], strict=True))


def test_select_every_n_clusters(clustered_adata):
    previous_labels = np.zeros(clustered_adata.n_obs)
    for n_clusters in range(1, len(mpssc.get.tree(clustered_adata)) + 2):
        mpssc.tl.select(clustered_adata, n_clusters)
        labels = clustered_adata.obs["mpssc"]
        assert labels.cat.categories.tolist() == [str(label) for label in range(n_clusters)]
        assert labels.value_counts(sort=False).is_monotonic_decreasing
        assert is_nested(labels, previous_labels)
        previous_labels = labels


@pytest.mark.parametrize("selections", [[2], [9], [3, 12, 1]])
def test_select_restores_names_and_colors(named_adata, selections, tmp_path):
    before = named_adata.obs[["mpssc", "mpssc_confidence"]].copy()
    for n_clusters in selections:
        mpssc.tl.select(named_adata, n_clusters)
    named_adata.write_h5ad(tmp_path / "cells.h5ad")
    loaded = ad.read_h5ad(tmp_path / "cells.h5ad")
    mpssc.tl.select(loaded, 6)
    pd.testing.assert_frame_equal(loaded.obs[before.columns], before)
    assert list(loaded.uns["mpssc_colors"]) == COLORS


def test_select_propagates_names(named_adata):
    split_name = mpssc.get.tree(named_adata).loc[7, "first"]
    mpssc.tl.select(named_adata, 7)
    assert set(get_colors(named_adata)) == {*NAMES, f"{split_name},0", f"{split_name},1"} - {split_name}
    assert all(
        get_colors(named_adata)[name] == color for name, color in zip(NAMES, COLORS, strict=True) if name != split_name
    )
    assert len(set(get_colors(named_adata).values())) == 7
    mpssc.tl.select(named_adata, 6)
    mpssc.tl.select(named_adata, 3)
    assert set(named_adata.obs["mpssc"]) == {"CD4 T+CD8 T", "B+Plasma", "Mono/DC+$NK$"}


def test_select_uses_level_names(clustered_adata):
    clustered_adata.obs["mpssc_coarse"] = clustered_adata.obs["mpssc_coarse"].cat.rename_categories(["T", "B", "Other"])
    mpssc.tl.select(clustered_adata, 3)
    assert clustered_adata.obs["mpssc"].tolist() == clustered_adata.obs["mpssc_coarse"].tolist()


@pytest.mark.parametrize("key", ["mpssc", "consensus", "nmf"])
def test_undo_restores_manual_labels(analyzed_adata, key):
    mpssc.tl.select(analyzed_adata, 3, key=key)
    analyzed_adata.obs[key] = analyzed_adata.obs[key].map({"0": "T", "1": "T", "2": "B"})
    analyzed_adata.obs.loc["c5", key] = "doublet"
    before = analyzed_adata.obs[key].tolist()
    mpssc.tl.select(analyzed_adata, 5, key=key)
    mpssc.tl.undo(analyzed_adata, key=key)
    assert analyzed_adata.obs[key].tolist() == before


def test_cluster_rerun_backs_up_names_once(named_adata):
    before = named_adata.obs["mpssc"].copy()
    mpssc.tl.select(named_adata, 7)
    mpssc.tl.select(named_adata, 6)
    mpssc.tl.cluster(named_adata)
    mpssc.tl.cluster(named_adata)
    assert named_adata.obs["mpssc"].cat.categories[0] == "0"
    assert named_adata.obs["mpssc_named"].tolist() == before.tolist()
    assert list(named_adata.uns["mpssc_named_colors"]) == COLORS
    assert [name for name in named_adata.obs if "named" in name] == ["mpssc_named"]


@pytest.mark.parametrize("n_parts", [2, 3])
def test_split_cluster(named_adata, n_parts):
    before = named_adata.obs.copy()
    mpssc.tl.split(named_adata, "CD8 T", n_parts=n_parts)
    parts = [f"CD8 T,{part}" for part in range(n_parts)]
    is_inside = before["mpssc"] == "CD8 T"
    assert list(get_colors(named_adata)) == [NAMES[0], *parts, *NAMES[2:]]
    assert named_adata.obs["mpssc"][~is_inside].tolist() == before["mpssc"][~is_inside].tolist()
    assert [get_colors(named_adata)[name] for name in (NAMES[0], parts[0], *NAMES[2:])] == COLORS
    assert len(set(get_colors(named_adata).values())) == named_adata.uns["mpssc"]["n_clusters"] == 5 + n_parts
    confidence_change = named_adata.obs["mpssc_confidence"] - before["mpssc_confidence"]
    assert confidence_change[is_inside].mean() < -0.05
    assert confidence_change[~is_inside].abs().max() < 1e-5
    assert count_strip_colors(mpssc.pl.blocks(named_adata, show=False), "mpssc") == 5 + n_parts
    ax = mpssc.pl.tree(named_adata, n_clusters=5 + n_parts, show=False)
    assert get_tick_labels(ax) == format_cluster_sizes(named_adata.obs["mpssc"])
    mpssc.tl.select(named_adata, 6)
    assert named_adata.obs["mpssc"].equals(before["mpssc"])


def test_split_lineages_into_types(clustered_adata):
    mpssc.tl.select(clustered_adata, 3)
    for lineage in range(3):
        mpssc.tl.split(clustered_adata, lineage)
    assert compute_ari(clustered_adata, "mpssc") > 0.97


@pytest.mark.parametrize(("name", "expected"), [(None, "B+CD4 T"), ("Mixed", "Mixed"), ("B", "B")])
def test_merge_clusters(named_adata, name, expected):
    before = named_adata.obs["mpssc"].copy()
    merged = mpssc.tl.merge(named_adata, ["B", "CD4 T"], name=name, copy=True)
    assert named_adata.obs["mpssc"].equals(before)
    assert merged.obs["mpssc"].tolist() == [expected if label in ("B", "CD4 T") else label for label in before]
    assert list(get_colors(merged).values()) == [COLORS[2], COLORS[1], *COLORS[3:]]
    assert merged.uns["mpssc"]["n_clusters"] == 5
    mpssc.tl.split(merged, expected)
    assert is_same_partition(merged.obs["mpssc"], before)


def test_edit_subset_and_subclusters(clustered_adata):
    subset = clustered_adata[clustered_adata.obs["mpssc"] != "0"]
    mpssc.tl.split(subset, "1")
    assert set(subset.obs["mpssc"]) == {"1,0", "1,1", "2", "3", "4", "5"}
    assert clustered_adata.obs["mpssc"].nunique() == 6

    mpssc.tl.cluster(clustered_adata, restrict_to=("mpssc_coarse", ["0"]))
    mpssc.tl.select(clustered_adata, 5, key="mpssc_R")
    mpssc.tl.merge(clustered_adata, ["0,3", "0,4"], key="mpssc_R")
    assert clustered_adata.obs["mpssc_R"].cat.categories.tolist() == ["0,0", "0,1", "0,2", "0,3+0,4", "1", "2"]
    assert clustered_adata.obs["mpssc_R_confidence"].notna().sum() == 540
    ax = mpssc.pl.tree(clustered_adata, key="mpssc_R", n_clusters=4, show=False)
    assert get_tick_labels(ax) == format_cluster_sizes(
        clustered_adata.obs["mpssc_R"][clustered_adata.obs["mpssc_coarse"] == "0"]
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda adata: mpssc.tl.select(adata, 400), "has 1 to"),
        (lambda adata: mpssc.tl.split(adata, "T"), r"no cluster \['T'\].*CD4 T"),
        (lambda adata: mpssc.tl.split(adata, "B", n_parts=90), "restrict_to"),
        (lambda adata: mpssc.tl.merge(adata, "B"), "at least two"),
        (lambda adata: mpssc.tl.merge(adata, ["B", "0"]), "no cluster"),
        (lambda adata: mpssc.tl.merge(adata, ["B", "Plasma"], name="CD4 T"), "Another cluster"),
        (mpssc.tl.undo, "no select, split or merge"),
    ],
)
def test_edit_invalid_argument(named_adata, edit, message):
    before = hash_adata(named_adata)
    with pytest.raises(ValueError, match=message):
        edit(named_adata)
    assert hash_adata(named_adata) == before


def test_select_wrong_type(named_adata):
    before = hash_adata(named_adata)
    with pytest.raises(TypeError, match=r"n_clusters.*integer"):
        mpssc.tl.select(named_adata, 2.5)
    assert hash_adata(named_adata) == before


def test_select_after_edits(named_adata):
    before = named_adata.obs["mpssc"].tolist()
    mpssc.tl.merge(named_adata, ["B", "CD4 T"])
    mpssc.tl.split(named_adata, "CD8 T")
    mpssc.tl.select(named_adata, 4)
    mpssc.tl.select(named_adata, 6)
    assert named_adata.obs["mpssc"].tolist() == before


def test_select_keeps_corrected_name(named_adata):
    mpssc.tl.select(named_adata, 7)
    mpssc.tl.select(named_adata, 3)
    mpssc.tl.select(named_adata, 6)
    named_adata.obs["mpssc"] = named_adata.obs["mpssc"].cat.rename_categories({"Plasma": "pDC"})
    for n_clusters in (7, 6, 3):
        mpssc.tl.select(named_adata, n_clusters)
        assert any("pDC" in name for name in named_adata.obs["mpssc"].cat.categories)
        assert not any("Plasma" in name for name in named_adata.obs["mpssc"].cat.categories)


def test_cluster_rerun_backs_up_manual_labels(clustered_adata):
    clustered_adata.obs.loc[["c0", "c1"], "mpssc"] = "3"
    before = clustered_adata.obs["mpssc"].tolist()
    mpssc.tl.cluster(clustered_adata)
    assert clustered_adata.obs["mpssc_named"].tolist() == before


def test_select_on_subset(clustered_adata):
    subset = clustered_adata[clustered_adata.obs["mpssc"].isin(["0", "2", "5"])].copy()
    mpssc.tl.select(subset, 5)
    assert subset.obs["mpssc"].nunique() == subset.uns["mpssc"]["n_clusters"] == 5


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_edit_sequences_preserve_manual_work(clustered_adata, seed, tmp_path):
    rng = np.random.default_rng(seed)
    adata = clustered_adata.copy()
    history = []
    columns = ["mpssc_coarse", "mpssc", "mpssc_fine"]
    for step in range(16):
        before = adata.obs[columns].astype(str)
        names = list(adata.obs["mpssc"].cat.remove_unused_categories().cat.categories)
        match rng.choice(["select", "split", "merge", "rename", "undo", "subset", "save"]):
            case "select":
                n_clusters = int(rng.integers(1, 10))
                mpssc.tl.select(adata, n_clusters)
                expected = mpssc.tl.select(clustered_adata[adata.obs_names], n_clusters, copy=True)
                assert is_same_partition(adata.obs["mpssc"], expected.obs["mpssc"])
                history.append(before)
            case "split" if adata.obsm["mpssc_leaf"][(before["mpssc"] == names[0]).to_numpy()].std():
                mpssc.tl.split(adata, names[0])
                history.append(before)
            case "merge" if len(names) > 1:
                mpssc.tl.merge(adata, list(rng.choice(names, 2, replace=False)))
                history.append(before)
            case "rename":
                adata.obs["mpssc"] = adata.obs["mpssc"].cat.rename_categories({rng.choice(names): f"type {step}"})
            case "undo" if history:
                mpssc.tl.undo(adata)
                assert adata.obs[columns].astype(str).equals(history.pop().loc[adata.obs_names])
            case "subset":
                adata = adata[rng.permutation(adata.n_obs)[: int(0.9 * adata.n_obs)]].copy()
            case "save":
                adata.write_h5ad(tmp_path / "cells.h5ad")
                adata = ad.read_h5ad(tmp_path / "cells.h5ad")
        assert is_nested(adata.obs["mpssc_fine"], adata.obs["mpssc"])
        assert is_nested(adata.obs["mpssc"], adata.obs["mpssc_coarse"])
    ax = mpssc.pl.tree(adata, n_clusters=max(adata.obs["mpssc"].nunique(), 2), show=False)
    assert all(name in get_figure_text(ax) for name in adata.obs["mpssc"].unique())

    assigned_names = {name for name in adata.obs["mpssc"] if "type" in name}
    mpssc.tl.cluster(adata)
    assert assigned_names <= set(adata.obs.filter(like="_named").astype(str).to_numpy().ravel())
