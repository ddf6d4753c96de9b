"""The result of `tl.consensus`, and the slots that `tl.nmf` shares with it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._consensus.analysis import ConsensusAnalysis
from .._consensus.consensus import (
    N_CDF_BINS,
    ConsensusResult,
    apply_standard_k_rules,
    compute_cluster_consensus,
    compute_item_consensus,
)
from .._numerics.co_clustering import compute_neighbor_consensus
from .._numerics.neighbors import NeighborGraph
from .._preprocessing.view_spec import InputSpec
from .._readers.selection import CellSelection
from .codec import INLINE
from .keys import ResultKeys
from .records import InputParams, PartitionParams, PartitionRecord
from .result import StoredPartitions, get_scores_for_k
from .slots import SlotNames, Slots, build_label_column

_MAX_CELLS_DENSE_AT_ALL_K = 500  # With more cells, only the selected K's consensus matrix is dense.


@dataclass(frozen=True, kw_only=True)
class RunsParams(PartitionParams):
    """The arguments that both tools have."""

    n_clusters: list[int]
    dense_limit: int
    mask_var: str | None
    n_top_genes: int | None
    random_state: int


@dataclass(frozen=True, kw_only=True)
class RunsRecord(PartitionRecord):
    """The entries that both tools have."""

    params: RunsParams
    best_n_clusters: int  # The default of plots if one cluster is selected.
    readings: dict[str, int]  # The K of each conventional rule.
    cdf: pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class ConsensusParams(RunsParams):
    """The arguments of `tl.consensus`. Objects are stored as their `repr`."""

    input: InputParams = field(metadata=INLINE)
    method: str
    method_kwargs: dict[str, str]
    n_resamples: int
    cell_fraction: float
    feature_fraction: float
    weighted: bool
    metric: str
    linkage: str | None
    n_null: int


@dataclass(frozen=True, kw_only=True)
class ConsensusRecord(RunsRecord):
    """`uns[key]` of `tl.consensus`."""

    tool = "consensus"

    params: ConsensusParams
    null_p_value: float

    @classmethod
    def from_analysis(cls, analysis: ConsensusAnalysis, params: ConsensusParams) -> ConsensusRecord:
        """Return the record of a new analysis."""
        selection = analysis.selection
        return cls(
            params=params,
            n_clusters=selection.selected.n_clusters,
            recommended_n_clusters=selection.selected.n_clusters,
            best_n_clusters=selection.best_n_clusters,
            stored_n_clusters=list(analysis.consensus_by_k),
            reason=selection.selected.reason,
            null_p_value=selection.null_p_value,
            summary=analysis.summary,
            readings=apply_standard_k_rules(analysis.summary),
            cdf=tabulate_cdfs(analysis.consensus_by_k),
        )


def list_consensus_slots(key: str, ks: Iterable[int]) -> SlotNames:
    """Return the main slots of both tools, which are checked before the runs."""
    keys = ResultKeys(key)
    keys_by_k = [keys.get_key_for_k(k) for k in ks]
    return {"obs": [key, keys.get_key("silhouette"), *keys_by_k], "obsp": keys_by_k}


def tabulate_cdfs(consensus_by_k: Mapping[int, ConsensusResult]) -> pd.DataFrame:
    """Return the record's `cdf`, with one column per K."""
    bin_edges = pd.Index(np.arange(1, N_CDF_BINS + 1) / N_CDF_BINS, name="consensus")
    return pd.DataFrame({f"k{k}": consensus.cdf for k, consensus in consensus_by_k.items()}, bin_edges)


def build_consensus_matrices(
    key: str, consensus_by_k: Mapping[int, ConsensusResult], dense_k: int, find_neighbors: Callable[[], NeighborGraph]
) -> dict[str, Any]:
    """Return the entries of `obsp`. `find_neighbors` is called at most once, if any matrix is stored sparse."""
    get_graph = cache(find_neighbors)
    matrices = {}
    for k, consensus in consensus_by_k.items():
        matrix = consensus.matrix
        if matrix is None or (k != dense_k and len(matrix) > _MAX_CELLS_DENSE_AT_ALL_K):
            matrix = get_graph().build_symmetric_matrix(compute_neighbor_consensus(consensus.runs, get_graph()))
        matrices[ResultKeys(key).get_key_for_k(k)] = matrix
    return matrices


