"""The K that `tl.consensus` selects, on labeled data, simulated cohorts and noise, and the time that it takes."""

import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from cohorts import simulate_cohort, simulate_dominant_cluster, simulate_noise
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score

import mpssc

from .harness import load_labeled_directory, measure_time_unit, print_table, run_benchmarks, time_call
from .studies import select_held_out
from .toy_size import limit_cases


def _run_consensus(adata, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        mpssc.tl.consensus(adata, store_graph=False, n_jobs=1, **options)
    return adata.uns["consensus"]


def _score_rules(adata):
    """Return the selected K, and the ARI at the K of each rule."""
    result = _run_consensus(adata)
    labeled = adata.obs[adata.obs["label"].notna()]
    true_k = labeled["label"].nunique()
    ks_by_rule = {"true K": min(true_k, result["stored_n_clusters"][-1]), **result["readings"]}
    columns = {"selected": "consensus"} | {rule: f"consensus_k{k}" for rule, k in ks_by_rule.items()}
    scores = {rule: adjusted_rand_score(labeled["label"], labeled[column]) for rule, column in columns.items()}
    return {"types": true_k, "K": result["n_clusters"], "exact": result["n_clusters"] == true_k, **scores}


def _tabulate_rules(datasets):
    return pd.DataFrame(Parallel(-1)(map(delayed(_score_rules), datasets.values())), list(datasets))


def benchmark_labeled(options):
    """Score the sets with at most 1,200 rows and 2 to 11 classes."""
    datasets = load_labeled_directory(options.data) | load_labeled_directory(options.data / "bulk")
    datasets |= load_labeled_directory(options.data / "extra")
    datasets.pop("tcga_brca_rnaseq", None)  # Its patients are among those of tcga_brca_movics.
    datasets = {
        name: adata
        for name, adata in datasets.items()
        if adata.n_obs <= 1200 and 2 <= adata.obs["label"].nunique() <= 11
    }
    table = _tabulate_rules(datasets)
    print_table(table)
    print_table(
        table.groupby(np.where(table.index.isin(select_held_out(list(table.index))), "held out", "development")).mean()
    )
    print_table(table.mean().to_frame("all").T)


def benchmark_simulated(options):
    """Score cohorts with a random K, and Gaussians of which one dominates. The rule was designed on seeds below 100."""
    for simulate in (simulate_cohort, simulate_dominant_cluster):
        table = _tabulate_rules({seed: simulate(seed) for seed in limit_cases(range(100, 140))})
        print_table(table.mean().to_frame(simulate.__name__).T)


def _select_k_on_noise(seed, options):
    return _run_consensus(simulate_noise(seed), n_resamples=4, **options)["n_clusters"]


def benchmark_noise(options):
    """Print the fraction of Gaussian data sets that are one cluster."""
    methods = {
        "mpssc": {},
        "k-means": {"method": "kmeans"},
        "hierarchical": {"method": "hierarchical"},
        "hierarchical, Pearson": {"method": "hierarchical", "metric": "pearson"},
    }
    seeds = limit_cases(range(100, 140))
    ks = {
        name: Parallel(-1)(delayed(_select_k_on_noise)(seed, method) for seed in seeds)
        for name, method in methods.items()
    }
    print_table((pd.DataFrame(ks) == 1).mean().to_frame("one cluster"))


def benchmark_speed(options):
    """Time the default call on 700 cells, on one thread and on two."""
    adata = sc.datasets.pbmc68k_reduced()
    mpssc.tl.consensus(adata, n_resamples=2, n_null=0)
    rows = [
        {"threads": n_jobs, "seconds": time_call(mpssc.tl.consensus, adata, n_jobs=n_jobs)}
        for n_jobs in limit_cases((1, 2) * 3)
    ]
    table = pd.DataFrame(rows).groupby("threads").median()
    print_table(table.assign(units=table["seconds"] / measure_time_unit()))


if __name__ == "__main__":
    run_benchmarks(benchmark_labeled, benchmark_simulated, benchmark_noise, benchmark_speed)
