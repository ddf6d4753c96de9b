"""The paper's configuration: agreement with the authors' results, speed, memory and start-up."""

import os
import subprocess
import sys
import tempfile

import anndata as ad
import numpy as np
from joblib import Parallel, delayed

import mpssc
from mpssc._solver.penalty import find_penalty_neighbors

from .atlas import make_atlas
from .harness import measure_time_unit, print_table, read_memory_gb, run_benchmarks, run_in_new_process, time_call
from .toy_size import limit_cases, limit_size


def compute_paper_nmi(adata, seed=0, **options):
    mpssc.tl.cluster(adata, adata.obs["label"].nunique(), preset="paper", random_state=seed, **options)
    return mpssc.metrics.compare(adata.obs["label"], adata.obs["mpssc"])["nmi"]


def benchmark_real_datasets(options):
    """Compare with the outputs of the authors' program, which must be in a `reference` directory beside the data."""
    rows = []
    for name in limit_cases(("treutlein", "buettner", "pollen")):
        adata = ad.read_h5ad(options.data / f"{name}.h5ad")
        row = {"set": name} | {f"nmi, seed {seed}": compute_paper_nmi(adata, seed, use_rep="X") for seed in range(3)}
        reference = np.load(options.data.parent / "reference" / f"mpssc_{name}.npz")
        kernels = np.array([mpssc.get.kernel(adata, index) for index in range(55)])
        actual = {"kernel_first": kernels[0], "kernel_last": kernels[-1], "kernel_mean": kernels.mean(axis=0)}
        row["kernel error"] = max(np.abs(actual[key] - reference[key]).max() / reference[key].max() for key in actual)
        row["same neighbors"] = np.mean(
            np.sort(find_penalty_neighbors(actual["kernel_mean"])) == np.sort(reference["neighbours"])
        )
        rows.append(row)
    print_table(rows, 6)


def benchmark_simulations(_):
    circle = mpssc.datasets.circle
    mixture = mpssc.datasets.mixture
    rows = []
    for simulate, gamma, published in (
        (circle, 0.01, 0.855),
        (circle, 0.006, 0.802),
        (mixture, 1, 0.742),
        (mixture, 0.6, 0.680),
    ):
        datasets = (simulate(gamma, random_state=seed) for seed in limit_cases(range(50)))
        values = Parallel(-1)(delayed(compute_paper_nmi)(adata, use_rep="X", n_jobs=1) for adata in datasets)
        rows.append({"data": simulate.__name__, "gamma": gamma, "nmi": np.mean(values), "published": published})
    print_table(rows)


def benchmark_speed(options):
    datasets = {
        "mixture": (mpssc.datasets.mixture(n_cells=limit_size(1000, 300), random_state=21), "X"),
        "atlas": (make_atlas(1000, n_types=8, seed=21), "X_pca"),
        "atlas, 3,000 cells": (make_atlas(3000, n_types=8, seed=21), "X_pca"),
    }
    if options.data:
        datasets["klein"] = (ad.read_h5ad(options.data / "klein.h5ad"), "X_pca")
    compute_paper_nmi(make_atlas(600))  # compiles
    print_table(
        [
            {"data": name, "units": time_call(compute_paper_nmi, adata, use_rep=rep) / measure_time_unit()}
            for name, (adata, rep) in datasets.items()
        ]
    )


def _measure_peak_memory():
    return {
        "seconds": time_call(compute_paper_nmi, mpssc.datasets.mixture(n_cells=limit_size(3000, 300)), use_rep="X"),
        "GB": read_memory_gb(),
    }


def benchmark_memory(_):
    print_table([run_in_new_process(_measure_peak_memory)])


def benchmark_start_up(options):
    """Time a first call on pbmc3k's counts, after `import scanpy`, with an empty cache and then a full one."""
    code = (
        "import sys, time, scanpy; a = scanpy.read_h5ad(sys.argv[1]); a.obsm.clear(); t = time.perf_counter();"
        "import mpssc; mpssc.tl.cluster(a); print(time.perf_counter() - t)"
    )
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", code, options.data / "harder" / "pbmc3k.h5ad"]
        for cache_state in ("compiling", "cached"):
            seconds = float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))
            print(f"{cache_state}: {seconds:.1f} s, {seconds / measure_time_unit():.0f} units")


if __name__ == "__main__":
    run_benchmarks(
        benchmark_real_datasets, benchmark_simulations, benchmark_speed, benchmark_memory, benchmark_start_up
    )
