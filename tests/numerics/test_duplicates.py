"""The detection of duplicate rows."""

import numpy as np
from scipy import sparse

from mpssc._numerics.chunked import ChunkedMatrix
from mpssc._numerics.duplicates import find_duplicate_rows


def test_find_duplicate_rows_matches_numpy():
    values = np.random.default_rng(0).integers(-1, 2, size=(3000, 7)).astype(float)
    _, first_indices, inverse = np.unique(values, axis=0, return_index=True, return_inverse=True)
    for converted in (values, sparse.csr_array(values), np.where(values == 0, -0.0, values)):
        np.testing.assert_array_equal(find_duplicate_rows([ChunkedMatrix(converted)]), first_indices[inverse])
