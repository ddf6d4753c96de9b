"""`tl.stability`, `tl.assess` and the report."""

import tempfile
from itertools import combinations, product
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from anndata.acc import A
from joblib import Parallel, delayed
from simulate import GAPLESS_KINDS, make_adata, make_gapless
from sklearn.cluster import KMeans

import mpssc

from . import tissue
from .artifacts import FLAWS, add_artifact_cluster, add_mitochondrial_genes
from .atlas import make_atlas
from .counts import load_count_datasets
from .harness import (
    load_labeled_datasets,
    measure_time_unit,
    print_table,
    run_benchmarks,
    run_leiden,
    run_neighbors_and_leiden,
    time_call,
)
from .studies import select_held_out
from .toy_size import limit_cases


def _run_bootstrap(adata, n_resamples, best_jaccard):
    for seed in range(n_resamples):
        rows = np.sort(np.random.default_rng(seed).choice(adata.n_obs, int(0.8 * adata.n_obs), replace=False))
        subset = make_adata(adata.obsm["X_pca"][rows])
        sc.pp.neighbors(subset, use=A.obsm["X_pca"])
        run_leiden(subset, seed=seed)
        table = pd.crosstab(adata.obs["leiden"].to_numpy()[rows], subset.obs["leiden"].to_numpy()).astype(float)
        best_jaccard.append(
            (table / (table.sum().to_numpy() + table.sum(axis=1).to_numpy()[:, None] - table)).max(axis=1)
        )


def benchmark_stability(options):
    """Compare with a plain scanpy bootstrap, both with 20 resamples."""
    rows = {}
    for name in limit_cases(("harder/pbmc3k", "zheng_pbmc_facs", "zeisel")):
        adata = make_adata(ad.read_h5ad(options.data / f"{name}.h5ad").obsm["X_pca"])
        best_jaccard = []
        run_neighbors_and_leiden(adata)
        mpssc.tl.stability(adata[:500].copy(), "leiden", n_resamples=2)  # compiles
        times = {
            "mpssc": time_call(mpssc.tl.stability, adata, "leiden"),
            "scanpy": time_call(_run_bootstrap, adata, 20, best_jaccard),
        }
        difference = adata.uns["leiden_stability"]["summary"]["stability"] - pd.DataFrame(best_jaccard).mean()
        rows[name] = times | {"cells": adata.n_obs, "mean difference": difference.abs().mean()}
    print_table(pd.DataFrame(rows).T)


def _assess_labels(adata, labels):
    adata.obs["given"] = np.asarray(labels, str)
    mpssc.tl.assess(adata, "given", n_jobs=1)
    return adata.uns["given_assessment"]["summary"]


def _assess_splits_and_unions(adata):
    rng = np.random.default_rng(0)
    true_labels = adata.obs["label"].astype(str).to_numpy()
    points = adata.obsm["X_pca"]
    names, sizes = np.unique(true_labels, return_counts=True)
    split_outcomes = []
    union_outcomes = []
    for name in rng.permutation(names[sizes >= 20])[:4]:
        scores = points @ rng.normal(size=points.shape[1])
        halves = np.where(
            (true_labels == name) & (scores > np.median(scores[true_labels == name])), "other half", true_labels
        )
        split_outcomes.append(_assess_labels(adata, halves).loc["other half", "verdict"] == "distinct")
    pairs = list(combinations(names[sizes >= 20], 2))
    for index in rng.permutation(len(pairs))[:15]:
        is_either = np.isin(true_labels, pairs[index])
        if (_assess_labels(make_adata(points[is_either]), true_labels[is_either])["verdict"] == "distinct").all():
            union_outcomes.append(
                _assess_labels(adata, np.where(is_either, "both", true_labels)).loc["both", "is_mixed"]
            )
    return split_outcomes, union_outcomes


