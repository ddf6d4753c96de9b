"""Large data, against the fastest peer."""

import _thread
import signal
import tempfile
import threading
import time
from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
import zarr
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import mpssc

from . import tissue
from .atlas import make_atlas
from .harness import (
    LEVEL_COLUMNS,
    load_dataset,
    measure_time_unit,
    print_table,
    read_memory_gb,
    reset_peak_memory,
    run_benchmarks,
    run_in_new_process,
    run_leiden,
    time_call,
)
from .peers import run_fast_leiden
from .scores import compute_scores, compute_type_f1
from .toy_size import limit_cases, limit_size


def _measure_against_peer(options, name, n_cells):
    cells = load_dataset(options, name)
    mpssc.tl.cluster(tissue.sample_gaussian_types(cells, 25_000))  # compiles
    run_fast_leiden(tissue.sample_gaussian_types(cells, 5000).obsm["X_pca"])
    adata = tissue.sample_gaussian_types(cells, n_cells, seed=1)
    repeats = limit_cases(range(5 if n_cells <= 100_000 else 1))
    peer_labels = []
    reset_peak_memory()
    row = {"set": name, "cells": adata.n_obs}
    mpssc_seconds = []
    peer_seconds = []
    for _ in repeats:  # The calls alternate, so that changes in machine load affect both.
        mpssc_seconds.append(time_call(mpssc.tl.cluster, adata))
        row.setdefault("peak GB", read_memory_gb())
        peer_seconds.append(time_call(lambda: peer_labels.append(run_fast_leiden(adata.obsm["X_pca"]))))
    row |= {"mpssc s": np.median(mpssc_seconds), "peer s": np.median(peer_seconds)}
    row["mpssc F1"] = compute_type_f1(adata.obs["label"], *(adata.obs[level] for level in LEVEL_COLUMNS))
    return row | {
        "peer F1": compute_type_f1(adata.obs["label"], *peer_labels[0]),
        "ratio": row["peer s"] / row["mpssc s"],
    }


def benchmark_speed(options):
    """Time the default call against Leiden at three resolutions. F1 is at the best of three levels."""
    print(f"unit: {measure_time_unit():.3f} s")
    cases = product(("hao_pbmc_l2", "stephenson_covid", "moffitt_merfish"), options.cells or (10**4, 10**5, 10**6))
    print_table([run_in_new_process(_measure_against_peer, options, *case) for case in limit_cases(cases)])


def _measure_without_graph(adata):
    time_unit = measure_time_unit()
    reset_peak_memory()
    row = {"cells": adata.n_obs, "units": time_call(mpssc.tl.cluster, adata, store_graph=False) / time_unit}
    return row | {
        "peak GB": read_memory_gb(),
        "F1": compute_type_f1(adata.obs["label"], *(adata.obs[level] for level in LEVEL_COLUMNS)),
    }


def _measure_in_memory(options, name):
    mpssc.tl.cluster(tissue.sample_gaussian_types(load_dataset(options, name), 25_000))  # compiles
    return {"set": name} | _measure_without_graph(tissue.sample_gaussian_types(load_dataset(options, name), 10**7))


def benchmark_ten_million(options):
    print_table(
        [
            run_in_new_process(_measure_in_memory, options, name)
            for name in limit_cases(("hao_pbmc_l2", "stephenson_covid"))
        ]
    )


def _measure_from_zarr(path):
    mpssc.tl.cluster(tissue.make_program_counts(25_000, n_genes=300))  # compiles
    store = zarr.open_group(path, mode="r")
    values = ad.experimental.read_elem_lazy(store["X"], chunks=(50_000, -1))
    return _measure_without_graph(ad.AnnData(values, ad.io.read_elem(store["obs"])))


def benchmark_from_zarr(options):
    """Time the clustering of counts of 500 genes on disk, read through dask."""
    with tempfile.TemporaryDirectory() as path:
        store = zarr.open_group(path)
        rng = np.random.default_rng(0)
        rates = rng.gamma(0.3, 0.5, 500) * np.exp(1.5 * (rng.random((12, 500)) < 0.08))
        labels = []
        for _ in limit_cases(range((options.cells or [10**7])[0] // 50_000)):
            labels.append(rng.integers(12, size=limit_size(50_000, 1000)))
            block = sparse.csr_matrix(rng.poisson(rates[labels[-1]]), dtype=np.float32)
            if "X" in store:
                ad.io.sparse_dataset(store["X"]).append(block)
            else:
                ad.io.write_elem(store, "X", block, dataset_kwargs={"indptr_dtype": "int64", "chunks": (2**21,)})
        ad.io.write_elem(
            store, "obs", pd.DataFrame({"label": pd.Categorical(np.concatenate(labels))}).rename(index=str)
        )
        print_table([run_in_new_process(_measure_from_zarr, path)])


def benchmark_graph(options):
    """Print the distance ratio of approximate to exact neighbors, and the ARI of Leiden on the graph."""
    rows = []
    for n_cells in options.cells or (10_000, 100_000):
        adata = make_atlas(n_cells, seed=32)
        mpssc.tl.cluster(adata, 20)
        points = adata.obsm["X_pca"]
        neighbor_indices = adata.obsp["mpssc_distances"].indices.reshape(adata.n_obs, -1)[:300]
        exact_distances = NearestNeighbors(n_neighbors=15).fit(points).kneighbors(points[:300])[0][:, 1:]
        ratio = np.linalg.norm(points[:300, None] - points[neighbor_indices], axis=2).mean() / exact_distances.mean()
        adata.uns["neighbors"] = {}
        adata.obsp["connectivities"] = adata.obsp["mpssc_connectivities"]
        run_leiden(adata)
        ari = compute_scores(adata.obs["label"], adata.obs["leiden"])["ari"]
        rows.append({"cells": n_cells, "distance over exact": ratio, "leiden ari": ari})
    print_table(rows)


def benchmark_interruption(_):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background process ignores SIGINT.
    adata = make_atlas(1_000_000, seed=33)
    latencies = []
    for delay in limit_cases((0.5, 1.5, 2.5, 3.5, 4.5)):
        threading.Timer(delay, _thread.interrupt_main).start()
        start = time.perf_counter()
        try:
            mpssc.tl.cluster(adata)
            time.sleep(delay)
        except KeyboardInterrupt:
            latencies.append(time.perf_counter() - start - delay)
    print(f"maximum latency after Ctrl-C: {max(latencies):.2f} s")


if __name__ == "__main__":
    run_benchmarks(benchmark_speed, benchmark_ten_million, benchmark_from_zarr, benchmark_graph, benchmark_interruption)
