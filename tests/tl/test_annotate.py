"""`tl.annotate`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from benchmarks import tissue
from helpers import hash_adata
from simulate import make_counts

import mpssc


def make_annotation_task(seed, n_cells=1200):
    """Return clustered counts, and the five most specific genes of each type."""
    adata = tissue.make_program_counts(n_cells, n_types=5, n_activities=0, n_genes=800, fold=1.5, seed=seed)
    adata.var_names = "Gene" + adata.var_names
    means = np.log1p(
        pd.DataFrame(adata.X.toarray(), columns=adata.var_names).groupby(adata.obs["label"].array, observed=True).mean()
    )
    mpssc.tl.cluster(adata, store_graph=False)
    return adata, {
        name: list((type_means - means.drop(name).max()).nlargest(5).index) for name, type_means in means.iterrows()
    }


@pytest.fixture(scope="module")
def annotation_task():
    return make_annotation_task(0)


def predict_cell_types(adata, markers, **options):
    return mpssc.tl.annotate(adata, markers, copy=True, **options).obs["cell_type"].astype(object)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_annotate_listed_unlisted_and_absent_types(seed):
    adata, markers = make_annotation_task(seed)
    rng = np.random.default_rng(seed)
    true_labels = adata.obs["label"].astype(str)
    omitted_type = str(rng.integers(5))
    mpssc.tl.select(adata, 2)
    assert np.mean(predict_cell_types(adata, markers) == true_labels) > 0.97
    noisy_markers = {name: [*genes[:4], rng.choice(adata.var_names)] for name, genes in markers.items()}
    assert np.mean(predict_cell_types(adata, noisy_markers) == true_labels) > 0.95

    result = mpssc.tl.annotate(
        adata, {name: genes for name, genes in markers.items() if name != omitted_type}, copy=True
    )
    assert np.mean(result.obs["cell_type"].isna() == (true_labels == omitted_type)) > 0.97
    assert set(", ".join(result.uns["cell_type"]["unnamed"]["genes"]).split(", ")) & set(markers[omitted_type])

    subset = mpssc.tl.cluster(adata[true_labels != omitted_type].copy(), copy=True)
    mpssc.tl.annotate(subset, markers)
    assert subset.uns["cell_type"]["summary"].loc[omitted_type, ["size", "supporting"]].tolist() == [0, ""]


@pytest.mark.parametrize("seed", range(4))
def test_annotate_absent_type_with_shared_marker(seed):
    adata, markers = make_annotation_task(seed)
    rng = np.random.default_rng(seed)
    overlapping_markers = {
        f"like {name}": [rng.choice(genes), *(f"{name} dropped {i}" for i in range(3))]
        for name, genes in markers.items()
    }
    with pytest.warns(UserWarning, match="not in the data"):
        assert predict_cell_types(adata, overlapping_markers | markers).equals(predict_cell_types(adata, markers))


@pytest.mark.parametrize("seed", range(4))
def test_annotate_related_type_beyond_gap_is_unnamed(seed):
    adata, markers = make_annotation_task(seed)
    rng = np.random.default_rng(seed)
    true_labels = adata.obs["label"].astype(str)
    listed_type, related_type = rng.permutation(list(markers))[:2]
    # The related type expresses three of the five markers at the same level.
    adata.X = adata.X.toarray()
    shared_genes = adata.var_names.get_indexer(markers[listed_type][:3])
    source_rows = rng.choice(np.flatnonzero(true_labels == listed_type), np.sum(true_labels == related_type))
    adata.X[np.ix_(true_labels == related_type, shared_genes)] = adata.X[np.ix_(source_rows, shared_genes)]
    is_named = predict_cell_types(adata, {listed_type: markers[listed_type]}).notna()
    assert np.mean(is_named == (true_labels == listed_type)) > 0.97


def test_annotate_long_lists_with_uninformative_genes(annotation_task):
    adata, markers = annotation_task
    rng = np.random.default_rng(0)
    uninformative_genes = adata.var_names[~adata.varm["true_genes"].any(axis=1)]
    padded_markers = {
        name: [*genes, *rng.choice(uninformative_genes, 15, replace=False)] for name, genes in markers.items()
    }
    assert np.mean(predict_cell_types(adata, padded_markers) == adata.obs["label"].astype(str)) > 0.95


def test_annotate_irregular_marker_lists(annotation_task):
    adata, markers = annotation_task
    irregular_markers = {
        "0": [gene.upper() for gene in markers["0"]] * 2,
        "1": markers["1"][0],
        "2": [*markers["2"], markers["3"][0], " absent "],
        "3": [*markers["3"], *adata.var_names[adata.varm["true_genes"][:, 3]], *adata.var_names[:20]],
        "4": set(markers["4"]),
    }
    with pytest.warns(UserWarning, match="not in the data: absent"):
        result = mpssc.tl.annotate(adata, irregular_markers, copy=True)
    assert np.mean(result.obs["cell_type"].astype(str) == adata.obs["label"].astype(str)) > 0.95
    row = result.uns["cell_type"]["summary"].loc["2"]
    assert row["not_supporting"] == markers["3"][0]
    assert row["missing"] == "absent"


def test_annotate_negative_markers():
    adata = make_counts((150, 120, 100))
    adata.X[:, 44] = np.random.default_rng(0).poisson(np.where(adata.obs["label"] == "2", 0.1, 6))
    mpssc.tl.cluster(adata)
    table = pd.DataFrame({"source": "second", "target": ["g44", "g0"], "weight": [1, -1]})
    for markers in (table, {"second": ["g44", "g0-"]}):
        assert np.mean(predict_cell_types(adata, markers).notna() == (adata.obs["label"] == "1")) > 0.97
    assert np.mean(predict_cell_types(adata, {"both": ["g44"]}).notna() == (adata.obs["label"] != "2")) > 0.97


def test_annotate_single_type():
    adata = make_counts((300, 2))[:300].copy()
    adata.X[:, 1] = 0
    mpssc.tl.cluster(adata)
    assert set(predict_cell_types(adata, {"all": ["g0", "g2"], "none": ["g1"]})) == {"all"}


@pytest.mark.parametrize("input_format", ["logs", "scaled", "backed", "symbols", "sampled"])
def test_annotate_input_formats(annotation_task, input_format, tmp_path, monkeypatch):
    adata, markers = annotation_task
    expected = predict_cell_types(adata, markers)
    converted = adata.copy()
    if input_format in ("logs", "scaled"):
        converted.layers["counts"] = converted.X.copy()
        sc.pp.normalize_total(converted, target_sum=1e4)
        sc.pp.log1p(converted)
    if input_format == "scaled":
        converted.raw = converted
        converted.X = converted.X.toarray()
        sc.pp.scale(converted)
    elif input_format == "backed":
        converted.write_h5ad(tmp_path / "cells.h5ad")
        converted = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    elif input_format == "symbols":
        converted.var["feature_name"] = converted.var_names
        converted.var_names = "ENS" + converted.var_names
    elif input_format == "sampled":
        monkeypatch.setattr("mpssc._annotation.marker_model._MAX_SCORED_CELLS", 10)
    agreement = np.mean(predict_cell_types(converted, markers).fillna("") == expected.fillna(""))
    assert agreement >= (0.98 if input_format == "sampled" else 1)
    converted.file.close()


def test_annotate_uses_batch_correction():
    adata, markers = make_annotation_task(1)
    adata.obs["batch"] = (np.arange(1200) % 2).astype(str)
    rng = np.random.default_rng(0)
    adata.X = adata.X.toarray()
    adata.X[::2] = rng.binomial(adata.X[::2].astype(int), rng.uniform(0.2, 1, 800))
    mpssc.tl.cluster(adata, batch_key="batch")
    assert np.mean(predict_cell_types(adata, markers) == adata.obs["label"].astype(str)) > 0.95


@pytest.mark.parametrize(
    ("markers", "options", "message"),
    [
        ({"T": ["CD3D"], "first": ["Gene1-"]}, {}, r"no positive marker of any type.*'CD3D'.*'Gene0'"),
        ({"T": []}, {}, "empty"),
        ({"T": {"Gene1": np.nan}}, {}, "finite"),
        ({"T": ["Gene1"]}, {"key_added": "label"}, "exists"),
        ({"T": ["Gene1"]}, {"key_added": "mpssc"}, "must differ"),
        ({"T": ["Gene1"]}, {"key": "leiden"}, "no result"),
    ],
)
def test_annotate_invalid_input(annotation_task, markers, options, message):
    before = hash_adata(annotation_task[0])
    with pytest.raises(ValueError, match=message):
        mpssc.tl.annotate(annotation_task[0], markers, **options)
    assert hash_adata(annotation_task[0]) == before


def test_annotate_markers_wrong_type(annotation_task):
    adata, _ = annotation_task
    before = hash_adata(adata)
    with pytest.raises(TypeError, match="must be a dict"):
        mpssc.tl.annotate(adata, ["Gene1"])
    assert hash_adata(adata) == before


def test_annotation_plot_marks_unsupporting_markers(annotation_task):
    adata, markers = annotation_task
    result = mpssc.tl.annotate(adata, {"$a$/b": [*markers["0"], markers["1"][0]]}, copy=True)
    ax = mpssc.pl.annotation(result, show=False)
    assert [label.get_text() for label in ax.get_xticklabels() if label.get_color() != "0.1"] == [markers["1"][0]]
    assert sum(label.get_text().startswith("Unnamed") for label in ax.get_yticklabels()) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_annotate_is_independent_of_composition(annotation_task, seed):
    adata, markers = annotation_task
    rng = np.random.default_rng(seed)
    cell_type = rng.choice(list(markers))
    is_type = (adata.obs["label"] == cell_type).to_numpy()
    for other_fraction in (0, rng.uniform(0.01, 0.2)):
        subset = adata[is_type | (rng.random(adata.n_obs) < other_fraction)].copy()
        mpssc.tl.cluster(subset, store_graph=False)
        assert np.mean(predict_cell_types(subset, markers)[subset.obs["label"] == cell_type] == cell_type) > 0.95


def test_annotate_random_lists_name_few_cells():
    adata = tissue.make_program_counts(600, n_types=5, n_activities=0, n_genes=4000, fold=1.2, seed=0)
    mpssc.tl.cluster(adata, store_graph=False)
    rng = np.random.default_rng(0)
    named_fractions = [
        predict_cell_types(adata, {index: rng.choice(adata.var_names, 5) for index in range(100)}).notna().mean()
        for _ in range(10)
    ]
    assert np.mean(named_fractions) < 0.02


def test_annotate_splits_commas_and_skips_unmeasured_list(annotation_task):
    adata, markers = annotation_task
    joined_markers = {name: ", ".join(genes) for name, genes in markers.items()} | {"other": ["CD3D"]}
    with pytest.warns(UserWarning, match="are skipped: other"):
        assert predict_cell_types(adata, joined_markers).equals(predict_cell_types(adata, markers))


def test_annotate_subclusters_erases_no_name(annotation_task):
    adata, markers = annotation_task
    coarse_markers = {name: markers[name] for name in "01"} | {"merged": markers["2"]}
    adata = mpssc.tl.annotate(adata, coarse_markers, copy=True)
    expected = adata.obs["cell_type"].astype(object).replace("merged", "refined")
    adata.obs["part"] = pd.Categorical(np.where(adata.obs["cell_type"].isin(["1", "merged"]), "in", "out"))
    mpssc.tl.cluster(adata, restrict_to=("part", ["in"]), store_graph=False)
    mpssc.tl.annotate(adata, {"refined": markers["2"]}, key="mpssc_R")
    assert np.mean(adata.obs["cell_type"].astype(object).fillna("") == expected.fillna("")) > 0.99
    summary = mpssc.get.summary(adata, key="cell_type")
    assert summary["supporting"].ne("")[["0", "1", "refined"]].all()


def test_annotate_keeps_and_draws_manual_corrections(annotation_task, tmp_path):
    adata, markers = annotation_task
    adata = mpssc.tl.annotate(adata, markers, copy=True)
    names = adata.obs["cell_type"].cat.rename_categories({"0": "renamed"}).cat.add_categories("doublet")
    names.iloc[:20] = "doublet"
    names.iloc[20:25] = None
    adata.obs["cell_type"] = names
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    for _ in range(3):
        row_labels = [label.get_text() for label in mpssc.pl.annotation(adata, show=False).get_yticklabels()]
        assert {"doublet (20)", f"renamed ({np.sum(names == 'renamed')})"} <= set(row_labels)
        assert mpssc.get.summary(adata, key="cell_type").loc["renamed", "supporting"] == ", ".join(markers["0"])
        mpssc.tl.annotate(adata, markers)
        assert adata.obs["cell_type"].astype(object).equals(names.astype(object))
    assert "cell_type_named" not in adata.obs


def test_annotate_backs_up_manual_name_that_new_lists_replace(annotation_task):
    adata, markers = annotation_task
    adata = mpssc.tl.annotate(adata, markers, copy=True)
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"0": "manual"})
    mpssc.tl.annotate(adata, {f"new {name}": genes for name, genes in markers.items()})
    assert "manual" in set(adata.obs["cell_type_named"])
