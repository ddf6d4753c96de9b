"""The two uses of the tree of `tl.cluster`: the default range of K, and a check before the answer "one cluster".

`coordinates` has shape (n_cells, n_components).
"""

import numpy as np

from .._model.rounding import fit_fast_microclusters
from .._preprocessing.views import create_views
from .._tree.builder import Clustering
from .._tree.gap_test import DISTINCT, GapTest
from .._tree.split_tests import compute_split_statistics

_MIN_UPPER_K = 10
_MAX_UPPER_K = 40
_UPPER_K_RATIO = 1.25


def choose_k_range(coordinates: np.ndarray, max_k: int, rng: np.random.Generator) -> list[int]:
    """Return the Ks from 2 to 10, or to beyond the tree's number of clusters, but to at most `max_k`."""
    n_tree_clusters = _find_tree_clusters(coordinates, rng).labels.max() + 1
    upper_k = int(_UPPER_K_RATIO * n_tree_clusters) + 1
    return list(range(2, min(max(upper_k, _MIN_UPPER_K), _MAX_UPPER_K, max_k) + 1)) or [1]


def has_distinct_split(coordinates: np.ndarray, rng: np.random.Generator) -> bool:
    """Test whether a valley in density separates any of the tree's clusters."""
    labels, _, builder = _find_tree_clusters(coordinates, rng)
    n_splits = int(labels.max())
    if n_splits == 0:
        return False
    tree, merges, _ = builder.build_hierarchy(labels, labels)
    splits = compute_split_statistics(GapTest(builder.geometry.coordinates), tree, merges[-n_splits:])
    return bool((splits["verdict"] == DISTINCT).any())


def _find_tree_clusters(coordinates: np.ndarray, rng: np.random.Generator) -> Clustering:
    return fit_fast_microclusters(create_views(coordinates), rng).to_builder().find_clusters()
