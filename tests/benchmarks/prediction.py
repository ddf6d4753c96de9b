"""`tl.predict`, against CellTypist and `sc.tl.ingest`. A cell without a label counts as wrong."""

import itertools

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.metrics import roc_auc_score

import mpssc

from . import peers, tissue
from .counts import load_count_datasets
from .harness import load_dataset, load_labeled_datasets, print_table, run_benchmarks, time_call
from .studies import select_held_out
from .toy_size import IS_TOY, limit_cases


def _log_normalize(adata):
    adata = ad.AnnData(sparse.csr_matrix(adata.X, dtype=np.float32), adata.obs, adata.var[[]], obsm=dict(adata.obsm))
    adata.obs["label"] = adata.obs["label"].astype(str).astype("category")
    adata.var_names_make_unique()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def _split_in_half(adata):
    rows = np.random.default_rng(1).permutation(adata.n_obs)[:6000]
    return adata[np.sort(rows[::2])].copy(), adata[np.sort(rows[1::2])].copy()


def _predict_labels(reference, query):
    return mpssc.tl.predict(query, reference, key="label", key_added="new", n_jobs=1, copy=True).obs["new"]


def _load_datasets(options):
    return {
        name: _log_normalize(adata)
        for name, adata in load_count_datasets(options.data).items()
        if adata.n_obs > 900 or IS_TOY
    }


def _score_confidence(predicted):
    """Return the AUROC of the confidence for right against wrong labels, among the labeled cells."""
    labeled = predicted[predicted["new"].notna()]
    return roc_auc_score(labeled["new"].astype(str) == labeled["label"].astype(str), labeled["new_confidence"])


def _compare_methods(reference, query):
    predicted = mpssc.tl.predict(query, reference, key="label", key_added="new", n_jobs=1, copy=True).obs
    labels_by_method = {
        "mpssc": predicted["new"],
        "CellTypist": peers.predict_with_celltypist(reference, query),
        "ingest": peers.predict_with_ingest(reference, query),
    }
    row = {
        name: np.mean(np.asarray(labels, object) == query.obs["label"].to_numpy(object))
        for name, labels in labels_by_method.items()
    }
    return row | {"unlabeled": labels_by_method["mpssc"].isna().mean(), "AUROC": _score_confidence(predicted)}


def benchmark_accuracy(options):
    pairs = {name: _split_in_half(adata) for name, adata in limit_cases(_load_datasets(options).items())}
    kang = _log_normalize(load_dataset(options, "kang_ifnb_counts"))
    partitions = list(
        np.where(
            pd.Index(pairs).isin(select_held_out(list(load_labeled_datasets(options.data)))), "held out", "development"
        )
    )
    for batch in limit_cases(kang.obs["batch"].unique()):
        pairs[f"kang, from {batch}"] = kang[kang.obs["batch"] == batch].copy(), kang[kang.obs["batch"] != batch].copy()
        partitions.append("across batches")
    table = pd.DataFrame(Parallel(-1)(delayed(_compare_methods)(*pair) for pair in pairs.values()), list(pairs))
    print_table(table)
    print_table(table.groupby(partitions).mean())


def _measure_omitted_types(name, adata):
    mpssc.tl.assess(adata, "label", n_jobs=1)
    reference, query = _split_in_half(adata)
    rows = {}
    for cell_type in limit_cases(
        adata.uns["label_assessment"]["summary"].query("verdict == 'distinct' and size >= 30").index
    ):
        reduced_reference = reference[reference.obs["label"] != cell_type]
        is_omitted = query.obs["label"] == cell_type
        rows[name, cell_type] = {
            "mixed in": _predict_labels(reduced_reference, query)[is_omitted].isna().mean(),
            "alone": _predict_labels(reduced_reference, query[is_omitted]).isna().mean(),
        }
    return rows


def benchmark_novel_types(options):
    """Print the unlabeled fraction of each distinct published type when the reference lacks it."""
    results = Parallel(-1)(
        delayed(_measure_omitted_types)(*item) for item in limit_cases(_load_datasets(options).items())
    )
    table = pd.DataFrame({name: row for rows in results for name, row in rows.items()}).T
    print_table(table, 2)
    print_table(table.mean())


def benchmark_small_queries(options):
    """Print the unlabeled fraction of cells of known types, and of monocytes when the reference lacks them."""
    reference, query = _split_in_half(_log_normalize(load_dataset(options, "pbmc3k")))
    is_myeloid = [adata.obs["label"].str.contains("Mono|DC").to_numpy() for adata in (reference, query)]
    cases = {"known": (reference, query), "monocytes": (reference[~is_myeloid[0]], query[is_myeloid[1]])}
    for size in limit_cases((1, 15, 50, 200)):
        for name, (case_reference, case_query) in cases.items():
            samples = [
                case_query[np.random.default_rng(seed).permutation(case_query.n_obs)[:size]]
                for seed in limit_cases(range(20 if size < 50 else 6))
            ]
            print(
                size,
                name,
                np.mean([_predict_labels(case_reference, adata).isna().mean() for adata in samples]).round(3),
            )


def benchmark_cohorts(options):
    """Transfer the subtypes between two platforms, in the units in which the cohorts are held."""
    cohorts = {name: load_dataset(options, name) for name in ("tcga_brca_rnaseq", "yau_breast")}
    for reference, query in itertools.permutations(cohorts):
        predicted = mpssc.tl.predict(cohorts[query], cohorts[reference], key="label", key_added="new", copy=True).obs
        accuracy = np.mean(predicted["new"].astype(str) == predicted["label"].astype(str))
        print(f"{query} from {reference}: accuracy {accuracy:.3f}, AUROC {_score_confidence(predicted):.3f}")


def benchmark_speed(options):
    cells = load_dataset(options, "hao_pbmc_l2")
    reference = mpssc.tl.cluster(tissue.sample_gaussian_types(cells, 50_000), copy=True)
    mpssc.tl.predict(tissue.sample_gaussian_types(cells, 5000), reference, use_rep="X_pca")
    for n_cells in options.cells or [1_000_000]:
        query = tissue.sample_gaussian_types(cells, n_cells, seed=1)
        predict_seconds = time_call(mpssc.tl.predict, query, reference, use_rep="X_pca")
        cluster_seconds = time_call(mpssc.tl.cluster, query, store_graph=False)
        print(f"{n_cells:,} cells: predict {predict_seconds:.1f} s, cluster without the graph {cluster_seconds:.1f} s")


if __name__ == "__main__":
    run_benchmarks(
        benchmark_accuracy, benchmark_novel_types, benchmark_small_queries, benchmark_cohorts, benchmark_speed
    )
