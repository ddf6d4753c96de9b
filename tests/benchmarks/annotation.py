"""`tl.annotate`, against decoupler on Leiden's clusters."""

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from joblib import Parallel, delayed
from sklearn.metrics import f1_score

import mpssc

from . import tissue
from .harness import (
    load_dataset,
    load_labeled_datasets,
    print_table,
    run_benchmarks,
    run_neighbors_and_leiden,
    time_call,
)
from .marker_lists import BLOOD, LISTS_BY_DATASET, OTHER_TISSUES, map_labels_to_lists, split_lists
from .peers import annotate_with_decoupler
from .studies import select_held_out
from .toy_size import limit_cases

DATASETS = [
    "pbmc3k",
    "kang_ifnb_counts",
    "pancreas_endocrinogenesis",
    "paul15",
    "zheng_pbmc_facs",
    "han_bladder",
    "packer_worm_neurons",
    "pbmc4k",
    "young_kidney",
]


def _predict_cell_types(adata, markers):
    mpssc.tl.annotate(adata, markers)
    return adata.obs["cell_type"].astype(object).fillna("").to_numpy()


def _score_task(cells, seed):
    adata, ranked_markers = tissue.make_marker_task(cells, seed=seed, n_markers=50)
    rng = np.random.default_rng(seed)
    true_labels = adata.obs["label"].to_numpy(object)
    markers = {name: genes[:5] for name, genes in ranked_markers.items()}
    mpssc.tl.cluster(adata, store_graph=False, random_state=seed, n_jobs=1)
    run_neighbors_and_leiden(adata)
    noisy_markers = {
        name: [*rng.permutation(genes)[1:], rng.choice(adata.var_names)] for name, genes in markers.items()
    }
    names = {
        "F1": _predict_cell_types(adata, markers),
        "one random gene": _predict_cell_types(adata, noisy_markers),
        "1 to 50 markers": _predict_cell_types(
            adata, {name: genes[: rng.choice([1, 3, 10, 50])] for name, genes in ranked_markers.items()}
        ),
        "decoupler": annotate_with_decoupler(adata.copy(), markers),
    }
    row = {
        name: f1_score(true_labels, predicted, labels=list(markers), average="macro")
        for name, predicted in names.items()
    }
    mpssc.tl.assess(adata, "label", n_jobs=1)
    omission_rows = []
    for cell_type in adata.uns["label_assessment"]["summary"].query("verdict == 'distinct'").index:
        is_other_type = true_labels != cell_type
        without_list = _predict_cell_types(adata, {name: genes for name, genes in markers.items() if name != cell_type})
        without_cells = mpssc.tl.cluster(adata[is_other_type].copy(), store_graph=False, n_jobs=1, copy=True)
        is_assigned = _predict_cell_types(without_cells, markers) == cell_type
        omission_rows.append(
            {
                "left out, unnamed": np.mean(without_list[true_labels == cell_type] == ""),
                "absent, fraction named": is_assigned.mean(),
                "absent, no cells": not is_assigned.any(),
                # Sorted samples are not pure, so some cells of the type remain under other labels.
                "absent, no other cells": np.sum(is_assigned & (names["F1"][is_other_type] != cell_type)) < 5,
            }
        )
    return row, omission_rows


def benchmark_marker_lists(options):
    jobs = [(name, seed) for name in limit_cases(DATASETS) for seed in limit_cases(range(3))]
    rows, omission_rows = zip(
        *Parallel(-1)(delayed(_score_task)(load_dataset(options, name), seed) for name, seed in jobs), strict=True
    )
    table = pd.DataFrame(rows, [name for name, _ in jobs]).groupby(level=0).mean()
    print_table(table)
    held_out = select_held_out(list(load_labeled_datasets(options.data)))
    omissions = pd.concat(
        [
            pd.DataFrame(results, [name] * len(results), dtype=float)
            for (name, _), results in zip(jobs, omission_rows, strict=True)
        ]
    )
    for results in (table, omissions):
        print_table(results.groupby(np.where(results.index.isin(held_out), "held out", "development")).mean())
        print_table(results.describe().loc[["count", "mean", "50%"]])


def _cluster_and_annotate(adata, markers):
    adata = ad.AnnData(adata.X.copy(), adata.obs[[]], adata.var[[]])
    return _predict_cell_types(mpssc.tl.cluster(adata, store_graph=False, n_jobs=1, copy=True), markers)


