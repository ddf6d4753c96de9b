"""An expression matrix with the type of its values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._numerics.arrays import Block, to_csr
from .._numerics.chunked import ChunkedMatrix
from .counts import log_normalize
from .value_types import ValueType


@dataclass(frozen=True)
class Expression:
    """A `matrix` (n_cells, n_genes). If its `value_type` is "log", the logarithms are natural."""

    matrix: ChunkedMatrix
    value_type: ValueType

    def select_rows(self, indices: np.ndarray) -> Expression:
        """Return the rows at the ascending `indices`."""
        return replace(self, matrix=self.matrix.select_rows(indices))

    def to_log_scale(self) -> ChunkedMatrix:
        """Apply `log_normalize` lazily, unless the values are logarithms or scaled."""
        return self.matrix if self.value_type in ("log", "scaled") else self.matrix.transform_rows(log_normalize)

    def sum_columns(self, targets: np.ndarray) -> Expression:
        """Move each column j to column `targets[j]`, summing on the linear scale. The shape does not change."""
        n_genes = len(targets)
        sums = sparse.csr_array((np.ones(n_genes, np.float32), targets, np.arange(n_genes + 1)), (n_genes, n_genes))

        def sum_block(block: Block) -> Block:
            values = to_csr(block)
            return (values.expm1() @ sums).log1p() if self.value_type == "log" else values @ sums

        return replace(self, matrix=self.matrix.transform_rows(sum_block))
