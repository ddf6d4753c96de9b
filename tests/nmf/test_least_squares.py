"""The least-squares solvers of `tl.programs`."""

import numpy as np
import pytest
from scipy.optimize import nnls
from simulate import make_counts
from sklearn.decomposition import NMF

from mpssc._nmf.least_squares import MatrixOperator, factorize_least_squares, solve_nnls


@pytest.mark.parametrize("seed", range(3))
def test_nnls_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    spectra = rng.random((7, 40)) ** 3
    cells = rng.normal(size=(300, 40))
    actual = solve_nnls(spectra @ spectra.T, spectra @ cells.T)
    np.testing.assert_allclose(actual.T, [nnls(spectra.T, cell)[0] for cell in cells], atol=1e-4)


def test_factorization_error_not_above_sklearn():
    values = make_counts().X
    rng = np.random.default_rng(0)
    matrix = MatrixOperator(
        lambda spectra: spectra @ values.T, lambda usage: usage @ values, float(np.square(values).sum())
    )
    factors = factorize_least_squares(
        matrix, rng.random((3, 125), np.float32), rng.random((3, 45), np.float32), 500, 1e-6
    )
    assert factors.error == pytest.approx(np.square(values - factors.usage.T @ factors.spectra).sum(), rel=1e-4)
    assert factors.error < 1.0001 * NMF(3, max_iter=2000, tol=1e-6, random_state=0).fit(values).reconstruction_err_ ** 2
