"""A subtyping study: NMF of logarithms, the unit, and the plots of a cohort."""

import numpy as np
import pandas as pd
import pytest
from cohorts import simulate_cohort
from helpers import get_figure_text, get_strip_axes, iter_all_plots
from matplotlib import pyplot as plt
from simulate import make_blobs, make_counts
from sklearn.metrics import adjusted_rand_score

import mpssc

pytestmark = pytest.mark.filterwarnings("ignore:The selected number")


@pytest.fixture(scope="module")
def cohort():
    adata = make_counts((30, 24, 18), n_genes=90)
    rng = np.random.default_rng(0)
    adata.obs["stage"] = rng.choice(["I", "II", "III"], adata.n_obs).astype(object)
    adata.obs["age"] = rng.integers(20, 90, adata.n_obs)
    mpssc.tl.consensus(adata, range(2, 6), n_resamples=10, n_null=3, unit="patients")
    mpssc.tl.nmf(adata, range(2, 5), n_runs=4, unit="patients")
    return adata


def get_strip_colors(ax, name):
    return np.asarray(get_strip_axes(ax, name).images[0].get_array()[0])


def test_nmf_log_cohort_defaults():
    adata = simulate_cohort(0, n_subtypes=2)
    assert adata.n_vars > 1000
    mpssc.tl.nmf(adata, 2, n_runs=3)
    labeled = adata.obs.dropna()
    assert adjusted_rand_score(labeled["label"], labeled["nmf"]) == 1
    assert np.count_nonzero(adata.varm["nmf_W_k2"].any(axis=1)) == 1000
    assert adata.uns["nmf"]["params"]["unlog"]
    mpssc.tl.nmf(adata, 2, n_runs=2, scaling="raw", solver="accelerated")
    assert adata.varm["nmf_W_k2"].any(axis=1).all()
    assert not adata.uns["nmf"]["params"]["unlog"]


def test_n_top_genes_without_genes():
    with pytest.raises(ValueError, match="`n_top_genes=5` selects genes"):
        mpssc.tl.consensus(make_blobs(), use_rep="X_pca", n_top_genes=5)


@pytest.mark.slow
def test_unit_replaces_cells_in_plots_and_reasons(cohort):
    adata = cohort.copy()
    mpssc.tl.cluster(adata, unit="patients")
    adata.obs["groups"] = adata.obs["label"].astype(str).mask(np.arange(adata.n_obs) < 4, "tiny")
    mpssc.tl.stability(adata, "groups", n_resamples=3)
    mpssc.tl.assess(adata, "groups")
    texts = [adata.uns[key]["reason"] for key in ("mpssc", "consensus", "nmf")]
    texts += list(mpssc.get.summary(adata, key="groups_assessment")["reason"])
    other_tools = ("abundance", "annotation", "domains", "programs", "program_selection")
    texts += [get_figure_text(axes[0]) for _, axes in iter_all_plots(adata, other_tools)]
    assert sum("patients" in text for text in texts) >= 8
    assert [text for text in texts if "cell" in text.lower() or "doublet" in text.lower()] == []


@pytest.mark.parametrize("groupby", ["label", "consensus", "nmf"])
def test_signatures_shows_each_groups_genes(cohort, groupby):
    ax = mpssc.pl.signatures(cohort, groupby, annotations=["stage", "age"], n_genes=4, show=False)
    genes = [label.get_text() for label in ax.get_yticklabels()]
    # In `make_counts`, gene j marks the cluster j % 3.
    assert [int(gene[1:]) % 3 for gene in genes] == np.repeat(range(3), 4).tolist()
    z_scores = pd.DataFrame(np.asarray(ax.images[0].get_array()).T).groupby(np.repeat(range(3), (30, 24, 18))).mean()
    assert z_scores.idxmax().tolist() == np.repeat(range(3), 4).tolist()
    assert len(np.unique(get_strip_colors(ax, "stage"), axis=0)) == 3
    if groupby == "nmf":
        assert genes == mpssc.get.top_genes(cohort, n_genes=4)["gene"].tolist()


def test_signatures_requires_two_groups(cohort):
    with pytest.raises(ValueError, match="at least 2 groups"):
        mpssc.pl.signatures(cohort[cohort.obs["label"] == "0"].copy(), "label")


def test_heatmap_grid_has_consistent_annotations(cohort):
    axes = mpssc.pl.consensus_heatmap(cohort, n_clusters=[2, 3, 5], annotations=["stage", "age"], show=False)
    assert [child.get_label() for child in axes[0].child_axes[:3]] == ["cluster", "stage", "age"]
    palettes = [np.unique(ax.child_axes[1].images[0].get_array()[0], axis=0) for ax in axes]
    assert all(np.array_equal(palette, palettes[0]) for palette in palettes)
    legend = axes[-1].get_legend()
    assert {str(cohort.obs["age"].min()), str(cohort.obs["age"].max())} <= {
        text.get_text() for text in legend.get_texts()
    }
    assert len({patch.get_facecolor() for patch in legend.findobj(plt.Rectangle)}) > 20


@pytest.mark.parametrize("name", ["rank_survey", "delta_area"])
def test_legend_is_outside_axes(cohort, name):
    axes = [ax for ax in np.ravel(getattr(mpssc.pl, name)(cohort, show=False)) if ax.get_legend()]
    axes[0].figure.canvas.draw()
    assert not any(ax.get_legend().get_window_extent().padded(-1).overlaps(ax.bbox) for ax in axes)


def test_stability_heatmap_shows_reruns():
    adata = make_blobs((40, 30, 20))
    adata.obs["halves"] = adata.obs["label"].astype(str).mask(np.arange(90) < 20, "3")
    mpssc.tl.stability(adata, "halves", n_resamples=12)
    runs = adata.obsm["halves_stability_runs"]
    assert (runs >= 0).sum(axis=0).tolist() == [72] * 12
    matrix = np.asarray(mpssc.pl.consensus_heatmap(adata, key="halves_stability", show=False).images[0].get_array())
    blocks = dict(zip("0123", np.split(np.arange(90), [20, 50, 70]), strict=True))
    means = {(a, b): np.nanmean(matrix[np.ix_(blocks[a], blocks[b])]) for a in blocks for b in blocks}
    assert means["0", "1"] == means["1", "2"] == 0
    assert means["0", "3"] == pytest.approx(means["0", "0"], abs=0.15)
    assert means["0", "3"] > 0.4
    adata.obs["halves"] = adata.obs["label"]
    with pytest.raises(ValueError, match=r"Rerun mpssc\.tl\.stability"):
        mpssc.pl.consensus_heatmap(adata, key="halves_stability")
