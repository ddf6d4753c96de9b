"""Plots of consensus and NMF results, checked by the data in their artists."""

import numpy as np
import pytest
from helpers import get_stacked_heights, get_strip_axes
from matplotlib.colors import to_hex
from simulate import make_blobs

import mpssc
from mpssc._consensus.matching import track_cluster_ids


def test_consensus_heatmap_small_input_names_and_palettes():
    adata = make_blobs((20, 18))
    adata.obs["sex"] = adata.obs["label"].cat.rename_categories(["f", "m"])
    mpssc.tl.consensus(adata, 2, method="pam", n_resamples=5, n_null=0)
    ax = mpssc.pl.consensus_heatmap(adata, annotations=["label", "sex"], show=False)
    assert {text.get_text() for text in ax.get_xticklabels()} == set(adata.obs_names)
    assert len({color for name in ("consensus", "label", "sex") for color in adata.uns[f"{name}_colors"]}) == 6


@pytest.mark.parametrize("key", ["consensus", "nmf"])
def test_consensus_plots_match_getters(analyzed_adata, key):
    options = {"key": key, "show": False}
    summary = mpssc.get.summary(analyzed_adata, key=key)
    axes = mpssc.pl.consensus_heatmap(analyzed_adata, n_clusters=[3, 5], **options)
    image = axes[1].images[0].get_array()
    matrix = mpssc.get.consensus_matrix(analyzed_adata, 5, key=key)
    np.testing.assert_allclose(np.sort(image.sum(axis=0)), np.sort(matrix.sum(axis=0)))
    assert np.diagonal(image, 1).mean() > np.diagonal(matrix, 1).mean()
    silhouettes = get_strip_axes(axes[0], "silhouette").patches[0].get_data().values
    assert silhouettes.mean() == pytest.approx(summary.loc[3, "silhouette_consensus"], abs=1e-6)

    curves = mpssc.pl.consensus_cdf(analyzed_adata, **options).lines
    np.testing.assert_allclose([curve.get_ydata().mean() for curve in curves], summary["area"])
    np.testing.assert_array_equal(
        mpssc.pl.delta_area(analyzed_adata, **options).lines[0].get_ydata(), summary["delta_area"]
    )
    bars = mpssc.pl.cluster_consensus(analyzed_adata, **options).patches
    np.testing.assert_allclose(
        [bar.get_height() for bar in bars], mpssc.get.cluster_consensus(analyzed_adata, key=key)["consensus"]
    )
    item_consensus = get_stacked_heights(mpssc.pl.item_consensus(analyzed_adata, n_clusters=4, **options))
    np.testing.assert_allclose(item_consensus.sum(axis=0), mpssc.get.item_consensus(analyzed_adata, 4, key=key).sum())
    silhouettes = get_stacked_heights(mpssc.pl.silhouette(analyzed_adata, n_clusters=4, **options)).sum(axis=1)
    assert silhouettes.mean() == pytest.approx(summary.loc[4, "silhouette_consensus"], abs=1e-6)


def test_tracking_colors(analyzed_adata):
    image = mpssc.pl.tracking(analyzed_adata, show=False).images[0].get_array()
    assert [len(np.unique(row, axis=0)) for row in image] == [2, 3, 4, 5]
    assert {to_hex(color) for color in image[1]} == set(analyzed_adata.uns["consensus_colors"])
    cluster_ids = track_cluster_ids([np.array([0, 0, 0, 1, 1]), np.array([2, 2, 0, 1, 1])])
    assert cluster_ids[1].tolist() == [2, 1, 0]


def test_selection_survey_membership_and_stability(analyzed_adata):
    ax = mpssc.pl.selection(analyzed_adata, show=False)
    np.testing.assert_array_equal(
        ax.lines[0].get_ydata(), mpssc.get.summary(analyzed_adata, key="mpssc")["strength"].loc[:10]
    )
    assert ax.lines[1].get_xdata() == [3, 3]
    silhouettes = mpssc.pl.rank_survey(analyzed_adata, show=False)[2].lines
    for line, suffix in zip(silhouettes, ("consensus", "coef", "basis"), strict=False):
        np.testing.assert_array_equal(line.get_ydata(), analyzed_adata.uns["nmf"]["summary"][f"silhouette_{suffix}"])
    proportions = get_stacked_heights(mpssc.pl.membership(analyzed_adata, show=False))
    np.testing.assert_allclose(np.sort(proportions.max(axis=1)), np.sort(analyzed_adata.obs["nmf_membership"]))
    bars = mpssc.pl.stability(analyzed_adata, "label", show=False).patches
    np.testing.assert_allclose(
        [bar.get_width() for bar in bars], analyzed_adata.uns["label_stability"]["summary"]["stability"]
    )
