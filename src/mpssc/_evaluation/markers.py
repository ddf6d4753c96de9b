"""Differential expression between clusters, from sums over each cluster's cells.

Genes are ranked on the log scale, which analysts plot. Significance is tested on the linear scale, where the mean of
normalized values does not depend on the depth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.special import bdtrc, ndtri

from .._numerics.gene_sums import accumulate_log_moments
from .._preprocessing.expression import Expression

# The last axis of `ClusterGeneStatistics.totals`.
LOG_VALUE, SQUARED_LOG_VALUE, DETECTED, LINEAR_VALUE, SQUARED_LINEAR_VALUE = range(5)

MIN_MARKER_EFFECT = 0.3  # In standard deviations. With enough cells, any split has significant genes.
_MARKER_ALPHA = 0.01  # Family-wise over the genes. It is below 0.05 to allow for several comparison clusters.
_N_COMPARISON_CLUSTERS = 3
# This fraction of the mean variance is added to each gene's, so that single counts do not give large effects.
_VARIANCE_REGULARIZATION = 0.01
# A difference in depth can raise a gene's detection rate by this factor, but does not raise its normalized mean.
_MAX_DEPTH_RATIO = 1.5
_MIN_DETECTION_FOLD_CHANGE = 4
_MAX_SIZE_RATIO = 3  # A cluster can be indistinguishable only from one with at least a third of its size.


@dataclass(frozen=True)
class ClusterGeneStatistics:
    """The clusters' `sizes` (n_clusters,), and sums over their cells in `totals` (n_clusters, n_genes, 5).

    Where a method takes `is_eligible`, that mask of shape (n_clusters,) restricts the comparison clusters.
    """

    sizes: np.ndarray
    totals: np.ndarray

    @classmethod
    def from_expression(cls, expression: Expression, labels: np.ndarray) -> ClusterGeneStatistics:
        """Read `expression` once, log-normalizing it if it is not on a log scale."""

        def add_block(rows: slice, block: sparse.csr_array, totals: np.ndarray) -> None:
            accumulate_log_moments(block.indptr, block.indices, block.data, labels[rows], totals)

        totals = expression.to_log_scale().accumulate_blocks(
            (labels.max() + 1, expression.matrix.shape[1], 5), add_block, "Reading genes"
        )
        if expression.value_type == "scaled":
            # Scaled values do not show detection, and cannot be converted to the linear scale.
            totals[:, :, DETECTED] = np.nan
            totals[:, :, LINEAR_VALUE] = totals[:, :, LOG_VALUE]
            totals[:, :, SQUARED_LINEAR_VALUE] = totals[:, :, SQUARED_LOG_VALUE]
        return cls(np.bincount(labels), totals)

    @cached_property
    def linear_means(self) -> np.ndarray:
        """The mean normalized expression. Shape (n_clusters, n_genes)."""
        return self.totals[:, :, LINEAR_VALUE] / self.sizes[:, None]

    @cached_property
    def linear_variances(self) -> np.ndarray:
        """The regularized variance of the normalized expression. Shape (n_clusters, n_genes)."""
        variances = np.maximum(self.totals[:, :, SQUARED_LINEAR_VALUE] / self.sizes[:, None] - self.linear_means**2, 0)
        # Two pseudo-observations with a coefficient of variation of 1 give even a single cell a variance.
        return (variances * self.sizes[:, None] + 2 * self.linear_means**2) / (self.sizes[:, None] + 1)

    def find_nearest_clusters(self, cluster: int, is_eligible: np.ndarray | None = None) -> list[int]:
        """Return up to three other clusters, nearest first by the Hellinger distance of their means."""
        order = self._clusters_by_distance[cluster]
        return (order if is_eligible is None else order[is_eligible[order]])[:_N_COMPARISON_CLUSTERS].tolist()

    def is_upregulated(self, cluster: int, others: Sequence[int] | np.ndarray) -> np.ndarray:
        """Test whether each gene is significantly and substantially higher in `cluster`. Shape (n_others, n_genes)."""
        alpha = _MARKER_ALPHA / self.totals.shape[1]
        size = self.sizes[cluster]
        other_sizes = self.sizes[others, None]
        variances = self.linear_variances[cluster]
        other_variances = self.linear_variances[others]
        # Welch's error is too small if a small other cluster lacks the gene; the pooled one is, if one cell has much.
        welch_variance = variances / size + other_variances / other_sizes
        pooled_variance = (size * variances + other_sizes * other_variances) / (size * other_sizes)
        min_significant = -ndtri(alpha) * np.sqrt(np.maximum(welch_variance, pooled_variance))
        min_substantial = MIN_MARKER_EFFECT * np.sqrt((variances + other_variances) / 2) + 1e-9
        is_higher = self.linear_means[cluster] - self.linear_means[others] > np.maximum(
            min_significant, min_substantial
        )

        # The mean has little power in a small cluster, so also test the detection of genes that most of its cells have.
        genes = np.flatnonzero(2 * self.totals[cluster, :, DETECTED] > size)
        detections = self.totals[cluster, genes, DETECTED]
        total_detections = (detections + self.totals[:, genes, DETECTED][others]).astype(int)
        null_probability = _MAX_DEPTH_RATIO * size / (_MAX_DEPTH_RATIO * size + other_sizes)
        p_values = bdtrc(detections - 1, total_detections, null_probability)
        other_means = self.linear_means[:, genes][others]
        has_fold_change = self.linear_means[cluster, genes] > _MIN_DETECTION_FOLD_CHANGE * other_means
        is_higher[:, genes] |= has_fold_change & (p_values < alpha)
        return is_higher

    def find_indistinguishable_cluster(self, cluster: int, is_eligible: np.ndarray | None = None) -> int:
        """Return a near cluster with no differentially expressed gene in either direction, or -1."""
        for other in self.find_nearest_clusters(cluster, is_eligible):
            differs = self.is_upregulated(cluster, [other]).any() or self.is_upregulated(other, [cluster]).any()
            if not differs and _MAX_SIZE_RATIO * self.sizes[other] >= self.sizes[cluster]:
                return other
        return -1

    def compare_groups(self, clusters: Sequence[int], other_groups: Sequence[Sequence[int]]) -> pd.DataFrame:
        """Compare the union of `clusters` with the union of each of `other_groups`, and average. One row per gene."""
        inside = self._average_clusters(clusters)
        outside = np.array([self._average_clusters(group) for group in other_groups])
        columns = {
            "effect": _compute_cohens_d(inside, outside).mean(axis=0),
            "difference": inside[:, LOG_VALUE] - outside[:, :, LOG_VALUE].mean(axis=0),
            "share": inside[:, DETECTED],
            "share_against": outside[:, :, DETECTED].mean(axis=0),
        }
        return pd.DataFrame(columns)

    def find_markers(
        self, cluster: int, against: Sequence[int] | None = None, is_eligible: np.ndarray | None = None
    ) -> pd.DataFrame:
        """Return the rows of `compare_groups` for upregulated genes, by descending effect and indexed by gene index.

        The comparison clusters are `against`, or by default the nearest.
        """
        comparison_clusters = self.find_nearest_clusters(cluster, is_eligible) if against is None else against
        table = self.compare_groups([cluster], [[other] for other in comparison_clusters])
        is_marker = self.is_upregulated(cluster, comparison_clusters).any(axis=0) & (table["effect"] > 0)
        if against is None:
            is_marker &= self.find_indistinguishable_cluster(cluster, is_eligible) < 0
            # This lowers the rank of genes that are higher in a distant cluster, and drops those that are far higher.
            table["effect"] = (table["effect"] + self._compute_effect_over_highest(cluster)) / 2
            is_marker &= table["effect"] > 0
        return table[is_marker].sort_values("effect", ascending=False, kind="stable")

    def find_signature_genes(self, n_genes: int) -> pd.DataFrame:
        """Return the `group` and the `gene` index of each cluster's best `n_genes` against the union of the others.

        A gene counts only for the cluster in which its effect is largest.
        """
        clusters = range(len(self.sizes))
        effects = np.array(
            [self.compare_groups([cluster], [np.delete(clusters, cluster).tolist()])["effect"] for cluster in clusters]
        )
        table = pd.DataFrame({"group": effects.argmax(axis=0), "effect": effects.max(axis=0)}).reset_index(names="gene")
        return (
            table[table["effect"] > 0]
            .sort_values("effect", ascending=False, kind="stable")
            .groupby("group")
            .head(n_genes)
        )

    @cached_property
    def _clusters_by_distance(self) -> np.ndarray:
        distances = squareform(pdist(np.sign(self.linear_means) * np.sqrt(np.abs(self.linear_means))))
        np.fill_diagonal(distances, np.inf)
        return np.argsort(distances, axis=1)[:, :-1]

    @cached_property
    def _two_highest_clusters(self) -> np.ndarray:
        return np.argsort(-self.totals[:, :, LOG_VALUE] / self.sizes[:, None], axis=0)[:2]

    def _compute_effect_over_highest(self, cluster: int) -> np.ndarray:
        """Return each gene's effect against the other cluster in which it is highest. Shape (n_genes,)."""
        highest, second_highest = self._two_highest_clusters
        others = np.where(highest == cluster, second_highest, highest)
        outside = self.totals[others, np.arange(len(others))] / self.sizes[others, None]
        return _compute_cohens_d(self._average_clusters([cluster]), outside)

    def _average_clusters(self, clusters: Sequence[int]) -> np.ndarray:
        return self.totals[list(clusters)].sum(axis=0) / self.sizes[list(clusters)].sum()


