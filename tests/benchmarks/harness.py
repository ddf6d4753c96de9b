"""Utilities of the benchmarks. Run each benchmark from the `tests` directory, as `python -m benchmarks.NAME`."""

import argparse
import multiprocessing
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from anndata.acc import A

from .toy_size import IS_TOY, limit_cases

warnings.simplefilter("ignore")
LEVEL_COLUMNS = ("mpssc_coarse", "mpssc", "mpssc_fine")


def run_benchmarks(*benchmarks):
    """Run the `benchmark_*` functions that the command line names, or all. Each receives the parsed options."""
    by_name = {benchmark.__name__.removeprefix("benchmark_"): benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(by_name)}")
    parser.add_argument("--data", type=Path, help="the directory of labeled .h5ad files")
    parser.add_argument("--cells", type=int, nargs="+", help="numbers of cells, instead of the defaults")
    options = parser.parse_args()
    for name in options.names or by_name:
        print(f"\n== {name}", flush=True)
        by_name[name](options)


def print_table(rows, digits=3):
    table = rows if isinstance(rows, pd.DataFrame | pd.Series) else pd.DataFrame(rows)
    print(table.round(digits).to_string(), flush=True)


def time_call(function, *args, **options):
    start = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - start


def measure_time_unit():
    """Time one float64 eigh of 1,000 × 1,000, which is the unit of time on this machine."""
    matrix = np.random.default_rng(0).normal(size=(1000, 1000))
    return float(np.median([time_call(np.linalg.eigh, matrix + matrix.T) for _ in limit_cases(range(7))]))


def read_memory_gb(field="VmHWM"):
    """Read this process's peak memory, or with `field="VmRSS"` its current memory (Linux)."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e9


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")


def run_in_new_process(function, *args):
    if IS_TOY:
        return function(*args)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def load_dataset(options, name):
    return ad.read_h5ad(next(options.data.rglob(f"{name}.h5ad")))


def load_labeled_datasets(directory):
    paths = [*sorted(directory.glob("*.h5ad")), *sorted(directory.glob("harder/*.h5ad"))]
    return {path.stem: ad.read_h5ad(path) for path in (paths[:2] if IS_TOY else paths)}


def load_labeled_directory(directory):
    """Return the labeled rows of each dataset in `directory` that has any."""
    datasets = {path.stem: ad.read_h5ad(path) for path in limit_cases(sorted(directory.glob("*.h5ad")))}
    labeled = {name: adata[adata.obs["label"].notna()].copy() for name, adata in datasets.items()}
    return {name: adata for name, adata in labeled.items() if adata.n_obs}


def run_leiden(adata, resolution=1.0, seed=0):
    sc.tl.leiden(adata, resolution=resolution, flavor="igraph", n_iterations=2, rng=seed)


def run_neighbors_and_leiden(adata):
    sc.pp.neighbors(adata, use=A.obsm["X_pca"])
    run_leiden(adata)


def run_r(code, matrix):
    """Run R code with the cells in the columns of `x`, and return the numbers on the last line that it prints."""
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(Path(directory) / "x.csv", np.asarray(matrix).T, delimiter=",")
        script = f'x <- as.matrix(read.csv("x.csv", header = FALSE)); {code}'
        output = subprocess.run(["Rscript", "-e", script], cwd=directory, capture_output=True, text=True, check=True)
    return [float(value) for value in output.stdout.splitlines()[-1].split()]
