"""`tl.predict`."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from benchmarks import tissue
from helpers import hash_adata
from simulate import make_blobs
from sklearn.metrics import roc_auc_score

import mpssc


@pytest.fixture(scope="module")
def count_adata():
    adata = tissue.make_program_counts(1600, n_types=5, n_activities=0, n_genes=1200, fold=1.2, seed=3)
    adata.var_names = "g" + adata.var_names
    return adata


def preprocess_copy(adata, value_type):
    adata = adata.copy()
    if value_type != "counts":
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    if value_type in ("pca", "scaled"):
        sc.pp.highly_variable_genes(adata, n_top_genes=700)
    if value_type == "scaled":
        adata.X = adata.X.toarray()
        sc.pp.scale(adata, max_value=10)
    if value_type in ("pca", "scaled"):
        sc.pp.pca(adata, 20)
    return adata


def name_clusters_by_majority(reference, key="mpssc"):
    names = reference.obs.groupby(key, observed=True)["label"].agg(lambda labels: f"type {labels.mode()[0]}")
    reference.obs[key] = reference.obs[key].map(names.astype(str)).astype("category")


def compute_accuracy(query, key="mpssc"):
    return np.mean(query.obs[key].astype(str) == "type " + query.obs["label"].astype(str))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference_type", "query_type"),
    [("counts", "counts"), ("logs", "counts"), ("pca", "pca"), ("scaled", "logs"), ("scaled", "scaled")],
)
def test_predict_permuted_and_missing_genes(count_adata, reference_type, query_type, tmp_path):
    reference = preprocess_copy(count_adata[::2], reference_type)
    mpssc.tl.cluster(reference)
    name_clusters_by_majority(reference)
    reference.uns["mpssc_colors"] = [f"#0000{index:02}" for index in range(reference.obs["mpssc"].nunique())]
    reference.write_h5ad(tmp_path / "reference.h5ad")
    reference = ad.read_h5ad(tmp_path / "reference.h5ad")
    # The query has other type proportions, so its scaling and principal components differ from the reference's.
    query = preprocess_copy(
        count_adata[1::2][(count_adata.obs["label"][1::2] != "0") | (np.arange(800) < 40)], query_type
    )
    query = query[:, np.random.default_rng(0).permutation(query.n_vars)[:950]].copy()
    before = hash_adata(reference)
    mpssc.tl.predict(query, reference)
    assert compute_accuracy(query) > 0.95
    assert query.obs["mpssc"].cat.categories.equals(reference.obs["mpssc"].cat.categories)
    assert list(query.uns["mpssc_colors"]) == list(reference.uns["mpssc_colors"])
    assert query.obs["mpssc_confidence"].between(0, 1).all()
    assert hash_adata(reference) == before


@pytest.mark.parametrize("value_type", ["counts", "pca"])
def test_predict_novel_type_is_unlabeled(count_adata, value_type):
    reference = preprocess_copy(count_adata[::2][count_adata.obs["label"][::2] != "2"], value_type)
    query = preprocess_copy(count_adata[1::2], value_type)
    mpssc.tl.cluster(reference)
    mpssc.tl.predict(query, reference)
    unlabeled_fraction = query.obs["mpssc"].isna().groupby(query.obs["label"] == "2").mean()
    assert unlabeled_fraction[True] > 0.9
    assert unlabeled_fraction[False] < 0.05
    assert not query.obs["mpssc_confidence"][query.obs["mpssc"].isna()].any()


def predict_labels(query, reference, **options):
    return mpssc.tl.predict(query, reference, key="label", key_added="new", copy=True, **options).obs["new"]


def compute_prediction_accuracy(query, reference, **options):
    return np.mean(predict_labels(query, reference, **options).astype(str) == query.obs["label"].astype(str))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:.* matches no label")
def test_predict_is_independent_of_other_cells(count_adata, seed):
    rng = np.random.default_rng(seed)
    reference = count_adata[::2][count_adata.obs["label"][::2] != "2"]
    query = count_adata[1::2]
    expected = predict_labels(query, reference)
    rows_by_type = [np.flatnonzero(query.obs["label"] == cell_type) for cell_type in ("2", rng.choice(["0", "1", "3"]))]
    for rows in (*rows_by_type, *(rng.choice(800, size, replace=False) for size in (1, 15, 50))):
        assert predict_labels(query[rows], reference).equals(expected.iloc[rows])


@pytest.mark.parametrize("seed", range(3))
def test_predict_small_batch_effect(seed):
    adata = tissue.make_program_counts(1200, n_types=4, n_activities=0, n_genes=6000, fold=1.2, seed=seed)
    reference = preprocess_copy(adata[::2], "logs")
    query = preprocess_copy(adata[1::2], "logs")
    query.X = query.X.expm1().multiply(np.random.default_rng(seed).lognormal(0, 0.2, 6000)).tocsr().log1p()
    assert predict_labels(query, reference).isna().mean() < 0.1


def test_predict_outer_join_zeros_are_missing_genes(count_adata):
    reference = count_adata[::2]
    query = count_adata[1::2, np.random.default_rng(0).random(1200) < 0.6]
    outer_joined = ad.concat([reference, query], join="outer")[800:]
    expected = predict_labels(query, reference)
    assert np.mean(predict_labels(outer_joined, reference).cat.codes == expected.cat.codes) > 0.98


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::scanpy", "ignore:'@' is faster")
@pytest.mark.parametrize("case", ["regressed", "other target_sum", "panel", "PCA of a layer", "log2"])
def test_predict_different_preprocessing(count_adata, case):
    reference = preprocess_copy(count_adata[::2], "logs")
    query = preprocess_copy(count_adata[1::2], "logs")
    if case == "regressed":
        reference.obs["depth"] = count_adata.X[::2].sum(axis=1).A1
        sc.pp.regress_out(reference, "depth")
        sc.pp.scale(reference, max_value=10)
    elif case == "other target_sum":
        reference = preprocess_copy(count_adata[::2], "scaled")
        query.X = (query.X.expm1() * 100).log1p()
    elif case == "panel":
        query = preprocess_copy(
            count_adata[1::2, np.argsort(-count_adata.varm["true_genes"].any(axis=1).astype(int))[:200]], "logs"
        )
    elif case == "PCA of a layer":
        reference.layers["logs"] = reference.X
        reference.X = count_adata.X[::2]
        sc.pp.pca(reference, use=A.layers["logs"])
    else:
        query.X = query.X / np.log(2)
        query.uns["log1p"] = {"base": 2}
    assert compute_prediction_accuracy(query, reference) > (0.8 if case == "regressed" else 0.93)


def test_predict_rerun_backs_up_manual_labels(count_adata):
    reference = count_adata[::4]
    query = count_adata[1::4].copy()
    for _ in range(2):
        mpssc.tl.predict(query, reference, key="label", key_added="new")
    assert "new_named" not in query.obs
    query.obs["new"] = query.obs["new"].cat.rename_categories({"0": "manual"})
    mpssc.tl.predict(query, reference, key="label", key_added="new")
    assert "manual" in set(query.obs["new_named"])


@pytest.mark.parametrize("key", ["consensus", "nmf"])
def test_predict_from_consensus_and_nmf(count_adata, key):
    reference = count_adata[::2].copy()
    query = count_adata[1::2].copy()
    if key == "nmf":
        mpssc.tl.nmf(reference, 5, n_runs=3)
    else:
        mpssc.tl.consensus(reference, 5, n_resamples=4, n_null=0)
    name_clusters_by_majority(reference, key)
    mpssc.tl.predict(query, reference, key=key)
    assert compute_accuracy(query, key) > compute_accuracy(reference, key) - 0.03


def make_reference_and_query(distance=7):
    adata = make_blobs((400, 300, 200, 100), distance=distance)
    reference = adata[::2].copy()
    query = adata[1::2].copy()
    mpssc.tl.cluster(reference, 4)
    name_clusters_by_majority(reference)
    return reference, query


@pytest.mark.parametrize("n_batches", [1, 2])
def test_predict_aligns_new_batch(n_batches):
    reference, query = make_reference_and_query()
    query.obs["batch"] = np.arange(query.n_obs) % n_batches
    points = query.obsm["X_pca"]
    labels = query.obs["label"]
    between_centers = points[labels == "1"].mean(axis=0) - points[labels == "0"].mean(axis=0)
    points += np.outer(1 - 2 * query.obs["batch"], 0.4 * between_centers + 1)
    mpssc.tl.predict(query, reference, use_rep="X_pca", batch_key="batch")
    assert compute_accuracy(query) > 0.96


@pytest.mark.parametrize("n_cells", [1, 100])
def test_predict_does_not_align_novel_query(n_cells):
    reference, query = make_reference_and_query()
    query = query[:n_cells].copy()
    mpssc.tl.predict(query, reference, use_rep="X_pca")
    assert compute_accuracy(query) > 0.95
    query.obsm["X_pca"] += 3
    with pytest.warns(UserWarning, match="of the query matches no label"):
        mpssc.tl.predict(query, reference, use_rep="X_pca")
    assert query.obs["mpssc"].isna().mean() > 0.95


def rename_genes(query):
    query.var_names = "ENS" + query.var_names


def delete_gene_scales(query):
    del query.var["std"]


@pytest.mark.parametrize(
    ("value_type", "modify", "options", "message"),
    [
        ("logs", rename_genes, {}, r"only 0 of the reference's 1,200 genes.*'ENSg0'"),
        ("scaled", delete_gene_scales, {}, "query scaled values"),
        ("logs", None, {"use_rep": "X_pca"}, "obsm has no 'X_pca'"),
        ("logs", None, {"key": "leiden"}, "no column 'leiden'"),
        ("logs", None, {"key_added": "label"}, "exists"),
    ],
)
def test_predict_incompatible_query(count_adata, value_type, modify, options, message):
    reference = preprocess_copy(count_adata[::4], "pca")
    query = preprocess_copy(count_adata[1::4], value_type)
    query.obsm.pop("X_pca", None)
    mpssc.tl.cluster(reference)
    if modify:
        modify(query)
    before = hash_adata(query)
    with pytest.raises(ValueError, match=message):
        mpssc.tl.predict(query, reference, **options)
    assert hash_adata(query) == before


def test_predict_keeps_own_result_of_query():
    reference, query = make_reference_and_query()
    mpssc.tl.cluster(query)
    before = hash_adata(query)
    with pytest.raises(ValueError, match="has its own result"):
        mpssc.tl.predict(query, reference, use_rep="X_pca", key_added="mpssc")
    assert hash_adata(query) == before
    own_labels = query.obs["mpssc"].copy()
    with pytest.warns(UserWarning, match="written under 'mpssc_predicted'"):
        mpssc.tl.predict(query, reference, use_rep="X_pca")
    assert query.obs["mpssc"].equals(own_labels)
    assert query.uns["mpssc"]["tool"] == "cluster"
    assert compute_accuracy(query, "mpssc_predicted") > 0.95


def test_predict_from_subclusters_labels_other_types():
    reference, query = make_reference_and_query()
    mpssc.tl.cluster(reference, 2, restrict_to=("mpssc", ["type 0"]))
    mpssc.tl.predict(query, reference, key="mpssc_R", use_rep="X_pca")
    assert compute_accuracy(query[query.obs["label"] != "0"], "mpssc_R") > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_predict_confidence_separates_errors_and_falls_with_distance(seed):
    adata = make_blobs((500, 400, 300), distance=3, seed=seed)
    reference = adata[::2]
    query = adata[1::2].copy()
    mpssc.tl.predict(query, reference, key="label", key_added="new", use_rep="X_pca")
    is_right = query.obs["new"].astype(str) == query.obs["label"].astype(str)
    confidences = query.obs["new_confidence"].copy()
    assert roc_auc_score(is_right, confidences) > 0.8
    query.obsm["X_pca"][:50] *= 1.4  # These are farther from the boundaries, but unlike the reference.
    mpssc.tl.predict(query, reference, key="label", key_added="new", use_rep="X_pca")
    assert query.obs["new_confidence"][:50].mean() < 0.7 * confidences[:50].mean()


def make_cohort_pair(seed):
    """Return two cohorts of log2 intensities, from platforms that differ in each gene's offset."""
    rng = np.random.default_rng(seed)
    centroids = rng.uniform(4, 10, 600) + rng.normal(0, 0.4, (4, 600))
    cohorts = []
    for n_samples in rng.integers(60, 120, 2):
        labels = rng.integers(4, size=n_samples)
        values = centroids[labels] + rng.normal(0, 0.4, 600) + rng.normal(0, 0.7, (n_samples, 600))
        cohort = ad.AnnData(values.clip(0))
        cohort.obs["label"] = labels.astype(str)
        cohorts.append(cohort)
    return cohorts