def benchmark_assessment(options):
    datasets = [
        make_adata(adata.obsm["X_pca"], adata.obs["label"]) for adata in load_labeled_datasets(options.data).values()
    ]
    split_outcomes, union_outcomes = (
        np.concatenate(outcomes)
        for outcomes in zip(*Parallel(-1)(map(delayed(_assess_splits_and_unions), datasets)), strict=True)
    )
    print(f"halves of a type called distinct: {split_outcomes.sum():.0f} of {len(split_outcomes)}")
    print(f"two distinct types called mixed when joined: {union_outcomes.sum():.0f} of {len(union_outcomes)}")


def _assess_kmeans_labels(kind, n_cells, n_dims, n_clusters):
    adata = make_gapless(kind, n_cells, n_dims, seed=n_clusters)
    table = _assess_labels(adata, KMeans(n_clusters, n_init=1, random_state=0).fit_predict(adata.obsm["X_pca"]))
    return table.assign(is_distinct=table["verdict"] == "distinct")[["is_distinct", "is_mixed"]]


def benchmark_false_flags(_):
    """Count the distinct and mixed flags on k-means clusters of data without gaps."""
    cases = product(GAPLESS_KINDS, (300, 3000, 10_000), (2, 30), (3, 10))
    table = pd.concat(Parallel(-1)(delayed(_assess_kmeans_labels)(*case) for case in limit_cases(cases)))
    print(f"of {len(table)} clusters:", table.sum().to_dict())


def _assess_artifacts(adata):
    adata = add_mitochondrial_genes(adata)
    rows = [("published", flaw) for flaw in _assess_labels(adata, adata.obs["label"]).query("size >= 25")["flaw"]]
    for flaw, seed in product(FLAWS, limit_cases(range(10, 14))):
        cells = add_artifact_cluster(adata, flaw, np.random.default_rng(seed))[0]
        rows.append((flaw, _assess_labels(cells, cells.obs["label"]).loc["artifact", "flaw"]))
    return pd.DataFrame(rows, columns=["simulated", "flaw"])


def benchmark_artifacts(options):
    """Tabulate the flaws reported for simulated artifacts in real counts, and for the published types."""
    datasets = {
        name: adata for name, adata in limit_cases(load_count_datasets(options.data).items()) if adata.n_obs > 300
    }
    datasets = {name: adata[:: adata.n_obs // 6000 + 1] for name, adata in datasets.items()}
    table = pd.concat(
        dict(zip(datasets, Parallel(-1)(map(delayed(_assess_artifacts), datasets.values())), strict=True))
    )
    partitions = np.where(
        table.index.get_level_values(0).isin(select_held_out(list(load_labeled_datasets(options.data)))),
        "held out",
        "development",
    )
    print_table(pd.crosstab([partitions, table["simulated"]], table["flaw"].replace("", "none")))


def benchmark_speed(options):
    time_unit = measure_time_unit()
    adata = make_atlas(500_000, n_types=50)
    mpssc.tl.assess(make_atlas(25_000), "label")
    print(
        f"tl.assess on 500,000 cells in 50 clusters: {time_call(mpssc.tl.assess, adata, 'label') / time_unit:.0f} units"
    )
    pbmc = ad.read_h5ad(options.data / "harder" / "pbmc3k.h5ad")
    large = tissue.sample_gaussian_types(pbmc, 1_000_000)
    genes = pbmc.X[:, np.argsort(-np.asarray(pbmc.X.sum(axis=0)).ravel())[500:1500]]
    large = ad.AnnData(genes[np.arange(large.n_obs) % pbmc.n_obs], large.obs, obsm=dict(large.obsm))
    for adata in (pbmc, large):
        mpssc.tl.cluster(adata, store_graph=False)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "report.html"
            units = time_call(mpssc.report, adata, path) / time_unit
            print(f"report on {adata.n_obs:,} cells: {units:.0f} units, {path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    run_benchmarks(
        benchmark_stability, benchmark_assessment, benchmark_artifacts, benchmark_false_flags, benchmark_speed
    )
