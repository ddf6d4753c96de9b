"""Consensus values from `runs`: labels of shape (n_cells, n_runs), with -1 where a run did not sample the cell.

The consensus of two cells is the number of runs that cluster them together over the number that sample both.
"""

import numpy as np

from .arrays import generate_slices
from .jit import jit_compile
from .neighbors import NeighborGraph, prefetch_neighbor_rows
from .parallel import map_threads

_ROWS_PER_TASK = 4096


def compute_consensus_matrix(runs: np.ndarray) -> np.ndarray:
    """Return the consensus of all pairs, NaN for those never sampled together. Shape (n_cells, n_cells)."""
    labels_by_run = np.ascontiguousarray(runs.T, np.int16)
    matrix = np.empty((len(runs), len(runs)))
    map_threads(
        lambda rows: _fill_consensus_rows(labels_by_run, rows.start, matrix[rows]), generate_slices(len(runs), 256)
    )
    return matrix


def compute_neighbor_consensus(runs: np.ndarray, graph: NeighborGraph) -> np.ndarray:
    """Return the consensus on the edges of `graph`, 0 if never sampled together. Shape (n_cells, n_neighbors)."""
    runs = np.ascontiguousarray(runs, np.int16)
    values = np.empty(graph.indices.shape, np.float32)
    map_threads(
        lambda rows: _fill_neighbor_consensus(runs, graph.indices, graph.order[rows], values),
        generate_slices(len(runs), _ROWS_PER_TASK),
    )
    return values


def average_consensus_by_cluster(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each cell's mean consensus with the other cells of each cluster. Shape (n_cells, n_clusters)."""
    sums, counts = np.zeros((2, labels.max() + 1, len(labels)))
    _accumulate_by_cluster(matrix, labels.astype(np.intp), sums, counts)
    return _divide_or_nan(sums, counts).T


def estimate_item_consensus(runs: np.ndarray, member_indices: np.ndarray, member_labels: np.ndarray) -> np.ndarray:
    """Estimate each cell's mean consensus with the clusters of `member_indices`. Shape (n_cells, n_clusters).

    Counts are pooled over the pairs before the division, which takes linear time and weights each pair by the number
    of runs that sample it.
    """
    contingencies = compute_run_contingencies(runs[member_indices], member_labels, int(runs.max()) + 1)
    n_sampled_members = contingencies.sum(axis=1)
    labels = np.full(len(runs), -1)
    labels[member_indices] = member_labels

    def estimate_block(rows: slice) -> np.ndarray:
        block = runs[rows].astype(np.int16)
        n_together = sum_over_runs(block, contingencies)
        n_sampled = (block >= 0) @ n_sampled_members
        # Exclude the pair of each member with itself.
        members = np.flatnonzero(labels[rows] >= 0)
        for counts in (n_together, n_sampled):
            counts[members, labels[rows][members]] -= (block[members] >= 0).sum(axis=1)
        return _divide_or_nan(n_together, n_sampled)

    return np.vstack(map_threads(estimate_block, generate_slices(len(runs), _ROWS_PER_TASK)))


def _divide_or_nan(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)


def compute_run_contingencies(runs: np.ndarray, labels: np.ndarray, min_run_clusters: int = 0) -> np.ndarray:
    """Return the contingency table of each run with `labels`. Shape (n_runs, n_run_clusters, n_clusters)."""
    contingencies = np.zeros((runs.shape[1], max(int(runs.max()) + 1, min_run_clusters, 1), labels.max() + 1))
    _count_label_pairs(np.ascontiguousarray(runs, np.int16), labels.astype(np.intp), contingencies)
    return contingencies


@jit_compile
def sum_over_runs(runs: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Sum `tables[run, runs[i, run]]` over the runs that sample each cell i. Shape (n_cells, tables.shape[2])."""
    sums = np.zeros((len(runs), tables.shape[2]))
    for i in range(len(runs)):
        for run in range(runs.shape[1]):
            if runs[i, run] >= 0:
                for c in range(tables.shape[2]):
                    sums[i, c] += tables[run, runs[i, run], c]
    return sums


@jit_compile
def _count_label_pairs(runs: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(runs)):
        for run in range(runs.shape[1]):
            if runs[i, run] >= 0:
                out[run, runs[i, run], labels[i]] += 1


@jit_compile
def _fill_consensus_rows(labels_by_run: np.ndarray, start: int, out: np.ndarray) -> None:
    n_cells = labels_by_run.shape[1]
    for row in range(len(out)):
        n_together = np.zeros(n_cells, np.int16)
        n_sampled = np.zeros(n_cells, np.int16)
        for run in range(len(labels_by_run)):
            label = labels_by_run[run, start + row]
            if label >= 0:
                for j in range(n_cells):
                    n_together[j] += np.int16(labels_by_run[run, j] == label)
                    n_sampled[j] += np.int16(labels_by_run[run, j] >= 0)
        for j in range(n_cells):
            out[row, j] = n_together[j] / n_sampled[j]
        out[row, start + row] = 1


@jit_compile
def _fill_neighbor_consensus(runs: np.ndarray, indices: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for step, i in enumerate(cells):
        prefetch_neighbor_rows(runs, indices, cells, step)
        for rank in range(indices.shape[1]):
            j = indices[i, rank]
            n_together = np.int16(0)
            n_sampled = np.int16(0)
            for run in range(runs.shape[1]):
                is_sampled = (runs[i, run] | runs[j, run]) >= 0
                n_sampled = np.int16(n_sampled + is_sampled)
                n_together = np.int16(n_together + (is_sampled & (runs[i, run] == runs[j, run])))
            out[i, rank] = n_together / n_sampled if n_sampled else 0


@jit_compile
def _accumulate_by_cluster(matrix: np.ndarray, labels: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(labels)):
        label = labels[i]
        for j in range(len(labels)):
            is_valid = matrix[i, j] >= 0 and j != i
            sums[label, j] += matrix[i, j] if is_valid else 0.0
            counts[label, j] += is_valid
