"""Each cell's nearest cells in its section."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from .._numerics.arrays import generate_slices
from .._numerics.labels import group_indices_by_label
from .._numerics.neighbor_means import average_neighbors
from .._numerics.parallel import map_threads

SCALES = (0, 6, 18, 50)  # Numbers of neighbors: the cell alone, and about one, two and four rings of spots.
_MAX_RADIUS_RATIO = 3  # A neighbor beyond this multiple of the usual distance at its rank is across a hole.
_MAX_RADIUS_SAMPLE_CELLS = 2000
_ROWS_PER_TASK = 8192


@dataclass(frozen=True)
class Neighborhoods:
    """The cells in `order`, which keeps those of a section together and neighbors close in memory.

    All other arrays, and the values that the methods take, are in that order. Row i of `indices` (n_cells, 51) has i
    and then its neighbors by distance, with -1 where there is none. `sections` has consecutive codes.
    """

    order: np.ndarray
    indices: np.ndarray
    sections: np.ndarray

    @classmethod
    def from_positions(cls, positions: np.ndarray, sections: np.ndarray) -> Neighborhoods:
        """Search `positions` (n_cells, n_dims) within each of `sections` (n_cells,)."""
        order = np.empty(len(positions), np.intp)
        indices = np.empty((len(positions), SCALES[-1] + 1), np.int32)
        start = 0
        for rows in group_indices_by_label(sections):
            block = slice(start, start + len(rows))
            order[block] = rows[_search_section(positions[rows], start, indices[block])]
            start += len(rows)
        return cls(order, indices, sections[order])

    def average(
        self, values: np.ndarray, rank_weights: np.ndarray, rows: slice | np.ndarray = slice(None)
    ) -> np.ndarray:
        """Return the weighted means of `values` (n_cells, n_columns) around `rows`."""
        return average_neighbors(self.indices[rows], rank_weights, values)

    def restore_order(self, values: np.ndarray) -> np.ndarray:
        """Return `values` in the order of the input."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


def get_rank_weights(last_rank: int, first_rank: int = 1) -> np.ndarray:
    """Return equal weights for a range of ranks, of shape (51,). A `last_rank` of 0 is the cell itself."""
    weights = np.zeros(SCALES[-1] + 1)
    weights[min(first_rank, last_rank) : last_rank + 1] = 1
    return weights / weights.sum()


def _search_section(positions: np.ndarray, offset: int, indices: np.ndarray) -> np.ndarray:
    """Fill `indices`, which start at `offset`, and return the order of the section's cells."""
    # Rounding makes the ties of a grid independent of the unit and the origin.
    positions = positions - positions.min(axis=0)
    positions = np.round(positions / (positions.max() or 1) * 2**24)
    order = KDTree(positions, balanced_tree=False).indices
    positions = positions[order]
    tree = KDTree(positions, balanced_tree=False)
    ranks = list(range(1, indices.shape[1] + 1))
    distances, _ = tree.query(positions[:: len(positions) // _MAX_RADIUS_SAMPLE_CELLS + 1], ranks)
    # Ranks within the first scale share its radius, so that an isolated cell keeps its nearest neighbors.
    radii = _MAX_RADIUS_RATIO * np.median(distances, axis=0)[np.maximum(np.arange(len(ranks)), SCALES[1])]

    def search_block(rows: slice) -> None:
        distances, neighbors = tree.query(positions[rows], ranks)
        # Among cells at one position, another can come first. It takes the index of the cell itself.
        own_indices = np.arange(rows.start, rows.stop)
        neighbors = np.where(neighbors == own_indices[:, None], neighbors[:, :1], neighbors)
        neighbors[:, 0] = own_indices
        indices[rows] = np.where(np.isfinite(distances) & (distances <= radii), neighbors + offset, -1)

    map_threads(search_block, generate_slices(len(positions), _ROWS_PER_TASK))
    return order
