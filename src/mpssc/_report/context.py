"""The results that the report shows: the stored ones that are current, and those that it computes itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import tl
from .._evaluation.batch_composition import to_row_proportions
from .._labeling.labeling import Groups
from .._preprocessing.view_spec import InputSpec
from .._readers.columns import count_groups_by_column, get_obs_column, read_groups
from .._readers.input import locate_input
from .._readers.matrices import has_genes
from .._readers.subsample import subsample_adata
from .._storage.abundance import StoredAbundance
from .._storage.assessment import StoredAssessment
from .._storage.cluster import StoredClustering
from .._storage.lookup import find_current_result, open_label_result
from .._storage.provenance import find_source_result
from .._storage.result import StoredPartitions
from .._storage.stability import StoredStability
from .._storage.units import read_unit
from .._tree.tree import Tree
from .._validation import to_tuple
from ..pl._colors import is_continuous_column
from ..pl._sampling import sample_stratified

_MIN_STABILITY_CELLS = 10
_MAX_STABILITY_CELLS = 5000
_MAX_SAMPLE_CELLS = 50_000
_ANNOTATION_PATTERN = re.compile(r"cell.?type|subtype|label|annot|class|stage|grade|histolog", re.IGNORECASE)
_MAX_DEFAULT_ANNOTATIONS = 3
_MAX_ANNOTATION_CATEGORIES = 200
_MAX_INTEGER_CATEGORIES = 20


@dataclass(frozen=True)
class ReportContext:
    """The results about `obs[groupby]`.

    `bar_columns` are the `annotations` and any numeric ones.
    `sample` is a temporary AnnData of the cells at `sample_rows`. The leaves of `tree` are the clusters, and `splits`
    has its tests from the root down.
    """

    adata: AnnData
    sample: AnnData
    sample_rows: np.ndarray
    groupby: str
    groups: Groups
    other_levels: list[str]
    annotations: list[str]
    bar_columns: list[str]
    unit: str
    batch_key: str | None
    gene_symbols: str | None
    source_result: StoredPartitions | None
    assessment: StoredAssessment
    stability: StoredStability | None
    abundance: StoredAbundance | None
    tree: Tree
    splits: pd.DataFrame

    @classmethod
    def from_adata(
        cls,
        adata: AnnData,
        groupby: str,
        annotations: str | Sequence[str] | None,
        batch_key: str | None,
        gene_symbols: str | None,
    ) -> ReportContext:
        """Collect the results, without changing `adata`."""
        groups = read_groups(adata, groupby)
        source = find_source_result(adata, groupby)
        level_columns = list(source.level_columns.values()) if source else []
        other_levels = [column for column in level_columns if column != groupby] if groupby in level_columns else []
        bar_columns = _select_annotations(adata, annotations, [groupby, *other_levels])
        sample_rows = sample_stratified(groups.codes + 1, _MAX_SAMPLE_CELLS, min_per_label=200)
        sample = subsample_adata(adata, sample_rows)
        categorical_columns = [column for column in bar_columns if not _is_measurement(adata.obs[column])]
        # Colors are stored only for categoricals, and must be the same in every plot.
        for column in categorical_columns:
            sample.obs[column] = sample.obs[column].astype("category")
        assessment = find_current_result(adata, StoredAssessment, groupby)
        stability = find_current_result(adata, StoredStability, groupby)
        abundance = find_current_result(adata, StoredAbundance, groupby)
        batch_key = batch_key or _find_batch_key(adata, source, assessment, abundance)

        if gene_symbols is None and assessment:
            gene_symbols = assessment.record.params.gene_symbols

        if assessment is None or not _is_complete(assessment, batch_key, gene_symbols):
            options = _get_embedding_options(sample, assessment.input_spec if assessment else None)
            tl.assess(sample, groupby, batch_key=batch_key, gene_symbols=gene_symbols, **options)
            assessment = open_label_result(sample, StoredAssessment, groupby)
        # This follows `tl.assess`, so that the calls are those that the user gets from that function.
        spec = source.input_spec if source else None
        is_small = _MIN_STABILITY_CELLS <= adata.n_obs <= _MAX_STABILITY_CELLS
        if stability is None and is_small and (spec is None or locate_input(sample, spec)):
            tl.stability(sample, groupby)
            stability = open_label_result(sample, StoredStability, groupby)
        tree, splits = _get_cluster_tree(groups, source, assessment)
        return cls(
            adata=adata,
            sample=sample,
            sample_rows=sample_rows,
            groupby=groupby,
            groups=groups,
            other_levels=other_levels,
            annotations=categorical_columns,
            bar_columns=bar_columns,
            unit=read_unit(adata),
            batch_key=batch_key,
            gene_symbols=gene_symbols,
            source_result=source,
            assessment=assessment,
            stability=stability,
            abundance=abundance,
            tree=tree,
            splits=splits,
        )

    @property
    def sample_codes(self) -> np.ndarray:
        """The cluster codes of the cells of `sample`."""
        return self.groups.codes[self.sample_rows]

    def tabulate_clusters(self) -> pd.DataFrame:
        """Return one row per cluster, in the order of their codes, with the sizes among all cells."""
        columns: dict[str, Any] = {"size": self.tree.sizes[: self.tree.n_leaves].astype(int)}
        if self.stability:
            columns["stability"] = self.stability.get_summary()["stability"]
        table = self.assessment.get_summary().assign(**columns)
        if self.abundance:
            changes = self.abundance.get_summary()[["condition", "log2_fold_change", "ci_low", "ci_high", "p_adjusted"]]
            table = table.join(changes.rename(columns={"p_adjusted": "change_p_adjusted"}))
        return table

    def compute_composition(self, column: str) -> pd.DataFrame:
        """Return each cluster's proportions of the values of `obs[column]`. Shape (n_clusters, n_values)."""
        return to_row_proportions(count_groups_by_column(self.adata, self.groups, column, "annotations"))