def build_consensus_slots(
    adata: AnnData, key: str, cells: CellSelection, consensus_by_k: Mapping[int, ConsensusResult], n_clusters: int
) -> Slots:
    """Return the slots of `obs` and `obsm`, with `n_clusters` selected."""
    keys = ResultKeys(key)
    silhouettes = np.column_stack([consensus.silhouettes for consensus in consensus_by_k.values()])
    labels = consensus_by_k[n_clusters].labels if n_clusters > 1 else np.zeros(len(cells), np.intp)
    slots = Slots()
    slots.obs[key] = build_label_column(adata, cells, labels)
    slots.obs[keys.get_key("silhouette")] = get_scores_for_k(silhouettes, list(consensus_by_k), n_clusters)
    for k, consensus in consensus_by_k.items():
        slots.obs[keys.get_key_for_k(k)] = build_label_column(adata, cells, consensus.labels)
        slots.obsm[keys.get_key_for_k(k, "runs")] = consensus.runs
    slots.obsm[keys.get_key("silhouettes")] = silhouettes
    return slots


class StoredRuns[RecordT: RunsRecord](StoredPartitions[RecordT]):
    """A result with many runs at each K."""

    @property
    def default_n_clusters(self) -> int:
        """The selected K or, if that is one cluster, the best K that has runs."""
        record = self.record
        return record.n_clusters if record.n_clusters in record.stored_n_clusters else record.best_n_clusters

    def get_consensus_column(self, n_clusters: int) -> str:
        """Return the `obs` column with the labels of the consensus tree."""
        return self.get_label_column(n_clusters)

    def get_cdf(self, n_clusters: int) -> pd.Series:
        """Return the CDF of the consensus, indexed by the bins' right edges."""
        return self.record.cdf[f"k{n_clusters}"]

    def read_runs(self, n_clusters: int) -> np.ndarray:
        """Return the labels of each run. Shape (n_cells, n_runs)."""
        return self.get_obsm(self.keys.get_key_for_k(n_clusters, "runs"))

    def read_silhouettes(self, n_clusters: int) -> np.ndarray:
        """Return each cell's silhouette on 1 − consensus, for the labels of the consensus tree. Shape (n_cells,)."""
        return get_scores_for_k(
            self.get_obsm(self.keys.get_key("silhouettes")), self.record.stored_n_clusters, n_clusters
        )

    def read_cell_scores(self, n_clusters: int) -> dict[str, np.ndarray]:
        """Return the silhouette column."""
        return {self.keys.get_key("silhouette"): self.read_silhouettes(n_clusters)}

    def tabulate_item_consensus(self, n_clusters: int) -> pd.DataFrame:
        """Return the table of `get.item_consensus`."""
        labels, cluster_names = self.read_labels(self.get_consensus_column(n_clusters))
        values = compute_item_consensus(self.read_runs(n_clusters), labels, self.record.params.dense_limit)
        return pd.DataFrame(values, self.adata.obs_names[self.rows], cluster_names)

    def read_memberships(self, n_clusters: int) -> np.ndarray:
        """Return each cell's item consensus with its own cluster. Shape (n_cells,)."""
        labels = self.read_labels(self.get_consensus_column(n_clusters)).codes
        return self.tabulate_item_consensus(n_clusters).to_numpy()[np.arange(len(labels)), labels]

    def tabulate_cluster_consensus(self, n_clusters: int) -> pd.DataFrame:
        """Return the table of `get.cluster_consensus` for one K."""
        labels, cluster_names = self.read_labels(self.get_consensus_column(n_clusters))
        consensus = compute_cluster_consensus(self.tabulate_item_consensus(n_clusters).to_numpy(), labels)
        return pd.DataFrame(
            {"n_clusters": n_clusters, "cluster": cluster_names, "size": np.bincount(labels), "consensus": consensus}
        )


class StoredConsensus(StoredRuns[ConsensusRecord]):
    """A result of `tl.consensus`."""

    record_type = ConsensusRecord

    @property
    def metric(self) -> str:
        """The metric of the runs."""
        return self.record.params.metric

    @property
    def input_spec(self) -> InputSpec:
        """The recorded input."""
        return self.record.params.input.to_spec()
