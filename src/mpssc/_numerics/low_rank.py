"""A kernel A Aᵀ, stored as its sparse factor A, which has the same number of entries in every row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import generate_slices
from .jit import approximate_log, jit_compile
from .parallel import map_threads
from .simd import WIDE_LANES, broadcast_wide, load_wide, store_vector

PANEL_WIDTH = 2 * WIDE_LANES  # The number of columns that `apply_chebyshev` processes at once.
_ROWS_PER_TASK = 4096
_SCORES_PER_TASK = 2**17  # A block of this many float32 scores fits in the L2 cache.
_MIN_VOTE = 1e-20  # Added to the votes, so that their logarithms are finite.


@dataclass(frozen=True)
class LowRankKernel:
    """The factor A of shape (n_cells, n_anchors). Row i has `values[i]` in the columns `indices[i]`.

    `indices` and `values` have shape (n_cells, n_links). Below, H is the one-hot matrix of `labels`.
    """

    indices: np.ndarray
    values: np.ndarray
    n_anchors: int

    def __len__(self) -> int:
        return len(self.indices)

    def select_rows(self, rows: slice | np.ndarray) -> LowRankKernel:
        """Return the kernel between the cells in `rows`."""
        return LowRankKernel(self.indices[rows], self.values[rows], self.n_anchors)

    def rmatmat(self, cell_values: np.ndarray) -> np.ndarray:
        """Return Aᵀ @ cell_values, mapping shape (n_cells, n_columns) to (n_anchors, n_columns)."""
        anchor_values = np.zeros((self.n_anchors, cell_values.shape[1]), np.float32)
        _scatter_rows(self.indices, self.values, np.ascontiguousarray(cell_values, np.float32), anchor_values)
        return anchor_values

    def matmat(self, anchor_values: np.ndarray) -> np.ndarray:
        """Return A @ anchor_values, mapping shape (n_anchors, n_columns) to (n_cells, n_columns)."""
        anchor_values = np.ascontiguousarray(anchor_values, np.float32)
        cell_values = np.zeros((len(self), anchor_values.shape[1]), np.float32)
        map_threads(
            lambda rows: _gather_rows(self.indices[rows], self.values[rows], anchor_values, cell_values[rows]),
            generate_slices(len(self), _ROWS_PER_TASK),
        )
        return cell_values

    def predict_labels(self, anchor_votes: np.ndarray, compute_log_odds: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Return the row-wise argmax of log(A @ anchor_votes) + log odds. Shape (n_cells,).

        `anchor_votes` has shape (n_anchors, n_clusters). `compute_log_odds` returns a new float32 array of shape
        (n_rows, n_clusters) for a slice of the cells.
        """
        n_clusters = anchor_votes.shape[1]
        padded_votes = np.pad(anchor_votes + np.float32(_MIN_VOTE), ((0, 0), (0, -n_clusters % WIDE_LANES)))

        def predict_block(rows: slice) -> np.ndarray:
            scores = compute_log_odds(rows)
            _add_log_votes(self.indices[rows], self.values[rows], padded_votes, scores)
            return scores.argmax(axis=1)

        return np.concatenate(map_threads(predict_block, generate_slices(len(self), _SCORES_PER_TASK // n_clusters)))

    def apply_chebyshev(self, panel: np.ndarray, cutoff: float, degree: int) -> np.ndarray:
        """Multiply `panel`, of shape (n_anchors, PANEL_WIDTH), by a Chebyshev polynomial of Aᵀ A.

        The polynomial is within ±1 on [0, cutoff], and grows as fast as its degree allows above `cutoff`.
        """
        return _apply_chebyshev(self.indices, self.values, np.array(panel, np.float32, order="C"), cutoff, degree)

    def apply_gram(self, panel: np.ndarray) -> np.ndarray:
        """Return Aᵀ A @ panel, for a `panel` of shape (n_anchors, PANEL_WIDTH)."""
        # The Chebyshev polynomial of degree 1 on [0, 2] is Aᵀ A − I.
        return self.apply_chebyshev(panel, 2.0, 1) + panel

    def compute_anchor_votes(self, labels: np.ndarray) -> np.ndarray:
        """Return Aᵀ H, of shape (n_anchors, n_clusters)."""
        anchor_votes = np.zeros((self.n_anchors, labels.max() + 1), np.float32)
        _accumulate_votes(self.indices, self.values, labels.astype(np.intp), anchor_votes)
        return anchor_votes

    def compute_cluster_affinities(self, labels: np.ndarray) -> np.ndarray:
        """Return Hᵀ A Aᵀ H, the total affinity between each pair of clusters. Shape (n_clusters, n_clusters)."""
        return _compute_sparse_gram(self.compute_anchor_votes(labels))

    def compute_within_cluster_affinity(self, labels: np.ndarray, anchor_votes: np.ndarray | None = None) -> np.ndarray:
        """Return the fraction of each cell's affinity that goes to its cluster. Shape (n_cells,).

        The affinity is to the cells that `anchor_votes` was computed from; by default, to these cells.
        """
        if anchor_votes is None:
            anchor_votes = self.compute_anchor_votes(labels)
        fractions = np.empty(len(self), np.float32)
        _fill_affinity_fractions(
            self.indices, self.values, labels.astype(np.intp), anchor_votes, anchor_votes.sum(axis=1), fractions
        )
        return fractions

    def to_dense(self) -> np.ndarray:
        """Return A Aᵀ, of shape (n_cells, n_cells)."""
        indptr = np.arange(0, self.values.size + 1, self.values.shape[1])
        factor = sparse.csr_array((self.values.flatten(), self.indices.flatten(), indptr), (len(self), self.n_anchors))
        return (factor @ factor.T).toarray()


@jit_compile
def _scatter_rows(indices: np.ndarray, values: np.ndarray, cell_values: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(indices)):
        for link in range(indices.shape[1]):
            anchor = np.uint32(indices[i, link])
            value = values[i, link]
            for k in range(cell_values.shape[1]):
                out[anchor, k] += value * cell_values[i, k]


@jit_compile
def _gather_rows(indices: np.ndarray, values: np.ndarray, anchor_values: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(indices)):
        for link in range(indices.shape[1]):
            anchor = np.uint32(indices[i, link])
            value = values[i, link]
            for k in range(out.shape[1]):
                out[i, k] += value * anchor_values[anchor, k]


@jit_compile
def _add_log_votes(indices: np.ndarray, values: np.ndarray, anchor_votes: np.ndarray, scores: np.ndarray) -> None:
    n_columns = anchor_votes.shape[1]
    votes = np.empty(n_columns, np.float32)
    for i in range(len(indices)):
        for k in range(0, n_columns, WIDE_LANES):
            sums = broadcast_wide(np.float32(0))
            for link in range(indices.shape[1]):
                offset = indices[i, link] * n_columns + k
                sums = sums + broadcast_wide(values[i, link]) * load_wide(anchor_votes, offset)
            store_vector(votes, k, sums)
        for k in range(n_columns):
            votes[k] = approximate_log(votes[k])
        for k in range(scores.shape[1]):
            scores[i, k] += votes[k]


@jit_compile
def _apply_chebyshev(
    indices: np.ndarray, values: np.ndarray, current: np.ndarray, cutoff: float, degree: int
) -> np.ndarray:
    """Run the three-term recurrence. `current` is overwritten."""
    # `updated` holds the previous term at the start of each step, and the next term at its end.
    updated = np.zeros(current.shape, np.float32)
    for step in range(degree):
        weight = np.float32(2 if step else 1)
        for anchor in range(len(current)):
            for k in range(PANEL_WIDTH):
                updated[anchor, k] = -updated[anchor, k] - weight * current[anchor, k]
        scale = broadcast_wide(np.float32(2 * weight / cutoff))
        for i in range(len(indices)):
            # Row i of A @ current stays in two vector registers.
            left = broadcast_wide(np.float32(0))
            right = broadcast_wide(np.float32(0))
            for link in range(indices.shape[1]):
                offset = indices[i, link] * PANEL_WIDTH
                value = broadcast_wide(values[i, link])
                left = left + value * load_wide(current, offset)
                right = right + value * load_wide(current, offset + WIDE_LANES)
            left = left * scale
            right = right * scale
            for link in range(indices.shape[1]):
                offset = indices[i, link] * PANEL_WIDTH
                value = broadcast_wide(values[i, link])
                store_vector(updated, offset, load_wide(updated, offset) + value * left)
                store_vector(updated, offset + WIDE_LANES, load_wide(updated, offset + WIDE_LANES) + value * right)
        current, updated = updated, current
    return current


@jit_compile
def _accumulate_votes(indices: np.ndarray, values: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(indices)):
        for link in range(indices.shape[1]):
            out[indices[i, link], labels[i]] += values[i, link]


@jit_compile
def _compute_sparse_gram(anchor_votes: np.ndarray) -> np.ndarray:
    """Return anchor_votesᵀ @ anchor_votes in float64, skipping zeros: each anchor is linked to few clusters."""
    n_clusters = anchor_votes.shape[1]
    gram = np.zeros((n_clusters, n_clusters))
    for anchor in range(len(anchor_votes)):
        for first in range(n_clusters):
            if anchor_votes[anchor, first] != 0:
                for second in range(n_clusters):
                    gram[first, second] += np.float64(anchor_votes[anchor, first]) * anchor_votes[anchor, second]
    return gram


@jit_compile
def _fill_affinity_fractions(
    indices: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    anchor_votes: np.ndarray,
    anchor_totals: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(indices)):
        within_cluster = np.float32(0)
        total = np.float32(1e-30)
        for link in range(indices.shape[1]):
            within_cluster += values[i, link] * anchor_votes[indices[i, link], labels[i]]
            total += values[i, link] * anchor_totals[indices[i, link]]
        out[i] = min(within_cluster / total, 1)
