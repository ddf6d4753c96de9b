"""From the runs at each K to labels, and to the statistics of ConsensusClusterPlus and R NMF."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

from .._numerics.co_clustering import average_consensus_by_cluster, compute_consensus_matrix, estimate_item_consensus
from .._numerics.labels import relabel_by_size
from .._numerics.linkage import compute_linkage, cut_linkage
from .._numerics.parallel import map_threads
from .._numerics.silhouette import compute_silhouettes

N_CDF_BINS = 100
DELTA_AREA_THRESHOLD = 0.1
# A pair is ambiguous if its consensus is in (0.1, 0.9].
_LOWER_AMBIGUOUS_BIN = 10
_UPPER_AMBIGUOUS_BIN = 90


@dataclass(frozen=True)
class ConsensusResult:
    """The consensus at one K. `matrix` (n_cells, n_cells) is None if the statistics come from a sample of the cells."""

    runs: np.ndarray
    labels: np.ndarray
    silhouettes: np.ndarray
    matrix: np.ndarray | None
    cdf: np.ndarray
    statistics: dict[str, float]


def compute_consensus(runs: np.ndarray, n_clusters: int, sample_rows: np.ndarray) -> ConsensusResult:
    """Cut the consensus tree of `sample_rows`, and assign each other cell by its highest item consensus.

    A cell that no run sampled together with a cell of the tree gets the label -1.
    """
    matrix = compute_consensus_matrix(runs[sample_rows])
    is_in_any_run = runs[sample_rows].max(axis=1) >= 0
    tree_rows = sample_rows[is_in_any_run]
    tree_matrix = matrix if is_in_any_run.all() else matrix[np.ix_(is_in_any_run, is_in_any_run)]
    linkage = compute_consensus_linkage(tree_matrix)
    tree_labels = cut_linkage(linkage, n_clusters)
    if len(tree_rows) == len(runs):
        labels = tree_labels
        item_consensus = average_consensus_by_cluster(matrix, labels)
    else:
        item_consensus = estimate_item_consensus(runs, tree_rows, tree_labels)
        labels = np.where(
            np.isnan(item_consensus).all(axis=1), -1, np.nan_to_num(item_consensus, nan=-1).argmax(axis=1)
        )
        labels[tree_rows] = tree_labels
    is_labeled = labels >= 0
    silhouettes = np.zeros(len(runs))
    silhouettes[is_labeled] = compute_silhouettes(1 - item_consensus[is_labeled], labels[is_labeled])
    labels[is_labeled] = relabel_by_size(labels[is_labeled])

    is_complete = len(sample_rows) == len(runs)
    cdf, statistics = _compute_pair_statistics(tree_matrix, linkage)
    statistics["silhouette_consensus"] = silhouettes[is_labeled].mean()
    statistics["pac_error"] = 0.0 if is_complete else _estimate_pac_error(tree_matrix, len(runs))
    stored_matrix = np.nan_to_num(matrix.astype(np.float32), copy=False) if is_complete else None
    return ConsensusResult(runs, labels, silhouettes.astype(np.float32), stored_matrix, cdf, statistics)


def compute_consensus_by_k(runs_by_k: Mapping[int, np.ndarray], sample_rows: np.ndarray) -> dict[int, ConsensusResult]:
    """Apply `compute_consensus` to each K."""
    results = map_threads(lambda k: compute_consensus(runs_by_k[k], k, sample_rows), list(runs_by_k), "Consensus")
    return dict(zip(runs_by_k, results, strict=True))


def compute_consensus_linkage(matrix: np.ndarray) -> np.ndarray:
    """Return the average linkage of 1 − `matrix`. NaN counts as a consensus of 0, as in ConsensusClusterPlus."""
    return compute_linkage(1 - np.fmax(matrix, 0))


def compute_item_consensus(runs: np.ndarray, labels: np.ndarray, dense_limit: int) -> np.ndarray:
    """Return each cell's mean consensus with the other cells of each cluster. Shape (n_cells, n_clusters)."""
    if len(runs) <= dense_limit:
        return average_consensus_by_cluster(compute_consensus_matrix(runs), labels)
    return estimate_item_consensus(runs, np.arange(len(runs)), labels)