def _score_literature_lists(adata, lists, patterns):
    adata = adata[:: adata.n_obs // 4000 + 1].copy()
    markers = split_lists(lists)
    true_names = map_labels_to_lists(adata.obs["label"].astype(str), patterns)
    is_listed = true_names != ""
    mpssc.tl.cluster(adata, store_graph=False, n_jobs=1)
    names = _predict_cell_types(adata, markers)
    logged = adata.copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    run_neighbors_and_leiden(logged)
    row = {
        method: f1_score(true_names[is_listed], labels[is_listed], labels=list(set(true_names) - {""}), average="macro")
        for method, labels in {"F1": names, "decoupler": annotate_with_decoupler(logged, markers)}.items()
    }
    row["unnamed"] = np.mean(names[is_listed] == "")
    rng = np.random.default_rng(0)
    for n_lists in (10, 100):
        random_markers = [{i: rng.choice(adata.var_names, 5) for i in range(n_lists)} for _ in limit_cases(range(6))]
        row[f"{n_lists} random"] = np.mean([_predict_cell_types(adata, lists) != "" for lists in random_markers])

    kept = {}
    for cell_type in limit_cases([name for name in markers if np.sum((true_names == name) & (names == name)) >= 50]):
        rows = rng.permutation(np.flatnonzero(true_names == cell_type))[:2000]
        other_rows = rng.permutation(np.flatnonzero(true_names != cell_type))
        for share in limit_cases((1, 0.9, 0.5, 0.01)):
            own_rows = rows[: max(round(len(other_rows) * share / (1 - share + 1e-9)), 10)]
            subset = np.r_[own_rows, other_rows[: round(len(own_rows) * (1 - share) / share)]]
            subset_names = _cluster_and_annotate(adata[subset], markers)[: len(own_rows)]
            kept[cell_type, share] = np.mean(subset_names[names[own_rows] == cell_type] == cell_type)
    return row, pd.Series(kept)


def benchmark_literature_lists(options):
    """Score lists that do not come from the data, and the fraction of a type that keeps its name at each share."""
    names = limit_cases(list(LISTS_BY_DATASET))
    jobs = (delayed(_score_literature_lists)(load_dataset(options, name), *LISTS_BY_DATASET[name]) for name in names)
    rows, kept = zip(*Parallel(-1)(jobs), strict=True)
    print_table(pd.DataFrame(rows, names))
    kept = pd.concat(kept, keys=names).unstack()
    print_table(kept)
    print_table(pd.DataFrame({"mean": kept.mean(), "median": kept.median(), "at least 0.9": (kept >= 0.9).mean()}))


def benchmark_other_tissues(options):
    """Print the fraction of blood cells that are assigned to each type of another tissue."""
    fractions = {}
    for name in limit_cases(["pbmc3k", "kang_ifnb_counts", "zheng_pbmc_facs", "zheng_sorted_union"]):
        adata = mpssc.tl.cluster(load_dataset(options, name), store_graph=False, copy=True)
        names = _predict_cell_types(adata, split_lists(BLOOD | OTHER_TISSUES))
        fractions[name] = {cell_type: np.mean(names == cell_type) for cell_type in OTHER_TISSUES}
    print_table(pd.DataFrame(fractions))


def benchmark_speed(options):
    cells, markers = tissue.make_marker_task(load_dataset(options, "pbmc3k"))
    _predict_cell_types(mpssc.tl.cluster(cells, copy=True), markers)  # compiles
    genes = cells[:, cells.var_names.isin(sum(markers.values(), list(cells.var_names[::20])))]
    for n_cells in options.cells or [1_000_000]:
        large = tissue.sample_gaussian_types(cells, n_cells)
        rows = np.zeros(large.n_obs, int)
        rng = np.random.default_rng(0)
        for cell_type in markers:
            is_type = (large.obs["label"] == cell_type).to_numpy()
            rows[is_type] = rng.choice(np.flatnonzero(cells.obs["label"] == cell_type), is_type.sum())
        large = ad.AnnData(genes.X[rows], large.obs, genes.var, obsm=dict(large.obsm))
        cluster_seconds = time_call(mpssc.tl.cluster, large, store_graph=False)
        annotate_seconds = time_call(_predict_cell_types, large, markers)
        print(
            f"{n_cells:,} cells: annotate {annotate_seconds:.1f} s, cluster without the graph {cluster_seconds:.1f} s"
        )


if __name__ == "__main__":
    run_benchmarks(benchmark_marker_lists, benchmark_literature_lists, benchmark_other_tissues, benchmark_speed)
