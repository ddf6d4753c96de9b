"""Metrics that equal the Euclidean distance between standardized rows."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from .._numerics.arrays import Block, normalize_rows, to_dense
from .._numerics.chunked import ChunkedMatrix

CORRELATION_METRICS = ("pearson", "spearman")
ROW_METRICS = ("cosine", *CORRELATION_METRICS)


def apply_row_metric(matrix: ChunkedMatrix, metric: str) -> ChunkedMatrix:
    """Standardize the rows lazily, so that their squared distance is 2 (1 − similarity). Other metrics do nothing."""
    return matrix.transform_rows(partial(standardize_rows, metric=metric)) if metric in ROW_METRICS else matrix


def standardize_rows(block: Block, metric: str) -> Block:
    """Scale the rows to unit norm, after ranking them for "spearman" and centering them for both correlations."""
    if metric == "cosine" and sparse.issparse(block):
        block = block.astype(np.float64)
        norms = np.sqrt((block * block).sum(axis=1))
        return sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ block
    values = rankdata(to_dense(block), axis=1) if metric == "spearman" else to_dense(block)
    return normalize_rows(values if metric == "cosine" else values - values.mean(axis=1, keepdims=True))


def find_undefined_rows(matrix: ChunkedMatrix, metric: str) -> np.ndarray:
    """Return the indices of the rows without a defined `metric`: zero rows, and for a correlation all constant rows."""

    def is_undefined(block: Block) -> np.ndarray:
        minima = to_dense(block.min(axis=1)).ravel()
        maxima = to_dense(block.max(axis=1)).ravel()
        return (minima == maxima) & ((maxima == 0) | (metric in CORRELATION_METRICS))

    return matrix.find_rows(is_undefined)
