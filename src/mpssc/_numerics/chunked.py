"""Block-wise access to the rows of a dense, sparse, backed or dask matrix."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Block, generate_slices, to_csr, to_dense
from .parallel import map_threads, track_progress

type Matrix = Any

_ENTRIES_PER_BLOCK = 2**20
_N_ACCUMULATORS = 4


class ChunkedMatrix:
    """A lazy selection from `source`, read in blocks of rows. The blocks are CSR if `source` is sparse.

    `row_indices` must be ascending. `row_transform` is applied to each block after `column_indices`.
    """

    def __init__(
        self,
        source: Matrix,
        row_indices: np.ndarray | None = None,
        column_indices: np.ndarray | None = None,
        row_transform: Callable[[Block], Block] | None = None,
    ) -> None:
        self._source = _to_canonical_csr(source) if sparse.issparse(source) else source
        self._row_indices = row_indices
        self._column_indices = column_indices
        self._row_transform = row_transform
        self.dtype = np.dtype(source.dtype)
        self.shape: tuple[int, int] = (
            int(source.shape[0]) if row_indices is None else len(row_indices),
            int(source.shape[1]) if column_indices is None else len(column_indices),
        )

    def __len__(self) -> int:
        return self.shape[0]

    def select_rows(self, indices: np.ndarray) -> ChunkedMatrix:
        """Return a lazy selection of the rows at the ascending `indices`."""
        row_indices = self._row_indices if len(indices) == len(self) else _compose_indices(self._row_indices, indices)
        return ChunkedMatrix(self._source, row_indices, self._column_indices, self._row_transform)

    def select_columns(self, indices: np.ndarray) -> ChunkedMatrix:
        """Return a lazy selection of columns. It applies before any row transform."""
        column_indices = _compose_indices(self._column_indices, indices)
        return ChunkedMatrix(self._source, self._row_indices, column_indices, self._row_transform)

    def transform_rows(self, function: Callable[[Block], Block]) -> ChunkedMatrix:
        """Return the same selection, with the row-wise `function` applied lazily to every block."""
        previous = self._row_transform
        composed = function if previous is None else lambda block: function(previous(block))
        return ChunkedMatrix(self._source, self._row_indices, self._column_indices, composed)

    def map_blocks(self, function: Callable[[slice, Block], Any], description: str | None = None) -> list[Any]:
        """Return `function(rows, block)` for each block, where `rows` is the block's slice of the selected rows."""
        return list(chain.from_iterable(self._iter_chunk_results(function, description)))

    def _iter_chunk_results(self, function: Callable[[slice, Block], Any], description: str | None) -> Iterator[list]:
        """Load one chunk of the source at a time, and yield the results of its blocks."""
        block_size = max(_ENTRIES_PER_BLOCK // self._source.shape[1], 256)
        for source_rows in track_progress(self._get_read_slices(block_size), description):
            rows = source_rows
            if self._row_indices is not None:
                rows = slice(*np.searchsorted(self._row_indices, [source_rows.start, source_rows.stop]))
            if rows.start < rows.stop:
                yield self._map_chunk(function, source_rows, rows, block_size)

    def accumulate_blocks(
        self, shape: tuple[int, ...], add_block: Callable[[slice, sparse.csr_array, np.ndarray], None], description: str
    ) -> np.ndarray:
        """Call `add_block(rows, block, totals)` for each block, and return the sum of the `totals` arrays.

        Each block has a fixed accumulator, so the order of the additions does not depend on the threads.
        """
        accumulators = np.zeros((_N_ACCUMULATORS, *shape))

        def add_blocks(blocks: list[tuple[slice, sparse.csr_array]], index: int) -> None:
            for rows, block in blocks[index::_N_ACCUMULATORS]:
                add_block(rows, block, accumulators[index])

        for blocks in self._iter_chunk_results(lambda rows, block: (rows, to_csr(block)), description):
            map_threads(partial(add_blocks, blocks), range(_N_ACCUMULATORS))
        return accumulators.sum(axis=0)

    def to_memory(self) -> Block:
        """Load the whole selection."""
        is_row_selection = self._row_indices is not None and self._column_indices is None
        if sparse.issparse(self._source) and is_row_selection and self._row_transform is None:
            return self._source[self._row_indices]
        blocks = self.map_blocks(lambda _, block: block)
        return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)

    def load_rows(self, indices: np.ndarray) -> Block:
        """Load the rows at the ascending `indices`."""
        return self.select_rows(indices).to_memory()

    def load_dense_columns(self, indices: Any) -> np.ndarray:
        """Load columns after the row transform, as float32 of shape (n_rows, len(indices))."""
        return np.vstack(self.map_blocks(lambda _, block: to_dense(block[:, indices], np.float32)))

    def find_rows(self, predicate: Callable[[Block], np.ndarray]) -> np.ndarray:
        """Return the indices of the rows for which `predicate`, which maps a block to a row mask, is True."""
        return np.flatnonzero(np.concatenate(self.map_blocks(lambda _, block: predicate(block))))

    @property
    def _is_backed_csc(self) -> bool:
        return getattr(self._source, "format", None) == "csc"

    def _get_read_slices(self, block_size: int) -> list[slice]:
        """Return the slices of the source's rows that are loaded at once."""
        if hasattr(self._source, "compute"):
            # dask computes whole chunks.
            boundaries = np.cumsum((0, *self._source.chunks[0]))
            return [slice(start, stop) for start, stop in pairwise(boundaries)]
        n_rows = self._source.shape[0]
        # Each row slice of a CSC file requires a pass over the whole file, so use at most 8 slices.
        return generate_slices(n_rows, max(8 * block_size, n_rows // 8 + 1 if self._is_backed_csc else 0))

    def _load_chunk(self, source_rows: slice) -> Block:
        source = self._source
        if self._is_backed_csc:
            column_slices = generate_slices(source.shape[1], source.shape[1] // 16 + 1)
            parts = [sparse.csr_array(source[:, columns][source_rows]) for columns in column_slices]
            return sparse.hstack(parts, format="csr")
        if sparse.issparse(source):
            return _slice_rows(source, source_rows)
        chunk = source[source_rows].compute() if hasattr(source, "compute") else source[source_rows]
        return sparse.csr_array(chunk) if sparse.issparse(chunk) else np.asarray(chunk)

    def _map_chunk(self, function: Callable, source_rows: slice, rows: slice, block_size: int) -> list[Any]:
        chunk = self._load_chunk(source_rows)
        if self._row_indices is not None:
            chunk = chunk[self._row_indices[rows] - source_rows.start]

        def process_block(block_rows: slice) -> Any:
            block = _slice_rows(chunk, block_rows)
            if self._column_indices is not None:
                block = block[:, self._column_indices]
            if self._row_transform is not None:
                block = self._row_transform(block)
            return function(slice(rows.start + block_rows.start, rows.start + block_rows.stop), block)

        return map_threads(process_block, generate_slices(chunk.shape[0], block_size))


def _compose_indices(outer: np.ndarray | None, inner: np.ndarray) -> np.ndarray:
    return inner if outer is None else outer[inner]


def _to_canonical_csr(source: Matrix) -> sparse.csr_array:
    """Return CSR in canonical format. SciPy would otherwise sort it in place, and blocks share the user's memory."""
    is_canonical = source.format == "csr" and source.has_canonical_format
    matrix = sparse.csr_array(source, copy=source.format == "csr" and not is_canonical)
    if is_canonical:
        matrix.has_canonical_format = True
    matrix.sum_duplicates()
    return matrix


def _slice_rows(block: Block, rows: slice) -> Block:
    """Return a view of consecutive rows. SciPy's slicing would copy them."""
    if not sparse.issparse(block):
        return block[rows]
    indptr = block.indptr[rows.start : rows.stop + 1]
    view = sparse.csr_array((len(indptr) - 1, block.shape[1]), dtype=block.dtype)
    view.data = block.data[indptr[0] : indptr[-1]]
    view.indices = block.indices[indptr[0] : indptr[-1]]
    view.indptr = indptr - indptr[0]
    return view
