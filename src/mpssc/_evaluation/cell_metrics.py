"""Per-cell quality metrics, recovered from counts or from normalized values."""

import numpy as np
import pandas as pd
from scipy import sparse

from .._numerics.arrays import Block, to_csr
from .._preprocessing.expression import Expression
from .._preprocessing.value_types import ValueType, sample_rows_evenly


def compute_cell_metrics(expression: Expression, is_mitochondrial: np.ndarray) -> pd.DataFrame:
    """Return each cell's `depth` and `mito_share`, or NaN where `expression` does not determine them."""
    matrix = expression.matrix
    value_type = expression.value_type
    sample = sample_rows_evenly(matrix)
    metrics = pd.DataFrame(np.nan, range(len(matrix)), ["depth", "mito_share"])
    if value_type == "scaled":
        return metrics

    def measure_block(_: slice, block: Block) -> np.ndarray:
        values, size_factors = _to_linear_values(block, value_type)
        totals = values.sum(axis=1)
        return np.column_stack([totals * size_factors, values @ is_mitochondrial / np.maximum(totals, 1e-30)])

    metrics[:] = np.vstack(matrix.map_blocks(measure_block))
    if value_type != "counts" and not _has_integer_counts(*_to_linear_values(sample, value_type)):
        metrics["depth"] = np.nan
    return metrics if is_mitochondrial.any() else metrics.assign(mito_share=np.nan)


def _to_linear_values(block: Block, value_type: ValueType) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the values on the linear scale, and the factors (n_rows,) that convert each row to counts."""
    values = to_csr(block).expm1() if value_type == "log" else to_csr(block)
    if value_type == "counts":
        return values, np.ones(values.shape[0])
    # After normalization, a cell's smallest nonzero value corresponds to one count.
    reciprocals = values.copy()
    np.divide(1, values.data, out=reciprocals.data, where=values.data > 0)
    return values, reciprocals.max(axis=1).toarray().ravel()


def _has_integer_counts(values: sparse.csr_array, size_factors: np.ndarray) -> bool:
    """Test whether at least 90 % of the recovered counts are within 0.05 of an integer."""
    counts = values.data * np.repeat(size_factors, np.diff(values.indptr))
    return not np.mean(np.abs(counts - counts.round()) < 0.05) < 0.9
