"""Agglomerative clustering by the nearest-neighbor chain algorithm. Unlike SciPy's, it releases the GIL."""

import numpy as np

from .jit import jit_compile

LINKAGES = ("average", "complete", "single", "ward", "weighted")
_AVERAGE, _COMPLETE, _SINGLE, _WARD, _WEIGHTED = range(len(LINKAGES))


def compute_linkage(distances: np.ndarray, method: str = "average") -> np.ndarray:
    """Return SciPy's linkage matrix, of shape (n - 1, 4), for `distances` of shape (n, n).

    `distances` is overwritten if it is C-contiguous float64.
    """
    distances = np.ascontiguousarray(distances, np.float64)
    if method == "ward":
        np.square(distances, out=distances)
    merges = _run_neighbor_chain(distances, LINKAGES.index(method))
    if method == "ward":
        merges[:, 2] = np.sqrt(merges[:, 2])
    return _assign_node_ids(merges[np.argsort(merges[:, 2], kind="stable")])


def cut_linkage(linkage: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the labels of the leaves without the last `n_clusters - 1` merges. Only columns 0 and 1 are read.

    Unlike SciPy's `fcluster`, this gives exactly `n_clusters` clusters when heights are tied.
    """
    n_leaves = len(linkage) + 1
    return _label_leaves(np.ascontiguousarray(linkage[: max(n_leaves - n_clusters, 0), :2], np.intp), n_leaves)


@jit_compile
def _label_leaves(children: np.ndarray, n_leaves: int) -> np.ndarray:
    """Assign a label to each node without a parent, and propagate it to the leaves."""
    labels = np.zeros(n_leaves + len(children), np.intp)
    for step in range(len(children)):
        labels[children[step, 0]] = -1
        labels[children[step, 1]] = -1
    n_clusters = 0
    for node in range(len(labels)):
        if labels[node] == 0:
            labels[node] = n_clusters
            n_clusters += 1
    for step in range(len(children) - 1, -1, -1):
        labels[children[step, 0]] = labels[n_leaves + step]
        labels[children[step, 1]] = labels[n_leaves + step]
    return labels[:n_leaves]


@jit_compile
def _run_neighbor_chain(distances: np.ndarray, method: int) -> np.ndarray:
    """Return the unsorted merges. Each row has one leaf of either cluster, the height and the merged size."""
    n_leaves = len(distances)
    merges = np.empty((n_leaves - 1, 4))
    sizes = np.ones(n_leaves)
    penalties = np.zeros(n_leaves)  # Infinite for the rows that were merged into another.
    active_rows = np.arange(n_leaves)
    chain = np.empty(n_leaves, np.int64)
    chain_length = 0
    for i in range(n_leaves):
        distances[i, i] = np.inf
    for step in range(n_leaves - 1):
        if chain_length == 0:
            chain[0] = active_rows[0]
            chain_length = 1
        while True:
            last = chain[chain_length - 1]
            neighbor = _find_row_minimum(distances[last], penalties)
            if chain_length > 1 and distances[last, chain[chain_length - 2]] <= distances[last, neighbor]:
                break
            chain[chain_length] = neighbor
            chain_length += 1
        chain_length -= 2

        target = min(last, chain[chain_length])
        source = max(last, chain[chain_length])
        height = distances[target, source]
        _update_distances(distances[target], distances[source], sizes, sizes[target], sizes[source], height, method)
        sizes[target] += sizes[source]
        penalties[source] = np.inf
        distances[target, target] = np.inf
        n_active = 0
        for index in range(n_leaves - step):
            row = active_rows[index]
            distances[row, target] = distances[target, row]
            active_rows[n_active] = row
            n_active += row != source
        merges[step, 0] = target
        merges[step, 1] = source
        merges[step, 2] = height
        merges[step, 3] = sizes[target]
    return merges


@jit_compile
def _find_row_minimum(row: np.ndarray, penalties: np.ndarray) -> int:
    """Return the index of the first minimum among the entries with zero penalty."""
    # An integer minimum vectorizes, and nonnegative floats have the same order as their bit patterns.
    min_bits = np.int64(2**63 - 1)
    for j in range(len(row)):
        min_bits = min(min_bits, np.float64(abs(row[j]) + penalties[j]).view(np.int64))
    min_value = np.int64(min_bits).view(np.float64)
    for j in range(len(row)):
        if abs(row[j]) == min_value and penalties[j] == 0:
            break
    return j


@jit_compile
def _update_distances(
    target_row: np.ndarray,
    source_row: np.ndarray,
    sizes: np.ndarray,
    target_size: float,
    source_size: float,
    height: float,
    method: int,
) -> None:
    """Overwrite `target_row` with the distances of the merged cluster, by the Lance-Williams formula."""
    if method == _WARD:
        for j in range(len(target_row)):
            total = (
                (target_size + sizes[j]) * target_row[j] + (source_size + sizes[j]) * source_row[j] - sizes[j] * height
            )
            target_row[j] = total / (target_size + source_size + sizes[j])
    elif method == _COMPLETE:
        for j in range(len(target_row)):
            target_row[j] = max(target_row[j], source_row[j])
    elif method == _SINGLE:
        for j in range(len(target_row)):
            target_row[j] = min(target_row[j], source_row[j])
    else:
        weight = 0.5 if method == _WEIGHTED else target_size / (target_size + source_size)
        for j in range(len(target_row)):
            # If rounding put the mean below both distances, a merge would be sorted before its children.
            mean = weight * target_row[j] + (1 - weight) * source_row[j]
            target_row[j] = max(mean, min(target_row[j], source_row[j]))


@jit_compile
def _assign_node_ids(merges: np.ndarray) -> np.ndarray:
    """Replace the leaves in sorted `merges` by the node ids of their clusters, in place."""
    n_leaves = len(merges) + 1
    parents = np.arange(2 * n_leaves - 1)
    sizes = np.ones(2 * n_leaves - 1)
    for step in range(n_leaves - 1):
        parent = n_leaves + step
        sizes[parent] = 0
        for side in range(2):
            node = int(merges[step, side])
            while parents[node] != node:
                parents[node] = parents[parents[node]]
                node = parents[node]
            merges[step, side] = node
            parents[node] = parent
            sizes[parent] += sizes[node]
        merges[step, 3] = sizes[parent]
    return merges
