"""The whole method. Each stage reads the results of earlier ones, and none modifies its input.

    views → kernels → solve → microclusters → clusters → tree → gap tests

`candidate_n_clusters` has the Ks to select from, or is None for any K.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._kernels.pooling import KernelPooling
from .._numerics.arrays import sample_indices
from .._numerics.labels import relabel_by_size, relabel_consecutively
from .._numerics.parallel import submit_background_task
from .._preprocessing.data import PreprocessedData
from .._preprocessing.views import MAIN_VIEW, View, subset_views
from .._solver.problem import SolverResult
from .._tree.builder import Clustering, Hierarchy, TreeBuilder
from .._tree.gap_test import GapTest
from .._tree.geometry import Geometry
from .._tree.split_tests import compute_split_statistics
from .._tree.tree import Tree
from .assignment import extend_labels, predict_leaves
from .kernel_model import KernelModel
from .model_selection import KSelection, describe_verdicts, select_fixed_k, select_k_by_eigengap, select_k_by_tree
from .outputs import ModelOutputs, compute_outputs
from .rounding import fit_fast_microclusters, fit_microclusters, round_by_kmeans
from .settings import Settings
from .view_selection import get_tree_views

# With more cells, the tree is built on a sample of this size, which shows groups as rare as 1 cell in 20,000.
MAX_TREE_CELLS = 2**20
_MAX_EIGENGAP_CLUSTERS = 20


@dataclass(frozen=True)
class ClusterModel:
    """A fitted model. The labels at any K are a cut of `tree`, and `levels` has the K of the three levels."""

    solution: SolverResult
    tree: Tree
    splits: pd.DataFrame  # The statistics of each split, indexed by the K after it.
    levels: dict[str, int]
    selection: KSelection  # Its K exceeds `levels["default"]` if the tree has too few leaves.
    summary: pd.DataFrame | None  # The statistics by which the Ks were compared. None for one given K.
    null_p_value: float  # Of the test against one Gaussian.

    def label_levels(self) -> dict[str, np.ndarray]:
        """Return the labels (n_cells,) of each level, with 0 as the largest cluster."""
        return {level: relabel_by_size(self.tree.label_cells(k)) for level, k in self.levels.items()}


class FitResult(NamedTuple):
    """A model, and a function that returns its per-cell outputs, which may already be running in the background.

    The outputs are deferred so that a caller can skip them, or let the coordinates go out of scope first.
    """

    model: ClusterModel
    get_outputs: Callable[[], ModelOutputs]

    def collect_outputs(self) -> tuple[ClusterModel, ModelOutputs]:
        """Return the model and its outputs."""
        return self.model, self.get_outputs()


class _InitialState(NamedTuple):
    """The results of the stages before the tree is built."""

    kernel_model: KernelModel
    solution: SolverResult
    geometry: Geometry  # Of all cells. `builder` has only the distinct cells.
    builder: TreeBuilder
    selection: KSelection | None  # None if the tree selects K.
    eigengaps: pd.DataFrame | None
    clustering: Clustering | None  # Set by k-means rounding.


class _UntestedTree(NamedTuple):
    hierarchy: Hierarchy
    selection: KSelection
    null_p_value: float


def fit(
    data: PreprocessedData,
    settings: Settings,
    candidate_n_clusters: Sequence[int] | None,
    rng: np.random.Generator,
    *,
    with_graph: bool = False,
) -> FitResult:
    """Cluster the cells and test each split."""
    if len(data.distinct_rows) > MAX_TREE_CELLS and settings.rounding == "tree":
        return _fit_on_sample(data, settings, candidate_n_clusters, rng, with_graph=with_graph)
    state = _initialize_fit(data, settings, candidate_n_clusters, rng)
    gap_test = _start_gap_test(state)
    graph_view = data.views[MAIN_VIEW] if with_graph else None
    get_outputs: Callable[[], ModelOutputs] = partial(
        compute_outputs, state.kernel_model, state.solution, state.geometry.kernel, graph_view, with_factor=True
    )
    if with_graph:
        get_outputs = submit_background_task(get_outputs)
    model = _build_model(state, gap_test, candidate_n_clusters)
    return FitResult(replace(model, tree=_expand_duplicates(model.tree, data)), get_outputs)


def fit_untested_tree(
    data: PreprocessedData, settings: Settings, candidate_n_clusters: Sequence[int] | None, rng: np.random.Generator
) -> Tree:
    """Return the tree of `fit`, without the gap tests and the outputs."""
    state = _initialize_fit(data, settings, candidate_n_clusters, rng)
    return _expand_duplicates(_build_tree(state, candidate_n_clusters).hierarchy.tree, data)


def _fit_on_sample(
    data: PreprocessedData,
    settings: Settings,
    candidate_n_clusters: Sequence[int] | None,
    rng: np.random.Generator,
    *,
    with_graph: bool,
) -> FitResult:
    """Fit on MAX_TREE_CELLS distinct cells, and assign the others to the leaves."""
    rows = data.distinct_rows[sample_indices(len(data.distinct_rows), MAX_TREE_CELLS, rng)]
    sample = PreprocessedData(subset_views(data.views, rows), np.arange(len(rows)))
    state = _initialize_fit(sample, settings, candidate_n_clusters, rng)
    model = _build_model(state, _start_gap_test(state), candidate_n_clusters)
    pooling = KernelPooling.fit(state.kernel_model.links, state.solution.weights)
    kernel_model = state.kernel_model.extend_to_cells(data.views, rows)

    def build_geometry(block: slice) -> Geometry:
        kernel = pooling.transform([view_links.select_rows(block) for view_links in kernel_model.links])
        return Geometry(data.views[MAIN_VIEW].scale_coordinates(block), kernel)

    leaves = predict_leaves(state.geometry, model.tree, model.levels["default"], build_geometry, len(data))
    leaves[rows] = model.tree.leaves
    graph_view = data.views[MAIN_VIEW] if with_graph else None
    # At this size F would be half of the output, so it is omitted unless the graph needs it.
    get_outputs = partial(compute_outputs, kernel_model, model.solution, None, graph_view, with_factor=with_graph)
    return FitResult(replace(model, tree=Tree(leaves[data.first_duplicates], model.tree.children)), get_outputs)


def _expand_duplicates(tree: Tree, data: PreprocessedData) -> Tree:
    return Tree(tree.leaves[relabel_consecutively(data.first_duplicates)], tree.children)


def _start_gap_test(state: _InitialState) -> Callable[[], GapTest]:
    return submit_background_task(partial(GapTest, state.builder.geometry.coordinates))


def _build_model(
    state: _InitialState, get_gap_test: Callable[[], GapTest], candidate_n_clusters: Sequence[int] | None
) -> ClusterModel:
    """Build and test the tree of the distinct cells."""
    (tree, merges, levels), selection, null_p_value = _build_tree(state, candidate_n_clusters)
    splits = compute_split_statistics(get_gap_test(), tree, merges)
    selection = selection._replace(reason=selection.reason + describe_verdicts(splits.loc[: levels["default"]]))
    summary = state.eigengaps
    if summary is None and candidate_n_clusters is None:
        summary = splits
    elif summary is None and candidate_n_clusters is not None and len(candidate_n_clusters) > 1:
        summary = splits[splits.index.isin(candidate_n_clusters)]
    return ClusterModel(state.solution, tree, splits, levels, selection, summary, null_p_value)


def _build_tree(state: _InitialState, candidate_n_clusters: Sequence[int] | None) -> _UntestedTree:
    labels, null_p_value, builder = state.clustering or state.builder.find_clusters()
    selection = state.selection or select_k_by_tree(int(labels.max()) + 1, candidate_n_clusters)
    is_single_cluster = selection.n_clusters == 1 and not labels.any()
    fine_labels = labels if is_single_cluster else builder.find_fine_clusters(labels)
    hierarchy = builder.build_hierarchy(labels, fine_labels, selection.n_clusters)
    n_clusters = min(selection.n_clusters, hierarchy.tree.n_leaves)
    levels = {
        "coarse": min(hierarchy.levels["coarse"], n_clusters),
        "default": n_clusters,
        "fine": max(hierarchy.levels["fine"], n_clusters),
    }
    return _UntestedTree(hierarchy._replace(levels=levels), selection, null_p_value)


def _initialize_fit(
    data: PreprocessedData, settings: Settings, candidate_n_clusters: Sequence[int] | None, rng: np.random.Generator
) -> _InitialState:
    if candidate_n_clusters is None and settings.selection == "eigengap":
        candidate_n_clusters = range(1, min(_MAX_EIGENGAP_CLUSTERS, len(data.distinct_rows)) + 1)
    if settings.rounding == "kmeans":
        return _initialize_with_kmeans(data, settings, candidate_n_clusters, rng)
    microclusters = fit_microclusters(data.views, settings, max(candidate_n_clusters or [1]), rng)
    selection, eigengaps = _select_k_without_tree(data.views, settings, candidate_n_clusters, rng)
    builder = microclusters.to_builder(data.distinct_rows)
    return _InitialState(
        microclusters.kernel_model, microclusters.solution, microclusters.geometry, builder, selection, eigengaps, None
    )


def _initialize_with_kmeans(
    data: PreprocessedData, settings: Settings, candidate_n_clusters: Sequence[int] | None, rng: np.random.Generator
) -> _InitialState:
    # The paper's kernels are too wide to measure gaps, so the tree gets its own.
    microclusters = fit_fast_microclusters(get_tree_views(data.views, settings), rng)
    selection, eigengaps = _select_k_without_tree(data.views, settings, candidate_n_clusters, rng)
    builder = microclusters.to_builder(data.distinct_rows)
    null_p_value = np.nan
    if selection is None:
        tree_labels, null_p_value, builder = builder.find_clusters()
        selection = select_k_by_tree(int(tree_labels.max()) + 1, candidate_n_clusters)
    kernel_model = KernelModel.fit(data.views, settings, selection.n_clusters, rng)
    solution = kernel_model.solve(selection.n_clusters, rng)
    fit_labels = round_by_kmeans(solution, selection.n_clusters, rng)
    labels = extend_labels(microclusters.geometry, kernel_model.fit_rows, fit_labels)
    clustering = Clustering(relabel_consecutively(labels[data.distinct_rows]), null_p_value, builder)
    return _InitialState(kernel_model, solution, microclusters.geometry, builder, selection, eigengaps, clustering)


def _select_k_without_tree(
    views: Sequence[View], settings: Settings, candidate_n_clusters: Sequence[int] | None, rng: np.random.Generator
) -> tuple[KSelection | None, pd.DataFrame | None]:
    """Return the K that a single candidate or the eigengap rule determines, if any, and the table of eigengaps."""
    if candidate_n_clusters and len(candidate_n_clusters) == 1:
        return select_fixed_k(candidate_n_clusters[0]), None
    if candidate_n_clusters and settings.selection == "eigengap":
        max_clusters = max(candidate_n_clusters)
        solution = KernelModel.fit(views, settings, max_clusters, rng).solve(max_clusters, rng)
        return select_k_by_eigengap(solution.target.values, candidate_n_clusters)
    return None, None
