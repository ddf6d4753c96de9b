"""The time and the added peak memory of every public function, at four sizes."""

import os
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from scipy import sparse

import mpssc

from .atlas import make_atlas
from .harness import print_table, read_memory_gb, reset_peak_memory, run_benchmarks, run_in_new_process, time_call
from .toy_size import limit_cases

# Fewer runs than the defaults, whose cost is proportional.
CALLS = {
    "tl.cluster": mpssc.tl.cluster,
    "tl.consensus": partial(mpssc.tl.consensus, n_resamples=10, n_null=0),
    "tl.nmf": partial(mpssc.tl.nmf, n_clusters=[3, 4, 5], n_runs=2),
    "tl.select": partial(mpssc.tl.select, n_clusters=8, key="consensus"),
    "tl.stability": partial(mpssc.tl.stability, groupby="label", n_resamples=5),
    "tl.assess": partial(mpssc.tl.assess, groupby="label"),
    "tl.programs": partial(mpssc.tl.programs, n_programs=[6, 8]),
    "tl.predict": lambda adata: mpssc.tl.predict(adata, adata, key_added="again"),
    "tl.split": partial(mpssc.tl.split, cluster="0"),
    "tl.merge": partial(mpssc.tl.merge, clusters=["0,0", "0,1"]),
    "tl.undo": mpssc.tl.undo,
    "tl.annotate": partial(
        mpssc.tl.annotate, markers={f"type {cell_type}": [str(cell_type), str(cell_type + 8)] for cell_type in range(8)}
    ),
    "tl.domains": partial(mpssc.tl.domains, n_domains=8),
    "tl.abundance": partial(mpssc.tl.abundance, sample_key="sample", condition_key="condition"),
    "report": lambda adata: mpssc.report(adata, os.devnull),
    "tl.tsne": mpssc.tl.tsne,
    "metrics.compare": lambda adata: mpssc.metrics.compare(adata.obs["label"], adata.obs["mpssc"]),
    "datasets.mixture": lambda adata: mpssc.datasets.mixture(n_cells=adata.n_obs),
}
for name in mpssc.get.__all__:
    is_block = name in ("kernel", "target_matrix", "consensus_matrix")
    CALLS[f"get.{name}"] = partial(getattr(mpssc.get, name), **({"cells": slice(2000)} if is_block else {}))


def draw_plot(plot, adata, **options):
    plot(adata, show=False, **options)
    plt.gcf().canvas.draw()
    plt.close()


CALLS |= {f"pl.{name}": partial(draw_plot, getattr(mpssc.pl, name)) for name in mpssc.pl.__all__}
CALLS["pl.resolutions"] = partial(draw_plot, mpssc.pl.resolutions, groupbys=["mpssc_coarse", "label", "mpssc_fine"])
CALLS["pl.signatures"] = partial(draw_plot, mpssc.pl.signatures, groupby="label")
CALLS["pl.blocks, steps"] = partial(draw_plot, mpssc.pl.blocks, steps=True)


def make_input(n_cells):
    base = make_atlas(n_cells, n_types=8, n_dims=40, seed=71)
    rng = np.random.default_rng(71)
    rates = rng.gamma(0.1, 2, (8, 200))[base.obs["label"].cat.codes] + 0.02
    rates[np.arange(base.n_obs)[:, None], base.obs["label"].cat.codes.to_numpy()[:, None] + [0, 8]] = 6
    base.obsm["spatial"] = rng.random((base.n_obs, 2)) + base.obs["label"].cat.codes.to_numpy()[:, None]
    base.obs["sample"] = np.arange(base.n_obs) % 12
    base.obs["condition"] = np.arange(base.n_obs) % 2
    return AnnData(sparse.csr_matrix(rng.poisson(rates), dtype=np.float32), base.obs, obsm=dict(base.obsm))


def _measure_functions(n_cells):
    warmup_adata = make_input(200)
    for call in CALLS.values():
        call(warmup_adata)
    adata = make_input(n_cells)
    rows = {}
    for name, call in CALLS.items():
        reset_peak_memory()
        initial_gb = read_memory_gb("VmRSS")
        rows[name] = {"s": time_call(call, adata), "MB": 1000 * (read_memory_gb() - initial_gb)}
    return pd.DataFrame(rows).T


def benchmark_sizes(options):
    for n_cells in limit_cases(options.cells or (300, 3000, 30_000, 300_000)):
        print_table(pd.concat({n_cells: run_in_new_process(_measure_functions, n_cells)}, axis=1), 2)


if __name__ == "__main__":
    run_benchmarks(benchmark_sizes)
