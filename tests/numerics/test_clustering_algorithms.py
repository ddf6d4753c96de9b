"""Linkage, PAM, k-means and connected components, against other implementations."""

import kmedoids
import numpy as np
import pytest
from helpers import is_same_partition
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from simulate import draw_normal
from sklearn.cluster import KMeans

from mpssc._numerics.components import find_connected_components
from mpssc._numerics.kmeans import fit_kmeans
from mpssc._numerics.linkage import LINKAGES, compute_linkage, cut_linkage
from mpssc._numerics.pam import fit_pam


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", LINKAGES)
def test_linkage_matches_scipy(method, seed):
    points = draw_normal(seed, 80, 4)
    actual = compute_linkage(cdist(points, points), method)
    expected = hierarchy.linkage(points, method)
    np.testing.assert_allclose(hierarchy.cophenet(actual), hierarchy.cophenet(expected))
    np.testing.assert_array_equal(actual[:, 3], expected[:, 3])
    assert is_same_partition(cut_linkage(actual, 6), hierarchy.fcluster(expected, 6, "maxclust"))


def test_cut_linkage_tied_heights():
    tree = compute_linkage(1 - np.kron(np.eye(5), np.ones((4, 4))))
    assert [cut_linkage(tree, n_clusters).max() + 1 for n_clusters in range(1, 21)] == list(range(1, 21))


@pytest.mark.parametrize("seed", range(3))
def test_pam_matches_kmedoids(seed):
    points = draw_normal(seed, 120, 5)
    distances = cdist(points, points)
    candidate_n_clusters = np.array([2, 3, 5, 8])
    for n_clusters, labels in zip(candidate_n_clusters, fit_pam(distances, candidate_n_clusters), strict=True):
        assert is_same_partition(labels, kmedoids.pam(distances, int(n_clusters), init="build").labels)


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_inertia_not_above_sklearn(seed):
    points = draw_normal(seed, 150, 6)
    labels = fit_kmeans(points, 7, 30, np.random.default_rng(seed))
    inertia = sum(np.var(points[labels == label], axis=0).sum() * np.sum(labels == label) for label in range(7))
    assert inertia <= KMeans(7, n_init=30, random_state=seed).fit(points).inertia_ * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_connected_components_match_scipy(seed):
    rng = np.random.default_rng(seed)
    edges = np.unique(np.sort(rng.integers(200, size=(rng.integers(50, 600), 2))), axis=0)
    edges = rng.permutation(edges)
    weights = np.arange(len(edges)) + 1.0
    graph = sparse.csr_array((weights, edges.T), (200, 200))
    roots, is_forest_edge = find_connected_components(edges, 200)
    np.testing.assert_array_equal(np.unique(roots, return_inverse=True)[1], csgraph.connected_components(graph)[1])
    assert weights[is_forest_edge].sum() == csgraph.minimum_spanning_tree(graph).sum()
