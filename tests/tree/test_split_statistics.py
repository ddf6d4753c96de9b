"""The gap test, the split score and their building blocks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulate import (
    make_two_blobs,
)
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from mpssc._tree.gap_test import GapTest
from mpssc._tree.geometry import Geometry
from mpssc._tree.microclusters import cut_microclusters
from mpssc._tree.moments import Moments
from mpssc._tree.score import SplitFeatures, SplitScorer
from mpssc._tree.valley import compute_held_out_scores


def test_gap_test_stable_under_few_label_changes():
    rng = np.random.default_rng(0)
    observed_verdicts = set()
    for distance in np.linspace(3, 6, 25):
        adata = make_two_blobs(1500, rng.integers(200, 750), distance, seed=rng)
        test = GapTest(adata.obsm["X_pca"].astype(np.float32))
        is_first = (adata.obs["label"] == "1").to_numpy()
        perturbed_masks = (is_first ^ (rng.random(1500) < 0.005) for _ in range(4))
        verdicts = {test(np.flatnonzero(mask), np.flatnonzero(~mask)).verdict for mask in perturbed_masks}
        assert not {"distinct", "continuous"} <= verdicts
        observed_verdicts |= verdicts
    assert len(observed_verdicts) == 3


def test_split_gap_matches_discriminant_distance():
    adata = make_two_blobs(40_000, 15_000, 4, n_dims=6)
    points = adata.obsm["X_pca"] @ np.triu(np.ones((6, 6)))
    labels = adata.obs["label"] == "1"
    scores = LinearDiscriminantAnalysis().fit_transform(points, labels)[:, 0]
    first, second = Geometry(points.astype(np.float32), None).compute_moments(labels.to_numpy(int))
    scorer = SplitScorer.fit([first, second], 1000)
    features = SplitFeatures(*scorer.compute_features(first, Moments.stack([second])))
    (gap,) = scorer.score_splits(features, np.ones(1)).gap
    assert gap == pytest.approx(abs(scores[labels].mean() - scores[~labels].mean()), abs=0.02)


def test_moments_subtract():
    points = np.random.default_rng(0).normal(5, size=(9000, 4)).astype(np.float32)
    subgroup = Moments.from_rows(points, np.arange(700))
    total = Moments.from_rows(points, np.arange(9000))
    np.testing.assert_allclose(total.scatter, np.cov(points.T) * 8999, atol=0.05)
    np.testing.assert_allclose(total.subtract(subgroup).scatter, np.cov(points[700:].T) * 8299, atol=0.05)


def test_held_out_scores_match_refit():
    points = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
    sides = (np.arange(40) >= 25).astype(float)
    _, scores = compute_held_out_scores(points, 25)
    centered = points - points.mean(axis=0)
    ridge = np.eye(6) * (25 * points[:25].var(axis=0) + 15 * points[25:].var(axis=0)).sum() / 40
    design = np.column_stack([centered, np.ones(40)])
    penalty = np.pad(ridge, (0, 1))
    for cell, score in enumerate(scores):
        other_rows = np.delete(design, cell, axis=0)
        slopes = np.linalg.solve(other_rows.T @ other_rows + penalty, other_rows.T @ np.delete(sides, cell))
        assert score + sides.mean() == pytest.approx(design[cell] @ slopes, abs=1e-4)


@pytest.mark.parametrize(
    "density", [stats.norm, stats.uniform, stats.expon, stats.t(2)], ids=["norm", "flat", "exp", "t"]
)
def test_gap_test_false_positive_rate(density):
    rng = np.random.default_rng(0)
    n_false_positives = 0
    for _ in range(100):
        points = density.rvs(size=(int(rng.integers(30, 600)), 4), random_state=rng).astype(np.float32)
        is_high = points[:, 0] > np.quantile(points[:, 0], rng.uniform(0.1, 0.9))
        n_false_positives += GapTest(points)(np.flatnonzero(~is_high), np.flatnonzero(is_high)).verdict == "distinct"
    assert n_false_positives <= 5


def test_microclusters_on_sorted_cells():
    types = np.repeat(np.arange(30), 50)
    directions = (np.eye(30)[types] + np.random.default_rng(0).normal(0, 0.02, (1500, 30))).astype(np.float32)
    microclusters = cut_microclusters(directions, np.arange(1500), 1, np.random.default_rng(0))
    assert np.count_nonzero(pd.crosstab(microclusters, types)) == microclusters.max() + 1
