"""The selection of the most variable genes of a cohort."""

import numpy as np

from .._numerics.arrays import generate_slices, to_dense
from .._numerics.parallel import map_threads
from .expression import Expression
from .value_types import sample_rows_evenly

_MAX_SAMPLE_CELLS = 2000
_GENES_PER_TASK = 500


def find_top_genes(expression: Expression, n_top_genes: int) -> np.ndarray:
    """Return the ascending indices of the genes with the largest median absolute deviation on the log scale.

    The mean absolute deviation breaks ties, such as those among genes that most cells lack.
    """
    sample = sample_rows_evenly(expression.to_log_scale(), _MAX_SAMPLE_CELLS)

    def compute_deviations(columns: slice) -> np.ndarray:
        values = to_dense(sample[:, columns])
        deviations = np.abs(values - np.median(values, axis=0))
        return np.array([deviations.mean(axis=0), np.median(deviations, axis=0)])

    sort_keys = np.hstack(map_threads(compute_deviations, generate_slices(sample.shape[1], _GENES_PER_TASK)))
    return np.sort(np.lexsort(-sort_keys)[:n_top_genes])
