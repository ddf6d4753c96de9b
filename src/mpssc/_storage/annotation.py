"""The result of `tl.annotate`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._annotation.marker_lists import locate_markers
from .._annotation.marker_model import select_scored_rows
from .._annotation.marker_tables import NamedGroups, tabulate_annotation
from .._annotation.revision import NameHistory, decode_names
from .._evaluation.markers import ClusterGeneStatistics
from .._labeling.labeling import Groups
from .._readers.columns import read_groups
from .._readers.expression import read_expression
from .._readers.genes import list_gene_identifiers
from .._readers.selection import CellSelection
from .fingerprints import LabelFingerprint
from .keys import ResultKeys
from .label_results import LabelParams, LabelTreeRecord, StaleError, StoredLabelTree, build_named_label_slots
from .slots import Slots


@dataclass(frozen=True, kw_only=True)
class AnnotationParams(LabelParams):
    """The arguments. `groupby` is the column that was written, and `key` the clustering that was annotated."""

    key: str
    layer: str | None
    gene_symbols: str | None = None


@dataclass(frozen=True, kw_only=True)
class AnnotationRecord(LabelTreeRecord):
    """`uns[key]` of `tl.annotate`. `lists` has the given markers, whose types the codes in `obsm` index."""

    tool = "annotate"

    params: AnnotationParams
    markers: pd.DataFrame
    levels: pd.DataFrame
    unnamed: pd.DataFrame
    lists: pd.DataFrame | None = None


def build_annotation_result(
    adata: AnnData, history: NameHistory, lists: pd.DataFrame, params: AnnotationParams
) -> tuple[Slots, AnnotationRecord]:
    """Return the slots, for all cells of the AnnData, and the record. `lists` comes from `parse_marker_lists`."""
    list_names = pd.Index(lists["type"].unique())
    ordered_names = [history.renames.get(name, name) for name in list_names]
    categories = pd.Index([*ordered_names, *pd.unique(history.current)]).dropna().unique()
    labels = pd.Categorical(history.current, categories).remove_unused_categories()
    slots = build_named_label_slots(params.groupby, labels, history.confidences)
    assigned_codes = list_names.get_indexer(history.assigned).astype(np.int32)
    slots = replace(slots, obsm={ResultKeys(params.groupby).get_key("assigned"): assigned_codes[:, None]})
    return slots, _describe_names(adata, Groups.from_values(labels), lists, history.renames, params)


def _describe_names(
    adata: AnnData, types: Groups, lists: pd.DataFrame, renames: dict[str, str], params: AnnotationParams
) -> AnnotationRecord:
    """Read the genes of a sample of each type, and return the record."""
    clusters = Groups(np.zeros(adata.n_obs, np.intp), ["all"])
    if params.key in adata.obs:
        clusters = read_groups(adata, params.key)
    named = NamedGroups.from_names(types, clusters)
    rows = select_scored_rows(named.groups.codes)
    expression = read_expression(
        adata, CellSelection.from_rows(adata, rows), params.layer, gene_symbols=params.gene_symbols
    )
    identifiers = list_gene_identifiers(expression.genes.selected_var, params.gene_symbols)
    markers = locate_markers(lists.replace({"type": renames}), expression.symbols, identifiers)
    statistics = ClusterGeneStatistics.from_expression(expression.sum_duplicate_genes(), named.groups.codes[rows])
    tables = tabulate_annotation(named, statistics, expression.symbols, markers)
    fingerprint = LabelFingerprint.from_groups(adata, types)
    return AnnotationRecord(params=params, lists=lists, fingerprint=fingerprint, **tables._asdict())


class StoredAnnotation(StoredLabelTree[AnnotationRecord]):
    """A result of `tl.annotate`."""

    record_type = AnnotationRecord

    @property
    def layer(self) -> str | None:
        """The layer of the markers."""
        return self.record.params.layer

    @property
    def label_fingerprint(self) -> LabelFingerprint:
        """The fingerprint of the names as they were written."""
        return self.record.fingerprint

    @property
    def lists(self) -> pd.DataFrame:
        """The `type`, `gene` and `weight` of each marker. Format 3 has only the measured ones."""
        if self.record.lists is not None:
            return self.record.lists
        return self.record.markers.rename(columns={"cluster": "type"})[["type", "gene", "weight"]]

    def read_history(self) -> NameHistory | None:
        """Return the names, or None if their column is gone or the user's changes cannot be identified."""
        if self.key not in self.adata.obs:
            return None
        groups = read_groups(self.adata, self.key, allow_empty=True)
        current = decode_names(*groups)
        confidences = self.adata.obs.get(self.keys.get_key("confidence"), np.ones(len(current)))
        assigned_key = self.keys.get_key("assigned")
        if assigned_key in self.adata.obsm:
            assigned = decode_names(self.get_obsm(assigned_key)[:, 0], list(self.lists["type"].unique()))
        elif self.label_fingerprint.has_same_names(self.adata, groups):
            assigned = current
        else:
            return None
        return NameHistory(assigned, current, np.array(confidences, np.float32))

    def get_current(self) -> StoredAnnotation:
        """Return the result with tables of the present cells and names. The AnnData is not changed."""
        try:
            return super().get_current()
        except StaleError:
            if self.key not in self.adata.obs:
                raise
        history = self.read_history()
        renames = history.renames if history else {}
        record = _describe_names(self.adata, read_groups(self.adata, self.key), self.lists, renames, self.record.params)
        return StoredAnnotation(self.adata, self.key, record)
