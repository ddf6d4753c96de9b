"""Simulated cohorts with a known number of subtypes."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist


def simulate_cohort(seed, n_subtypes=None):
    """Return log2 expression with 2 to 10 subtypes of unequal sizes, and up to 3 % outliers, whose label is NaN.

    The number of samples and genes, the fraction of genes that differ and the effect size are random too.
    """
    rng = np.random.default_rng(seed)
    n_subtypes = n_subtypes or int(rng.integers(2, 11))
    n_samples = int(rng.integers(20, 50) * max(n_subtypes, 3))
    n_genes = int(rng.integers(500, 3000))
    sizes = 8 + rng.multinomial(n_samples - 8 * n_subtypes, rng.dirichlet(np.full(n_subtypes, 2)))
    codes = np.repeat(np.arange(n_subtypes), sizes)
    is_marker = rng.random((n_subtypes, n_genes)) < rng.uniform(40, 120) / n_genes
    effects = is_marker * rng.normal(0, rng.uniform(1, 1.8), is_marker.shape)
    # Continuous factors, such as purity and proliferation, affect all the subtypes.
    factors = rng.normal(size=(n_samples, 3)) @ rng.normal(0, rng.uniform(0, 3) / np.sqrt(n_genes), (3, n_genes))
    values = effects[codes] + factors + rng.normal(size=(n_samples, n_genes))
    outliers = rng.choice(n_samples, rng.binomial(n_samples, rng.uniform(0, 0.03)), replace=False)
    values[outliers] = rng.normal(0, rng.uniform(1.5, 3), (len(outliers), n_genes))
    codes[outliers] = -1
    labels = pd.Categorical.from_codes(codes, [f"subtype {code}" for code in range(n_subtypes)])
    obs = pd.DataFrame({"label": labels}, [f"sample{index}" for index in range(n_samples)])
    return ad.AnnData(np.maximum(values + rng.uniform(5, 12, n_genes), 0).astype(np.float32), obs)


def simulate_noise(seed):
    """Return one Gaussian cloud of random size and dimension, whose variances decay at a random rate."""
    rng = np.random.default_rng(seed)
    n_samples = int(np.exp(rng.uniform(np.log(30), np.log(800))))
    n_features = int(np.exp(rng.uniform(np.log(3), np.log(2000))))
    stds = np.maximum(np.arange(1, n_features + 1) ** -rng.uniform(0, 1), rng.uniform(0, 0.2))
    return ad.AnnData((rng.normal(size=(n_samples, n_features)) * stds).astype(np.float32))


def simulate_dominant_cluster(seed):
    """Return 2 to 5 well-separated Gaussians in 2 to 50 dimensions, of which one is 3 to 20 times as large."""
    rng = np.random.default_rng(seed)
    n_clusters = int(rng.integers(2, 6))
    n_dims = int(rng.choice([2, 3, 5, 10, 30, 50]))
    proportions = np.r_[rng.uniform(3, 20), np.ones(n_clusters - 1)]
    codes = np.repeat(
        np.arange(n_clusters), 12 + rng.multinomial(rng.integers(200, 700), proportions / proportions.sum())
    )
    centers = rng.normal(size=(n_clusters, n_dims))
    centers *= rng.uniform(9, 15) / pdist(centers).min()
    noise = rng.normal(size=(len(codes), n_dims)) * np.arange(1, n_dims + 1) ** -rng.uniform(0, 0.5)
    obs = pd.DataFrame({"label": pd.Categorical(codes.astype(str))}, [f"sample{index}" for index in range(len(codes))])
    return ad.AnnData(obs=obs, obsm={"X_pca": (centers[codes] + noise).astype(np.float32)})
