"""The beta-binomial regression."""

import numpy as np
import statsmodels.api as sm
from scipy.special import logit
from study_designs import NULL_DESIGNS, has_false_call

from mpssc._evaluation.count_model import _fit_logistic


def test_logistic_fit_matches_statsmodels(monkeypatch):
    monkeypatch.setattr("mpssc._evaluation.count_model._COEFFICIENT_PRECISION", 0)
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30, 2))
    blocks = np.arange(30) % 4
    proportions = rng.beta(2, 8, (3, 30))
    weights = rng.uniform(5, 300, (3, 30))
    fit = _fit_logistic(matrix, blocks, proportions, weights, logit(proportions))
    for response, coefficients in enumerate(fit.coefficients):
        design = np.c_[matrix, np.eye(4)[blocks]]
        expected = sm.GLM(proportions[response], design, sm.families.Binomial(), var_weights=weights[response]).fit()
        np.testing.assert_allclose(coefficients, expected.params[:2], atol=1e-5)
        np.testing.assert_allclose(fit.variances[response], expected.bse[:2] ** 2, rtol=1e-2)


def test_false_call_rate_on_random_designs():
    assert np.mean([has_false_call(name, seed) for seed, name in enumerate(NULL_DESIGNS * 10)]) <= 0.07
