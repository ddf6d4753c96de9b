"""`tl.cluster` on raw counts and across batches."""

import tempfile

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from joblib import Parallel, delayed
from scipy import sparse

import mpssc

from . import tissue
from .harness import (
    load_dataset,
    load_labeled_datasets,
    print_table,
    read_memory_gb,
    reset_peak_memory,
    run_benchmarks,
    run_in_new_process,
    time_call,
)
from .peers import run_fast_leiden
from .scores import compute_scores
from .toy_size import limit_cases

BATCH_DATASETS = (
    "kang_ifnb_counts",
    "kang_ifnb_5pcs",
    "pbmc_three_chemistries",
    "sadefeldman_melanoma",
    "amp_synovium",
    "baron_human",
    "baron_mouse",
    "stephenson_covid",
)


def _compute_mean_scores(adata, **options):
    rows = []
    for seed in range(3):
        mpssc.tl.cluster(adata, adata.obs["label"].nunique(), store_graph=False, random_state=seed, n_jobs=1, **options)
        rows.append(compute_scores(adata.obs["label"], adata.obs["mpssc"]))
    return pd.DataFrame(rows).mean()[["ari", "f1"]]


def _compare_variants(datasets, variants):
    jobs = [(name, variant) for name in datasets for variant in variants]
    rows = Parallel(-1)(
        delayed(_compute_mean_scores)(datasets[name].copy(), **variants[variant]) for name, variant in jobs
    )
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(jobs)).unstack()
    print_table(pd.concat([table, table.mean().to_frame("mean").T]))


def load_count_datasets(directory):
    datasets = {name: adata for name, adata in load_labeled_datasets(directory).items() if adata.n_vars}
    return {name: adata for name, adata in datasets.items() if not (sparse.csr_matrix(adata.X[:50]).data % 1).any()}


def benchmark_accuracy(options):
    """Compare clustering from counts and from `X_pca`, at the true K."""
    datasets = load_count_datasets(options.data)
    for adata in datasets.values():
        adata.layers["counts"] = adata.X
    _compare_variants(datasets, {"counts": {"layer": "counts"}, "X_pca": {"use_rep": "X_pca"}})


def _is_one_cluster(log_depth_std, n_cells, seed):
    adata = tissue.make_program_counts(
        n_cells, n_types=1, n_activities=0, n_genes=3000, depth_spread=log_depth_std, seed=seed
    )
    mpssc.tl.cluster(adata, store_graph=False, n_jobs=1)
    return adata.obs["mpssc"].nunique() == 1


def benchmark_one_population(_):
    for log_depth_std, n_cells in ((0.4, 500), (0.8, 500), (1, 500), (1, 3000)):
        n_correct = sum(
            Parallel(-1)(delayed(_is_one_cluster)(log_depth_std, n_cells, seed) for seed in limit_cases(range(20)))
        )
        print(f"log depth SD {log_depth_std}, {n_cells} cells: one cluster in {n_correct} of 20")


def _run_scanpy_pipeline(adata):
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata)
    adata.obs["cluster"] = run_fast_leiden(adata.obsm["X_pca"])[1]


def _measure_pipeline(name, path):
    run = _run_scanpy_pipeline if name == "peer" else lambda adata: mpssc.tl.cluster(adata, key_added="cluster")
    run(tissue.make_program_counts(3000, n_genes=2500))  # compiles
    adata = ad.read_h5ad(path)
    reset_peak_memory()
    matrix_gb = (adata.X.data.nbytes + adata.X.indices.nbytes) / 1e9
    initial_gb = read_memory_gb("VmRSS")
    row = {
        "program": name,
        "seconds": time_call(run, adata),
        "added GB": read_memory_gb() - initial_gb,
        "matrix GB": matrix_gb,
    }
    return row | compute_scores(adata.obs["label"], adata.obs["cluster"])


def benchmark_speed(options):
    for n_cells in options.cells or [100_000]:
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/counts.h5ad"
            tissue.make_program_counts(n_cells, n_genes=10_000, seed=1).write_h5ad(path)
            print_table([run_in_new_process(_measure_pipeline, name, path) for name in ("peer", "mpssc")])


def benchmark_batches(options):
    """Compare clustering with and without batch correction, at the true K."""
    datasets = {name: load_dataset(options, name) for name in limit_cases(BATCH_DATASETS)}
    # Two donors with untouched values, each of whom alone has two types.
    blood = load_dataset(options, "pbmc3k")
    ranks = blood.obs["label"].map(blood.obs["label"].value_counts().rank(ascending=False, method="first")).astype(int)
    blood.obs["batch"] = np.where(ranks <= 4, ranks % 2, np.arange(blood.n_obs) % 2)
    datasets["pbmc3k as two donors"] = blood
    _compare_variants(datasets, {"corrected": {"batch_key": "batch"}, "uncorrected": {}})


if __name__ == "__main__":
    run_benchmarks(benchmark_accuracy, benchmark_one_population, benchmark_speed, benchmark_batches)
