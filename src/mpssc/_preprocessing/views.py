"""Views: scaled leading columns of some coordinates, with the metric that their kernels use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import generate_slices, normalize_rows
from .._numerics.parallel import map_threads

MAIN_VIEW = -1  # The index, in any list of views or of their anchors, of the view that the tree is built on.
DEFAULT_VIEW_SIZES = (20,)
# With at most this many dimensions, an angular metric would merge groups that lie along one line.
MAX_LOW_DIMENSIONS = 10
_ANGULAR_OFFSET = 0.25  # Relative to the total standard deviation.
_SCALING_EXPONENT = 0.25  # An angular view divides each axis by its standard deviation to this power.
_MAX_SAMPLE_CELLS = 5000


@dataclass(frozen=True)
class View:
    """The first `len(scales)` columns of `coordinates` (n_cells, n_components), multiplied by `scales`.

    `is_joint` is True if the coordinates combine several matrices.
    The "angular" metric compares directions from a point that is offset from the
    data's center along an extra axis. Directions discount depth and noise, and the offset separates cells that differ
    only in radius.
    """

    representation: str
    metric: str
    coordinates: np.ndarray
    scales: np.ndarray
    is_joint: bool = False

    def __len__(self) -> int:
        return len(self.coordinates)

    @property
    def n_dims(self) -> int:
        """The number of columns that the view uses."""
        return len(self.scales)

    def scale_coordinates(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return the scaled columns. Shape (n_rows, n_dims)."""
        return self.coordinates[rows, : self.n_dims] * self.scales

    def compute_points(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return points whose Euclidean distance is the view's metric. Shape (n_rows, n_dims), plus 1 if angular."""
        scaled = self.scale_coordinates(rows)
        if self.metric != "angular":
            return scaled
        return normalize_rows(np.column_stack([scaled, np.full(len(scaled), _ANGULAR_OFFSET, np.float32)]))

    def compute_all_points(self) -> np.ndarray:
        """Return `compute_points()`, in parallel and without temporary arrays of the same size."""
        points = np.empty((len(self), self.compute_points(slice(1)).shape[1]), np.float32)
        map_threads(lambda rows: np.copyto(points[rows], self.compute_points(rows)), generate_slices(len(points), 4096))
        return points


def create_views(
    coordinates: np.ndarray,
    sizes: Sequence[int] = DEFAULT_VIEW_SIZES,
    metric: str = "auto",
    representation: str = "",
) -> list[View]:
    """Return one view for each of `sizes` below the number of columns, followed by the main view of all columns."""
    n_dims = coordinates.shape[1]
    if metric == "auto":
        metric = "angular" if n_dims > MAX_LOW_DIMENSIONS else "euclidean"
    scales = _compute_axis_scales(coordinates) if metric == "angular" else np.ones(n_dims, np.float32)
    view_sizes = [*sorted({size for size in sizes if size < n_dims}), n_dims]
    return [View(representation, metric, coordinates, scales[:size]) for size in view_sizes]


def _compute_axis_scales(coordinates: np.ndarray) -> np.ndarray:
    """Return scales that shrink the leading axes, whose lineage differences would mask the types within a lineage."""
    stds = coordinates[:: len(coordinates) // _MAX_SAMPLE_CELLS + 1].std(axis=0, dtype=np.float64)
    stds = np.maximum(stds, 1e-6 * (stds.max() or 1))
    scales = stds**-_SCALING_EXPONENT
    return (scales / np.linalg.norm(scales * stds)).astype(np.float32)


def subset_views(views: Sequence[View], rows: np.ndarray) -> list[View]:
    """Return the views of the cells in `rows`. Views that shared their coordinates still do."""
    arrays_by_id = {id(view.coordinates): view.coordinates for view in views}
    subsets_by_id = {array_id: coordinates[rows] for array_id, coordinates in arrays_by_id.items()}
    return [replace(view, coordinates=subsets_by_id[id(view.coordinates)]) for view in views]
