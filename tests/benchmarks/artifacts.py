"""Simulated artifact clusters in real or simulated counts."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

FLAWS = ("doublets", "low depth", "mitochondrial", "no markers")


def add_mitochondrial_genes(adata):
    """Return the counts, with the prefix "MT-" on ten widely detected genes if no gene has it."""
    adata = ad.AnnData(sparse.csr_matrix(adata.X, dtype=np.float32), adata.obs[["label"]].astype(str), adata.var[[]])
    if not adata.var_names.str.upper().str.startswith("MT-").any():
        mito_genes = np.argsort(-(adata.X > 0).sum(axis=0).A1)[5:15]
        adata.var_names = np.where(
            np.isin(np.arange(adata.n_vars), mito_genes), "MT-" + adata.var_names, adata.var_names
        )
    return adata


def _downsample_counts(counts, probabilities, rng):
    counts = counts.copy()
    counts.data = rng.binomial(counts.data.astype(int), np.broadcast_to(probabilities, counts.shape[1])[counts.indices])
    return counts.astype(np.float32)


def add_artifact_cluster(adata, flaw, rng):
    """Return the cells with one more cluster, "artifact", and the types that it was made from."""
    labels = adata.obs["label"].to_numpy(object).copy()
    sizes = adata.obs["label"].value_counts()
    first, second = rng.choice(sizes.index[: max((sizes >= 80).sum(), 2)], 2, replace=False)
    # The source cells are removed from their cluster, so that no counts occur twice.
    size = min(int(rng.integers(30, 150)), sizes[first] // 2, sizes[second] // 2)
    is_mixed = flaw in ("low depth", "mitochondrial") and rng.random() < 0.5
    rows = rng.choice(
        np.flatnonzero((labels == first) | is_mixed), sizes[first] // 2 if flaw == "no markers" else size, replace=False
    )
    artifact_counts = adata.X[rows]
    used_rows = rows
    if flaw == "doublets":
        second_rows = rng.choice(np.flatnonzero(labels == second), size, replace=False)
        artifact_counts = artifact_counts + adata.X[second_rows]
        used_rows = np.r_[rows, second_rows]
    elif flaw == "low depth":
        artifact_counts = _downsample_counts(artifact_counts, rng.uniform(0.1, 0.35), rng)
    elif flaw == "mitochondrial":
        is_mito = adata.var_names.str.upper().str.startswith("MT-")
        fraction = artifact_counts[:, is_mito].sum() / artifact_counts.sum()
        target_fraction = rng.uniform(0.2, 0.5)
        odds = max(target_fraction / (1 - target_fraction) * (1 - fraction) / max(fraction, 1e-6), 4)
        artifact_counts = _downsample_counts(artifact_counts, np.where(is_mito, 1, max(1 / odds, 0.25)), rng)
        artifact_counts = artifact_counts.multiply(np.where(is_mito, np.ceil(odds / 4), 1)).tocsr()
    remaining_rows = np.setdiff1d(np.arange(adata.n_obs), used_rows)
    obs = pd.DataFrame({"label": [*labels[remaining_rows], *["artifact"] * len(rows)]}).rename(index=str)
    return ad.AnnData(sparse.vstack([adata.X[remaining_rows], artifact_counts], "csr", np.float32), obs, adata.var), {
        first,
        second,
    }
