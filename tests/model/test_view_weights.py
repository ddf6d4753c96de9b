"""The learned weights of views and of their axes."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import compute_ari
from simulate import make_adata, make_blobs
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsRegressor

import mpssc
from mpssc._model.view_selection import weigh_matrices
from mpssc._model.view_weights import MIN_AGREEMENT_Z_SCORE
from mpssc._numerics.chunked import ChunkedMatrix
from mpssc._preprocessing.predictability import compute_agreement, compute_axis_predictability
from mpssc._preprocessing.projection import compute_principal_coordinates
from mpssc._readers.matrices import find_measured_rows

SIZES = (150, 120, 100, 80)


def make_two_views(seed=0):
    """Return four types in two lineages. "rna" alone separates types 0 and 1, and "protein" alone 2 and 3."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(4), SIZES)
    adata = make_adata(np.zeros((len(labels), 1)), labels)
    adata.obsm = {
        "rna": rng.normal(size=(len(labels), 25)) + 7 * np.eye(25)[np.array([0, 1, 2, 2])[labels]],
        "protein": rng.normal(size=(len(labels), 12)) + 7 * np.eye(12)[np.array([0, 0, 1, 2])[labels]],
    }
    return adata


def test_axis_predictability_matches_sklearn():
    points = make_blobs(n_dims=12).obsm["X_pca"]
    points = (points - points.mean(axis=0)).astype(np.float32)
    for axis, actual in enumerate(compute_axis_predictability(points)):
        predictors = points[:, np.arange(12) % 5 != axis % 5]
        predictions = KNeighborsRegressor(15).fit(predictors, points[:, axis]).predict(None)
        assert actual == pytest.approx(np.corrcoef(points[:, axis], predictions)[0, 1], abs=1e-3)


def test_agreement_false_positive_rate():
    rng = np.random.default_rng(0)
    z_scores = []
    for _ in range(60):
        sizes = rng.integers(20, 200, rng.integers(1, 6))
        first, second = (
            make_blobs(sizes, rng.integers(5, 40), rng.uniform(0, 15), rng).obsm["X_pca"] for _ in range(2)
        )
        first, second = (compute_principal_coordinates(ChunkedMatrix(points)) for points in (first, second))
        z_scores.append(compute_agreement(rng.permutation(first), second).z_score)
    assert np.mean(np.array(z_scores) > MIN_AGREEMENT_Z_SCORE) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_view_weights_per_cluster(seed):
    adata = make_two_views(seed)
    mpssc.tl.cluster(adata, use_rep=["rna", "protein"])
    assert compute_ari(adata, "mpssc") > 0.97
    views = adata.uns["mpssc"]["views"]
    assert views.index.tolist() == ["rna", "protein"]
    assert views["weight"].sum() == pytest.approx(1)
    assert views["agreement"].min() > 0.3
    table = mpssc.get.view_weights(adata, "label")
    np.testing.assert_allclose(table.sum(axis=1), 1)
    assert (table.loc[["0", "1"], "rna"] > 0.95).all()
    assert (table.loc[["2", "3"], "protein"] > 0.95).all()


@pytest.mark.parametrize("seed", range(6))
def test_noise_view_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    adata = make_blobs(rng.integers(60, 400, 3), distance=rng.uniform(5, 8), seed=seed)
    n_dims = [2, 8, 30][seed % 3]
    noise = rng.uniform(size=(adata.n_obs, n_dims)) if seed == 2 else rng.normal(size=(adata.n_obs, n_dims))
    adata.obsm["noise"] = 1000 * noise / np.arange(1, n_dims + 1) ** rng.random()
    expected = mpssc.tl.cluster(adata, copy=True)
    mpssc.tl.cluster(adata, use_rep=["noise", "X_pca"])
    assert adata.uns["mpssc"]["views"]["weight"].to_dict() == {"noise": 0, "X_pca": 1}
    pd.testing.assert_frame_equal(adata.obs, expected.obs)


@pytest.mark.parametrize("seed", range(3))
def test_noise_axes_lose_weight(seed):
    adata = make_blobs([150] * 6, n_dims=40, distance=7, seed=seed)
    points = adata.obsm["X_pca"]
    weighted = weigh_matrices({"X": ChunkedMatrix(points)}, "auto", None).join_views()
    assert silhouette_score(weighted, adata.obs["label"]) > 1.5 * silhouette_score(points, adata.obs["label"])


