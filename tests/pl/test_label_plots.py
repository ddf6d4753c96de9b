"""Plots of results about labels, checked by the data in their artists."""

import numpy as np

import mpssc


def test_resolutions_nodes_and_edges(analyzed_adata):
    ax = mpssc.pl.resolutions(analyzed_adata, ["consensus_k2", "label", "consensus_k5"], show=False)
    edges, *layers = ax.collections
    assert len(edges.get_segments()) == 3 + 5
    assert [len(layer.get_offsets()) for layer in layers] == [2, 3, 5]
    np.testing.assert_allclose(layers[1].get_array(), analyzed_adata.uns["label_stability"]["summary"]["stability"])
    assert np.ma.getmaskarray(layers[0].get_array()).all()


def test_assessment_bars(analyzed_adata):
    bars = mpssc.pl.assessment(analyzed_adata, show=False).patches
    valleys = analyzed_adata.uns["label_assessment"]["summary"]["valley"]
    np.testing.assert_allclose([bar.get_width() for bar in bars], 1 - valleys)


def test_stability_plot_follows_renamed_clusters(analyzed_adata):
    analyzed_adata.obs["label"] = analyzed_adata.obs["label"].cat.rename_categories(["2", "1", "0"])
    names = mpssc.pl.stability(analyzed_adata, show=False).get_yticklabels()
    assert [name.get_text() for name in names] == ["2 (60)", "1 (40)", "0 (25)"]
