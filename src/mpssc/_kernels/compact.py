"""Compact forms of the kernels on all cells, from which any block or any set of entries can be recomputed.

`weights` has shape (n_kernels,), ordered by view. `columns_per_view` gives the widths of the views in the arrays that
concatenate them horizontally.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from .._numerics.anchor_kernels import add_anchor_affinities
from .._numerics.arrays import compute_inverse_sqrt, generate_slices, sample_indices
from .._numerics.low_rank import LowRankKernel
from .._numerics.neighbors import NeighborGraph
from .._numerics.parallel import map_threads
from .._numerics.simd import NARROW_LANES
from .anchors import AnchorLinks
from .dense import DenseKernels, compute_dense_block
from .reduced import compute_leading_basis

_ROWS_PER_TASK = 8192
_MAX_EIGENVECTOR_CELLS = 20_000


@dataclass(frozen=True)
class CompactDenseKernels:
    """Dense kernels, as the concatenated `points` of the views, and `radii` and `scales` (n_cells, n_kernels)."""

    points: np.ndarray
    radii: np.ndarray
    scales: np.ndarray
    columns_per_view: np.ndarray

    @classmethod
    def from_kernels(cls, kernels: DenseKernels) -> CompactDenseKernels:
        """Extract the compact form."""
        points = [view.compute_points() for view in kernels.views]
        columns_per_view = np.array([view_points.shape[1] for view_points in points])
        return cls(np.hstack(points), kernels.radii.T.copy(), kernels.scales.T.copy(), columns_per_view)

    def compute_block(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return Σ w G between the cells in `rows`. Shape (n_rows, n_rows)."""
        points_by_view = np.split(self.points[rows], np.cumsum(self.columns_per_view)[:-1], axis=1)
        kernels_by_view = generate_slices(len(weights), len(weights) // len(points_by_view))
        blocks = [
            compute_dense_block(points, self.radii[rows, kernels].T, self.scales[rows, kernels].T, weights[kernels])
            for points, kernels in zip(points_by_view, kernels_by_view, strict=True)
        ]
        return np.sum(blocks, axis=0)

    def compute_edge_values(self, graph: NeighborGraph, weights: np.ndarray) -> np.ndarray:
        """Return Σ w G on the edges of `graph`. Shape (n_cells, n_neighbors)."""
        return np.take_along_axis(self.compute_block(np.arange(len(self.points)), weights), graph.indices, axis=1)

    def compute_eigenvectors(self, rows: np.ndarray, weights: np.ndarray, n_vectors: int) -> np.ndarray:
        """Return `rows` of the leading eigenvectors of Σ w G. Shape (n_rows, n_vectors)."""
        n_cells = len(self.points)
        matrix = self.compute_block(np.arange(n_cells), weights)
        _, vectors = linalg.eigh(matrix, subset_by_index=(max(n_cells - n_vectors, 0), n_cells - 1))
        return vectors[rows]


@dataclass(frozen=True)
class CompactAnchorKernels:
    """Anchor kernels, as the concatenated `AnchorLinks` of the views.

    `n_links` and `widths` have shape (n_views, n_kernels_per_view), and `anchor_scales` has a third axis of anchors.
    """

    anchors: np.ndarray
    excess: np.ndarray
    columns_per_view: np.ndarray
    n_links: np.ndarray
    widths: np.ndarray
    anchor_scales: np.ndarray

    @classmethod
    def from_links(cls, links: Sequence[AnchorLinks]) -> CompactAnchorKernels:
        """Scale the anchors so that every kernel is doubly stochastic on these cells."""
        max_anchors = max(view.n_anchors for view in links)
        column_sums = [np.pad(view.column_sums, ((0, 0), (0, max_anchors - view.n_anchors))) for view in links]
        return cls(
            anchors=np.hstack([view.indices for view in links], dtype=np.int16, casting="unsafe"),
            excess=np.hstack([view.excess for view in links]),
            columns_per_view=np.array([view.indices.shape[1] for view in links]),
            n_links=np.array([view.n_links_used for view in links]),
            widths=np.array([view.widths for view in links]),
            anchor_scales=compute_inverse_sqrt(np.array(column_sums)),
        )

    def compute_block(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return Σ w G between the cells in `rows`. Shape (n_rows, n_rows)."""
        return self._build_kernel(rows, weights).to_dense()

    def compute_edge_values(self, graph: NeighborGraph, weights: np.ndarray) -> np.ndarray:
        """Return Σ w G on the edges of `graph`. Shape (n_cells, n_neighbors)."""
        values = np.zeros(graph.indices.shape, np.float32)
        for view_index in range(len(self.columns_per_view)):
            self._add_edge_values(view_index, graph, weights, values)
        return values

    def compute_eigenvectors(self, rows: np.ndarray, weights: np.ndarray, n_vectors: int) -> np.ndarray:
        """Return `rows` of the leading eigenvectors of Σ w G, computed on `rows` and a sample of the other cells."""
        rng = np.random.default_rng(0)
        cells = np.union1d(rows, sample_indices(len(self.anchors), _MAX_EIGENVECTOR_CELLS, rng))
        kernel = self._build_kernel(cells, weights)
        # A submatrix of a doubly stochastic kernel is not doubly stochastic, so normalize by the degrees.
        degrees = kernel.matmat(kernel.rmatmat(np.ones((len(cells), 1))))
        kernel = replace(kernel, values=kernel.values * compute_inverse_sqrt(degrees))
        return compute_leading_basis(kernel, n_vectors, rng)[np.searchsorted(cells, rows)]

    def _compute_factors(self, view_index: int, rows: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one view's anchors (n_rows, n_links), and √w Z diag(colsums)^(-1/2) (n_rows, n_links, n_kernels)."""
        start = self.columns_per_view[:view_index].sum()
        columns = slice(start, start + self.columns_per_view[view_index])
        anchors = self.anchors[rows, columns].astype(np.int32)
        view_weights = weights.reshape(self.n_links.shape)[view_index, :, None]
        scales = self.anchor_scales[view_index] * np.sqrt(view_weights).astype(np.float32)
        links = AnchorLinks(
            anchors, self.excess[rows, columns], self.n_links[view_index], self.widths[view_index], scales.shape[1]
        )
        return anchors, np.take(scales.T.copy(), anchors, axis=0) * links.compute_memberships().transpose(1, 2, 0)

    def _build_kernel(self, rows: np.ndarray, weights: np.ndarray) -> LowRankKernel:
        """Return Σ w G on `rows`, with a separate range of anchors for each kernel of nonzero weight."""
        n_anchors = self.anchor_scales.shape[2]
        indices = []
        values = []
        for position, kernel_index in enumerate(np.flatnonzero(weights)):
            view_index, index_in_view = divmod(kernel_index, self.n_links.shape[1])
            anchors, factors = self._compute_factors(view_index, rows, weights)
            indices.append(anchors + position * n_anchors)
            values.append(factors[:, :, index_in_view])
        return LowRankKernel(np.hstack(indices), np.hstack(values), len(indices) * n_anchors)

    def _add_edge_values(self, view_index: int, graph: NeighborGraph, weights: np.ndarray, out: np.ndarray) -> None:
        _, n_kernels, n_anchors = self.anchor_scales.shape
        anchors = np.empty((len(out), self.columns_per_view[view_index]), np.int16)
        factors = np.zeros((*anchors.shape, n_kernels + -n_kernels % NARROW_LANES), np.float32)
        tasks = generate_slices(len(out), _ROWS_PER_TASK)

        def fill_factors(rows: slice) -> None:
            anchors[rows], factors[rows, :, :n_kernels] = self._compute_factors(view_index, rows, weights)

        map_threads(fill_factors, tasks)
        map_threads(
            lambda rows: add_anchor_affinities(anchors, factors, n_anchors, graph.indices, graph.order[rows], out),
            tasks,
        )


CompactKernels = CompactDenseKernels | CompactAnchorKernels
