"""`metrics.compare`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import mpssc


def test_compare_scores():
    scores = mpssc.metrics.compare(list("aaabbb"), [0, 0, 1, 1, 2, 2])
    assert scores == pytest.approx({"purity": 5 / 6, "ari": 8 / 33, "nmi": 2 / 3 * np.sqrt(np.log(2) / np.log(3))})
    true_labels, labels = np.random.default_rng(0).integers(4, size=(2, 100_000))
    assert mpssc.metrics.compare(true_labels, labels)["ari"] == pytest.approx(adjusted_rand_score(true_labels, labels))


def test_compare_aligns_series_and_rejects_missing_labels():
    true_labels = pd.Series(list("aabbbc"), list("uvwxyz"))
    assert mpssc.metrics.compare(true_labels, true_labels[::-1])["ari"] == 1
    with pytest.raises(ValueError, match="missing"):
        mpssc.metrics.compare(["a", None], [0, 1])
    with pytest.raises(ValueError, match="length"):
        mpssc.metrics.compare([0, 1], [0])
