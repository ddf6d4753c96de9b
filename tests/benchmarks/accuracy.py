"""The default call against Leiden on labeled data."""

from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from anndata.acc import A
from joblib import Parallel, delayed
from simulate import make_adata
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import mpssc

from .harness import load_labeled_datasets, print_table, run_benchmarks, run_leiden
from .scores import compute_scores, compute_type_f1
from .studies import select_held_out
from .toy_size import limit_cases

SEEDS = range(3)
RESOLUTIONS = (0.3, 0.6, 1.0, 2.0)


def _load_embeddings(options):
    return {
        name: make_adata(adata.obsm["X_pca"], adata.obs["label"])
        for name, adata in load_labeled_datasets(options.data).items()
    }


def _run_cluster(adata, seed, n_clusters=None, **options):
    mpssc.tl.cluster(adata, n_clusters, store_graph=False, random_state=seed, n_jobs=1, **options)


def _compute_labels_by_method(adata, seed):
    """Return each method's labels as a list: its default level, then any other levels."""
    _run_cluster(adata, seed, adata.obs["label"].nunique())
    labels = {"mpssc, K given": [adata.obs["mpssc"]]}
    _run_cluster(adata, seed)
    labels["mpssc"] = [adata.obs[name] for name in ("mpssc", "mpssc_coarse", "mpssc_fine")]
    sc.pp.neighbors(adata, use=A.obsm["X_pca"], transformer="sklearn")
    for resolution in RESOLUTIONS:
        run_leiden(adata, resolution, seed)
        labels[f"Leiden {resolution}"] = [adata.obs["leiden"]]
    labels["Leiden 1.0"] += labels["Leiden 0.3"] + labels["Leiden 2.0"]
    return labels


def _score_dataset(name, adata):
    true_labels = adata.obs["label"]
    runs = [_compute_labels_by_method(adata, seed) for seed in SEEDS]
    is_correct = true_labels.groupby(adata.obs["mpssc"], observed=True).transform(
        lambda labels: labels == labels.mode()[0]
    )
    auroc = np.nan if is_correct.all() else roc_auc_score(is_correct, adata.obs["mpssc_confidence"])
    subset = adata[np.random.default_rng(0).random(adata.n_obs) < 0.8]
    subset_labels = _compute_labels_by_method(make_adata(subset.obsm["X_pca"].copy(), subset.obs["label"]), 0)
    rows = {}
    for method in runs[0]:
        labels = [run[method][0] for run in runs]
        scores = [compute_scores(true_labels, run) | {"K": run.nunique()} for run in labels]
        rows[name, method] = pd.DataFrame(scores).mean()
        rows[name, method]["best level"] = np.mean([compute_type_f1(true_labels, *run[method]) for run in runs])
        rows[name, method]["between seeds"] = np.mean([adjusted_rand_score(*pair) for pair in combinations(labels, 2)])
        rows[name, method]["on 80 %"] = adjusted_rand_score(labels[0][subset.obs_names], subset_labels[method][0])
        rows[name, method]["confidence AUROC"] = auroc if method == "mpssc" else np.nan
    return pd.DataFrame(rows).T


def benchmark_against_leiden(options):
    table = pd.concat(Parallel(-1)(delayed(_score_dataset)(*item) for item in _load_embeddings(options).items()))
    is_held_out = table.index.get_level_values(0).isin(select_held_out(table.index.levels[0]))
    for name, subset in {"held out": table[is_held_out], "development": table[~is_held_out], "all": table}.items():
        print(name)
        print_table(subset.groupby(level=1).mean())
    f1_by_dataset = table["f1"].unstack()
    print_table(
        f1_by_dataset[["mpssc", "Leiden 0.6", "Leiden 1.0"]].assign(
            held_out=f1_by_dataset.index.isin(select_held_out(f1_by_dataset.index))
        ),
        2,
    )


def benchmark_dendritic_cells(options):
    """Print the F1 of pbmc3k's dendritic cells, a small type close to the monocytes, clustered from counts."""
    adata = ad.read_h5ad(options.data / "harder" / "pbmc3k.h5ad")
    f1_scores = []
    del adata.obsm["X_pca"]
    for seed in limit_cases(range(10)):
        _run_cluster(adata, seed)
        table = pd.crosstab(adata.obs["label"], adata.obs["mpssc"])
        f1_scores.append((2 * table.loc["DC"] / (table.loc["DC"].sum() + table.sum())).max())
    print("F1 by seed:", np.round(f1_scores, 2))


def _score_variants(adata, variants):
    adata.obsm["noise"] = np.random.default_rng(0).normal(size=adata.obsm["X_pca"].shape)
    rows = {}
    for name, options in variants.items():
        _run_cluster(adata, 0, **options)
        rows[name] = compute_scores(adata.obs["label"], adata.obs["mpssc"])
    return pd.DataFrame(rows).T


def benchmark_ablation(options):
    """Print the scores after each step of the method, and with an additional view of pure noise."""

    def list_variants(n_cells):
        return {
            "equal weights, no sparsity": {"variant": "pssc", "sparsity": 0},
            "+ weights": {"sparsity": 0},
            "+ step 2 (default)": {},
            "+ step 3": {"fusion": 10 / n_cells**2},
            "default and noise": {"use_rep": ["X_pca", "noise"]},
        }

    tables = Parallel(-1)(
        delayed(_score_variants)(adata, list_variants(adata.n_obs)) for adata in _load_embeddings(options).values()
    )
    print_table(pd.concat(tables).groupby(level=0, sort=False).mean())


if __name__ == "__main__":
    run_benchmarks(benchmark_against_leiden, benchmark_dendritic_cells, benchmark_ablation)
