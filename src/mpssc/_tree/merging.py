"""Agglomerative merging of groups of cells, in order of ascending split score."""

from typing import NamedTuple

import numpy as np

from .._numerics.labels import relabel_consecutively
from .geometry import Geometry
from .moments import Moments
from .score import SplitFeatures, SplitScorer, SplitScores
from .tree import Tree


class Merge(NamedTuple):
    """Two merged nodes, the scores of the split between them, and whether their affinity is positive."""

    first: int
    second: int
    strength: float
    gap: float
    is_connected: bool


class AgglomerativeMerger:
    """The state of an agglomeration. The initial groups are nodes 0, 1, ..., and each merge appends a node.

    Pairs are ordered by their strength, or by their prominence if `by_prominence` is True.
    """

    def __init__(
        self, geometry: Geometry, labels: np.ndarray, scorer: SplitScorer, *, by_prominence: bool = False
    ) -> None:
        self.merges: list[Merge] = []
        self.node_moments = geometry.compute_moments(labels)
        self._initial_labels = labels
        self._scorer = scorer
        self._by_prominence = by_prominence
        # The following have one row for each initial group. A merged group reuses the row of its first part.
        stacked = Moments.stack(self.node_moments)
        self._row_moments = stacked._replace(scatter=stacked.scatter.astype(np.float32))
        self._affinities = geometry.kernel.compute_cluster_affinities(labels)
        self._row_by_group = np.arange(len(self.node_moments))
        self._node_by_row = np.arange(len(self.node_moments))

    def merge_groups(self, parent_labels: np.ndarray | None = None, *, threshold: float = np.inf) -> int:
        """Merge until every score is at least `threshold`, and return the number of remaining groups.

        Only groups with the same entry in `parent_labels`, of shape (n_initial_groups,), are merged.
        """
        n_rows = len(self._row_by_group)
        active_rows = np.unique(self._row_by_group)
        parents = np.zeros(n_rows, np.intp) if parent_labels is None else parent_labels
        scores = np.full((len(SplitScores._fields), n_rows, n_rows), np.inf)
        strengths, gaps, prominences = scores
        priorities = prominences if self._by_prominence else strengths
        is_isolated = np.zeros(n_rows, bool)

        def find_candidates(row: int, stop_row: int) -> np.ndarray:
            siblings = active_rows[(parents[active_rows] == parents[row]) & (active_rows != row)]
            # Only isolated groups merge without contact. Otherwise the two ends of a curved group would be merged.
            is_connected = self._affinities[row, siblings] > 0
            is_isolated[row] = not is_connected.any()
            return siblings[(is_isolated[siblings] if is_isolated[row] else is_connected) & (siblings < stop_row)]

        self._update_scores(scores, {row: find_candidates(row, stop_row=row) for row in active_rows})
        while True:
            target_row, source_row = divmod(int(priorities.argmin()), n_rows)
            if not priorities[target_row, source_row] < threshold:
                return len(active_rows)
            self._merge_rows(target_row, source_row, strengths[target_row, source_row], gaps[target_row, source_row])
            active_rows = active_rows[active_rows != source_row]
            priorities[[target_row, source_row]] = np.inf
            priorities[:, [target_row, source_row]] = np.inf
            self._update_scores(scores, {target_row: find_candidates(target_row, stop_row=n_rows)})

    def get_labels(self) -> np.ndarray:
        """Return each cell's current group. Shape (n_cells,)."""
        return relabel_consecutively(self._row_by_group)[self._initial_labels]

    def to_tree(self) -> Tree:
        """Return the tree. All groups must have been merged."""
        children = np.array([(merge.first, merge.second) for merge in self.merges], np.intp).reshape(-1, 2)
        return Tree(self._initial_labels, children)

    def _update_scores(self, scores: np.ndarray, candidates: dict[int, np.ndarray]) -> None:
        """Write the scores of each row and its `candidates` to `scores`, of shape (3, n_rows, n_rows)."""
        first_rows = np.repeat(list(candidates), [len(others) for others in candidates.values()])
        second_rows = np.concatenate(list(candidates.values()))
        features = [
            self._scorer.compute_features(self._get_moments(row), self._get_moments(others))
            for row, others in candidates.items()
        ]
        values = self._scorer.score_splits(
            SplitFeatures(*np.hstack(features)), self._affinities[first_rows, second_rows]
        )
        scores[:, first_rows, second_rows] = values
        scores[:, second_rows, first_rows] = values

    def _get_moments(self, rows: int | np.ndarray) -> Moments:
        return Moments(self._row_moments.size[rows], self._row_moments.mean[rows], self._row_moments.scatter[rows])

    def _merge_rows(self, target_row: int, source_row: int, strength: float, gap: float) -> None:
        first, second = self._node_by_row[[target_row, source_row]].tolist()
        self.merges.append(Merge(first, second, strength, gap, self._affinities[target_row, source_row] > 0))
        merged = self.node_moments[first].combine(self.node_moments[second])
        self.node_moments.append(merged)
        for array, value in zip(self._row_moments, merged, strict=True):
            array[target_row] = value
        self._affinities[target_row] += self._affinities[source_row]
        self._affinities[:, target_row] += self._affinities[:, source_row]
        self._row_by_group[self._row_by_group == source_row] = target_row
        self._node_by_row[target_row] = len(self.node_moments) - 1
