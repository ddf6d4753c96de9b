"""Infer the type of the values in an expression matrix from a `sample` of shape (n_sampled_cells, n_genes)."""

from typing import Literal

import numpy as np

from .._numerics.arrays import Block, get_stored_values, to_csr, to_dense
from .._numerics.chunked import ChunkedMatrix

ValueType = Literal["counts", "intensities", "linear", "normalized", "log", "scaled"]
VALUE_TYPE_DESCRIPTIONS = {
    "counts": "raw counts",
    "intensities": "positive integers",
    "linear": "values that are not log-transformed",
    "normalized": "normalized values that are not log-transformed",
    "log": "logarithms",
    "scaled": "scaled values",
}
_MAX_SAMPLE_CELLS = 500
_MAX_LOG_VALUE = 30
_MIN_ZERO_FRACTION = 0.1  # Of non-integer counts.
_MAX_PANEL_GENES = 100
# Row totals with a smaller coefficient of variation were normalized, possibly before some genes were removed.
_MAX_NORMALIZED_CV = 0.05
_MAX_LOG_TOTAL_STD = 0.3  # The standard deviation of log(row total) that separates "normalized" from "linear".


def sample_rows_evenly(matrix: ChunkedMatrix, max_rows: int = _MAX_SAMPLE_CELLS) -> Block:
    """Load at most `max_rows` evenly spaced rows."""
    return matrix.load_rows(np.arange(0, len(matrix), len(matrix) // max_rows + 1))


def infer_value_type(sample: Block) -> ValueType:
    """Classify the values. Counts may be non-integer, as after the removal of ambient RNA.

    "intensities" are integers without any zero, as from a microarray or the highly expressed genes of bulk samples.
    "linear" values have row totals that vary as those of counts do, but may be intensities. "normalized" values have
    nearly equal row totals.
    """
    values = get_stored_values(sample)
    values = values[values != 0].astype(np.float64)
    if values.min(initial=0) < 0:
        return "scaled"
    if has_integer_counts(sample):
        has_zeros = len(values) < np.prod(sample.shape)
        return "counts" if has_zeros or sample.shape[1] <= _MAX_PANEL_GENES else "intensities"
    if len(values) == 0 or not (values.max() > _MAX_LOG_VALUE or _is_overdispersed(sample, values)):
        return "log"
    totals = _sum_rows(sample)
    log_total_std = np.log(totals[totals > 0]).std()
    if len(values) < (1 - _MIN_ZERO_FRACTION) * np.prod(sample.shape) and log_total_std > _MAX_LOG_TOTAL_STD / 3:
        return "counts"
    return "linear" if log_total_std > _MAX_LOG_TOTAL_STD else "normalized"


def infer_log_base(sample: Block) -> float:
    """Return 2 or 10 if only that base gives the rows equal totals on the linear scale, and otherwise e."""
    values = to_csr(sample).astype(np.float64)
    for base in (np.e, 2, 10):
        totals = _sum_rows((values * np.log(base)).expm1())
        if totals.std() <= _MAX_NORMALIZED_CV / 5 * totals.mean():
            return base
    return np.e


def has_integer_counts(sample: Block) -> bool:
    """Test whether the values are integers, none of them negative and some above 1."""
    values = get_stored_values(sample).astype(np.float64)
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) > 1 and np.all(np.floor(values) == values))


def is_binary_panel(sample: Block) -> bool:
    """Test whether there are at most 100 columns of only 0 and 1, as for mutations."""
    return bool(sample.shape[1] <= _MAX_PANEL_GENES and np.isin(get_stored_values(sample), (0, 1)).all())


def _sum_rows(sample: Block) -> np.ndarray:
    return np.asarray(sample.sum(axis=1, dtype=np.float64)).ravel()


def _is_overdispersed(sample: Block, nonzero_values: np.ndarray) -> bool:
    """Distinguish low counts from logarithms: counts have a long tail, and a Fano factor above 1.5 in the top genes."""
    means = np.asarray(sample.mean(axis=0, dtype=np.float64)).ravel()
    top_genes = np.argsort(-means)[: len(means) // 20 + 1]
    fano_factor = np.median(to_dense(sample[:, top_genes]).var(axis=0) / np.maximum(means[top_genes], 1e-30))
    return bool(fano_factor > 1.5 and nonzero_values.max() > 8 * np.median(nonzero_values))


def check_expression_values(sample: Block, value_type: ValueType) -> None:
    """Raise ValueError if the depth or a few highly expressed genes would determine the clusters of these values."""
    alternative = "or pass use_rep='X' to use the values unchanged."
    if value_type == "linear":
        raise ValueError(
            "The values are neither counts nor logarithms, and the cells' totals vary enough to determine the "
            f"clusters. Round them if they are counts, take logarithms, {alternative}"
        )
    if value_type == "normalized" and sample.shape[1] > _MAX_PANEL_GENES:
        totals = _sum_rows(sample)
        if totals[totals > 0].std() < _MAX_NORMALIZED_CV * totals.mean():
            raise ValueError(
                f"The values are normalized to a total of about {totals.mean():,.0f} but not log-transformed, so the "
                f"highest genes would determine the clusters. Call sc.pp.log1p, pass raw counts, {alternative}"
            )
        variances = np.sort(to_dense(sample).var(axis=0))[::-1]
        if 2 * variances[: len(variances) // 100].sum() > variances.sum():
            raise ValueError(
                "The values are not log-transformed, and 1 % of the genes have most of the variance, so they would "
                f"determine the clusters. Call sc.pp.log1p, {alternative}"
            )
    if value_type == "scaled":
        values = to_dense(sample)
        is_count_column = (values % 1 == 0).all(axis=0) & (values.max(axis=0) > 1)
        is_centered_column = (values < 0).any(axis=0)
        if np.count_nonzero(is_count_column & ~is_centered_column) > np.count_nonzero(is_centered_column) > 0:
            raise ValueError(
                f"Most columns hold raw counts, but {is_centered_column.sum():,} have negative values, as centered "
                f"antibody signals do. Select the genes with `mask_var`, {alternative}"
            )
