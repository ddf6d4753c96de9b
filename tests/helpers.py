"""Comparisons of results, fixture files, and readers of the data in plots."""

import hashlib
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from sklearn.metrics import adjusted_rand_score

import mpssc

FIXTURES = Path(__file__).parent / "fixtures"


def run_cluster(adata, **options):
    mpssc.tl.cluster(adata, key_added="out", **options)


def run_consensus(adata, **options):
    mpssc.tl.consensus(adata, range(2, 7), n_resamples=8, n_null=0, key_added="out", **options)


parametrize_cluster_and_consensus = pytest.mark.parametrize(
    "tool", [run_cluster, run_consensus], ids=["cluster", "consensus"]
)


def compute_ari(adata, key):
    """Return the adjusted Rand index of `obs[key]` against the true labels in `obs["label"]`."""
    return adjusted_rand_score(adata.obs["label"], adata.obs[key])


def is_same_partition(first, second):
    return adjusted_rand_score(first, second) == 1


def is_nested(finer, coarser):
    """Test whether every cluster of `finer` lies within one cluster of `coarser`."""
    return pd.crosstab(np.asarray(finer), np.asarray(coarser)).gt(0).sum(axis=1).max() == 1


def hash_adata(adata):
    """Return a digest of `obs`, `uns` and the keys of `obsm`, `obsp` and `varm`."""
    keys = [sorted(getattr(adata, name), key=str) for name in ("obsm", "obsp", "varm")]
    return hashlib.sha256(pickle.dumps([adata.obs.to_csv(), keys, repr(adata.uns)])).hexdigest()


def read_r_table(directory, name, **options):
    path = FIXTURES / directory / f"{name}.csv.gz"
    return pd.read_csv(path, **{"header": None, **options}).to_numpy(np.float64)


def get_strip_axes(ax, name):
    """Return the Axes of the annotation strip `name` beside a heatmap."""
    return next(child for child in ax.child_axes if child.get_label() == name)


def count_strip_colors(ax, name):
    return len(np.unique(get_strip_axes(ax, name).images[0].get_array()[0], axis=0))


def get_stacked_heights(ax):
    """Return the heights of a stacked step plot. Shape (n_cells, n_series)."""
    patches = [patch.get_data() for patch in ax.get_children() if isinstance(patch, StepPatch)]
    return np.column_stack([data.values - data.baseline for data in patches if data.baseline is not None])


def get_tick_labels(ax):
    """Return the set of y tick labels, as they are displayed."""
    return {label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()}


def get_figure_text(ax):
    """Return all text in the figure of `ax`, as it is displayed."""
    return " ".join(text.get_text().replace(r"\$", "$") for text in ax.figure.findobj(Text))


def format_cluster_sizes(labels):
    """Return the set of tick labels that plots use for the clusters in `labels`."""
    return {f"{name} ({size})" for name, size in labels.value_counts().items() if size > 0}


def iter_all_plots(adata, exclude=()):
    """Yield the name and the Axes of every plot that needs no argument."""
    for name in sorted(set(mpssc.pl.__all__) - {"resolutions", "signatures", *exclude}):
        yield name, np.ravel(getattr(mpssc.pl, name)(adata, show=False))
        plt.close()


def render_all_plots(adata):
    """Return a digest of the pixels of every plot, by name."""
    digests = {}
    for name, axes in iter_all_plots(adata):
        canvas = axes[0].figure.canvas
        canvas.draw()
        digests[name] = hashlib.sha256(canvas.buffer_rgba()).hexdigest()
    return digests


def assert_plots_have_data(adata, exclude=()):
    """Assert that the data artists of every plot are visible: hiding them changes the pixels."""
    for name, axes in iter_all_plots(adata, exclude):
        canvas = axes[0].figure.canvas
        canvas.draw()
        canvas.figure.set_layout_engine("none")
        pixels = np.array(canvas.buffer_rgba())
        for ax in canvas.figure.findobj(Axes):
            for artist in (*ax.lines, *ax.patches, *ax.collections, *ax.images):
                artist.set_visible(False)
        canvas.draw()
        assert np.mean((pixels != np.array(canvas.buffer_rgba())).any(axis=2)) > 0.001, name
