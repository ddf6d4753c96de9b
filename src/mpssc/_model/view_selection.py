"""The stage before `fit`: from the user's matrices to one weighted space, and the views of it that get kernels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._numerics.chunked import ChunkedMatrix
from .._numerics.duplicates import find_duplicate_rows
from .._preprocessing.data import PreprocessedData
from .._preprocessing.outliers import clip_outliers
from .._preprocessing.projection import (
    N_COMPONENTS,
    LinearProjection,
    compute_isometric_coordinates,
    compute_principal_coordinates,
    scale_to_float32,
)
from .._preprocessing.row_metrics import apply_row_metric
from .._preprocessing.views import MAIN_VIEW, View, create_views
from .settings import Settings
from .view_weights import learn_view_weights


class WeightedCoordinates(NamedTuple):
    """The weighted principal coordinates (n_cells, n_axes) of each matrix, and `ViewWeights.table`."""

    by_view: dict[str, np.ndarray]
    table: pd.DataFrame

    @property
    def used_views(self) -> list[str]:
        """The names of the matrices that have a weight."""
        return list(self.table.index[self.table["weight"] > 0])

    def join_views(self) -> np.ndarray:
        """Return the coordinates of the only used matrix, or else the leading principal coordinates of all."""
        if len(self.used_views) == 1:
            return self.by_view[self.used_views[0]]
        matrix = ChunkedMatrix(np.hstack([self.by_view[name] for name in self.used_views]))
        return clip_outliers(LinearProjection.fit(matrix).truncate(N_COMPONENTS).transform(matrix))


def preprocess_matrices(
    matrices: Mapping[str, ChunkedMatrix], settings: Settings, fixed_weights: Mapping[str, float] | None = None
) -> PreprocessedData:
    """Return the views of `matrices` under each metric, and their duplicate rows. The last metric is the main one."""
    first_duplicates = find_duplicate_rows(list(matrices.values()))
    views = []
    for metric in settings.metric:
        if len(matrices) == 1 and _preserves_distances(settings, metric):
            ((name, matrix),) = matrices.items()
            coordinates = scale_to_float32(compute_isometric_coordinates(apply_row_metric(matrix, metric).to_memory()))
            views += create_views(coordinates, (), metric, name)
            table = None
        else:
            weighted = weigh_matrices(matrices, metric, fixed_weights, first_duplicates, weigh_axes=settings.weigh_axes)
            names = weighted.used_views
            metric_views = create_views(weighted.join_views(), settings.view_sizes, metric, " + ".join(names))
            views += [replace(view, is_joint=len(names) > 1) for view in metric_views]
            table = weighted.table
    return PreprocessedData(views, first_duplicates, table)


def weigh_matrices(
    matrices: Mapping[str, ChunkedMatrix],
    metric: str,
    fixed_weights: Mapping[str, float] | None,
    first_duplicates: np.ndarray | None = None,
    *,
    weigh_axes: bool = True,
) -> WeightedCoordinates:
    """Apply `learn_view_weights` to the principal coordinates. Copies of a cell would predict it, so one is used."""
    if first_duplicates is None:
        first_duplicates = find_duplicate_rows(list(matrices.values()))
    distinct_rows = np.flatnonzero(first_duplicates == np.arange(len(first_duplicates)))
    by_view = {
        name: compute_principal_coordinates(apply_row_metric(matrix, metric)) for name, matrix in matrices.items()
    }
    scales, table = learn_view_weights(by_view, distinct_rows, fixed_weights, weigh_axes=weigh_axes)
    for name, coordinates in by_view.items():
        coordinates *= scales[name]
    return WeightedCoordinates(by_view, table)


def get_tree_views(views: list[View], settings: Settings) -> list[View]:
    """Return the views in which gaps are measured. Those of k-means rounding may have too many columns for that."""
    if settings.rounding == "tree":
        return views
    return create_views(compute_principal_coordinates(ChunkedMatrix(views[MAIN_VIEW].coordinates)))


def _preserves_distances(settings: Settings, metric: str) -> bool:
    """Test for the paper's configuration, which needs no principal components."""
    needs_components = settings.view_sizes or metric in ("auto", "angular") or settings.rounding == "tree"
    return settings.kernels == "dense" and not (needs_components or settings.weigh_axes)


def combine_views(
    matrices: Mapping[str, ChunkedMatrix], metric: str, fixed_weights: Mapping[str, float] | None
) -> tuple[ChunkedMatrix, str, pd.DataFrame | None]:
    """Return one matrix, its metric and the views' weights. A single view is not weighted, as in R."""
    if len(matrices) == 1:
        return next(iter(matrices.values())), metric, None
    weighted = weigh_matrices(matrices, metric, fixed_weights)
    return ChunkedMatrix(weighted.join_views()), "euclidean", weighted.table