def compute_cluster_consensus(item_consensus: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean item consensus of each cluster's cells with that cluster. Shape (n_clusters,)."""
    return pd.Series(item_consensus[np.arange(len(labels)), labels]).groupby(labels).mean().to_numpy()


def compute_consensus_cdf(pair_values: np.ndarray) -> np.ndarray:
    """Return the fraction of `pair_values` up to the right edge of each bin. Shape (N_CDF_BINS,)."""
    bins = np.ceil(N_CDF_BINS * pair_values - 1e-7).astype(np.intp)
    return np.bincount(bins, minlength=N_CDF_BINS + 1).cumsum()[1:] / max(len(pair_values), 1)


def compute_pac(cdf: np.ndarray) -> float:
    """Return the proportion of ambiguously clustered pairs, those with 0.1 < consensus ≤ 0.9."""
    return float(cdf[_UPPER_AMBIGUOUS_BIN - 1] - cdf[_LOWER_AMBIGUOUS_BIN - 1])


def _compute_pair_statistics(matrix: np.ndarray, linkage: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
    """Return the CDF and the statistics of the pairs that were sampled together."""
    pair_values = squareform(matrix, checks=False)
    valid_pairs = slice(None) if pair_values.min(initial=0) >= 0 else ~np.isnan(pair_values)
    pair_values = pair_values[valid_pairs]
    cdf = compute_consensus_cdf(pair_values)
    statistics = {
        "area": cdf.mean(),
        "pac": compute_pac(cdf),
        "cophenetic": _compute_correlation(1 - pair_values, cophenet(linkage)[valid_pairs])
        if len(pair_values)
        else 1.0,
        "dispersion": (8 * _sum_squares(pair_values - 0.5) + len(matrix)) / (2 * len(pair_values) + len(matrix)),
    }
    return cdf, statistics


def _estimate_pac_error(matrix: np.ndarray, n_cells: int) -> float:
    """Return the standard error of the PAC, as a U-statistic of `len(matrix)` cells sampled from `n_cells`."""
    is_ambiguous = (matrix > _LOWER_AMBIGUOUS_BIN / N_CDF_BINS) & (matrix <= _UPPER_AMBIGUOUS_BIN / N_CDF_BINS)
    return float(2 * is_ambiguous.mean(axis=1).std() * np.sqrt(1 / len(matrix) - 1 / n_cells))


def _sum_squares(values: np.ndarray) -> float:
    return float(values @ values)


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's r, or 1 for constant distances, which a tree reproduces exactly."""
    first = first - first.mean()
    second = second - second.mean()
    scale = np.sqrt(_sum_squares(first) * _sum_squares(second))
    return min(float(first @ second / scale), 1.0) if scale > 1e-12 else 1.0


def summarize_consensus(consensus_by_k: Mapping[int, ConsensusResult]) -> pd.DataFrame:
    """Tabulate the statistics by K. `delta_area` is relative to the previous row."""
    index = pd.Index(list(consensus_by_k), name="n_clusters")
    table = pd.DataFrame([result.statistics for result in consensus_by_k.values()], index)
    previous_area = table["area"].shift().replace(0, np.nan)
    table.insert(1, "delta_area", (table["area"] / previous_area - 1).fillna(table["area"]))
    return table


def apply_standard_k_rules(summary: pd.DataFrame) -> dict[str, int]:
    """Return the K that each of the conventional rules on the delta area and the PAC selects."""
    ks = summary.index.to_numpy()
    delta_area = summary["delta_area"].to_numpy()
    distance_below_chord = np.interp(ks, ks[[0, -1]], delta_area[[0, -1]]) - delta_area
    return {
        "delta_area_elbow": int(ks[distance_below_chord.argmax()]),
        "delta_area_threshold": int(ks[delta_area > DELTA_AREA_THRESHOLD].max(initial=ks[0])),
        "least_pac": int(summary["pac"].idxmin()),
    }
