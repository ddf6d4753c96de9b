"""Compare the PAC with that of Gaussian data with the same covariance, as M3C does."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import squareform

from .._numerics.arrays import sample_indices, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.co_clustering import compute_consensus_matrix
from .._numerics.parallel import map_threads
from .._preprocessing.row_metrics import ROW_METRICS, apply_row_metric
from .consensus import compute_consensus_cdf, compute_pac
from .data import ResampleData
from .resampling import ResamplingConfig, run_resamples
from .sampling import Sampler

DEFAULT_N_NULL = 10
_MIN_SAMPLE_CELLS = 400
# A small cohort has few pairs, so its PAC needs more resamples for the same precision.
_MIN_RESAMPLES = 10
_MAX_RESAMPLES = 40
_N_DATA_REPLICATES = 3  # The data's PAC is averaged over these, so that the draws alone do not decide the test.
_SINGLE_K_WEIGHT = 0.25  # The null has a heavier tail at a single K than in the mean over K.
_POOLED_VARIANCE_WEIGHT = 0.1  # Among many Ks, one would otherwise have a tiny variance by chance.
_MIN_PAC = 0.01  # The resolution of so few resamples. It keeps the logarithm finite for a perfect consensus.


class NullComparison(NamedTuple):
    """A `table` with one row per K, and the `p_value` for a PAC below the null's at any K."""

    table: pd.DataFrame
    p_value: float


def compare_pac_with_null(
    matrix: ChunkedMatrix, config: ResamplingConfig, n_null: int, rng: np.random.Generator, n_jobs: int | None
) -> NullComparison:
    """Run the same reduced analysis on a sample of the cells and on `n_null` Gaussian data sets.

    `matrix` has the values before `apply_row_metric`, whose rows of unit norm would not be Gaussian.
    """
    metric = config.data.metric
    n_cells = max(_MIN_SAMPLE_CELLS, int(2 * max(config.ks) / config.cell_sampler.fraction))
    rows = sample_indices(len(matrix), n_cells, rng)
    sample = to_dense(matrix.load_rows(rows)) if metric in ROW_METRICS else config.data.all_points[rows]
    sampler = Sampler(len(rows), config.cell_sampler.fraction)
    configs = []
    for values in _iter_rotations(sample, n_null, rng):
        data = ResampleData.from_matrix(
            apply_row_metric(ChunkedMatrix(values), metric), metric, config.method.input_kind
        )
        configs.append(ResamplingConfig(data, config.method, config.ks, sampler))
    n_resamples = int(np.clip(_MIN_RESAMPLES * np.sqrt(_MIN_SAMPLE_CELLS / len(rows)), _MIN_RESAMPLES, _MAX_RESAMPLES))
    configs = configs[:1] * _N_DATA_REPLICATES + configs[1:]
    results = run_resamples(configs, n_resamples, rng, n_jobs, "Resampling the null")
    pacs = np.array(map_threads(lambda runs_by_k: [_compute_run_pac(runs) for runs in runs_by_k.values()], results))
    pacs = np.vstack([pacs[:_N_DATA_REPLICATES].mean(axis=0), pacs[_N_DATA_REPLICATES:]])

    # On the linear scale, a PAC of 0 at a small K would be within the null's wide spread, and so not significant.
    log_pacs = np.log(np.maximum(pacs, _MIN_PAC))
    p_values = _test_below_null(log_pacs)
    columns = {
        "pac_sample": pacs[0],
        "pac_null": pacs[1:].mean(axis=0),
        "log_pac_ratio": log_pacs[1:].mean(axis=0) - log_pacs[0],
        "pac_p_value": p_values,
    }
    # Clusters lower the PAC much at one K, or a little at all of them. A weighted Bonferroni adjustment covers both.
    single_k_p_value = len(p_values) * p_values.min() / _SINGLE_K_WEIGHT
    p_value = min(single_k_p_value, _test_below_null(log_pacs.mean(axis=1)) / (1 - _SINGLE_K_WEIGHT))
    return NullComparison(pd.DataFrame(columns, list(config.ks)), min(float(p_value), 1))


def _test_below_null(values: np.ndarray) -> np.ndarray:
    """Test whether `values[0]` is below the others. A t prediction interval resolves p-values below 1 / len(values)."""
    n_null = len(values) - 1
    variances = values[1:].var(axis=0, ddof=1)
    variances += _POOLED_VARIANCE_WEIGHT * (variances.mean() - variances)
    standard_errors = np.sqrt(variances * (1 + 1 / n_null)) + 1e-6
    return stats.t.sf((values[1:].mean(axis=0) - values[0]) / standard_errors, n_null - 1)


def _iter_rotations(values: np.ndarray, n_rotations: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield `values` (n_cells, n_features), and then random matrices with exactly its column means and covariance.

    Given these statistics, a Gaussian sample is uniform over such matrices. Independent draws from the covariance would
    have more unequal principal variances than the data, and so would be more stable.
    """
    yield values
    means = values.mean(axis=0)
    _, singular_values, components = np.linalg.svd(values - means, full_matrices=False)
    factor = (singular_values[:, None] * components)[: len(values) - 1]  # Centering has removed one dimension.
    for _ in range(n_rotations):
        noise = rng.standard_normal((len(values), len(factor)))
        yield means + np.linalg.qr(noise - noise.mean(axis=0)).Q @ factor


def _compute_run_pac(runs: np.ndarray) -> float:
    pair_values = squareform(compute_consensus_matrix(runs), checks=False)
    return compute_pac(compute_consensus_cdf(pair_values[pair_values >= 0]))
