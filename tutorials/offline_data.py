"""Let the tutorials run without a download: `PYTHONSTARTUP=offline_data.py jupyter execute *.ipynb`.

`sc.datasets.pbmc3k()` then gives the file that `$PBMC3K` names, or else simulated counts. Unless `$MINIACC` names the
directory of the cohort's tables, and `$TISSUE` a file of tissue sections, they are simulated too.
"""

import os
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse


def load_pbmc3k():
    if path := os.environ.get("PBMC3K"):
        return ad.read_h5ad(path)
    markers = ["CCR7", "IL7R", "GZMK", "GNLY", "MS4A1", "S100A8", "MS4A7", "FCER1A", "PPBP"]
    rng = np.random.default_rng(0)
    is_marked = rng.integers(len(markers), size=(900, 1)) == np.arange(630) % len(markers)
    adata = ad.AnnData(sparse.csr_matrix(rng.poisson(np.where(is_marked, 4, 0.5)), dtype=np.float32))
    adata.var_names = [*markers, *(f"GENE{number}" for number in range(len(markers), 629)), "MT-CO1"]
    return adata


def write_simulated_cohort(directory):
    rng = np.random.default_rng(0)
    subtypes = rng.integers(3, size=60)
    patients = [f"TCGA-00-{number:04}" for number in range(60)]
    for name in ("RNASeq2GeneNorm", "miRNASeqGene", "gistict"):
        logs = rng.normal(size=(120, 3))[:, subtypes] + rng.normal(size=(120, 60))
        values = logs if name == "gistict" else 2 ** (logs + 8)
        pd.DataFrame(values, [f"GENE{number}" for number in range(120)], patients).to_csv(directory / f"{name}.csv")
    clinical = {
        "pathologic_stage": rng.choice(["stage i", "stage ii"], 60),
        "years_to_birth": rng.integers(20, 80, 60),
        "COC": [f"COC{subtype + 1}" for subtype in subtypes],
        "days_to_death": rng.exponential(1000, 60),
        "days_to_last_followup": np.nan,
        "vital_status": 1,
    }
    pd.DataFrame(clinical, patients).to_csv(directory / "clinical.csv")


def write_simulated_sections(path):
    rng = np.random.default_rng(0)
    positions = rng.random((800, 2))
    layers = (4 * positions[:, 1]).astype(int)
    counts = rng.poisson(rng.lognormal(0, 0.5, (4, 100))[layers])
    adata = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obsm={"spatial": positions})
    adata.obs["section"] = pd.Categorical(rng.choice(["a", "b"], 800))
    adata.obs["layer"] = pd.Categorical(layers.astype(str))
    adata.write_h5ad(path)


sc.datasets.pbmc3k = load_pbmc3k
if "TISSUE" not in os.environ:
    tissue_directory = tempfile.TemporaryDirectory()
    os.environ["TISSUE"] = f"{tissue_directory.name}/sections.h5ad"
    write_simulated_sections(os.environ["TISSUE"])
if "MINIACC" not in os.environ:
    cohort_directory = tempfile.TemporaryDirectory()
    write_simulated_cohort(Path(cohort_directory.name))
    os.environ["MINIACC"] = cohort_directory.name