def _compute_cohens_d(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return Cohen's d on the log scale, from two arrays of per-cell means with the last axis of `totals`."""
    inside_means = inside[..., LOG_VALUE]
    outside_means = outside[..., LOG_VALUE]
    variance_sums = (
        inside[..., SQUARED_LOG_VALUE] - inside_means**2 + outside[..., SQUARED_LOG_VALUE] - outside_means**2
    )
    pooled = np.maximum(variance_sums, 0) / 2
    return (inside_means - outside_means) / np.sqrt(pooled + _VARIANCE_REGULARIZATION * pooled.mean() + 1e-30)


def tabulate_markers(
    statistics: ClusterGeneStatistics,
    gene_names: pd.Index,
    cluster_names: Sequence[str],
    against: Sequence[int] | None,
    n_genes: int | None,
    is_eligible: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return the table of `get.markers`. With `against` and `n_genes=None`, it has all genes, not only the markers."""
    tables = []
    for cluster, name in enumerate(cluster_names):
        if against is None:
            others = statistics.find_nearest_clusters(cluster, is_eligible)
        else:
            others = [other for other in against if other != cluster]
        if not others:
            continue
        if against is not None and n_genes is None:
            table = statistics.compare_groups([cluster], [[other] for other in others])
            table = table.sort_values("effect", ascending=False, kind="stable")
        else:
            table = statistics.find_markers(cluster, None if against is None else others, is_eligible)[:n_genes]
        table.insert(0, "gene", np.asarray(gene_names)[table.index])
        table.insert(0, "cluster", name)
        tables.append(table.assign(against=" | ".join(cluster_names[other] for other in others)))
    return pd.concat(tables, ignore_index=True)
