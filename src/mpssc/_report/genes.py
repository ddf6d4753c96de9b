"""The markers of the clusters and of the splits, and the values of each cluster's dot plot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._evaluation.markers import DETECTED, LOG_VALUE, MIN_MARKER_EFFECT, ClusterGeneStatistics, tabulate_markers
from .._numerics.chunked import ChunkedMatrix
from .._readers.expression import read_expression
from .._readers.selection import CellSelection
from .._tree.tree import Tree
from .context import ReportContext

_N_SEARCH_MARKERS = 200
_N_TABLE_MARKERS = 25
_N_TOP_MARKERS = 6
_N_SPLIT_MARKERS = 6
_MAX_MAP_GENES = 300


@dataclass(frozen=True)
class ReportMarkers:
    """The gene statistics of the report's sample of cells, and the markers that follow from them."""

    statistics: ClusterGeneStatistics
    log_values: ChunkedMatrix
    gene_names: pd.Index
    table: pd.DataFrame
    marker_indices: list[np.ndarray]  # For each cluster, best first.

    @classmethod
    def from_context(cls, context: ReportContext, is_artifact: np.ndarray) -> ReportMarkers:
        """Compare each cluster with the nearest clusters that are not artifacts."""
        cells = CellSelection(context.sample.obs_names)
        expression = read_expression(context.sample, cells, gene_symbols=context.gene_symbols)
        values = expression.sum_duplicate_genes()
        gene_names = expression.symbols
        codes = context.sample_codes
        statistics = ClusterGeneStatistics.from_expression(
            values.select_rows(np.flatnonzero(codes >= 0)), codes[codes >= 0]
        )
        is_eligible = ~is_artifact if np.count_nonzero(~is_artifact) > 1 else None
        # Gene names may be repeated, so the table is built on indices.
        cluster_names = context.groups.names
        table = tabulate_markers(
            statistics, pd.RangeIndex(len(gene_names)), cluster_names, None, _N_SEARCH_MARKERS, is_eligible
        )
        marker_indices = [table.loc[table["cluster"] == name, "gene"].to_numpy(np.intp) for name in cluster_names]
        table = table.groupby("cluster").head(_N_TABLE_MARKERS)
        return cls(
            statistics,
            values.to_log_scale(),
            gene_names,
            table.assign(gene=gene_names[table["gene"]]),
            marker_indices,
        )

    @cached_property
    def top_gene_indices(self) -> list[np.ndarray]:
        """The markers that are shown for each cluster."""
        return [indices[:_N_TOP_MARKERS] for indices in self.marker_indices]

    def load_map_values(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the expression in `rows` of at most 300 markers, taken from the clusters in round-robin order."""
        by_rank = [
            indices[rank] for rank in range(_N_TOP_MARKERS) for indices in self.top_gene_indices if rank < len(indices)
        ]
        gene_indices = list(dict.fromkeys(by_rank))[:_MAX_MAP_GENES]
        values = self.log_values.select_rows(rows).load_dense_columns(gene_indices)
        return dict(zip(self.gene_names[gene_indices], values.T, strict=True))

    def build_dot_plot(self, cluster: int, named_clusters: list[int]) -> dict[str, Any]:
        """Return a cluster's top genes, with detection rates and means in it, `named_clusters` and its nearest."""
        gene_indices = self.top_gene_indices[cluster]
        clusters = list(dict.fromkeys([cluster, *named_clusters, *self.statistics.find_nearest_clusters(cluster)]))
        averages = self.statistics.totals[clusters][:, gene_indices] / self.statistics.sizes[clusters, None, None]
        means = averages[:, :, LOG_VALUE] - averages[:, :, LOG_VALUE].min(axis=0).clip(max=0)
        detection_rates = np.nan_to_num(averages[:, :, DETECTED], nan=1)
        dots = np.stack([detection_rates, means / np.maximum(means.max(axis=0), 1e-9)], axis=-1)
        return {
            "genes": list(self.gene_names[gene_indices]),
            "rows": list(zip(clusters, dots.round(2).tolist(), strict=True)),
        }

    def tabulate_split_genes(self, tree: Tree) -> pd.DataFrame:
        """Return the genes with the largest effect on each side of each split, from the root down."""

        def list_top_genes(effects: pd.Series) -> str:
            return ", ".join(effects[effects > MIN_MARKER_EFFECT].nlargest(_N_SPLIT_MARKERS).index)

        rows = []
        for children in tree.children[::-1]:
            first, second = (np.flatnonzero(tree.leaf_mask[child]).tolist() for child in children)
            effects = self.statistics.compare_groups(first, [second])["effect"].set_axis(self.gene_names)
            rows.append([list_top_genes(effects), list_top_genes(-effects)])
        return pd.DataFrame(rows, columns=["first_genes", "second_genes"])
