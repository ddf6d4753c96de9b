"""Detect clusters that are technical artifacts: doublets, low-depth cells and dying cells.

A real type can also have low depth, many mitochondrial counts, or a profile between two other types. A cluster is
therefore not flagged if it has a specific marker.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._preprocessing.expression import Expression
from .cell_metrics import compute_cell_metrics
from .markers import ClusterGeneStatistics

DOUBLETS = "doublets"
LOW_DEPTH = "low depth"
MITOCHONDRIAL = "mitochondrial"
NO_MARKERS = "no markers"
ARTIFACT_FLAWS = (DOUBLETS, LOW_DEPTH, MITOCHONDRIAL)
MIN_COMPARISON_CELLS = 20  # No gene can be significantly higher than in a smaller cluster.
MIN_PREDICTED_DOUBLET_FRACTION = 0.5  # Scrublet misses doublets of related types, so a majority is sufficient.
# Like mitochondrial transcripts, these remain when a cell loses its cytoplasm, so they do not count as markers.
_NUCLEAR_GENE_PATTERN = r"(?:malat1|neat1)$"
_MIN_DEPTH_RATIO = 0.55  # The depths of related types, or of one type in two samples, rarely have a lower ratio.
_MIN_MARKER_COUNT_RATIO = 1.5
_MAX_MITO_RATIO = 2
_MIN_MITO_FRACTION = 0.05
# Relative to the sum of two clusters' depths, which a doublet has. A cell of intermediate type has half of that.
_MIN_DOUBLET_DEPTH_RATIO = 0.75
_MAX_MIXTURE_ERROR_RATIO = 0.5  # The squared error of the best mixture, over that of the nearest single cluster.
_MIN_MIXTURE_WEIGHT = 0.15
_N_LISTED_MARKERS = 3


@dataclass(frozen=True)
class QualityInput:
    """A sample of each cluster's cells. `expression` is None if there are no genes.

    `recorded_metrics` has any of `depth`, `mito_share` and `doublet_share`, which take precedence over computed ones.
    """

    labels: np.ndarray
    expression: Expression | None
    gene_names: pd.Index
    is_mitochondrial: np.ndarray
    recorded_metrics: dict[str, np.ndarray]


def assess_quality(data: QualityInput, is_distinct: np.ndarray, *, detect_doublets: bool = True) -> pd.DataFrame:
    """Return each cluster's metrics, its `flaw` or "", and the indices of the clusters that the flaw refers to.

    Without genes, `is_distinct` (n_clusters,) takes the place of a specific marker.
    """
    n_clusters = len(is_distinct)
    cell_metrics = pd.DataFrame(np.nan, range(len(data.labels)), ["depth", "mito_share", "doublet_share"])
    statistics = None
    if data.expression is not None:
        cell_metrics[["depth", "mito_share"]] = compute_cell_metrics(data.expression, data.is_mitochondrial)
        if n_clusters > 1:
            statistics = ClusterGeneStatistics.from_expression(data.expression, data.labels)
    cell_metrics = cell_metrics.assign(**data.recorded_metrics)
    table = cell_metrics.groupby(data.labels).agg({"depth": "median", "mito_share": "median", "doublet_share": "mean"})
    is_nuclear = np.asarray(data.gene_names.astype(str).str.match(_NUCLEAR_GENE_PATTERN, case=False))
    is_informative = ~(data.is_mitochondrial | is_nuclear)
    depths = table["depth"].to_numpy()
    has_low_depth = depths < _MIN_DEPTH_RATIO * cell_metrics["depth"].median()

    def has_specific_marker(cluster: int, is_compared: np.ndarray) -> bool:
        if statistics is None:
            return bool(is_distinct[cluster]) or n_clusters == 1
        others = np.setdiff1d(np.flatnonzero(is_compared & (statistics.sizes >= MIN_COMPARISON_CELLS)), cluster)
        is_higher = statistics.is_upregulated(cluster, others)
        if has_low_depth[cluster]:
            # The loss of other transcripts raises a gene's fraction, but not its counts.
            mean_counts = statistics.linear_means * depths[:, None]
            is_higher &= mean_counts[cluster] > _MIN_MARKER_COUNT_RATIO * mean_counts[others]
        return bool((is_higher.all(axis=0) & is_informative).any())

    sizes = np.bincount(data.labels)
    flaws, depth_ratios = _detect_low_quality(table, sizes, statistics, has_specific_marker)
    parents = np.full((n_clusters, 2), -1)
    for cluster in np.flatnonzero((flaws == "") & detect_doublets).tolist():
        is_predicted = table["doublet_share"].iloc[cluster] > MIN_PREDICTED_DOUBLET_FRACTION
        pair = statistics and _find_doublet_parents(statistics, cluster, flaws == "", depths, is_predicted=is_predicted)
        if is_predicted or (pair and not has_specific_marker(cluster, flaws == "")):
            flaws[cluster] = DOUBLETS
            if pair:
                parents[cluster] = pair
                depth_ratios[cluster] = depths[cluster] / depths[list(pair)].mean()

    # Markers are found against unflagged clusters only, because an artifact may have the markers of its source type.
    marker_columns = _summarize_markers(statistics, data.gene_names, flaws == "")
    twins = marker_columns["twin"]
    has_power = np.minimum(sizes, sizes[twins]) >= MIN_COMPARISON_CELLS
    flaws[(flaws == "") & (twins >= 0) & has_power] = NO_MARKERS
    return table.assign(
        flaw=flaws, **marker_columns, depth_ratio=depth_ratios, first_parent=parents[:, 0], second_parent=parents[:, 1]
    )


def _detect_low_quality(
    table: pd.DataFrame,
    sizes: np.ndarray,
    statistics: ClusterGeneStatistics | None,
    has_specific_marker: Callable[[int, np.ndarray], bool],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's flaw and depth ratio. The baselines are the median cell and the nearest cluster."""
    depths = table["depth"].to_numpy()
    mito_fractions = table["mito_share"].to_numpy()
    median_depth, median_mito = np.median(np.repeat(table[["depth", "mito_share"]], sizes, 0), axis=0)
    flaws = np.full(len(table), "", object)
    depth_ratios = depths / median_depth
    for cluster, (depth, mito_fraction) in enumerate(zip(depths, mito_fractions, strict=True)):
        nearest = statistics.find_nearest_clusters(cluster)[0] if statistics else cluster
        baseline_depth = max(median_depth, depths[nearest])
        baseline_mito = min(median_mito, mito_fractions[nearest])
        has_high_mito = mito_fraction > max(_MAX_MITO_RATIO * baseline_mito, _MIN_MITO_FRACTION)
        has_low_depth = depth < _MIN_DEPTH_RATIO * baseline_depth
        if has_high_mito and not has_specific_marker(cluster, _MAX_MITO_RATIO * mito_fractions < mito_fraction):
            flaws[cluster] = MITOCHONDRIAL
        elif has_low_depth and not has_specific_marker(cluster, _MIN_DEPTH_RATIO * depths > depth):
            flaws[cluster] = LOW_DEPTH
            depth_ratios[cluster] = depth / baseline_depth
    return flaws, depth_ratios


