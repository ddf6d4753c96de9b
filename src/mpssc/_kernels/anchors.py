"""Anchor kernels G = Z diag(colsums Z)⁻¹ Zᵀ, where Z has shape (n_cells, n_anchors) and rows that sum to 1.

They are exactly doubly stochastic, and take memory linear in n_cells because G is never formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from .._numerics.anchor_kernels import compute_memberships
from .._numerics.arrays import generate_slices, sample_indices
from .._numerics.kmeans import fit_approximate_kmeans
from .._numerics.nearest import find_nearest_neighbors
from .._numerics.parallel import map_threads
from .._preprocessing.views import View

DEFAULT_N_ANCHORS = 1000
_SAMPLE_CELLS_PER_ANCHOR = 20
_MIN_LINKS_PER_NEIGHBOR = 0.4
_ROWS_PER_TASK = 8192


@dataclass(frozen=True)
class AnchorLinks:
    """Each cell's nearest anchors in one view, which determine all of that view's kernels.

    `indices` and `excess` have shape (n_cells, n_links); `n_links_used` and `widths` have shape (n_kernels,). Row i of
    kernel l's Z is proportional to exp(−excess[i] / widths[l]) on the first `n_links_used[l]` of `indices[i]`.
    """

    indices: np.ndarray
    excess: np.ndarray
    n_links_used: np.ndarray
    widths: np.ndarray
    n_anchors: int

    def select_rows(self, rows: slice | np.ndarray) -> AnchorLinks:
        """Return the links of the cells in `rows`."""
        return replace(self, indices=self.indices[rows], excess=self.excess[rows])

    def compute_memberships(self) -> np.ndarray:
        """Return the stored entries of every kernel's Z. Shape (n_kernels, n_cells, n_links)."""
        return compute_memberships(np.ascontiguousarray(self.excess, np.float32), self.n_links_used, self.widths)

    @cached_property
    def column_sums(self) -> np.ndarray:
        """The column sums of every kernel's Z. Shape (n_kernels, n_anchors)."""

        def sum_block(rows: slice) -> list[np.ndarray]:
            links = self.select_rows(rows)
            anchors = links.indices.ravel().astype(np.intp)
            return [np.bincount(anchors, values.ravel(), self.n_anchors) for values in links.compute_memberships()]

        return np.sum(map_threads(sum_block, generate_slices(len(self.indices), _ROWS_PER_TASK)), axis=0)


@dataclass(frozen=True)
class Anchors:
    """The `centers` (n_anchors, n_dims) of one view, and each kernel's number of links and width."""

    centers: np.ndarray
    n_links_used: np.ndarray
    widths: np.ndarray
    are_cells: bool

    @classmethod
    def fit(
        cls, view: View, n_anchors: int, n_neighbors: Sequence[int], widths: Sequence[float], rng: np.random.Generator
    ) -> Anchors:
        """Use the distinct cells as anchors if there are at most `n_anchors` cells, and otherwise k-means centers."""
        n_cells = len(view)
        are_cells = n_cells <= n_anchors
        points = view.compute_points(sample_indices(n_cells, _SAMPLE_CELLS_PER_ANCHOR * n_anchors, rng))
        if are_cells:
            _, first_indices = np.unique(points.view(f"V{points.strides[0]}"), return_index=True)
            centers = points[np.sort(first_indices)]
        else:
            centers = fit_approximate_kmeans(points, n_anchors, rng)
        # `n_neighbors` counts cells. Use fewer links below 19² cells, and where an anchor represents several cells.
        links_per_neighbor = max(min(np.sqrt(n_cells) / 19, 1) * min(n_anchors / n_cells, 1), _MIN_LINKS_PER_NEIGHBOR)
        link_counts = [min(max(round(k * links_per_neighbor), 2), len(centers)) for k in n_neighbors]
        kernel_link_counts, kernel_widths = zip(*product(link_counts, widths), strict=True)
        return cls(centers, np.array(kernel_link_counts, np.int64), np.array(kernel_widths, np.float32), are_cells)

    def link_cells(self, view: View) -> AnchorLinks:
        """Find the nearest anchors of every cell in `view`."""
        n_links = int(self.n_links_used.max())
        indices = np.empty((len(view), n_links), np.int32)
        excess = np.empty((len(view), n_links), np.float32)

        def link_block(rows: slice) -> None:
            indices[rows], squared_distances = find_nearest_neighbors(view.compute_points(rows), self.centers, n_links)
            # Noise adds nearly the same amount to all of a cell's distances, so subtract the smallest. For a cell
            # that is itself an anchor, the smallest is 0 and the second smallest is used.
            baseline = squared_distances[:, :1]
            if self.are_cells and n_links > 1:
                baseline = np.where(baseline == 0, squared_distances[:, 1:2], baseline)
            differences = np.maximum(squared_distances - baseline, 0)
            excess[rows] = differences / (np.einsum("ij->i", differences)[:, None] / n_links + np.float32(1e-30))

        map_threads(link_block, generate_slices(len(view), _ROWS_PER_TASK // 2), "Linking cells to anchors")
        return AnchorLinks(indices, excess, self.n_links_used, self.widths, len(self.centers))


def link_views(anchors: Sequence[Anchors], views: Sequence[View]) -> list[AnchorLinks]:
    """Link the cells of each view to that view's anchors."""
    return [view_anchors.link_cells(view) for view_anchors, view in zip(anchors, views, strict=True)]
