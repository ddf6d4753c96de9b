"""Run every benchmark once, on simulated datasets: `MPSSC_TOY_BENCHMARKS=1 python -m benchmarks.toy`."""

import re
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import scanpy as sc

from . import harness, peers, tissue
from .marker_lists import BLOOD
from .toy_size import IS_TOY

DATASETS_BY_DIRECTORY = {
    ".": "treutlein buettner pollen klein zeisel zheng_pbmc_facs han_bladder pbmc4k young_kidney",
    "harder": "hao_pbmc_l2 stephenson_covid moffitt_merfish zeisel_two_levels pbmc3k paul15 kang_ifnb_counts "
    "pbmc_three_chemistries cell_lines_batches sadefeldman_melanoma zheng_sorted_union packer_worm_neurons "
    "pancreas_endocrinogenesis",
    "multimodal": "gouwens_patchseq",
    "bulk": "chiaretti_all tcga_brca_rnaseq yau_breast",
    "spatial": "dlpfc_151673 merfish_hypothalamus_24",
    "pure": "line",
    "extra": "golub",
}


def write_simulated_datasets(root):
    adata = tissue.make_program_counts(400, n_types=4, n_activities=0, fold=2.5)
    adata.obs["label"] = adata.obs["label"].cat.rename_categories({"0": "T", "3": "DC"})
    is_t_cell = (adata.obs["label"] == "T").to_numpy()
    markers = np.argsort(adata.X[~is_t_cell].mean(axis=0).A1 - adata.X[is_t_cell].mean(axis=0).A1)[:4]
    adata.var = adata.var.rename(index=dict(zip(adata.var_names[markers], BLOOD["T"].split(), strict=True)))
    adata.obs["disease"] = adata.obs["label"]
    adata.obs["batch"] = pd.Categorical(np.arange(400) % 18)
    adata.obs["condition"] = pd.Categorical(np.arange(400) % 2)
    adata.obsm["X_pca"] = sc.pp.pca(adata.X.log1p().toarray(), 20)
    adata.obsm["X_protein"] = adata.obsm["X_pca"][:, :8] + np.random.default_rng(0).normal(size=(400, 8))
    adata.obsm["spatial"] = adata.obsm["X_pca"][:, :2].copy()
    adata.uns["views"] = ["X_pca", "X_protein"]
    (root / "reference").mkdir()
    for directory, names in DATASETS_BY_DIRECTORY.items():
        (root / "data" / directory).mkdir(parents=True, exist_ok=True)
        for name in names.split():
            dataset = adata.copy()
            if name in ("kang_ifnb_counts", "golub"):
                dataset.obs["batch"] = dataset.obs["condition"]
                dataset.X = dataset.X.toarray()
            dataset.write_h5ad(root / "data" / directory / f"{name}.h5ad")
    kernels = dict.fromkeys(("kernel_first", "kernel_last", "kernel_mean"), np.ones((400, 400)))
    np.savez(root / "reference" / "mpssc_treutlein.npz", neighbours=np.zeros((400, 10)), **kernels)
    pd.DataFrame({"cophenetic": 1.0}, range(2, 7)).to_csv(root / "reference" / "golub_rank_survey.csv")


def run_mock_r(code, matrix):
    """Replace `run_r`, since CI has no R. Return as many NaNs as the script prints numbers."""
    return [np.nan] * (6 if "NMF" in code else 1)


if __name__ == "__main__":
    if not IS_TOY:
        sys.exit(__doc__)
    sc.settings.verbosity = 0
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(harness, "run_r", run_mock_r),
        mock.patch.object(peers, "run_wnn_leiden"),  # muon compiles for most of a minute in every call.
    ):
        write_simulated_datasets(Path(directory))
        requested_modules = sys.argv[1:]
        sys.argv[1:] = ["--data", f"{directory}/data"]
        for path in sorted(Path(__file__).parent.glob("*.py")):
            is_benchmark = re.search(r"^    run_benchmarks\(", path.read_text(encoding="utf-8"), re.MULTILINE)
            if is_benchmark and (not requested_modules or path.stem in requested_modules):
                runpy.run_module(f"benchmarks.{path.stem}", run_name="__main__")
