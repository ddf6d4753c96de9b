"""From a solve to labels: microclusters for the tree, or k-means as in the paper."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._kernels.pooling import pool_kernels
from .._numerics.arrays import normalize_rows
from .._numerics.kmeans import fit_kmeans
from .._numerics.labels import relabel_consecutively
from .._preprocessing.views import MAIN_VIEW, View
from .._solver.problem import SolverResult
from .._tree.builder import TreeBuilder
from .._tree.geometry import Geometry
from .._tree.microclusters import cut_microclusters
from .._tree.refinement import MAX_REFINEMENT_ITER, refine_labels
from .._tree.score import JOINT_STRENGTH_OFFSET, STRENGTH_OFFSET
from .._tree.search import split_clusters_recursively
from .assignment import extend_labels
from .kernel_model import KernelModel
from .settings import FAST_SETTINGS, Settings

_MAX_KMEANS_INIT = 100


@dataclass(frozen=True)
class Microclusters:
    """The geometry and the microcluster `labels` (n_cells,) of all cells, with the solve that they came from."""

    geometry: Geometry
    labels: np.ndarray
    kernel_model: KernelModel
    solution: SolverResult
    is_joint: bool

    def select_rows(self, rows: np.ndarray) -> tuple[Geometry, np.ndarray]:
        """Return the geometry and the labels of `rows`, with the kernel rescaled to the same affinity per cell."""
        if len(rows) == len(self.labels):
            return self.geometry, self.labels
        kernel = self.geometry.kernel.select_rows(rows)
        kernel = replace(kernel, values=kernel.values * np.float32(np.sqrt(len(self.labels) / len(rows))))
        return Geometry(self.geometry.coordinates[rows], kernel), relabel_consecutively(self.labels[rows])

    def to_builder(self, rows: np.ndarray | None = None) -> TreeBuilder:
        """Return a tree builder for `rows`, or for all cells."""
        geometry, labels = (self.geometry, self.labels) if rows is None else self.select_rows(rows)
        return TreeBuilder.from_microclusters(
            geometry, labels, JOINT_STRENGTH_OFFSET if self.is_joint else STRENGTH_OFFSET
        )


def fit_microclusters(
    views: Sequence[View], settings: Settings, max_clusters: int, rng: np.random.Generator
) -> Microclusters:
    """Solve once, at a rank that serves every K up to `max_clusters`, and divide the cells into microclusters."""
    kernel_model = KernelModel.fit(views, settings, max_clusters, rng)
    solution = kernel_model.solve(kernel_model.shared_rank, rng)
    fit_rows = kernel_model.fit_rows
    geometry = Geometry(views[MAIN_VIEW].scale_coordinates(), pool_kernels(kernel_model.links, solution.weights))
    nearest_anchors = kernel_model.links[MAIN_VIEW].indices[fit_rows, 0]
    labels = cut_microclusters(solution.final.to_factor(), nearest_anchors, max_clusters, rng)
    is_sampled = len(fit_rows) < len(geometry)
    fit_geometry = geometry.select_rows(fit_rows) if is_sampled else geometry
    labels = refine_labels(fit_geometry, labels, max_iter=MAX_REFINEMENT_ITER, min_clusters=max_clusters)
    if is_sampled:
        # A type that is rare in the sample shares a microcluster with others, and would connect them.
        labels = split_clusters_recursively(geometry.coordinates, extend_labels(geometry, fit_rows, labels))
        labels = refine_labels(geometry, labels, min_clusters=max_clusters)
    return Microclusters(geometry, labels, kernel_model, solution, views[MAIN_VIEW].is_joint)


def fit_fast_microclusters(views: Sequence[View], rng: np.random.Generator) -> Microclusters:
    """Fit microclusters with FAST_SETTINGS, to evaluate labels that come from another method."""
    return fit_microclusters(views, Settings(**FAST_SETTINGS), 1, rng)


def compute_kmeans_points(solution: SolverResult, n_clusters: int) -> np.ndarray:
    """Return the normalized rows of the leading eigenvectors. Shape (n_fit_cells, <= n_clusters)."""
    # Step 3 mixes the eigenvectors within its rank, so a smaller K uses those of step 2.
    spectrum = solution.final if n_clusters == solution.parameters.rank else solution.target
    return normalize_rows(spectrum.vectors[:, :n_clusters], min_relative_norm=1e-3)


def round_by_kmeans(solution: SolverResult, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return the best k-means labels of `compute_kmeans_points` from many starts. Shape (n_fit_cells,)."""
    points = compute_kmeans_points(solution, n_clusters)
    n_init = int(np.clip(_MAX_KMEANS_INIT * 3000 // len(points), 4, _MAX_KMEANS_INIT))
    return fit_kmeans(points, n_clusters, n_init, rng)
