"""Row hashes, and detection of duplicate rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from .arrays import Block, get_stored_values
from .chunked import ChunkedMatrix


def find_duplicate_rows(matrices: Sequence[ChunkedMatrix]) -> np.ndarray:
    """Return, for each row, the index of the first row that equals it in all `matrices`. Shape (n_rows,)."""
    hashes = sum(
        np.concatenate(matrix.map_blocks(lambda _, block: hash_rows(block))) * np.uint64(2 * matrix_index + 1)
        for matrix_index, matrix in enumerate(matrices)
    )
    codes, unique_hashes = pd.factorize(hashes)
    first_indices = np.full(len(unique_hashes), len(codes))
    np.minimum.at(first_indices, codes, np.arange(len(codes)))
    return first_indices[codes]


def count_distinct_rows(matrix: ChunkedMatrix) -> int:
    """Return the number of distinct rows."""
    return int(np.count_nonzero(find_duplicate_rows([matrix]) == np.arange(len(matrix))))


def hash_rows(block: Block) -> np.ndarray:
    """Return a uint64 hash of each row, which depends on neither the dtype nor the sparse format. Shape (n_rows,)."""
    multipliers = np.random.default_rng(0).integers(2**63, size=block.shape[1], dtype=np.uint64) * 2 + 1
    # Adding 0.0 turns -0.0 into 0.0. Integer sums wrap without rounding, and zeros contribute nothing.
    bits = np.add(get_stored_values(block), 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    if sparse.issparse(block):
        return sparse.csr_array((bits, block.indices, block.indptr), block.shape) @ multipliers
    return bits @ multipliers
