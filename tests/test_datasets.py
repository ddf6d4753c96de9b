"""The simulations of the MPSSC paper."""

import numpy as np
import pytest

import mpssc


@pytest.mark.parametrize(
    ("simulate", "gamma", "shape", "zero_fraction"),
    [
        (mpssc.datasets.circle, 0.01, (250, 500), 0.927),
        (mpssc.datasets.circle, 0.006, (250, 500), 0.942),
        (mpssc.datasets.mixture, 1, (500, 1000), 0.57),
        (mpssc.datasets.mixture, 0.6, (500, 1000), 0.67),
    ],
)
def test_simulation_zero_fraction_matches_authors(simulate, gamma, shape, zero_fraction):
    datasets = [simulate(gamma, random_state=seed) for seed in range(4)]
    assert datasets[0].shape == shape
    assert np.mean([adata.X == 0 for adata in datasets]) == pytest.approx(zero_fraction, abs=0.007)