UNIT_CONVERSIONS = {
    "log2": lambda values: values,
    "TPM": lambda values: 1e6 * 2**values / np.sum(2**values, axis=1, keepdims=True),
    "centered": lambda values: values - values.mean(axis=0),
    "z-scores": lambda values: (values - values.mean(axis=0)) / values.std(axis=0),
    "negative logs": lambda values: values - 6.5,
}


@pytest.mark.parametrize("query_unit", UNIT_CONVERSIONS)
@pytest.mark.parametrize("reference_unit", UNIT_CONVERSIONS)
def test_predict_between_cohorts_in_any_units(reference_unit, query_unit):
    reference, query = make_cohort_pair(len(reference_unit) + len(query_unit))
    reference.X = UNIT_CONVERSIONS[reference_unit](reference.X)
    query.X = UNIT_CONVERSIONS[query_unit](query.X)
    assert compute_prediction_accuracy(query, reference) > 0.95


def test_predict_detects_novel_type_among_deep_cells():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=600)
    adata = ad.AnnData(rng.poisson(rng.lognormal(0.5, 0.7, (4, 300))[labels]))
    adata.obs["label"] = labels.astype(str)
    predicted = predict_labels(adata[300:], adata[:300][labels[:300] > 0])
    assert np.mean(predicted.isna() == (labels[300:] == 0)) > 0.9


def test_predict_refuses_to_center_few_samples():
    reference, query = make_cohort_pair(0)
    reference.X = UNIT_CONVERSIONS["centered"](reference.X)
    with pytest.raises(ValueError, match="at least 10 samples; got 3"):
        predict_labels(query[:3], reference)


def test_predict_cells_from_bulk_replicates(count_adata):
    cells = count_adata[::2].copy()
    cells.obs["replicate"] = (np.arange(cells.n_obs) % 3).astype(str)
    reference = sc.get.aggregate(cells, ["label", "replicate"], "sum")
    reference.X = reference.layers.pop("sum")
    assert compute_prediction_accuracy(count_adata[1::2], reference) > 0.95


def test_predict_infers_unrecorded_log_base(count_adata):
    query = preprocess_copy(count_adata[1::2], "logs")
    expected = predict_labels(query, count_adata[::2])
    query.X = query.X / np.log(2)
    del query.uns["log1p"]
    assert np.mean(predict_labels(query, count_adata[::2]).cat.codes == expected.cat.codes) > 0.995
