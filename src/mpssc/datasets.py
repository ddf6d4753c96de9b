"""The two simulations of the MPSSC paper."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ._docs import fill_parameter_docs
from ._validation import check_integer, check_real, resolve_seed

__all__ = ["circle", "mixture"]

_N_SIGNAL_GENES = 50


@fill_parameter_docs
def circle(gamma: float = 0.01, *, random_state: Any = 0) -> AnnData:
    """Simulate 250 cells in five unequal clusters along an arc, seen through 50 of 500 genes.

    Parameters
    ----------
    gamma
        A value x escapes dropout with probability 1 − exp(−γx²). The paper uses 0.01 and 0.006.

    Returns
    -------
    The cells, with the true labels in `obs["label"]`.

    Examples
    --------
    >>> mpssc.datasets.circle().shape
    (250, 500)

    """
    rng = np.random.default_rng(resolve_seed(random_state))
    labels = np.repeat(np.arange(5), [50, 50, 50, 70, 30])
    angles = 2 * np.pi * (labels + 1) / 10
    positions = 10 + 10 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(size=(len(labels), 2))
    return _simulate_observations(positions @ rng.random((2, _N_SIGNAL_GENES)), labels, 500, gamma, rng)


@fill_parameter_docs
def mixture(gamma: float = 1.0, *, n_cells: int = 500, random_state: Any = 0) -> AnnData:
    """Simulate ten Gaussian clusters whose means are orthogonal, of length 5, in 50 of 1,000 genes.

    Parameters
    ----------
    gamma
        A value x escapes dropout with probability 1 − exp(−γx²). The paper uses 1 and 0.6.
    n_cells
        The number of cells; each is equally likely to belong to each cluster.

    Returns
    -------
    The cells, with the true labels in `obs["label"]`.

    Examples
    --------
    >>> mpssc.datasets.mixture(n_cells=100).shape
    (100, 1000)

    """
    rng = np.random.default_rng(resolve_seed(random_state))
    labels = rng.integers(10, size=check_integer("n_cells", n_cells, 1))
    means = 5 * np.linalg.qr(rng.normal(size=(_N_SIGNAL_GENES, 10))).Q.T
    return _simulate_observations(means[labels], labels, 1000, gamma, rng)


def _simulate_observations(
    signal: np.ndarray, labels: np.ndarray, n_genes: int, gamma: float, rng: np.random.Generator
) -> AnnData:
    """Pad `signal` (n_cells, 50) to `n_genes` columns, and add unit normal noise and dropout."""
    check_real("gamma", gamma, 0, exclude_min=True)
    values = rng.standard_normal((len(labels), n_genes), np.float32)
    values[:, :_N_SIGNAL_GENES] += signal
    for block in np.array_split(values, len(values) // 2000 + 1):
        block[rng.random(block.shape, np.float32) < np.exp(-gamma * block**2)] = 0
    obs = pd.DataFrame({"label": pd.Categorical(labels.astype(str))}, [f"cell_{i}" for i in range(len(labels))])
    return AnnData(values, obs, pd.DataFrame(index=[f"gene_{i}" for i in range(n_genes)]))
