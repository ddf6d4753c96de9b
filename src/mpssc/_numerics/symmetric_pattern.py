"""The symmetrized sparsity pattern of neighbor lists, computed once for all the matrices that use it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .arrays import generate_slices
from .jit import jit_compile
from .parallel import map_threads
from .simd import prefetch_element

_ROWS_PER_TASK = 8192
_ENTRIES_PER_TASK = 2**18
_PREFETCH_DISTANCE = 32  # In entries. Nearly every access in these loops is a cache miss.


class SymmetricPattern(NamedTuple):
    """A CSR pattern. `value_offsets` has, for each entry, the flat index of its value in the neighbor lists."""

    indptr: np.ndarray
    indices: np.ndarray
    value_offsets: np.ndarray

    @classmethod
    def from_neighbors(cls, neighbor_indices: np.ndarray) -> SymmetricPattern:
        """Symmetrize lists of shape (n_cells, n_neighbors). A mutual pair takes its value from the later row."""
        n_cells = len(neighbor_indices)
        incoming_indptr = np.zeros(n_cells + 2, np.int32)
        incoming_offsets = np.empty(neighbor_indices.size, np.int32)
        _transpose_edges(neighbor_indices.ravel(), incoming_indptr, incoming_offsets)
        blocks = map_threads(
            lambda rows: _merge_edges(neighbor_indices, incoming_indptr, incoming_offsets, rows.start, rows.stop),
            generate_slices(n_cells, _ROWS_PER_TASK),
        )
        row_lengths, indices, value_offsets = map_threads(np.concatenate, list(zip(*blocks, strict=True)))
        return cls(np.r_[0, row_lengths.cumsum()], indices, value_offsets)

    def build_matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        """Return the (n_cells, n_cells) matrix of `values`, which has shape (n_cells, n_neighbors)."""
        flat_values = np.ascontiguousarray(values, np.float32).ravel()
        n_cells = len(self.indptr) - 1
        data = np.empty(len(self.value_offsets), np.float32)
        indices = np.empty_like(self.indices)

        def fill_entries(entries: slice) -> None:
            _gather_values(flat_values, self.value_offsets[entries], data[entries])
            indices[entries] = self.indices[entries]

        map_threads(fill_entries, generate_slices(len(data), _ENTRIES_PER_TASK))
        return sparse.csr_matrix((data, indices, self.indptr.copy()), (n_cells, n_cells))


@jit_compile
def _gather_values(values: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for entry in range(len(offsets)):
        prefetch_element(values, offsets[min(entry + 2 * _PREFETCH_DISTANCE, len(offsets) - 1)])
        out[entry] = values[np.uint32(offsets[entry])]


@jit_compile
def _transpose_edges(targets: np.ndarray, indptr: np.ndarray, offsets: np.ndarray) -> None:
    """Counting-sort the edges by target: those into cell j become `offsets[indptr[j] : indptr[j + 1]]`."""
    last_edge = len(targets) - 1
    for edge in range(len(targets)):
        indptr[np.uint32(targets[edge] + 2)] += 1
    for row in range(2, len(indptr)):
        indptr[row] += indptr[row - 1]
    for edge in range(len(targets)):
        prefetch_element(indptr, targets[min(edge + 2 * _PREFETCH_DISTANCE, last_edge)] + 1)
        prefetch_element(offsets, indptr[np.uint32(targets[min(edge + _PREFETCH_DISTANCE, last_edge)] + 1)])
        bucket = np.uint32(targets[edge] + 1)
        offsets[np.uint32(indptr[bucket])] = edge
        indptr[bucket] += 1


@jit_compile
def _merge_edges(
    neighbor_indices: np.ndarray, incoming_indptr: np.ndarray, incoming_offsets: np.ndarray, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge the outgoing and incoming edges of rows [start, stop). Return row lengths, columns and value offsets."""
    n_neighbors = neighbor_indices.shape[1]
    sentinel = np.int32(2**31 - 1)
    max_entries = (stop - start) * n_neighbors + incoming_indptr[stop] - incoming_indptr[start]
    row_lengths = np.empty(stop - start, np.int32)
    columns = np.empty(max_entries, np.int32)
    value_offsets = np.empty(max_entries, np.int32)
    outgoing_columns = np.full(n_neighbors + 1, sentinel)
    outgoing_offsets = np.zeros(n_neighbors + 1, np.int32)
    n_entries = 0
    for row in range(start, stop):
        # Sort the outgoing edges by column, by counting the smaller columns.
        for neighbor in range(n_neighbors):
            rank = 0
            for other in range(n_neighbors):
                rank += neighbor_indices[row, other] < neighbor_indices[row, neighbor]
            outgoing_columns[rank] = neighbor_indices[row, neighbor]
            outgoing_offsets[rank] = row * n_neighbors + neighbor

        outgoing = 0
        incoming = incoming_indptr[row]
        row_start = n_entries
        while outgoing < n_neighbors or incoming < incoming_indptr[row + 1]:
            incoming_offset = incoming_offsets[min(incoming, len(incoming_offsets) - 1)]
            has_incoming = incoming < incoming_indptr[row + 1]
            incoming_column = (
                np.int32(np.uint32(incoming_offset) // np.uint32(n_neighbors)) if has_incoming else sentinel
            )
            column = min(outgoing_columns[outgoing], incoming_column)
            is_outgoing = outgoing_columns[outgoing] == column
            is_incoming = incoming_column == column
            columns[n_entries] = column
            value_offsets[n_entries] = max(outgoing_offsets[outgoing] * is_outgoing, incoming_offset * is_incoming)
            outgoing += is_outgoing
            incoming += is_incoming
            n_entries += 1
        row_lengths[row - start] = n_entries - row_start
    return row_lengths, columns[:n_entries], value_offsets[:n_entries]
