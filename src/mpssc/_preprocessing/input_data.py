"""The data that an `InputSpec` refers to, and its transformation to coordinates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._numerics.chunked import ChunkedMatrix
from .._numerics.nearest import find_nearest_index
from .batches import correct_batches
from .projection import compute_principal_coordinates
from .row_metrics import apply_row_metric
from .view_spec import TRANSFORMS, ViewSpec

_MAX_DONOR_CELLS = 20_000


class ViewData(NamedTuple):
    """A lazy `matrix` of the cells that were measured in a view, and their mask `is_measured` (n_cells,)."""

    spec: ViewSpec
    matrix: ChunkedMatrix
    is_measured: np.ndarray


@dataclass(frozen=True)
class InputData:
    """The views, and the cells' batch codes (n_cells, n_batch_keys). Every cell is measured in some view."""

    views: list[ViewData]
    batches: pd.DataFrame | None

    def compute_coordinates(self) -> dict[str, ChunkedMatrix]:
        """Return the matrices to cluster by view name, after the transforms, the batch correction and imputation."""
        views = [view._replace(matrix=self._transform_view(view)) for view in self.views]
        if all(view.is_measured.all() for view in views):
            return {view.spec.name: view.matrix for view in views}
        return _impute_unmeasured_cells(views)

    def _transform_view(self, view: ViewData) -> ChunkedMatrix:
        matrix = TRANSFORMS[view.spec.transform].apply(view.matrix, view.spec.n_pcs)
        if view.spec.metric:
            matrix = apply_row_metric(matrix, view.spec.metric)
        if self.batches is None:
            return matrix
        corrected = correct_batches(compute_principal_coordinates(matrix), self.batches[view.is_measured])
        return matrix if corrected is None else ChunkedMatrix(corrected)


def _impute_unmeasured_cells(views: list[ViewData]) -> dict[str, ChunkedMatrix]:
    """Give a cell that a view lacks the coordinates of a donor: its nearest measured cell in another view.

    A mean of several donors would have less variance than measured cells do, and would form a cluster.
    """
    measured_points = []
    for view in views:
        coordinates = compute_principal_coordinates(view.matrix)
        points = np.zeros((len(view.is_measured), coordinates.shape[1]), np.float32)
        points[view.is_measured] = coordinates
        measured_points.append(points)

    matrices = {}
    for view, points in zip(views, measured_points, strict=True):
        donors = np.where(view.is_measured, np.arange(len(points)), -1)
        for other_view, other_points in zip(views, measured_points, strict=True):
            recipients = np.flatnonzero((donors < 0) & other_view.is_measured)
            candidates = np.flatnonzero(view.is_measured & other_view.is_measured)
            candidates = candidates[:: len(candidates) // _MAX_DONOR_CELLS + 1]
            if len(recipients) and len(candidates):
                donors[recipients] = candidates[find_nearest_index(other_points[recipients], other_points[candidates])]
        if (donors < 0).any():
            raise ValueError(
                f"`use_rep`: {np.count_nonzero(donors < 0):,} cells lack the view {view.spec.name!r}, and their views "
                "share no cell with it. Integrate the views first, or cluster them separately."
            )
        matrices[view.spec.name] = ChunkedMatrix(points[donors])
    return matrices
