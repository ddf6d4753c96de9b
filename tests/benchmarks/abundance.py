"""`tl.abundance`: false positives, real changes, power along the tree, and speed."""

import anndata as ad
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import false_discovery_control
from study_designs import NULL_DESIGNS, has_false_call

import mpssc
from mpssc._evaluation.abundance import compare_abundance
from mpssc._evaluation.design_matrix import build_study_design
from mpssc._readers.columns import read_groups
from mpssc.tl._abundance import _get_cluster_tree

from .atlas import make_atlas
from .harness import load_labeled_datasets, measure_time_unit, print_table, run_benchmarks, time_call
from .toy_size import limit_cases


def _count_by_sample(adata, column):
    codes = read_groups(adata, column).codes
    return _get_cluster_tree(adata, column, codes), pd.crosstab(adata.obs["batch"].to_numpy(), codes).to_numpy()


def _compute_tests(tree, counts, conditions):
    design = build_study_design(pd.Series(conditions), None, [])
    return compare_abundance(design, tree, counts, counts.sum(axis=1))[0]


def _load_studies(directory):
    datasets = load_labeled_datasets(directory).items()
    return {name: adata for name, adata in datasets if "batch" in adata.obs and adata.obs["batch"].nunique() >= 18}


def _measure_false_positive_rate(adata, column, n_runs=300):
    mpssc.tl.cluster(adata, store_graph=False, n_jobs=1)
    tree, counts = _count_by_sample(adata, column)
    assignments = (np.random.default_rng(seed).permutation(len(counts)) % 2 for seed in limit_cases(range(n_runs)))
    tests = (
        _compute_tests(tree, counts, conditions)[["p_adjusted", "p_within_parent_adjusted"]]
        for conditions in assignments
    )
    return np.mean([(p_values < 0.05).any(axis=None) for p_values in tests])


def benchmark_false_positives(options):
    """Print the fraction of random condition assignments in which any cluster or branch is significant."""
    cases = [
        (name, adata, column)
        for name, adata in _load_studies(options.data).items()
        for column in ("label", "mpssc", "mpssc_fine")
    ]
    rates = Parallel(-1)(delayed(_measure_false_positive_rate)(adata, column) for _, adata, column in cases)
    print_table(pd.Series(rates, pd.MultiIndex.from_tuples([(name, column) for name, _, column in cases])).unstack())


def benchmark_null_designs(_):
    """Print the fraction of simulated studies without a change in which any cluster or branch is significant."""
    seeds = limit_cases(range(1000, 1300))
    rates = {
        name: np.mean(Parallel(-1)(delayed(has_false_call)(name, seed) for seed in seeds)) for name in NULL_DESIGNS
    }
    print_table(pd.Series(rates))


def benchmark_melanoma(options):
    adata = ad.read_h5ad(options.data / "harder" / "sadefeldman_melanoma.h5ad")
    mpssc.tl.abundance(adata, "label", sample_key="batch", condition_key="condition")
    record = adata.uns["label_abundance"]
    print_table(record["summary"][["log2_fold_change", "p_value", "p_adjusted"]], 5)
    print_table(record["tree"].query("is_finding")[["log2_fold_change", "p_adjusted"]], 5)


def _measure_power(tree, counts, n_samples, seed):
    """Draw real samples, and in one half double a lineage of four or more clusters."""
    rng = np.random.default_rng(seed)
    n_leaves = tree.leaf_mask.sum(axis=1)
    is_minor = tree.sizes < 0.4 * tree.sizes[-1]
    lineage = tree.leaf_mask[rng.choice(np.flatnonzero(is_minor & (n_leaves >= min(4, n_leaves[is_minor].max()))))]
    sampled_counts = counts[rng.integers(len(counts), size=2 * n_samples)]
    conditions = np.arange(2 * n_samples) % 2
    weights = (sampled_counts + 1e-3) * np.where(np.outer(conditions, lineage), 2, 1)
    tests = _compute_tests(
        tree, rng.multinomial(sampled_counts.sum(axis=1), weights / weights.sum(axis=1, keepdims=True)), conditions
    )
    is_within = ~(tree.leaf_mask[:-1] & ~lineage).any(axis=1) & (tests["log2_fold_change"] > 0)
    is_found_by_tree = tree.leaf_mask[:-1][is_within & (tests["p_adjusted"] < 0.05)].any(axis=0)
    leaf_p_values = false_discovery_control(tests["p_value"][: tree.n_leaves])
    is_found_individually = (leaf_p_values < 0.05) & is_within[: tree.n_leaves]
    return {
        "samples": n_samples,
        "tree, any": is_found_by_tree.any(),
        "clusters, any": is_found_individually.any(),
        "tree, fraction found": is_found_by_tree[lineage].mean(),
        "clusters, fraction found": is_found_individually[lineage].mean(),
    }


def benchmark_power(options):
    """Print, by the number of samples per condition, how often and how completely a doubled lineage is detected."""
    for name, adata in _load_studies(options.data).items():
        mpssc.tl.cluster(adata, store_graph=False)
        tree, counts = _count_by_sample(adata, "mpssc_fine")
        jobs = (
            delayed(_measure_power)(tree, counts, n_samples, seed)
            for n_samples in limit_cases((4, 8, 16, 32, 64, 128, 256))
            for seed in limit_cases(range(80))
        )
        print(name)
        print_table(pd.DataFrame(Parallel(-1)(jobs)).groupby("samples").mean(), 2)


def benchmark_speed(options):
    for n_cells in options.cells or [1_000_000]:
        adata = make_atlas(n_cells, n_types=50)
        adata.obs["sample"] = pd.Categorical(np.arange(adata.n_obs) % min(500, adata.n_obs // 20))
        adata.obs["condition"] = pd.Categorical(adata.obs["sample"].cat.codes % 2)
        adata.obs["donor"] = pd.Categorical(adata.obs["sample"].cat.codes // 2)
        mpssc.tl.cluster(adata, store_graph=False)
        for column in ("mpssc_fine", "label"):
            design = {"sample_key": "sample", "condition_key": "condition", "covariates": "donor"}
            units = time_call(mpssc.tl.abundance, adata, column, **design) / measure_time_unit()
            print(f"{n_cells:,} cells, {column}: {units:.0f} units")


if __name__ == "__main__":
    run_benchmarks(
        benchmark_null_designs, benchmark_false_positives, benchmark_melanoma, benchmark_power, benchmark_speed
    )
