"""`tl.programs` against cNMF (`pip install cnmf`), and the rank of `tl.nmf`."""

import contextlib
import io
import time

import anndata as ad
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from simulate import make_counts

import mpssc

from . import peers, tissue
from .harness import (
    measure_time_unit,
    print_table,
    read_memory_gb,
    reset_peak_memory,
    run_benchmarks,
    run_in_new_process,
    time_call,
)
from .toy_size import limit_cases, limit_size


def _match_columns(first, second):
    """Return the correlation of each column of `first` with its match in `second`, and the matched indices."""
    correlations = np.nan_to_num(
        np.corrcoef(np.asarray(first).T, np.asarray(second).T)[: first.shape[1], first.shape[1] :]
    )
    rows, matched_columns = linear_sum_assignment(-correlations)
    return correlations[rows, matched_columns], matched_columns


def _run_mpssc(adata, n_programs, seed=0):
    mpssc.tl.programs(adata, n_programs, random_state=seed)
    return adata.obsm["programs_usage"], adata.varm["programs_scores"]


def _run_cnmf(adata, n_programs, seed=0):
    with contextlib.redirect_stdout(io.StringIO()):
        return peers.run_cnmf(adata, n_programs, seed=seed)


def _measure_random_setting(seed):
    rng = np.random.default_rng(seed)
    row = {}
    n_types = int(rng.integers(5, 13))
    n_cells = int(rng.integers(2000, 6000))
    fold = rng.uniform(0.55, 1.1)
    adata = tissue.make_program_counts(
        n_cells, n_types=n_types, fold=fold, depth_spread=rng.uniform(0.3, 0.8), seed=seed
    )
    _run_mpssc(tissue.make_program_counts(4500, n_genes=300), 3)  # compiles
    for name, run in (("mpssc", _run_mpssc), ("cNMF", _run_cnmf)):
        start = time.perf_counter()
        usage = run(adata, n_types + 2)[0]
        row |= {
            f"{name} s": time.perf_counter() - start,
            f"{name} r": _match_columns(adata.obsm["true_usage"], usage)[0].mean(),
        }
    return row


def benchmark_random_settings(_):
    """The mean r with the true usage counts as no worse than cNMF's within 0.005."""
    table = pd.DataFrame(map(_measure_random_setting, limit_cases(range(200, 220))))
    print_table(table.assign(ratio=table["cNMF s"] / table["mpssc s"]))
    print("as good as cNMF in", (table["mpssc r"] > table["cNMF r"] - 0.005).sum(), "of", len(table))


def _select_n_programs(seed):
    n_types = (6, 10, 14)[seed % 3]
    adata = tissue.make_program_counts(4000, n_types=n_types, n_genes=3000, fold=(0.8, 1.0)[seed % 2], seed=seed)
    mpssc.tl.programs(adata, n_jobs=1)
    return n_types + 2, adata.uns["programs"]["n_programs"]


def benchmark_n_programs(_):
    print("true and chosen:", Parallel(-1)(map(delayed(_select_n_programs), limit_cases(range(10)))))


def benchmark_real_datasets(options):
    """Print the correlations between the gene scores of matched programs."""
    for name in limit_cases(("pbmc3k", "paul15")):
        source = ad.read_h5ad(options.data / "harder" / f"{name}.h5ad")
        adata = ad.AnnData(source.X, var=source.var[[]])
        usage, gene_scores = _run_mpssc(adata, None)
        table = adata.uns["programs"]["programs"]
        between_seeds = _match_columns(gene_scores, _run_mpssc(adata, len(table), 1)[1])[0]
        cnmf_usage, cnmf_scores = zip(*(_run_cnmf(adata, len(table), seed) for seed in (0, 1)), strict=True)
        row = {
            "programs": len(table),
            "stable": table["is_stable"].sum(),
            "min r of stable programs, two seeds": between_seeds[table["is_stable"]].min(),
            "mean r with cNMF": _match_columns(gene_scores.loc[cnmf_scores[0].index], cnmf_scores[0])[0].mean(),
            "mean r with cNMF, usage": _match_columns(usage, cnmf_usage[0])[0].mean(),
            "mean r of two cNMF runs": _match_columns(*cnmf_scores)[0].mean(),
        }
        print_table(pd.DataFrame(row, [name]))


def _measure_large(n_cells):
    block = tissue.make_program_counts(20_000, seed=5)
    mpssc.tl.programs(block[:2500].copy(), 3)  # compiles
    adata = ad.AnnData(sparse.vstack([block.X] * limit_size(n_cells // 20_000, 1), format="csr"))
    time_unit = measure_time_unit()
    reset_peak_memory()
    initial_gb = read_memory_gb("VmRSS")
    seconds = time_call(mpssc.tl.programs, adata)
    n_programs = adata.uns["programs"]["n_programs"]
    return {
        "cells": n_cells,
        "units": seconds / time_unit,
        "added GB": read_memory_gb() - initial_gb,
        "chosen": n_programs,
    }


def benchmark_large(options):
    """Time the default call on copies of 20,000 simulated cells."""
    print_table(
        [run_in_new_process(_measure_large, n_cells) for n_cells in limit_cases(options.cells or (100_000, 1_000_000))]
    )


def _select_rank(kind, seed):
    rank = seed % 6 + 1
    adata = (
        make_counts([40 + 15 * cluster for cluster in range(rank)], n_genes=120, background=1, seed=seed)
        if kind == "markers"
        else tissue.make_program_counts(500, n_types=rank, n_activities=0, n_genes=1000, fold=1.2, seed=seed)
    )
    mpssc.tl.nmf(adata, n_runs=10, n_jobs=1)
    return rank, adata.uns["nmf"]["n_clusters"], adata.uns["nmf"]["summary"]["gain_over_noise"].round(1).tolist()


def benchmark_nmf_rank(options):
    for kind in ("markers", "overdispersed"):
        results = Parallel(-1)(delayed(_select_rank)(kind, seed) for seed in limit_cases(range(20)))
        print(f"{kind}: right in {sum(true == selected for true, selected, _ in results)} of 20")
        print("  wrong:", [result for result in results if result[0] != result[1]])
    golub = ad.read_h5ad(options.data / "extra" / "golub.h5ad")
    mpssc.tl.nmf(golub)
    print("Golub:", golub.uns["nmf"]["n_clusters"], golub.uns["nmf"]["summary"]["gain_over_noise"].round(1).tolist())


if __name__ == "__main__":
    run_benchmarks(
        benchmark_random_settings, benchmark_n_programs, benchmark_real_datasets, benchmark_large, benchmark_nmf_rank
    )
