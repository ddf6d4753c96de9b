"""Error rates of the gap test, on data with and without valleys."""

from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from simulate import GAPLESS_FAMILIES, make_adata, make_random_gapless
from sklearn.neighbors import NearestNeighbors

import mpssc
from mpssc._storage.lookup import load_result

from .harness import load_labeled_datasets, print_table, run_benchmarks
from .studies import select_held_out
from .toy_size import limit_cases, limit_size


def _compute_split_table(adata, seed=0, **options):
    mpssc.tl.cluster(adata, store_graph=False, random_state=seed, n_jobs=1, **options)
    return mpssc.get.tree(adata)


def _run_gapless_case(seed):
    rng = np.random.default_rng(seed)
    family = GAPLESS_FAMILIES[seed % len(GAPLESS_FAMILIES)]
    adata = make_random_gapless(
        family, limit_size(int(300 * 100 ** rng.random()), 1000), int(3 * (51 / 3) ** rng.random()), rng
    )
    return {"family": family, "distinct": (_compute_split_table(adata, seed)["verdict"] == "distinct").any(), "sets": 1}


def benchmark_without_gaps(_):
    table = pd.DataFrame(Parallel(-1)(map(delayed(_run_gapless_case), limit_cases(range(1000, 1400)))))
    print_table(table.groupby("family", sort=False).sum())
    print(f"{table['distinct'].sum()} of {len(table)} sets have a distinct split")


def _compare_splits_between_seeds(adata):
    """Return the verdicts of the pairs of splits whose sides are nearly the same under two seeds."""
    runs = []
    for seed in range(3):
        verdicts = _compute_split_table(adata, seed)["verdict"]
        tree = load_result(adata, "mpssc").read_tree()
        sides = tree.leaf_mask[tree.children[::-1][: adata.uns["mpssc"]["levels"]["fine"] - 1]][:, :, tree.leaves]
        runs.append((sides.reshape(-1, adata.n_obs).astype(np.float32), verdicts.to_numpy()))
    pairs = []
    for (first, first_verdicts), (second, second_verdicts) in combinations(runs, 2):
        overlaps = first @ second.T
        is_same = overlaps / (first.sum(axis=1)[:, None] + second.sum(axis=1) - overlaps) > 0.95
        n_same = is_same.reshape(len(first) // 2, 2, len(second) // 2, 2).sum(axis=(1, 3))
        pairs += [
            " / ".join(sorted((first_verdicts[i], second_verdicts[j])))
            for i, j in zip(*np.nonzero(n_same == 2), strict=True)
        ]
    return pairs


def benchmark_between_seeds(options):
    datasets = list(load_labeled_datasets(options.data).values())
    datasets += [ad.AnnData(adata.X) for adata in datasets if adata.n_vars and adata.n_obs > 1000]
    print_table(
        pd.Series(np.concatenate(Parallel(-1)(map(delayed(_compare_splits_between_seeds), datasets)))).value_counts()
    )


def _assess_types(adata):
    """Return the calls of the types of >= 30 cells, and the fraction of their 10 neighbors in `X_pca` of their type."""
    adata = make_adata(adata.obsm["X_pca"], adata.obs["label"])
    mpssc.tl.assess(adata, "label", n_jobs=1)
    codes = adata.obs["label"].cat.codes.to_numpy()
    neighbor_indices = NearestNeighbors(n_neighbors=10).fit(adata.obsm["X_pca"]).kneighbors(return_distance=False)
    purities = np.bincount(codes, (codes[neighbor_indices] == codes[:, None]).mean(axis=1)) / np.bincount(codes)
    return adata.uns["label_assessment"]["summary"].assign(purity=purities).query("size >= 30")


def benchmark_published_types(options):
    """Tabulate the calls of published types by their purity, in the sets of up to 16,000 cells and 40 types."""
    datasets = load_labeled_datasets(options.data)
    held_out_names = select_held_out(list(datasets))
    names = [name for name, adata in datasets.items() if adata.n_obs <= 16_000 and adata.obs["label"].nunique() <= 40]
    table = pd.concat(Parallel(-1)(delayed(_assess_types)(datasets[name]) for name in names), keys=names)
    halves = np.where(table.index.get_level_values(0).isin(held_out_names), "held out", "development")
    purities = pd.cut(table["purity"], [0, 0.7, 0.95, 1.01], right=False)
    print_table(pd.crosstab([purities.array, halves], table["call"].to_numpy()))


def benchmark_cell_lines(options):
    for path in sorted((options.data / "pure").glob("*.h5ad")):
        print(
            path.stem,
            "distinct splits:",
            [int((_compute_split_table(ad.read_h5ad(path), seed)["verdict"] == "distinct").sum()) for seed in range(5)],
        )
    mixture = ad.read_h5ad(options.data / "harder" / "cell_lines_batches.h5ad")
    for n_cells in limit_cases((60, 200, 1000, mixture.n_obs)):
        verdicts = []
        for seed in range(5):
            rows = np.random.default_rng(seed).permutation(mixture.n_obs)[:n_cells]
            adata = make_adata(mixture.obsm["X_pca"][rows], mixture.obs["label"].to_numpy()[rows])
            verdicts.append(_compute_split_table(adata, seed).loc[2, "verdict"])
            mpssc.tl.select(adata, 2)
            verdicts[-1] += f" ({mpssc.metrics.compare(adata.obs['label'], adata.obs['mpssc'])['ari']:.2f})"
        print(f"two lines in {n_cells} cells, with the ARI of the first split:", *verdicts)


if __name__ == "__main__":
    run_benchmarks(benchmark_without_gaps, benchmark_between_seeds, benchmark_published_types, benchmark_cell_lines)
