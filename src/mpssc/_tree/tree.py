"""The binary tree over clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics.labels import compute_contingency, group_indices_by_label, relabel_consecutively
from .._numerics.linkage import cut_linkage


@dataclass(frozen=True)
class Tree:
    """Each cell's leaf, of shape (n_cells,), and the `children` of each merge, of shape (n_leaves - 1, 2).

    The leaves are nodes 0 to n_leaves - 1, and merge i creates node n_leaves + i. Without the last K - 1 merges, there
    are K clusters.
    """

    leaves: np.ndarray
    children: np.ndarray

    @property
    def n_leaves(self) -> int:
        """The number of leaves, which is the largest K."""
        return len(self.children) + 1

    @cached_property
    def leaf_mask(self) -> np.ndarray:
        """Whether each leaf descends from each node. Shape (n_nodes, n_leaves)."""
        mask = np.eye(2 * self.n_leaves - 1, self.n_leaves, dtype=bool)
        for node, (first, second) in enumerate(self.children, self.n_leaves):
            mask[node] = mask[first] | mask[second]
        return mask

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of cells under each node. Shape (n_nodes,)."""
        return self.leaf_mask @ np.bincount(self.leaves, minlength=self.n_leaves)

    @cached_property
    def _cells_by_leaf(self) -> list[np.ndarray]:
        return group_indices_by_label(self.leaves)

    def label_leaves(self, n_clusters: int) -> np.ndarray:
        """Return the leaves' labels at K = min(n_clusters, n_leaves). Shape (n_leaves,)."""
        return cut_linkage(self.children, n_clusters)

    def label_cells(self, n_clusters: int) -> np.ndarray:
        """Return the cells' labels at K = min(n_clusters, n_leaves). Shape (n_cells,)."""
        return self.label_leaves(n_clusters)[self.leaves]

    def cut_nonempty(self, n_clusters: int) -> np.ndarray:
        """Return `label_cells` for at most `n_clusters`, not counting splits that have no cells on one side."""
        effective_cuts = np.r_[1, 2 + np.flatnonzero(self.sizes[self.children[::-1]].all(axis=1))]
        return relabel_consecutively(self.label_cells(effective_cuts[min(n_clusters, len(effective_cuts)) - 1]))

    def get_cells(self, leaf_mask: np.ndarray) -> np.ndarray:
        """Return the indices of the cells in the leaves that `leaf_mask`, of shape (n_leaves,), selects."""
        return np.concatenate([self._cells_by_leaf[leaf] for leaf in np.flatnonzero(leaf_mask)])

    def get_split_node(self, n_clusters: int) -> int:
        """Return the node whose split increases the number of clusters to `n_clusters`."""
        return 2 * self.n_leaves - n_clusters

    def list_subbranches(self, node: int, last_split_node: int) -> list[int]:
        """Return the nodes under `node`, in order of splitting, without splitting any node below `last_split_node`.

        The first child of `node` is omitted, since it defines the same bipartition as the second.
        """
        descendants = [
            candidate
            for candidate in range(node - 1, last_split_node - 1, -1)
            if self.leaf_mask[node, self.leaf_mask[candidate].argmax()]
        ]
        return self.children[np.array([node, *descendants]) - self.n_leaves].ravel().tolist()[1:]

    def select_rows(self, rows: np.ndarray) -> Tree:
        """Return the same tree with only the cells in `rows`."""
        return Tree(self.leaves[rows], self.children)

    def count_by_label(self, labels: np.ndarray) -> np.ndarray:
        """Count the cells under each node by `labels`. Shape (n_nodes, n_labels)."""
        counts = compute_contingency(self.leaves, labels)
        return self.leaf_mask[:, : len(counts)] @ counts.astype(np.float64)

    def order_leaves(self) -> np.ndarray:
        """Return the leaves in drawing order: no branches cross, and the larger child is first."""
        order = [len(self.sizes) - 1]
        for node in range(len(self.sizes) - 1, self.n_leaves - 1, -1):
            index = order.index(node)
            order[index : index + 1] = sorted(self.children[node - self.n_leaves], key=lambda child: -self.sizes[child])
        return np.array(order)