def _is_complete(assessment: StoredAssessment, batch_key: str | None, gene_symbols: str | None) -> bool:
    """Test whether `assessment` has the markers, if there are genes, and was run with these arguments."""
    has_markers = assessment.record.summary["n_markers"].notna().any() or not has_genes(assessment.adata)
    params = assessment.record.params
    return bool(has_markers and params.by_batch == batch_key and params.gene_symbols == gene_symbols)


def _get_embedding_options(sample: AnnData, previous: InputSpec | None) -> dict[str, Any]:
    """Return the arguments that make `tl.assess` read the `previous` input, if that was one uncorrected embedding."""
    if previous is None or len(previous.views) > 1 or previous.batch_keys or previous.views[0].name not in sample.obsm:
        return {}
    return {"use_rep": previous.views[0].name, "n_pcs": previous.views[0].n_pcs}


def _select_annotations(adata: AnnData, annotations: str | Sequence[str] | None, excluded: list[str]) -> list[str]:
    """Validate `annotations`, or by default find categorical columns whose names suggest types or stages."""
    if annotations is not None:
        columns = to_tuple("annotations", annotations, allow_empty=True)
        for column in columns:
            if not _is_measurement(get_obs_column(adata, column, "annotations")):
                read_groups(adata, column, "annotations")
        return [column for column in columns if column not in excluded]
    selected = []
    for column in adata.obs:
        if _ANNOTATION_PATTERN.search(str(column)) and column not in excluded:
            values = adata.obs[column]
            if not pd.api.types.is_numeric_dtype(values) and 1 < values.nunique() <= _MAX_ANNOTATION_CATEGORIES:
                selected.append(column)
    return selected[:_MAX_DEFAULT_ANNOTATIONS]


def _is_measurement(values: pd.Series) -> bool:
    """Test for numbers that are not codes of categories, such as an age."""
    return is_continuous_column(values) and (values.dtype.kind == "f" or values.nunique() > _MAX_INTEGER_CATEGORIES)


def _find_batch_key(
    adata: AnnData,
    source: StoredPartitions | None,
    assessment: StoredAssessment | None,
    abundance: StoredAbundance | None,
) -> str | None:
    """Return the first existing column that a tool has used as the batch or the sample, or else "batch"."""
    candidates = [assessment.record.params.by_batch] if assessment else []
    if source and source.input_spec:
        candidates += source.input_spec.batch_keys
    if abundance:
        candidates.append(abundance.record.params.sample_key)
    return next((column for column in (*candidates, "batch") if column in adata.obs), None)


def _get_cluster_tree(
    groups: Groups, source: StoredPartitions | None, assessment: StoredAssessment
) -> tuple[Tree, pd.DataFrame]:
    """Return the top of the tree of `tl.cluster` if its tests apply to these clusters, or else that of `tl.assess`."""
    is_fully_labeled = (groups.codes >= 0).all()
    if (
        isinstance(source, StoredClustering)
        and source.covers_all_cells
        and is_fully_labeled
        and source.has_current_input()
    ):
        tree, splits = source.induce_tree([groups.codes])
        if splits["verdict"].notna().all():
            return tree, splits
    return assessment.read_tree_over(groups)
