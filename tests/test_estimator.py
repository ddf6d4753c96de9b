"""The scikit-learn estimator."""

import pickle

import numpy as np
import pytest
from simulate import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

import mpssc


def test_estimator_matches_tl_cluster():
    adata = make_blobs((400, 300, 200), distance=5)
    points = adata.obsm["X_pca"]
    model = pickle.loads(pickle.dumps(mpssc.MPSSC().fit(points)))
    mpssc.tl.cluster(adata)
    assert model.labels_.tolist() == adata.obs["mpssc"].cat.codes.tolist()
    assert model.fine_labels_.tolist() == adata.obs["mpssc_fine"].cat.codes.tolist()
    assert np.mean(model.predict(points) == model.labels_) > 0.98
    assert model.predict(points[:3] + 10).tolist() == [-1] * 3


@pytest.mark.parametrize("n_dims", [20, 400])
@pytest.mark.parametrize("seed", range(3))
def test_estimator_novelty_in_any_dimension(n_dims, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=1000)
    centers = rng.normal(size=(4, n_dims)) * rng.uniform(1, 2) * (20 / n_dims) ** 0.25
    points = (centers[labels] + rng.normal(size=(1000, n_dims)) + rng.normal(size=n_dims)) * 10 ** rng.uniform(-2, 2)
    reference_rows = np.flatnonzero(labels > 0)
    model = mpssc.MPSSC(3).fit(points[reference_rows[::2]])
    assert all(np.mean(model.predict(points[rows]) < 0) < 0.05 for rows in (reference_rows[::2], reference_rows[1::2]))
    assert np.mean(model.predict(points[labels == 0]) < 0) > 0.8


@parametrize_with_checks([mpssc.MPSSC()])
def test_estimator_sklearn_checks(estimator, check):
    check(estimator)
