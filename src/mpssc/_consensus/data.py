"""The cells in the forms that the base methods take."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .._numerics.arrays import Block, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.distances import compute_squared_distances, extract_submatrix
from .._preprocessing.projection import (
    MAX_UNREDUCED_FEATURES,
    compute_isometric_coordinates,
    compute_principal_coordinates,
)
from .._preprocessing.row_metrics import ROW_METRICS

type InputKind = Literal["points", "distances", "features"]

MAX_PAIRWISE_CELLS = 4000


@dataclass(frozen=True)
class ResampleData:
    """The cells at `rows` of a data set. Resamples share only values that belong to single cells or to pairs."""

    all_points: np.ndarray
    metric: str
    all_features: Block | None = None
    all_distances: np.ndarray | None = None
    rows: np.ndarray | None = None

    @classmethod
    def from_matrix(cls, matrix: ChunkedMatrix, metric: str, input_kind: InputKind) -> ResampleData:
        """Load `matrix`, to which `apply_row_metric` has been applied, for a method that takes `input_kind`."""
        is_small = len(matrix) <= MAX_PAIRWISE_CELLS
        is_exact = is_small or matrix.shape[1] <= MAX_UNREDUCED_FEATURES
        features = matrix.to_memory() if is_exact or input_kind == "features" else None
        points = compute_isometric_coordinates(features) if is_exact else compute_principal_coordinates(matrix)
        distances = _compute_distances(points, metric) if is_small and input_kind == "distances" else None
        return cls(points, metric, features if input_kind == "features" else None, distances)

    def select_rows(self, rows: np.ndarray) -> ResampleData:
        """Return the cells at `rows` of the whole data set."""
        return replace(self, rows=rows)

    def get_points(self) -> np.ndarray:
        """Return points whose Euclidean distances are monotonic in the metric. Shape (n_rows, n_dims)."""
        return self.all_points[self.rows]

    def get_features(self) -> np.ndarray:
        """Return the dense input values. Shape (n_rows, n_features)."""
        assert self.all_features is not None
        return to_dense(self.all_features[self.rows])

    def get_distances(self) -> np.ndarray:
        """Return the distances in a new array, which the caller may overwrite. Shape (n_rows, n_rows)."""
        if self.all_distances is None:
            return _compute_distances(self.get_points(), self.metric)
        return extract_submatrix(self.all_distances, self.rows)


def _compute_distances(points: np.ndarray, metric: str) -> np.ndarray:
    squared_distances = compute_squared_distances(points)
    return squared_distances / 2 if metric in ROW_METRICS else np.sqrt(squared_distances)
