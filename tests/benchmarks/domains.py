"""`tl.domains`, against BANKSY and Leiden on expression."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import mpssc

from .harness import (
    load_dataset,
    measure_time_unit,
    print_table,
    read_memory_gb,
    reset_peak_memory,
    run_benchmarks,
    run_in_new_process,
    time_call,
)
from .toy_size import limit_cases, limit_size


def _get_study(name):
    return name.split("_")[0]


def _load_sections(options):
    return {path.stem: ad.read_h5ad(path) for path in limit_cases(sorted(options.data.glob("spatial/*.h5ad")))}


def _score_domains(adata, n_domains, **options):
    mpssc.tl.domains(adata, n_domains, **options)
    labeled = adata.obs[adata.obs["label"].notna()]
    return adjusted_rand_score(labeled["label"], labeled["domains"])


def benchmark_accuracy(options):
    """Print the ARI of each section and study, at the true K over three seeds and at the selected K."""
    rows = {}
    for name, adata in _load_sections(options).items():
        true_k = adata.obs["label"].nunique()
        row = {"given": np.mean([_score_domains(adata, true_k, random_state=seed) for seed in limit_cases(range(3))])}
        row |= {"free": _score_domains(adata, None), "true K": true_k, "K": adata.uns["domains"]["n_clusters"]}
        row |= adata.uns["domains"]["scales"]["weight"].to_dict()
        adata = adata[:: adata.n_obs // 10_000 + 1].copy()
        adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
        mpssc.tl.domains(adata, [2, 3], n_resamples=2)
        rows[name] = row | {"K, shuffled": adata.uns["domains"]["n_clusters"]}
    table = pd.DataFrame(rows).T
    print_table(table, 2)
    by_study = table[["given", "free"]].groupby(_get_study).mean()
    print_table(by_study)
    print_table(by_study.groupby(np.where(np.arange(len(by_study)) % 2, "held out", "development")).mean())
    print_table(by_study.mean())


def benchmark_sections(options):
    """Analyze the sections of each study together, and print the ARI with the labels and with the sections."""
    sections = _load_sections(options)
    for study in limit_cases(["dlpfc_15167", "merfish"]):  # The fifth cortical section has other gene identifiers.
        parts = {name: adata for name, adata in sections.items() if name.startswith(study)}
        adata = ad.concat(parts, label="library", index_unique="-")
        score = _score_domains(adata, adata.obs["label"].nunique(), library_key="library")
        mixing = adjusted_rand_score(adata.obs["library"], adata.obs["domains"])
        print(f"{study}: {len(parts)} sections, {adata.n_vars} genes, ARI {score:.3f}; with the sections {mixing:.3f}")


def tile_section(section, n_cells):
    """Return copies of `section` in a square, each with its counts resampled."""
    rng = np.random.default_rng(0)
    n_tiles = max(round(n_cells / section.n_obs), 1)
    counts = sparse.csr_matrix(section.X, dtype=np.float32)
    tiles = []
    for _ in range(n_tiles):
        tile = sparse.csr_matrix(
            (rng.poisson(counts.data), counts.indices, counts.indptr), counts.shape, np.float32, True
        )
        tile.eliminate_zeros()
        tiles.append(tile)
    positions = np.asarray(section.obsm["spatial"], float)
    grid = np.column_stack(np.divmod(np.arange(n_tiles), int(np.ceil(np.sqrt(n_tiles)))))
    tiled = ad.AnnData(sparse.vstack(tiles, format="csr"))
    tiled.obsm["spatial"] = (grid[:, None] * 1.01 * np.ptp(positions, axis=0) + positions).reshape(-1, 2)
    tiled.obs["label"] = pd.Categorical(np.tile(section.obs["label"], n_tiles))
    return tiled


def _measure_size(section, n_cells):
    n_domains = section.obs["label"].nunique()
    mpssc.tl.domains(section, n_domains)  # Compiles.
    adata = tile_section(section, n_cells)
    reset_peak_memory()
    input_gb = read_memory_gb("VmRSS")
    seconds = time_call(mpssc.tl.domains, adata, n_domains)
    row = {"seconds": seconds, "units": seconds / measure_time_unit(), "GB before": input_gb, "peak": read_memory_gb()}
    return row | {"ARI": adjusted_rand_score(adata.obs["label"], adata.obs["domains"])}


def benchmark_speed(options):
    section = load_dataset(options, "merfish_hypothalamus_24")
    sizes = options.cells or limit_cases([100_000, 1_000_000, 5_000_000])
    rows = {size: run_in_new_process(_measure_size, section, limit_size(size, 1000)) for size in sizes}
    print_table(pd.DataFrame(rows).T)


if __name__ == "__main__":
    run_benchmarks(benchmark_accuracy, benchmark_sections, benchmark_speed)
