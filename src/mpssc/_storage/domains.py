"""The result of `tl.domains`."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData

from .._consensus.analysis import ConsensusAnalysis
from .._consensus.consensus import apply_standard_k_rules, compute_item_consensus
from .._preprocessing.view_spec import InputSpec
from .._readers.selection import CellSelection
from .._spatial.features import SpatialFeatures
from .._spatial.neighborhoods import SCALES
from .codec import INLINE
from .consensus_storage import RunsParams, RunsRecord, StoredRuns, build_consensus_slots, tabulate_cdfs
from .keys import ResultKeys
from .records import InputParams
from .slots import Slots


@dataclass(frozen=True, kw_only=True)
class DomainsParams(RunsParams):
    """The arguments. If `from_genes`, the genes were read, and `input` is what other tools read."""

    input: InputParams = field(metadata=INLINE)
    from_genes: bool
    spatial_key: str
    library_key: str | None
    n_resamples: int
    mask_var: str | None = None
    n_top_genes: int | None = None


@dataclass(frozen=True, kw_only=True)
class DomainsRecord(RunsRecord):
    """`uns[key]` of `tl.domains`."""

    tool = "domains"

    params: DomainsParams
    scales: pd.DataFrame
    autocorrelation_p_value: float


def build_domains_result(
    adata: AnnData, key: str, features: SpatialFeatures, analysis: ConsensusAnalysis, params: DomainsParams
) -> tuple[Slots, DomainsRecord]:
    """Return the slots and the record."""
    n_clusters, reason = analysis.selection.selected
    slots = build_consensus_slots(adata, key, CellSelection(adata.obs_names), analysis.consensus_by_k, n_clusters)
    confidences = np.ones(adata.n_obs, np.float32)
    if consensus := analysis.consensus_by_k.get(n_clusters):
        confidences = _compute_confidences(consensus.runs, consensus.labels, params.dense_limit)
    slots.obs[ResultKeys(key).get_key("confidence")] = confidences
    record = DomainsRecord(
        params=params,
        n_clusters=n_clusters,
        recommended_n_clusters=n_clusters,
        best_n_clusters=analysis.selection.best_n_clusters,
        stored_n_clusters=list(analysis.consensus_by_k),
        reason=reason,
        summary=analysis.summary,
        readings=apply_standard_k_rules(analysis.summary),
        cdf=tabulate_cdfs(analysis.consensus_by_k),
        scales=pd.DataFrame({"weight": features.weights}, pd.Index(SCALES, name="n_neighbors")),
        autocorrelation_p_value=features.p_value,
    )
    return slots, record


def _compute_confidences(runs: np.ndarray, labels: np.ndarray, dense_limit: int) -> np.ndarray:
    item_consensus = compute_item_consensus(runs, labels, dense_limit)
    return np.nan_to_num(item_consensus[np.arange(len(labels)), labels]).astype(np.float32)


class StoredDomains(StoredRuns[DomainsRecord]):
    """A result of `tl.domains`."""

    record_type = DomainsRecord

    @property
    def input_spec(self) -> InputSpec:
        """The recorded input."""
        return self.record.params.input.to_spec()

    def read_cell_scores(self, n_clusters: int) -> dict[str, np.ndarray]:
        """Return the silhouette and the confidence columns."""
        confidences = np.ones(len(self.rows), np.float32)
        if n_clusters in self.record.stored_n_clusters:
            labels = self.read_labels(self.keys.get_key_for_k(n_clusters)).codes
            confidences = _compute_confidences(self.read_runs(n_clusters), labels, self.record.params.dense_limit)
        return super().read_cell_scores(n_clusters) | {self.keys.get_key("confidence"): confidences}
