"""Resampling consensus against ConsensusClusterPlus (Debian's r-bioc-consensusclusterplus)."""

import numpy as np
from matplotlib import pyplot as plt

import mpssc

from .atlas import make_atlas
from .harness import (
    measure_time_unit,
    print_table,
    read_memory_gb,
    run_benchmarks,
    run_in_new_process,
    run_r,
    time_call,
)
from .toy_size import limit_cases

# The package cannot run without plotting, so time its two computing steps: the runs, and each K's tree.
R_CODE = """
cat(system.time({{
  runs <- ConsensusClusterPlus:::ccRun(d = x, maxK = 10, repCount = 100, diss = FALSE, pItem = 0.8, pFeature = 1,
    innerLinkage = "average", distance = "euclidean", clusterAlg = "{}", verbose = FALSE, corUse = "everything")
  for (k in 2:10) cutree(hclust(as.dist(1 - runs[[k]]), "average"), k)
}})[["elapsed"]])
"""


def benchmark_against_r(_):
    adata = make_atlas(1000, seed=61)
    rows = []
    for method, r_method in limit_cases((("hierarchical", "hc"), ("kmeans", "km"), ("pam", "pam"))):
        mpssc.tl.consensus(adata, method=method, n_resamples=2, n_null=0)
        mpssc_seconds = np.median(
            [time_call(mpssc.tl.consensus, adata, range(2, 11), method=method, n_null=0) for _ in range(3)]
        )
        (r_seconds,) = run_r(R_CODE.format(r_method), adata.obsm["X_pca"])
        rows.append({"method": method, "R": r_seconds, "mpssc": mpssc_seconds, "ratio": r_seconds / mpssc_seconds})
    print_table(rows)


def _measure_defaults(n_cells):
    mpssc.tl.consensus(make_atlas(2500), n_resamples=2, n_null=0)
    adata = make_atlas(n_cells, seed=62)
    row = {"cells": n_cells, "seconds": time_call(mpssc.tl.consensus, adata), "peak GB": read_memory_gb()}
    row["units"] = row["seconds"] / measure_time_unit()
    row["heatmap seconds"] = time_call(lambda: mpssc.pl.consensus_heatmap(adata, show=False).figure.canvas.draw())
    plt.close()
    return row


def benchmark_defaults(options):
    print_table(
        [run_in_new_process(_measure_defaults, n_cells) for n_cells in limit_cases(options.cells or (700, 100_000))]
    )


if __name__ == "__main__":
    run_benchmarks(benchmark_against_r, benchmark_defaults)
