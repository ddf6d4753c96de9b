"""What every plot has in common: Axes, settings, errors, layout and text."""

import inspect
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.text import Text
from simulate import make_blobs

import mpssc

parametrize_plots = pytest.mark.parametrize("name", sorted(set(mpssc.pl.__all__) - {"resolutions", "signatures"}))


def test_plots_follow_scanpy_settings(analyzed_adata, set_scanpy_setting, tmp_path):
    set_scanpy_setting("autosave", True)
    set_scanpy_setting("figdir", tmp_path / "figures")
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color=["#111111", "#222222", "#333333"])}):
        mpssc.pl.blocks(analyzed_adata, show=False)
    assert analyzed_adata.uns["mpssc_colors"] == ["#111111", "#222222", "#333333"]
    assert [path.stem for path in (tmp_path / "figures").iterdir()] == ["blocks"]


@parametrize_plots
def test_plot_uses_given_axes(analyzed_adata, name):
    figure, axes = plt.subplots(1, {"rank_survey": 8, "program_selection": 2, "domains": 2}.get(name, 1))
    assert np.array_equal(getattr(mpssc.pl, name)(analyzed_adata, ax=axes, show=False), axes)
    figure.canvas.draw()
    assert plt.get_fignums() == [figure.number]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(mpssc.pl.__all__) - {"rank_survey", "program_selection", "domains"}))
def test_plot_panels_do_not_overlap(analyzed_adata, name):
    figure, axes = plt.subplots(2, 2, figsize=(7.2, 6.5), layout="constrained")
    args = {"resolutions": [["consensus_k2", "label"]], "signatures": ["label"]}.get(name, [])
    options = {"annotations": "label"} if name in ("blocks", "consensus_heatmap", "signatures", "tree") else {}
    for ax in axes.flat:
        getattr(mpssc.pl, name)(analyzed_adata, *args, **options, ax=ax, show=False)
    figure.canvas.draw()
    boxes = [ax.get_tightbbox() for ax in axes.flat]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.padded(2).contains(*corner) for box in boxes for corner in box.corners())
    assert min(ax.bbox.width for ax in axes.flat) > 1.3 * figure.dpi
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) > 4.5


@parametrize_plots
def test_plot_shows_by_default(analyzed_adata, name, monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gcf().canvas.draw()))
    assert getattr(mpssc.pl, name)(analyzed_adata) is None
    assert len(shown) == 1


@parametrize_plots
def test_plot_errors_list_available_results(analyzed_adata, name):
    plot = getattr(mpssc.pl, name)
    with pytest.raises(ValueError, match=r"[Rr]un it first"):
        plot(make_blobs(), show=False)
    with pytest.raises(ValueError, match=r"\['(mpssc|consensus|nmf|programs|label|cell_type|domains)'"):
        plot(analyzed_adata, key="unknown", show=False)
    if name != "tree" and "n_clusters" in inspect.signature(plot).parameters:
        with pytest.raises(ValueError, match=r"It has \[\d"):
            plot(analyzed_adata, n_clusters=99, show=False)
    assert not plt.get_fignums()


@pytest.mark.filterwarnings("ignore:Glyph")  # The installed fonts may lack CJK glyphs.
def test_plot_shows_user_text_literally(analyzed_adata):
    names = [r"$\bad{$", "_CD4/é", "T细胞"]
    analyzed_adata.obs["$a$ type"] = analyzed_adata.obs["label"].cat.rename_categories(names)
    mpssc.tl.stability(analyzed_adata, "$a$ type")
    for ax in (
        mpssc.pl.consensus_heatmap(analyzed_adata, annotations="$a$ type", show=False),
        mpssc.pl.stability(analyzed_adata, "$a$ type", show=False),
    ):
        ax.figure.canvas.draw()
        plot_text = " ".join(text.get_text().replace(r"\$", "$") for text in ax.figure.findobj(Text))
        assert all(name in plot_text for name in [*names, "$a$ type"])


@pytest.mark.parametrize("seed", range(4))
def test_plot_text_does_not_overlap(seed):
    rng = np.random.default_rng(seed)
    adata = make_blobs(rng.integers(40, 90, rng.integers(8, 16)), distance=rng.uniform(6, 9), seed=seed)
    adata.obs["type"] = adata.obs["label"].astype(str) + rng.choice(["", " with a longer name"])
    mpssc.tl.cluster(adata)
    mpssc.tl.stability(adata, "type", n_resamples=2)
    _, axes = plt.subplots(2, 2, figsize=(7, 7), layout="constrained")
    panels = [mpssc.pl.tree(adata, ax=ax, show=False) for ax in axes.flat]
    for ax in (mpssc.pl.tree(adata, show=False), panels[0]):
        ax.figure.canvas.draw()
        boxes = [artist.get_window_extent() for artist in (ax.get_legend(), *ax.texts, *ax.get_xticklabels())]
        assert not any(first.padded(-1).overlaps(second.padded(-1)) for first, second in combinations(boxes, 2))
    ax = mpssc.pl.stability(adata, show=False)
    ax.figure.canvas.draw()
    assert ax.get_tightbbox().x1 <= ax.figure.bbox.x1
    assert [int(name.get_text().split()[0]) for name in ax.get_yticklabels()] == list(
        range(adata.obs["type"].nunique())
    )
