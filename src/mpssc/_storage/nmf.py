"""The result of `tl.nmf`."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData

from .._consensus.consensus import apply_standard_k_rules
from .._model.model_selection import KSelection
from .._nmf.measures import compute_membership_scores
from .._nmf.rank import apply_cophenetic_rules
from .._nmf.survey import NmfSolver, RankSurvey
from .._readers.genes import read_gene_symbols
from .._readers.matrices import GeneSelection
from .._readers.selection import CellSelection
from .codec import INLINE
from .consensus_storage import RunsParams, RunsRecord, StoredRuns, build_consensus_slots, tabulate_cdfs
from .keys import ResultKeys
from .slots import Slots, build_label_column


@dataclass(frozen=True, kw_only=True)
class NmfParams(RunsParams):
    """The arguments."""

    n_runs: int
    core_threshold: float
    layer: str | None
    use_raw: bool
    unlog: bool = False
    genes: np.ndarray | None
    method: NmfSolver = field(metadata=INLINE)


@dataclass(frozen=True, kw_only=True)
class NmfRecord(RunsRecord):
    """`uns[key]` of `tl.nmf`."""

    tool = "nmf"

    params: NmfParams
    raw_W: dict[str, pd.DataFrame] | None  # The loadings by "k<rank>", if `raw` has other genes than `var`.


def build_nmf_result(
    adata: AnnData,
    key: str,
    cells: CellSelection,
    genes: GeneSelection,
    survey: RankSurvey,
    selection: KSelection,
    params: NmfParams,
) -> tuple[Slots, NmfRecord]:
    """Return the slots, without `obsp`, and the record. The labels at each rank are those of its best run."""
    keys = ResultKeys(key)
    rank = selection.n_clusters
    slots = build_consensus_slots(adata, key, cells, survey.consensus_by_k, rank)
    consensus_columns = {k: slots.obs.pop(keys.get_key_for_k(k)) for k in survey.best_runs}
    usage = survey.best_runs[rank].usage if rank in survey.best_runs else np.ones((len(cells), 1))
    slots.obs[key] = build_label_column(adata, cells, usage.argmax(axis=1), rank)
    slots.obs |= _build_membership_columns(keys, usage, params.core_threshold)
    for k, run in survey.best_runs.items():
        slots.obs[keys.get_key_for_k(k)] = build_label_column(adata, cells, run.labels, k)
    raw_loadings = {}
    for k, run in survey.best_runs.items():
        slots.obs[keys.get_key_for_k(k, "tree")] = consensus_columns[k]
        slots.obsm[keys.get_key_for_k(k, "H")] = run.usage
        loadings = pd.DataFrame(0.0, genes.var.index, [str(factor) for factor in range(k)])
        loadings.iloc[slice(None) if genes.indices is None else genes.indices] = run.loadings
        if not loadings.index.equals(adata.var_names):
            # `varm` has no rows for the genes that only `raw` has.
            raw_loadings[f"k{k}"] = loadings
            loadings = loadings[~loadings.index.duplicated()].reindex(adata.var_names, fill_value=0.0)
        slots.varm[keys.get_key_for_k(k, "W")] = loadings.to_numpy(copy=True)

    cophenetic = survey.summary["cophenetic"]
    record = NmfRecord(
        params=params,
        n_clusters=rank,
        recommended_n_clusters=rank,
        best_n_clusters=int(cophenetic.idxmax()),
        stored_n_clusters=list(survey.best_runs),
        reason=selection.reason,
        summary=survey.summary,
        readings=apply_standard_k_rules(survey.summary) | apply_cophenetic_rules(cophenetic),
        cdf=tabulate_cdfs(survey.consensus_by_k),
        raw_W=raw_loadings or None,
    )
    return slots, record


def _build_membership_columns(keys: ResultKeys, usage: np.ndarray, core_threshold: float) -> dict[str, np.ndarray]:
    scores = compute_membership_scores(usage)
    return {keys.get_key("membership"): scores, keys.get_key("core"): scores > core_threshold}


class StoredNmf(StoredRuns[NmfRecord]):
    """A result of `tl.nmf`."""

    record_type = NmfRecord

    @property
    def layer(self) -> str | None:
        """The layer that was factorized."""
        return self.record.params.layer

    def get_consensus_column(self, n_clusters: int) -> str:
        """Return the `obs` column with the labels of the consensus tree, which differ from the best run's."""
        return self.keys.get_key_for_k(n_clusters, "tree")

    def read_loadings(self, rank: int, gene_symbols: str | None) -> pd.DataFrame:
        """Return W, indexed by gene symbol. Shape (n_genes, rank)."""
        if self.record.raw_W:
            loadings = self.record.raw_W[f"k{rank}"]
            raw = self.adata.raw
            has_same_genes = raw is not None and loadings.index.equals(raw.var_names)
            return loadings.set_axis(read_gene_symbols(raw.var, gene_symbols)) if has_same_genes else loadings
        symbols = read_gene_symbols(self.adata.var, gene_symbols)
        return pd.DataFrame(np.asarray(self.get_slot("varm", self.keys.get_key_for_k(rank, "W"))), symbols)

    def read_usage(self, rank: int) -> np.ndarray:
        """Return Hᵀ. Shape (n_cells, rank)."""
        return self.get_obsm(self.keys.get_key_for_k(rank, "H"))

    def read_memberships(self, n_clusters: int) -> np.ndarray:
        """Return the largest factor's fraction of each cell. Shape (n_cells,)."""
        return compute_membership_scores(self.read_usage(n_clusters))

    def read_cell_scores(self, n_clusters: int) -> dict[str, np.ndarray]:
        """Return the silhouette, membership and core columns."""
        is_stored = n_clusters in self.record.stored_n_clusters
        usage = self.read_usage(n_clusters) if is_stored else np.ones((len(self.rows), 1))
        membership_columns = _build_membership_columns(self.keys, usage, self.record.params.core_threshold)
        return super().read_cell_scores(n_clusters) | membership_columns
