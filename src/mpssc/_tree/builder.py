"""From microclusters to the clusters of each level, and to one tree of which they are all cuts.

All label arrays have shape (n_cells,).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._numerics.labels import compute_contingency, get_parent_labels, group_indices_by_label, relabel_consecutively
from .gaussian_null import merge_unimodal_branches
from .geometry import Geometry
from .merging import AgglomerativeMerger, Merge
from .microclusters import MIN_CLUSTER_SIZE
from .moments import Moments
from .refinement import MAX_REFINEMENT_ITER, refine_labels
from .score import COARSE_PROMINENCE, DEFAULT_STRENGTH, FINE_STRENGTH, STRENGTH_OFFSET, SplitScorer
from .search import split_clusters_recursively
from .tree import Tree

# When clusters cut a microcluster, a fragment with less than this fraction of it is reassigned.
_MIN_FRAGMENT_FRACTION = 0.25


class Clustering(NamedTuple):
    """The labels of the default level, and the builder to continue with.

    `null_p_value` is that of the test against one Gaussian, or NaN if there was no split to test.
    """

    labels: np.ndarray
    null_p_value: float
    builder: TreeBuilder


class Hierarchy(NamedTuple):
    """A tree, its merges, and the number of clusters at the levels "coarse", "default" and "fine"."""

    tree: Tree
    merges: list[Merge]
    levels: dict[str, int]


@dataclass(frozen=True)
class TreeBuilder:
    """The cells, their microclusters, and the split scorer that is calibrated on those."""

    geometry: Geometry
    microclusters: np.ndarray
    scorer: SplitScorer

    @classmethod
    def from_microclusters(
        cls, geometry: Geometry, microclusters: np.ndarray, strength_offset: float = STRENGTH_OFFSET
    ) -> TreeBuilder:
        """Calibrate the scorer."""
        scorer = SplitScorer.fit(geometry.compute_moments(microclusters), geometry.kernel.n_anchors, strength_offset)
        return cls(geometry, microclusters, scorer)

    def find_clusters(self) -> Clustering:
        """Merge the microclusters, search the clusters for splits that they missed, and refine the labels."""
        builder = self
        labels, null_p_value = self._merge_to_threshold(self.microclusters, DEFAULT_STRENGTH)
        split_labels = split_clusters_recursively(self.geometry.coordinates, labels)
        if split_labels.max() > labels.max():
            # The microclusters straddle the new splits, so cut them there and recalibrate the scorer.
            split_labels = refine_labels(self.geometry, split_labels)
            builder = TreeBuilder.from_microclusters(
                self.geometry, self._cut_microclusters(split_labels), self.scorer.offset
            )
            merger = AgglomerativeMerger(self.geometry, split_labels, builder.scorer)
            merger.merge_groups(threshold=DEFAULT_STRENGTH)
            labels = merger.get_labels()
        return Clustering(refine_labels(self.geometry, labels, max_iter=MAX_REFINEMENT_ITER), null_p_value, builder)

    def find_fine_clusters(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels of the fine level, nested in `labels`."""
        fine_labels, _ = self._merge_to_threshold(self._cut_microclusters(labels), FINE_STRENGTH, labels)
        return refine_labels(self.geometry, fine_labels, coarse_labels=labels)

    def build_hierarchy(self, labels: np.ndarray, fine_labels: np.ndarray, min_leaves: int = 1) -> Hierarchy:
        """Merge leaves into `fine_labels`, those into `labels`, and those up to one root."""
        leaves = self._ensure_leaf_count(self._cut_microclusters(fine_labels), fine_labels, min_leaves)
        merger = AgglomerativeMerger(self.geometry, leaves, self.scorer, by_prominence=True)
        n_fine = merger.merge_groups(get_parent_labels(leaves, fine_labels))
        n_default = merger.merge_groups(get_parent_labels(leaves, labels))
        n_coarse = merger.merge_groups(threshold=COARSE_PROMINENCE)
        merger.merge_groups()
        return Hierarchy(merger.to_tree(), merger.merges, {"coarse": n_coarse, "default": n_default, "fine": n_fine})

    def _merge_to_threshold(
        self, labels: np.ndarray, threshold: float, coarse_labels: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """Merge within `coarse_labels` up to a strength of `threshold`, and then merge the unimodal branches."""
        merger = AgglomerativeMerger(self.geometry, labels, self.scorer)
        parent_labels = None if coarse_labels is None else get_parent_labels(labels, coarse_labels)
        n_clusters = merger.merge_groups(parent_labels, threshold=threshold)
        n_parents = merger.merge_groups(parent_labels)
        merger.merge_groups()
        return merge_unimodal_branches(self.geometry.coordinates, merger, n_clusters, n_parents)

    def _cut_microclusters(self, labels: np.ndarray) -> np.ndarray:
        """Intersect the microclusters with `labels`. Small fragments join other fragments of the same cluster."""
        counts = compute_contingency(self.microclusters, labels)
        n_clusters = counts.shape[1]
        is_retained = counts >= np.maximum(_MIN_FRAGMENT_FRACTION * counts.sum(axis=1, keepdims=True), MIN_CLUSTER_SIZE)
        # The largest fragment of each microcluster and of each cluster is retained at any size.
        is_retained |= (counts == counts.max(axis=1, keepdims=True)) | (counts == counts.max(axis=0))
        n_fragments = is_retained.sum()
        fragment_ids = np.where(is_retained.ravel(), is_retained.cumsum() - 1, n_fragments)
        fragments = fragment_ids[self.microclusters * n_clusters + labels]
        unassigned = np.flatnonzero(fragments == n_fragments)
        if len(unassigned):
            # The anchor votes alone are accurate enough for boundaries below the fine level.
            _, fragment_clusters = is_retained.nonzero()
            log_odds = np.where(np.arange(n_clusters)[:, None] == fragment_clusters, 0, -np.inf).astype(np.float32)
            anchor_votes = self.geometry.kernel.compute_anchor_votes(fragments)[:, :-1]
            fragments[unassigned] = self.geometry.kernel.select_rows(unassigned).predict_labels(
                anchor_votes, lambda rows: log_odds[labels[unassigned[rows]]]
            )
        return fragments

    def _ensure_leaf_count(self, leaves: np.ndarray, fine_labels: np.ndarray, min_leaves: int) -> np.ndarray:
        """Bisect each fine cluster that has one leaf, so that it can be split, and then leaves up to `min_leaves`."""
        single_leaf_clusters = [
            rows
            for rows in group_indices_by_label(fine_labels)
            if len(rows) >= 4 * MIN_CLUSTER_SIZE and np.ptp(leaves[rows]) == 0
        ]
        leaves = self._bisect_groups(leaves, single_leaf_clusters)
        previous_n_leaves = 0
        while previous_n_leaves < (n_leaves := leaves.max() + 1) < min_leaves:
            divisible = [
                rows for rows in group_indices_by_label(leaves) if np.ptp(self.geometry.coordinates[rows], axis=0).any()
            ]
            leaves = self._bisect_groups(leaves, sorted(divisible, key=len, reverse=True)[: min_leaves - n_leaves])
            previous_n_leaves = n_leaves
        return leaves

    def _bisect_groups(self, leaves: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
        """Return new leaves, with each group of row indices split at the mean of its first principal component."""
        leaves = leaves.copy()
        points = self.geometry.coordinates
        for new_leaf, rows in enumerate(groups, leaves.max() + 1):
            _, components = np.linalg.eigh(Moments.from_rows(points, rows).scatter)
            scores = (points[rows] - points[rows[0]]) @ components[:, -1].astype(np.float32)
            leaves[rows[scores > scores.mean()]] = new_leaf
        return relabel_consecutively(leaves)
