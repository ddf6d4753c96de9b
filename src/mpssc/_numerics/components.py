"""Connected components by union-find. SciPy's version holds the GIL and is slow to convert a small graph."""

import numpy as np

from .jit import jit_compile


@jit_compile
def find_connected_components(edges: np.ndarray, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the components of an undirected graph whose `edges` have shape (n_edges, 2).

    Returns
    -------
    roots : ndarray of shape (n_nodes,)
        The smallest node index in each node's component.
    is_forest_edge : ndarray of shape (n_edges,)
        True for the edges that joined two components. If `edges` is sorted by weight, these are Kruskal's minimum
        spanning forest.

    """
    roots = np.empty(n_nodes, np.intp)
    is_forest_edge = np.empty(len(edges), np.bool_)
    for node in range(n_nodes):
        roots[node] = node
    for edge in range(len(edges)):
        first = edges[edge, 0]
        second = edges[edge, 1]
        while roots[first] != first or roots[second] != second:
            # Path halving.
            roots[first] = roots[roots[first]]
            roots[second] = roots[roots[second]]
            first = roots[first]
            second = roots[second]
        roots[max(first, second)] = min(first, second)
        is_forest_edge[edge] = first != second
    # A parent has a smaller index than its child, so one ascending pass compresses every path.
    for node in range(n_nodes):
        roots[node] = roots[roots[node]]
    return roots, is_forest_edge
