"""Small operations on dense and sparse arrays in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

type Block = Any  # A two-dimensional ndarray or CSR array.


def to_dense(block: Block, dtype: type = np.float64) -> np.ndarray:
    """Return `block` as a C-contiguous ndarray."""
    return np.ascontiguousarray(block.toarray() if sparse.issparse(block) else block, dtype=dtype)


def to_csr(block: Block) -> sparse.csr_array:
    """Return `block` as a float32 CSR array."""
    return sparse.csr_array(block if sparse.issparse(block) else block.astype(np.float32), dtype=np.float32)


def get_stored_values(block: Block) -> np.ndarray:
    """Return the `data` of a sparse block, or a dense block unchanged."""
    return block.data if sparse.issparse(block) else block


def mask_rows_with_any(block: Block, predicate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return a mask of shape (n_rows,) that is True where the element-wise `predicate` holds for a stored value."""
    matches: Any = predicate(get_stored_values(block))
    if not matches.any():
        return np.zeros(block.shape[0], bool)
    if sparse.issparse(block):
        return np.diff(np.r_[0, matches.cumsum()][block.indptr]) > 0
    return matches.any(axis=1)


def normalize_rows(points: np.ndarray, min_relative_norm: float = 0.0) -> np.ndarray:
    """Scale the rows of a dense matrix to unit norm.

    Norms are clipped from below at `min_relative_norm` times the largest, so that rounding noise is not amplified.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    norms = np.maximum(norms, min_relative_norm * norms.max())
    return points / np.where(norms > 0, norms, 1)[:, None]


def compute_inverse_sqrt(values: np.ndarray) -> np.ndarray:
    """Return 1 / √values in float32, and 0 for values <= 1e-20, as of an unused anchor or a constant gene."""
    return (1 / np.sqrt(np.where(values > 1e-20, values, np.inf))).astype(np.float32)


def sample_indices(n_rows: int, max_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Return min(n_rows, max_samples) sorted row indices, drawn without replacement."""
    return np.arange(n_rows) if n_rows <= max_samples else np.sort(rng.choice(n_rows, max_samples, replace=False))


def generate_slices(length: int, max_size: int) -> list[slice]:
    """Split range(length) into consecutive slices of at most `max_size`."""
    return [slice(start, min(start + max_size, length)) for start in range(0, length, max_size)]


def order_columns(block: Block) -> np.ndarray:
    """Return an order (n_columns,) that depends only on the columns' values, so not on their positions or names."""
    row_weights = np.random.default_rng(0).random(block.shape[0])
    return np.argsort(row_weights @ block, kind="stable")
