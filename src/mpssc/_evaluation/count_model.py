"""Beta-binomial regression of many proportions on one design, with dispersions that share a prior.

The logit of a proportion is linear in the design. With the intraclass correlation ρ, a sample of n cells has the weight
n / (1 + (n − 1)ρ) (Williams, 1982). A test's p-value is that of the deviance at a known ρ, averaged over the posterior
of ρ, as Student's t averages a normal tail over an unknown variance.

`successes`, `trials`, `weights` and `logits` have shape (n_responses, n_units).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from .design_matrix import StudyDesign

# The model is fitted at these values of log ρ, and interpolated between them.
_FITTED_LOG_DISPERSIONS = np.linspace(np.log(0.7), np.log(1e-5), 13)
_LOG_DISPERSIONS = np.linspace(np.log(0.7), np.log(1e-5), 241)
# The log variance of a logit between samples has a normal prior, with one of these means and standard deviations.
_PRIOR_MEANS = np.arange(-7, 2.1, 0.5)
_PRIOR_STDS = (1, 2)
# Real proportions have heavier tails than the beta distribution, so log ρ stays this uncertain at any sample size.
_MISSPECIFICATION_STD = 0.25
_COEFFICIENT_PRECISION = 1 / 4**2  # A weak penalty keeps the estimate finite for a type that one condition lacks.
_MAX_ABS_LOGIT = 25
_MAX_ITER = 30
_DEVIANCE_TOLERANCE = 1e-3
_CRITICAL_Z = special.ndtri(0.975)


class _LogisticFit(NamedTuple):
    logits: np.ndarray
    deviances: np.ndarray  # Shape (n_responses,).
    coefficients: np.ndarray  # Shape (n_responses, n_columns).
    variances: np.ndarray  # Shape (n_responses, n_columns).
    log_determinants: np.ndarray  # Of the information matrix. Shape (n_responses,).


@dataclass(frozen=True)
class CountModelFit:
    """One of `p_values` per response, for all tested columns. The other arrays have shape (n_tested, n_responses)."""

    p_values: np.ndarray
    estimates: np.ndarray
    coefficient_p_values: np.ndarray
    interval_half_widths: np.ndarray  # Of the 95 % confidence intervals.

    @classmethod
    def fit(cls, design: StudyDesign, successes: np.ndarray, trials: np.ndarray) -> CountModelFit:
        """Test the first `design.n_tested` columns of the design."""
        n_tested = design.n_tested
        full_fits = _fit_dispersion_path(design.matrix, design.blocks, successes, trials)
        log_likelihoods = [
            # The determinant adjusts for the fitted means (Cox and Reid, 1987).
            _compute_log_likelihood(successes, trials, fit.logits, np.exp(log_dispersion)) - fit.log_determinants / 2
            for fit, log_dispersion in zip(full_fits, _FITTED_LOG_DISPERSIONS, strict=True)
        ]
        posterior = _compute_posterior(_interpolate_path(log_likelihoods), _pool_proportions(successes, trials))

        def test_columns(columns: list[int]) -> np.ndarray:
            null_fits = _fit_dispersion_path(np.delete(design.matrix, columns, 1), design.blocks, successes, trials)
            differences = [null.deviances - full.deviances for null, full in zip(null_fits, full_fits, strict=True)]
            statistics = np.exp(_interpolate_path(np.log(np.maximum(differences, 0) + 1e-3))) - 1e-3
            return np.minimum(np.sum(posterior * special.chdtrc(len(columns), statistics.clip(0)), axis=0), 1)

        def compute_posterior_mean(values: list[np.ndarray]) -> np.ndarray:
            return np.einsum("gr,grc->cr", posterior, _interpolate_path(np.array(values)[:, :, :n_tested]))

        coefficient_p_values = np.array([test_columns([column]) for column in range(n_tested)])
        p_values = coefficient_p_values[0] if n_tested == 1 else test_columns(list(range(n_tested)))
        estimates = compute_posterior_mean([fit.coefficients for fit in full_fits])
        wald_errors = np.exp(compute_posterior_mean([np.log(fit.variances) for fit in full_fits]) / 2)
        # The standard error that the p-value implies makes the interval agree with the test. It is 0 / 0 near z = 0.
        z_scores = -special.ndtri(np.maximum(coefficient_p_values, 1e-300) / 2)
        errors = np.where(z_scores > 1, np.abs(estimates) / np.maximum(z_scores, 1), wald_errors)
        return cls(p_values, estimates, coefficient_p_values, _CRITICAL_Z * errors)


def _fit_dispersion_path(
    matrix: np.ndarray, blocks: np.ndarray, successes: np.ndarray, trials: np.ndarray
) -> list[_LogisticFit]:
    """Fit at each of _FITTED_LOG_DISPERSIONS, starting from the previous fit."""
    proportions = successes / np.maximum(trials, 1)
    logits = special.logit((proportions + _pool_proportions(successes, trials)[:, None]) / 2)
    fits = []
    for dispersion in np.exp(_FITTED_LOG_DISPERSIONS):
        weights = trials / (1 + (trials - 1) * dispersion)
        fits.append(_fit_logistic(matrix, blocks, proportions, weights, logits))
        logits = fits[-1].logits
    return fits


def _fit_logistic(
    matrix: np.ndarray, blocks: np.ndarray, proportions: np.ndarray, weights: np.ndarray, logits: np.ndarray
) -> _LogisticFit:
    """Run iteratively reweighted least squares from `logits`, with `matrix` (n_units, n_columns) and block intercepts.

    The intercepts are eliminated from the normal equations, so that hundreds of donors cost no more than one.
    """
    n_units, n_columns = matrix.shape
    block_indicators = sparse.csr_array((np.ones(n_units), (np.arange(n_units), blocks)))
    column_products = (matrix[:, :, None] * matrix[:, None, :]).reshape(n_units, -1)
    deviances = np.full(len(logits), np.inf)
    for _ in range(_MAX_ITER):
        means = special.expit(logits)
        information = weights * means * (1 - means)
        scores = information * logits + weights * (proportions - means)
        block_information = information @ block_indicators + 1e-30
        block_responses = scores @ block_indicators / block_information
        block_sums = np.empty((*block_information.shape, n_columns))
        for column in range(n_columns):
            block_sums[:, :, column] = (information * matrix[:, column]) @ block_indicators
        block_means = block_sums / block_information[:, :, None]
        gram = (information @ column_products).reshape(len(logits), n_columns, n_columns) - block_sums.mT @ block_means
        covariances = np.linalg.inv(gram + _COEFFICIENT_PRECISION * np.eye(n_columns))
        coefficients = np.matvec(covariances, scores @ matrix - np.vecmat(block_responses, block_sums))
        intercepts = block_responses - np.matvec(block_means, coefficients)
        logits = np.clip(coefficients @ matrix.T + intercepts[:, blocks], -_MAX_ABS_LOGIT, _MAX_ABS_LOGIT)

        previous_deviances = deviances
        losses = np.logaddexp(0, logits) - proportions * logits  # The saturated model's term cancels in each test.
        deviances = 2 * np.vecdot(weights, losses) + _COEFFICIENT_PRECISION * np.vecdot(coefficients, coefficients)
        if np.abs(deviances - previous_deviances).max() < _DEVIANCE_TOLERANCE:
            break
    log_determinants = np.log(block_information + _COEFFICIENT_PRECISION).sum(axis=1)
    log_determinants -= np.linalg.slogdet(covariances).logabsdet
    return _LogisticFit(logits, deviances, coefficients, np.linalg.diagonal(covariances), log_determinants)


def _compute_log_likelihood(
    successes: np.ndarray, trials: np.ndarray, logits: np.ndarray, dispersion: float
) -> np.ndarray:
    """Return the beta-binomial log likelihood of each response, without the binomial coefficients."""
    concentration = 1 / dispersion - 1
    alphas = concentration * special.expit(logits)
    betas = concentration * special.expit(-logits)
    return np.sum(
        special.betaln(successes + alphas, trials - successes + betas) - special.betaln(alphas, betas), axis=1
    )


def _compute_posterior(log_likelihoods: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Return the posterior of each response over _LOG_DISPERSIONS. Both arrays have shape (n_dispersions, n_responses).

    The prior of each response is learned from the other responses. `proportions` has shape (n_responses,).
    """
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=0))
    # A variance of σ² on the logit scale gives ρ ≈ σ² p (1 − p).
    log_variances = _LOG_DISPERSIONS[:, None] - np.log(proportions * (1 - proportions))
    priors = [(mean, std) for mean in _PRIOR_MEANS for std in _PRIOR_STDS]

    def compute_joint(mean: float, std: float) -> np.ndarray:
        return likelihoods * special.softmax(-np.square((log_variances - mean) / std) / 2, axis=0)

    log_evidence = np.log([compute_joint(*prior).sum(axis=0) + 1e-300 for prior in priors])
    prior_weights = special.softmax(log_evidence.sum(axis=1, keepdims=True) - log_evidence, axis=0)
    posterior = sum(weights * compute_joint(*prior) for weights, prior in zip(prior_weights, priors, strict=True))
    posterior = gaussian_filter1d(posterior, _MISSPECIFICATION_STD / np.ptp(_LOG_DISPERSIONS[:2]), axis=0)
    return posterior / np.sum(posterior, axis=0)


def _pool_proportions(successes: np.ndarray, trials: np.ndarray) -> np.ndarray:
    return (successes.sum(axis=1) + 0.5) / (trials.sum(axis=1) + 1)


def _interpolate_path(values: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Interpolate along the first axis, from _FITTED_LOG_DISPERSIONS to _LOG_DISPERSIONS."""
    return CubicSpline(-_FITTED_LOG_DISPERSIONS, values)(-_LOG_DISPERSIONS)
