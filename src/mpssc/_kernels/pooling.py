"""One kernel that approximates a weighted sum of anchor kernels, by averaging their Z within each view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import compute_inverse_sqrt, generate_slices
from .._numerics.low_rank import LowRankKernel
from .._numerics.parallel import map_threads
from .anchors import AnchorLinks

_ROWS_PER_TASK = 4096


@dataclass(frozen=True)
class KernelPooling:
    """The `weights` (n_views, n_kernels_per_view), and the scales of the concatenated anchors of all views."""

    weights: np.ndarray
    anchor_scales: np.ndarray

    @classmethod
    def fit(cls, links: Sequence[AnchorLinks], weights: np.ndarray) -> KernelPooling:
        """Scale the anchors so that the pooled kernel is doubly stochastic on the cells of `links`."""
        weights = weights.reshape(len(links), -1)
        column_sums = [view_weights @ view.column_sums for view, view_weights in zip(links, weights, strict=True)]
        return cls(weights.astype(np.float32), compute_inverse_sqrt(np.concatenate(column_sums)))

    def transform(self, links: Sequence[AnchorLinks]) -> LowRankKernel:
        """Return the pooled kernel of any cells that are linked to the same anchors."""
        offsets = np.cumsum([0] + [view.n_anchors for view in links]).tolist()
        indices = np.hstack([view.indices + offset for view, offset in zip(links, offsets, strict=False)])
        values = np.empty(indices.shape, np.float32)

        def fill_block(rows: slice) -> None:
            memberships = [
                np.einsum("l,lij->ij", view_weights, view.select_rows(rows).compute_memberships())
                for view, view_weights in zip(links, self.weights, strict=True)
            ]
            values[rows] = np.hstack(memberships) * self.anchor_scales[indices[rows]]

        map_threads(fill_block, generate_slices(len(values), _ROWS_PER_TASK))
        return LowRankKernel(indices, values, offsets[-1])


def pool_kernels(links: Sequence[AnchorLinks], weights: np.ndarray) -> LowRankKernel:
    """Return the doubly stochastic pooled kernel of `links`, for `weights` of shape (n_kernels,)."""
    return KernelPooling.fit(links, weights).transform(links)
