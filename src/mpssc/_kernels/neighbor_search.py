"""Approximate neighbor search that uses the anchors to put nearby cells in the same window."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import leaves_list

from .._numerics.distances import compute_squared_distances
from .._numerics.linkage import compute_linkage
from .._numerics.nearest import find_nearest_neighbors
from .._numerics.neighbors import NeighborGraph, build_neighbor_graph
from .._numerics.parallel import map_threads
from .._preprocessing.views import MAIN_VIEW, create_views
from .anchors import DEFAULT_N_ANCHORS, AnchorLinks, Anchors, link_views

_MAX_EXACT_CELLS = 8192
_N_ORDERS = 3


def find_neighbors_by_anchors(
    points: np.ndarray, anchors: Sequence[Anchors], links: Sequence[AnchorLinks]
) -> NeighborGraph:
    """Find the neighbors of `points` (n_cells, n_dims) among cells with similar anchors in the last three views."""
    if len(points) <= _MAX_EXACT_CELLS:
        return build_neighbor_graph(points)
    anchor_ranks = map_threads(lambda view_anchors: _rank_anchors(view_anchors.centers), anchors[-_N_ORDERS:])

    def sort_cells(order_index: int) -> np.ndarray:
        # With fewer than three views, a view is reused with its next anchors, which gives different windows.
        link_index, view_offset = divmod(order_index, len(links))
        indices = links[MAIN_VIEW - view_offset].indices
        ranks = anchor_ranks[MAIN_VIEW - view_offset]
        primary_keys = ranks[indices[:, link_index % indices.shape[1]]]
        secondary_keys = ranks[indices[:, (link_index + 1) % indices.shape[1]]]
        return np.lexsort((secondary_keys, primary_keys))

    return build_neighbor_graph(points, map_threads(sort_cells, range(_N_ORDERS)[::-1]))


def _rank_anchors(centers: np.ndarray) -> np.ndarray:
    """Return each anchor's rank in the leaf order of a Ward tree on at most 1,000 of them. Shape (n_anchors,)."""
    sample = centers[:: -(-len(centers) // DEFAULT_N_ANCHORS)]
    ranks: np.ndarray = np.zeros(1)
    if len(sample) > 1:
        ranks = np.argsort(leaves_list(compute_linkage(np.sqrt(compute_squared_distances(sample)), "ward")))
    if len(sample) < len(centers):
        nearest_sampled, _ = find_nearest_neighbors(centers, sample, 2)
        ranks = np.lexsort(ranks[nearest_sampled].T[::-1]).argsort()
    return ranks.astype(np.int16)


def find_coordinate_neighbors(coordinates: np.ndarray, rng: np.random.Generator) -> NeighborGraph:
    """Find neighbors in the default views of `coordinates`, of shape (n_cells, n_components)."""
    views = create_views(coordinates)
    anchors = [Anchors.fit(view, DEFAULT_N_ANCHORS, [10], [1.0], rng) for view in views]
    return find_neighbors_by_anchors(views[MAIN_VIEW].compute_all_points(), anchors, link_views(anchors, views))
