"""Several views, against muon's WNN and SNF."""

import anndata as ad
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import mpssc

from . import peers, tissue
from .harness import load_dataset, load_labeled_directory, print_table, run_benchmarks, time_call
from .scores import compute_scores
from .studies import select_held_out
from .toy_size import limit_cases


def _score_cluster(adata, n_clusters=None, **options):
    rows = []
    for seed in limit_cases(range(3)):
        mpssc.tl.cluster(adata, n_clusters, store_graph=False, random_state=seed, n_jobs=1, **options)
        rows.append(compute_scores(adata.obs["label"], adata.obs["mpssc"]))
    return pd.DataFrame(rows).mean()


def _score_variants(adata):
    views = list(adata.uns["views"])
    variants = {
        "first view": {"use_rep": views[0]},
        "equal weights, no sparsity": {"use_rep": views, "variant": "pssc", "sparsity": 0},
        "learned weights, no sparsity": {"use_rep": views, "sparsity": 0},
        "default": {"use_rep": views},
    }
    return pd.DataFrame({name: _score_cluster(adata, **options) for name, options in variants.items()}).T


def benchmark_accuracy(options):
    """Print the scores with all views, with the first alone, and without the weights and the sparsity."""
    datasets = load_labeled_directory(options.data / "multimodal")
    table = pd.concat(dict(zip(datasets, Parallel(-1)(map(delayed(_score_variants), datasets.values())), strict=True)))
    is_held_out = table.index.get_level_values(0).isin(select_held_out(list(datasets)))
    print_table(table["f1"].unstack())
    print_table(
        table.groupby([np.where(is_held_out, "held out", "development"), table.index.get_level_values(1)]).mean()
    )
    print_table(table.groupby(level=1).mean())


def benchmark_cohorts(options):
    """Print the ARI at the true K on the cohorts with several omics."""
    rows = {}
    for name, adata in load_labeled_directory(options.data / "bulk").items():
        views = list(adata.uns.get("views", ()))
        if len(views) > 1:
            n_clusters = adata.obs["label"].nunique()
            mpssc.tl.consensus(adata, n_clusters, use_rep=views, n_null=0)
            snf_labels = peers.run_snf([np.asarray(adata.obsm[view], float) for view in views], n_clusters)
            rows[name] = {
                "first view": _score_cluster(adata, n_clusters, use_rep=views[0])["ari"],
                "tl.cluster": _score_cluster(adata, n_clusters, use_rep=views)["ari"],
                "tl.consensus": compute_scores(adata.obs["label"], adata.obs["consensus"])["ari"],
                "SNF": compute_scores(adata.obs["label"], snf_labels)["ari"],
            }
    print_table(pd.DataFrame(rows).T)


def _sample_two_views(source, n_cells):
    """Sample both views of each cell from one Gaussian, so that they are correlated as in `source`."""
    first, second = (source.obsm[view] for view in source.uns["views"][:2])
    joined = ad.AnnData(obs=source.obs[["label"]], obsm={"X_pca": np.hstack([first, second])})
    adata = tissue.sample_gaussian_types(joined, n_cells)
    blocks = np.hsplit(adata.obsm["X_pca"], [first.shape[1]])
    adata.obsm = {name: np.ascontiguousarray(block) for name, block in zip(("first", "second"), blocks, strict=True)}
    return adata


def benchmark_speed(options):
    """Time two views against the first alone, and up to 10,000 cells against WNN, each after a first call."""
    source = load_dataset(options, "gouwens_patchseq")
    mpssc.tl.cluster(_sample_two_views(source, 25_000), use_rep=["first", "second"])
    peers.run_wnn_leiden(list(_sample_two_views(source, 1000).obsm.values()))
    rows = []
    for n_cells in limit_cases(options.cells or (10**3, 10**4, 10**5, 10**6)):
        adata = _sample_two_views(source, n_cells)
        matrices = list(adata.obsm.values())
        row = {
            "cells": n_cells,
            "WNN s": time_call(peers.run_wnn_leiden, matrices, (1,)) if n_cells <= 10**4 else np.nan,
        }
        row["one view s"] = time_call(mpssc.tl.cluster, adata, use_rep="first")
        row["two views s"] = time_call(mpssc.tl.cluster, adata, use_rep=["first", "second"])
        rows.append(row)
    print_table(rows, 2)


if __name__ == "__main__":
    run_benchmarks(benchmark_accuracy, benchmark_cohorts, benchmark_speed)