def _summarize_markers(
    statistics: ClusterGeneStatistics | None, gene_names: pd.Index, is_eligible: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the columns `markers`, `n_markers` and `twin`."""
    n_clusters = len(is_eligible)
    markers = np.full(n_clusters, "", object)
    n_markers = np.full(n_clusters, np.nan)
    twins = np.full(n_clusters, -1)
    for cluster in range(n_clusters):
        if statistics and statistics.find_nearest_clusters(cluster, is_eligible):
            gene_indices = statistics.find_markers(cluster, is_eligible=is_eligible).index
            markers[cluster] = ", ".join(map(str, gene_names[gene_indices[:_N_LISTED_MARKERS]]))
            n_markers[cluster] = len(gene_indices)
            twins[cluster] = statistics.find_indistinguishable_cluster(cluster, is_eligible)
    return {"markers": markers, "n_markers": n_markers, "twin": twins}


def _find_doublet_parents(
    statistics: ClusterGeneStatistics, cluster: int, is_eligible: np.ndarray, depths: np.ndarray, *, is_predicted: bool
) -> tuple[int, int] | None:
    """Return the two clusters whose mixture fits the mean of `cluster` best, or None if no mixture fits.

    The conditions on depth are skipped if Scrublet predicts that the cluster consists of doublets.
    """
    candidates = np.setdiff1d(np.flatnonzero(is_eligible & (is_predicted | (depths < depths[cluster]))), cluster)
    means = statistics.linear_means
    if len(candidates) < 2 or means.min() < 0:
        return None
    variances = statistics.linear_variances
    gene_weights = 1 / (variances[cluster] + variances.mean(axis=0) + 1e-9)
    offsets = means[candidates] - means[cluster]
    # Subtracting the sampling variance of the means makes the small distances between related types unbiased.
    sampling_variances = variances @ gene_weights / statistics.sizes
    gram = offsets * gene_weights @ offsets.T - sampling_variances[cluster] - np.diag(sampling_variances[candidates])
    first_errors = gram.diagonal()[:, None]
    second_errors = gram.diagonal()
    optimal_weights = (second_errors - gram) / np.maximum(first_errors + second_errors - 2 * gram, 1e-30)
    weights = np.clip(optimal_weights, _MIN_MIXTURE_WEIGHT, 1 - _MIN_MIXTURE_WEIGHT)
    errors = weights**2 * first_errors + 2 * weights * (1 - weights) * gram + (1 - weights) ** 2 * second_errors
    depth_sums = np.add.outer(depths[candidates], depths[candidates])
    has_doublet_depth = is_predicted | (depths[cluster] > _MIN_DOUBLET_DEPTH_RATIO * depth_sums)
    errors[np.eye(len(candidates), dtype=bool) | ~has_doublet_depth] = np.inf
    first, second = np.unravel_index(errors.argmin(), errors.shape)
    if errors[first, second] < _MAX_MIXTURE_ERROR_RATIO * second_errors.min():
        return int(candidates[first]), int(candidates[second])
    return None