@pytest.mark.parametrize("tool", [mpssc.tl.cluster, partial(mpssc.tl.consensus, n_resamples=3, n_null=0)])
def test_shuffled_view_is_named_in_warning(tool):
    adata = make_two_views()
    adata.obsm["atac"] = np.random.default_rng(0).permutation(make_two_views(1).obsm["rna"])
    with pytest.warns(UserWarning, match=r"views \['atac'\] share no structure.*another order"):
        tool(adata, 4, use_rep=["rna", "protein", "atac"])


def test_independent_views_are_combined():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), 80)
    adata = make_adata(rng.normal(size=(320, 15)) + 3 * (labels % 2)[:, None], labels)
    adata.obsm["protein"] = rng.normal(size=(320, 8)) + 4 * (labels // 2)[:, None]
    with pytest.warns(UserWarning, match="share no structure"):
        mpssc.tl.cluster(adata, use_rep=["X_pca", "protein"])
    assert compute_ari(adata, "mpssc") > 0.97


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["protein counts", "mutations"])
def test_discrete_views(kind, seed):
    rng = np.random.default_rng(seed)
    adata = make_two_views(seed)
    groups = np.array([0, 0, 1, 2])[adata.obs["label"].cat.codes]
    if kind == "protein counts":
        means = rng.lognormal(3, 1, 15) * np.where(groups[:, None] == np.arange(15) % 3, 12, 1)
        adata.obsm["protein"] = rng.poisson(means * rng.lognormal(0, 0.5, (450, 1)) * rng.lognormal(0, 0.35, (450, 15)))
    else:
        is_driver = (groups[:, None] == np.arange(30) % 3) & (groups[:, None] > 0) & (np.arange(30) < 24)
        adata.obsm["protein"] = (rng.random((450, 30)) < np.where(is_driver, 0.75, 0.03)).astype(np.int8)
    mpssc.tl.cluster(adata, use_rep=["rna", "protein"])
    assert compute_ari(adata, "mpssc") > 0.9


def test_rows_of_zeros_in_sparse_view_are_measured():
    mutations = (np.random.default_rng(0).random((200, 20)) < 0.05).astype(np.float32)
    mutations[0] = np.nan
    assert find_measured_rows(ChunkedMatrix(mutations), "mutations").tolist() == list(range(1, 200))


def test_label_tools_with_several_views():
    adata = make_two_views()
    views = ["rna", "protein"]
    mpssc.tl.consensus(adata, range(2, 7), use_rep=views, n_resamples=8, n_null=0)
    mpssc.tl.stability(adata, "label", use_rep=views, n_resamples=3)
    mpssc.tl.assess(adata, "label", use_rep=views)
    assert compute_ari(adata, "consensus") > 0.97
    assert mpssc.get.view_weights(adata, key="consensus").idxmax(axis=1).tolist() == ["rna"] * 2 + ["protein"] * 2
    assert mpssc.get.summary(adata, key="label_stability")["stability"].min() > 0.9
    assert set(mpssc.get.summary(adata, key="label_assessment")["verdict"]) == {"distinct"}


def test_graph_is_joint():
    adata = mpssc.tl.cluster(make_two_views(), use_rep=["rna", "protein"], copy=True)
    edges = adata.obsp["mpssc_connectivities"].tocoo()
    labels = adata.obs["label"].to_numpy()
    assert np.mean(labels[edges.row] == labels[edges.col]) > 0.98


def test_view_weights_plot_and_report(tmp_path):
    adata = mpssc.tl.cluster(make_two_views(), use_rep=["rna", "protein"], copy=True)
    ax = mpssc.pl.view_weights(adata, show=False)
    widths = np.reshape([bar.get_width() for bar in ax.patches], (2, -1)).T
    np.testing.assert_allclose(widths[0], adata.uns["mpssc"]["views"]["weight"])
    np.testing.assert_allclose(widths[1:], mpssc.get.view_weights(adata), atol=1e-9)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["View", "rna", "protein"]
    mpssc.report(adata, tmp_path / "report.html")
    assert f"rna {widths[0, 0]:.0%}, protein {widths[0, 1]:.0%}" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("weights", [{"rna": 1}, {"rna": 0, "protein": 0}, {"rna": -1, "protein": 1}, {"atac": 1}])
def test_invalid_view_weights(weights):
    with pytest.raises(ValueError, match="view_weights"):
        mpssc.tl.cluster(make_two_views(), use_rep=["rna", "protein"], view_weights=weights)
