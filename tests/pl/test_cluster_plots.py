"""Plots of `tl.cluster` results, checked by the data in their artists."""

import numpy as np
import pytest
from helpers import get_strip_axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import to_hex
from simulate import make_blobs, make_nested_blobs

import mpssc


def test_blocks_image_and_colors(analyzed_adata):
    analyzed_adata.uns["mpssc_colors"] = ["#ff0000", "#00ff00", "#0000ff"]
    ax = mpssc.pl.blocks(analyzed_adata, annotations=["label", "mpssc_confidence"], show=False)
    vectors = analyzed_adata.obsm["X_mpssc"]
    np.testing.assert_allclose(ax.images[0].get_array(), np.abs(vectors @ vectors.T), atol=1e-7)
    colors = [to_hex(color) for color in get_strip_axes(ax, "mpssc").images[0].get_array()[0]]
    assert colors == ["#ff0000"] * 60 + ["#00ff00"] * 40 + ["#0000ff"] * 25
    assert len(analyzed_adata.uns["label_colors"]) == 3


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_blocks_steps(preset):
    adata = make_blobs()
    mpssc.tl.cluster(adata, 3, preset=preset)
    axes = mpssc.pl.blocks(adata, steps=True, show=False)
    weights = adata.uns["mpssc"]["weights"]["weight"]
    bases = [
        np.linalg.eigh(mpssc.get.kernel(adata, index))[1][:, -3:] for index in (weights.idxmin(), weights.idxmax())
    ]
    bases += [np.linalg.qr(adata.obsm["mpssc_factor"][:, :3])[0], adata.obsm["X_mpssc"]]
    for ax, basis in zip(axes, bases, strict=True):
        np.testing.assert_allclose(ax.images[0].get_array(), np.abs(basis @ basis.T), atol=1e-4)
    assert axes[3].get_title() == ("After step 3" if preset == "paper" else "Step 3 skipped")


def test_blocks_samples_large_input():
    adata = make_blobs((3000, 1000, 12), distance=20)
    mpssc.tl.cluster(adata, 3)
    ax = mpssc.pl.blocks(adata, show=False)
    assert "sample" in ax.get_xlabel()
    assert np.unique(get_strip_axes(ax, "mpssc").images[0].get_array()[0], axis=0, return_counts=True)[1].min() == 10


def test_kernel_weights_and_eigenvalues(analyzed_adata):
    mpssc.tl.cluster(analyzed_adata, view_sizes=[10])
    record = analyzed_adata.uns["mpssc"]
    bars = mpssc.pl.kernel_weights(analyzed_adata, show=False).patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], record["weights"]["weight"])
    kernel, target = (line.get_ydata() for line in mpssc.pl.eigenvalues(analyzed_adata, show=False).lines[:2])
    np.testing.assert_allclose(
        kernel[:5], np.linalg.eigvalsh(analyzed_adata.obsp["mpssc_affinities"])[::-1][:5], atol=0.01
    )
    np.testing.assert_allclose(target, np.linalg.eigvalsh(analyzed_adata.obsp["mpssc_P"])[::-1][:30], atol=1e-4)
    mpssc.tl.cluster(analyzed_adata, 3, preset="paper")
    bars = mpssc.pl.kernel_weights(analyzed_adata, show=False).patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], analyzed_adata.uns["mpssc"]["weights"]["weight"])


def test_tree_nodes_and_annotations():
    adata = make_nested_blobs()
    mpssc.tl.cluster(adata)
    adata.obs["mpssc"] = adata.obs["mpssc"].cat.rename_categories(lambda name: f"${name}$")
    ax = mpssc.pl.tree(adata, annotations="label", show=False)
    table = mpssc.get.tree(adata).query("level != 'below'")
    node_counts = {line.get_label(): len(line.get_xdata()) for line in ax.lines if line.get_marker() == "o"}
    assert node_counts == table["verdict"].value_counts().to_dict()
    sizes = adata.obs["mpssc"].value_counts()
    assert {text.get_text() for text in ax.get_yticklabels()} == {
        rf"\${name[1]}\$ ({size})" for name, size in sizes.items()
    }
    *_, types = (
        np.array([[to_hex(color) for color in row] for row in mesh.get_array()]) for mesh in ax.findobj(QuadMesh)
    )
    assert len(types) == len(table) + 1
    assert set(types[:, 30]) == set(adata.uns["label_colors"])


def test_tree_shows_current_names():
    adata = mpssc.tl.cluster(make_nested_blobs(), copy=True)
    adata.obs["mpssc"] = adata.obs["mpssc"].cat.rename_categories(list("abcdef"))
    mpssc.tl.merge(adata, ["a", "f"], name="far apart")
    mpssc.tl.split(adata, "b")
    names = mpssc.pl.tree(adata, n_clusters=6, show=False).get_yticklabels()
    assert {name.get_text() for name in names} == {
        f"{name} ({size})" for name, size in adata.obs["mpssc"].value_counts().items()
    }
    for n_clusters in (2, 4, 10):
        tick_text = " ".join(
            name.get_text() for name in mpssc.pl.tree(adata, n_clusters=n_clusters, show=False).get_yticklabels()
        )
        assert all(name in tick_text for name in adata.obs["mpssc"].unique())
