"""The two descriptions of the cells that the tree is built on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics.arrays import generate_slices
from .._numerics.labels import group_indices_by_label
from .._numerics.low_rank import LowRankKernel
from .._numerics.parallel import map_threads
from .moments import Moments

_ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Geometry:
    """The main view's `coordinates`, of shape (n_cells, n_dims), and a local `kernel` that measures contact."""

    coordinates: np.ndarray
    kernel: LowRankKernel

    def __len__(self) -> int:
        return len(self.coordinates)

    @cached_property
    def gram(self) -> np.ndarray:
        """`coordinates.T @ coordinates`, in float64 so that the between-cluster scatter can be subtracted."""

        def compute_block_gram(rows: slice) -> np.ndarray:
            block = self.coordinates[rows].astype(np.float64)
            return block.T @ block

        return np.sum(map_threads(compute_block_gram, generate_slices(len(self), _ROWS_PER_BLOCK)), axis=0)

    def compute_moments(self, labels: np.ndarray) -> list[Moments]:
        """Return the moments of each cluster."""
        return map_threads(lambda rows: Moments.from_rows(self.coordinates, rows), group_indices_by_label(labels))

    def select_rows(self, rows: slice | np.ndarray) -> Geometry:
        """Return the geometry of the cells in `rows`."""
        return Geometry(self.coordinates[rows], self.kernel.select_rows(rows))
