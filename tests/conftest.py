import matplotlib
import pandas as pd
import pytest
import scanpy as sc
from matplotlib import pyplot as plt
from simulate import make_blobs, make_counts

import mpssc

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def _analyzed_adata():
    adata = make_counts()
    adata.obsm["X_pca"] = make_blobs(adata.obs["label"].value_counts(sort=False).tolist()).obsm["X_pca"]
    mpssc.tl.cluster(adata)
    mpssc.tl.consensus(adata, range(2, 6), method="kmeans", n_resamples=20, n_null=3)
    mpssc.tl.nmf(adata, range(2, 6), n_runs=8)
    mpssc.tl.programs(adata, range(2, 5), n_runs=4)
    mpssc.tl.stability(adata, "label", key="consensus")
    mpssc.tl.assess(adata, "label")
    mpssc.tl.annotate(adata, {"first": ["g0", "g3"], "second": ["g1", "g4"]})
    adata.obsm["spatial"] = adata.obsm["X_pca"][:, :2].copy()
    mpssc.tl.domains(adata, 3, n_resamples=4)
    adata.obs["sample"] = pd.Categorical([f"s{cell % 6}" for cell in range(adata.n_obs)])
    adata.obs["treated"] = adata.obs["sample"].isin(["s0", "s1", "s2"])
    mpssc.tl.abundance(adata, "label", sample_key="sample", condition_key="treated")
    return adata


@pytest.fixture
def analyzed_adata(_analyzed_adata):
    """Return three clusters with a result of every tool."""
    return _analyzed_adata.copy()


@pytest.fixture
def set_scanpy_setting():
    """Change scanpy's settings for one test. They are properties, which `monkeypatch` cannot restore."""
    original = {name: getattr(sc.settings, name) for name in ("verbosity", "autosave", "figdir", "n_jobs")}
    yield lambda name, value: setattr(sc.settings, name, value)
    for name, value in original.items():
        setattr(sc.settings, name, value)
