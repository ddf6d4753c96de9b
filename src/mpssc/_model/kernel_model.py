"""The kernels of a set of views, which can be solved at any rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from .._kernels.anchors import DEFAULT_N_ANCHORS, AnchorLinks, Anchors, link_views
from .._kernels.compact import CompactAnchorKernels, CompactDenseKernels, CompactKernels
from .._kernels.dense import DenseKernels
from .._kernels.reduced import ReducedKernels
from .._numerics.arrays import sample_indices
from .._numerics.parallel import map_threads
from .._preprocessing.views import View, subset_views
from .._solver.problem import SolverResult, solve_problem
from .._tree.microclusters import choose_microcluster_count
from .settings import MAX_ANCHORS, Settings

_MAX_FIT_CELLS = 20_000
_FIT_CELLS_PER_CLUSTER = 300
_ANCHORS_PER_CLUSTER = 10
_SHARED_RANK_FRACTION = 0.4  # At this fraction of the basis size, one P̂ contains the clusters of every K.


@dataclass(frozen=True)
class KernelModel:
    """Kernels on the cells in `fit_rows`, and each view's anchors with the links of all cells to them.

    Dense kernels have anchors too, because label refinement and the confidence need a local kernel. With anchor
    kernels, the model holds no reference to the coordinates.
    """

    settings: Settings
    view_descriptions: list[tuple[str, str, int]]  # Each view's representation, metric and number of dimensions.
    fit_rows: np.ndarray
    anchors: list[Anchors]
    links: list[AnchorLinks]
    kernels: DenseKernels | ReducedKernels
    shared_rank: int  # The rank of one solve that serves every K up to `max_clusters`.

    @classmethod
    def fit(cls, views: Sequence[View], settings: Settings, max_clusters: int, rng: np.random.Generator) -> KernelModel:
        """Build kernels that can resolve up to `max_clusters` clusters."""
        fit_rows = sample_indices(len(views[0]), max(_MAX_FIT_CELLS, _FIT_CELLS_PER_CLUSTER * max_clusters), rng)
        n_fit = len(fit_rows)
        fit_views = subset_views(views, fit_rows)
        n_anchors = settings.n_anchors or min(max(DEFAULT_N_ANCHORS, _ANCHORS_PER_CLUSTER * max_clusters), MAX_ANCHORS)
        view_rngs = rng.spawn(len(views))
        anchors = map_threads(
            lambda i: Anchors.fit(fit_views[i], n_anchors, settings.n_neighbors, settings.widths, view_rngs[i]),
            range(len(views)),
        )
        links = link_views(anchors, views)

        n_kernels = len(views) * len(settings.n_neighbors) * len(settings.widths)
        prior = np.full(n_kernels, 1 / n_kernels)
        default_basis_size = max(min(50, n_fit // 3), choose_microcluster_count(n_fit, max_clusters) * 3 // 4)
        basis_size = min(max(settings.basis_size or default_basis_size, max_clusters), n_fit)
        kernels: DenseKernels | ReducedKernels
        if settings.kernels == "dense":
            doubly_stochastic = settings.normalization == "doubly_stochastic"
            kernels = DenseKernels(
                fit_views, settings.n_neighbors, settings.widths, prior, doubly_stochastic=doubly_stochastic
            )
        else:
            fit_links = [view_links.select_rows(fit_rows) for view_links in links]
            kernels = ReducedKernels(fit_links, prior, basis_size, settings.tol, rng)
        shared_rank = max(max_clusters, int(_SHARED_RANK_FRACTION * basis_size))
        view_descriptions = [(view.representation, view.metric, view.n_dims) for view in views]
        return cls(settings, view_descriptions, fit_rows, anchors, links, kernels, shared_rank)

    def tabulate_kernels(self) -> pd.DataFrame:
        """Return one row per kernel."""
        combinations = product(self.view_descriptions, self.settings.n_neighbors, self.settings.widths)
        rows = [(*view, n_neighbors, width) for view, n_neighbors, width in combinations]
        return pd.DataFrame(rows, columns=["rep", "metric", "n_dims", "n_neighbors", "width"])

    def extend_to_cells(self, views: Sequence[View], current_rows: np.ndarray) -> KernelModel:
        """Return the model with links for all cells of `views`, among which the current cells are at `current_rows`."""
        return replace(self, fit_rows=current_rows[self.fit_rows], links=link_views(self.anchors, views))

    def solve(self, rank: int, rng: np.random.Generator) -> SolverResult:
        """Run steps 2 and 3 with tr P = min(rank, basis size)."""
        n_fit = len(self.fit_rows)
        max_rank = n_fit if self.kernels.basis is None else self.kernels.basis.shape[1]
        return solve_problem(self.kernels, self.settings.to_solver_parameters(n_fit, min(rank, max_rank)), rng)

    def to_compact(self) -> CompactKernels:
        """Return the form of the kernels that is stored."""
        if isinstance(self.kernels, DenseKernels):
            return CompactDenseKernels.from_kernels(self.kernels)
        return CompactAnchorKernels.from_links(self.links)
