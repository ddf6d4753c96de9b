"""NMF against R NMF (Debian's r-cran-nmf) and scikit-learn."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import NMF

import mpssc

from .harness import print_table, read_memory_gb, run_benchmarks, run_in_new_process, run_r, time_call
from .toy_size import limit_size

R_CODE = """
suppressMessages(library(NMF))
objective <- function(k) deviance(nmf(x, k, "brunet", nrun = 30, seed = 1, .options = "-p"))
time <- system.time(best <- sapply(2:6, objective))
cat("\\n", time[["elapsed"]], best)
"""


def fit_sklearn_nmf(values, rank, seed=0, **options):
    return NMF(rank, init="random", solver="mu", beta_loss="kullback-leibler", random_state=seed, **options).fit(values)


def count_misassigned(true_labels, labels):
    return round(len(true_labels) * (1 - mpssc.metrics.compare(true_labels, labels)["purity"]))


def benchmark_golub(options):
    adata = ad.read_h5ad(options.data / "extra" / "golub.h5ad")
    reference = pd.read_csv(options.data.parent / "reference" / "golub_rank_survey.csv", index_col=0)
    rows = []
    for scaling in ("sum", "raw"):
        mpssc.tl.nmf(adata, scaling=scaling, n_runs=limit_size(30, 2))
        row = {"scaling": scaling, "wrong at 2": count_misassigned(adata.obs["disease"], adata.obs["nmf_k2"])}
        row["wrong at 3"] = count_misassigned(adata.obs["label"], adata.obs["nmf_k3"])
        rows.append(row | {"cophenetic off R": (adata.uns["nmf"]["summary"] - reference)["cophenetic"].abs().max()})
    print_table(rows)


def benchmark_survey(options):
    adata = ad.read_h5ad(options.data / "extra" / "golub.h5ad")
    mpssc.tl.nmf(adata, 2, n_runs=2)
    mpssc_seconds = np.median([time_call(mpssc.tl.nmf, adata, n_runs=limit_size(30, 2)) for _ in range(3)])
    objectives = adata.uns["nmf"]["summary"]["objective"].to_numpy()
    sklearn_objectives = []

    def run_sklearn_survey():
        for rank in range(2, 7):
            sklearn_objectives.append(
                min(fit_sklearn_nmf(adata.X, rank, seed).reconstruction_err_ for seed in range(limit_size(30, 1))) ** 2
                / 2
            )

    peers = {"scikit-learn": (time_call(run_sklearn_survey), *sklearn_objectives), "R NMF": run_r(R_CODE, adata.X)}
    print(f"mpssc: {mpssc_seconds:.2f} s")
    rows = [
        {
            "peer": name,
            "seconds": seconds,
            "ratio": seconds / mpssc_seconds,
            "objective over peer's": np.max(objectives / peer_objectives),
        }
        for name, (seconds, *peer_objectives) in peers.items()
    ]
    print_table(rows, 5)


def benchmark_sparse_counts(options):
    """Compare iterations per second on one core. The time of mpssc includes the whole call."""
    adata = ad.read_h5ad(options.data / "zheng_pbmc_facs.h5ad")
    mpssc.tl.nmf(adata, 10, n_runs=2, max_iter=2)
    mpssc_rate = 2 * 200 / time_call(mpssc.tl.nmf, adata, 10, n_runs=2, max_iter=200, tol=0, n_jobs=1)
    mpssc.tl.nmf(adata, 10, n_runs=2, max_iter=60, tol=0)
    fits = []
    sklearn_rate = 60 / time_call(
        lambda: fits.append(fit_sklearn_nmf(adata.X.astype(np.float32), 10, max_iter=60, tol=0))
    )
    objective_ratio = adata.uns["nmf"]["summary"]["objective"].item() / (fits[0].reconstruction_err_ ** 2 / 2)
    print_table(
        [
            {
                "mpssc per s": mpssc_rate,
                "scikit-learn per s": sklearn_rate,
                "ratio": mpssc_rate / sklearn_rate,
                "objective after 60": objective_ratio,
            }
        ]
    )


def _measure_peak_memory(n_cells, n_genes, genes_per_cell):
    rng = np.random.default_rng(0)
    genes = np.arange(genes_per_cell, dtype=np.int32) * (n_genes // genes_per_cell)
    genes = genes + rng.integers(n_genes // genes_per_cell, size=(n_cells, genes_per_cell), dtype=np.int32)
    indptr = np.arange(n_cells + 1, dtype=np.int32) * genes_per_cell
    adata = ad.AnnData(sparse.csr_matrix((np.ones(genes.size, np.float32), genes.ravel(), indptr), (n_cells, n_genes)))
    initial_gb = read_memory_gb("VmRSS")
    mpssc.tl.nmf(adata, 5, n_runs=2, max_iter=20)
    return {"cells": n_cells, "genes": n_genes, "non-zeros": genes.size, "added GB": read_memory_gb() - initial_gb}


def benchmark_memory(_):
    print_table(
        [
            run_in_new_process(_measure_peak_memory, limit_size(50_000, 300), *shape)
            for shape in ((10_000, 250), (40_000, 250), (40_000, 1000))
        ]
    )


if __name__ == "__main__":
    run_benchmarks(benchmark_golub, benchmark_survey, benchmark_sparse_counts, benchmark_memory)
