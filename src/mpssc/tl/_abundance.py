"""Test which clusters change between conditions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._evaluation.abundance_tables import compute_cluster_centers, link_cluster_centers, tabulate_abundance
from .._evaluation.design_matrix import build_study_design
from .._numerics.labels import subsample_per_label
from .._numerics.parallel import use_thread_pool
from .._preprocessing.input_data import InputData
from .._readers.columns import read_groups
from .._readers.input import read_input
from .._readers.matrices import has_genes
from .._readers.selection import CellSelection, select_cells
from .._readers.study import read_study_samples
from .._readers.views import resolve_input_spec
from .._storage.abundance import AbundanceParams, AbundanceRecord, get_abundance_key
from .._storage.fingerprints import LabelFingerprint
from .._storage.ownership import check_keys_available, list_result_slots
from .._storage.provenance import find_source_result
from .._storage.slots import Slots
from .._storage.write import resolve_output_key, write_result
from .._tree.induced import induce_tree
from .._tree.tree import Tree
from .._validation import to_tuple

_MAX_CENTER_CELLS = 10_000


@adapt_arguments
@fill_parameter_docs
def abundance(
    adata: AnnData,
    groupby: str = "mpssc",
    *,
    sample_key: str,
    condition_key: str,
    reference: Any = None,
    covariates: str | Sequence[str] | None = None,
    subject_key: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test each cluster, and each branch of the tree, for a change in its proportion between conditions.

    The sample or the subject is the unit, never the cell. The model is a beta-binomial regression, in which a sample of
    few cells counts little, and the clusters share information about their dispersions.

    Parameters
    ----------
    adata
        The cells.
    groupby
        The column of `obs` that holds the labels. Cells without one still count toward their sample's total.
    sample_key, condition_key
        The columns of `obs` that hold each cell's sample, and that sample's condition. A quantity with more than two
        values, such as an age, is tested for a trend. Codes such as 0, 1, 2 are conditions.
    reference
        The condition that the others are compared with; by default the first category. It makes any numbers conditions.
    covariates
        Columns of `obs` to adjust for, with one value in each sample. Numbers are categories if they are codes such as
        0, 1, 2, or if each occurs in several samples, and otherwise a quantity. A column whose levels are nested in the
        conditions is taken as `subject_key`.
    subject_key
        The column of `obs` that holds the donor, where one gave several samples. A donor's samples of one condition
        are summed. If most donors have several conditions, the test is paired.

    Returns
    -------
    None, or the copy if `copy=True`. For `groupby="mpssc"`, `uns["mpssc_abundance"]` has these tables:

    `summary`
        For each cluster, its `mean_share_` in each condition; the `log2_fold_change`, from `ci_low` to `ci_high`, in
        the `condition` that differs most from the reference; and the `p_value` of any difference, also as `p_adjusted`
        for the false discovery rate. `p_within_parent` tests its proportion within its parent. For a trend,
        the conditions are the lower and the upper half of the samples, and `slope` is the log odds ratio per unit.
    `tree`
        The same for every branch. `is_finding` marks the few that explain all the changes: a lineage that changes as a
        whole is one finding, and a decrease that only follows from another cluster's increase is none.
    `contrasts`, `shares`
        Each cluster's change in each condition, and its proportion in each sample.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obs["sample"] = [f"s{cell % 6}" for cell in range(adata.n_obs)]
    >>> adata.obs["treated"] = adata.obs["sample"] > "s2"
    >>> mpssc.tl.abundance(adata, "bulk_labels", sample_key="sample", condition_key="treated")
    >>> findings = adata.uns["bulk_labels_abundance"]["tree"].query("is_finding")

    """
    cells = select_cells(adata)
    groups = read_groups(adata, groupby)
    key = resolve_output_key(adata, get_abundance_key(groupby), copy=copy)
    check_keys_available(adata, key)
    covariates = [] if covariates is None else list(to_tuple("covariates", covariates, allow_empty=True))
    study = read_study_samples(adata, sample_key, condition_key, covariates, subject_key)
    design = build_study_design(study.conditions, reference, study.covariates, study.subjects)

    with use_thread_pool():
        tree = _get_cluster_tree(adata, groupby, groups.codes)
        tables = tabulate_abundance(groups, study.samples, design, tree)

    columns = [sample_key, condition_key, *covariates, *([] if subject_key is None else [subject_key])]
    record = AbundanceRecord(
        params=AbundanceParams(
            groupby=groupby,
            sample_key=sample_key,
            condition_key=condition_key,
            reference=design.condition_names[0],
            covariates=covariates or None,
            subject_key=design.subject_key,
            is_trend=design.trend_step is not None,
            model="beta-binomial",
        ),
        conditions=design.condition_names,
        summary=tables.summary,
        tree=tables.tree,
        contrasts=tables.contrasts,
        shares=tables.shares,
        leaves=groups.names,
        children=tree.children,
        fingerprint=LabelFingerprint.from_groups(adata, groups, columns=columns),
    )
    return write_result(adata, key, cells, Slots(), record, copy=copy)


def _get_cluster_tree(adata: AnnData, groupby: str, codes: np.ndarray) -> Tree:
    """Return a tree whose leaves are the clusters: the one they came from, or else one that links their centers."""
    source = find_source_result(adata, groupby)
    labeled_rows = np.flatnonzero(codes >= 0)
    labels = codes[labeled_rows]
    n_clusters = int(codes.max()) + 1
    if n_clusters > 1 and source and source.has_tree and source.covers_all_cells:
        return induce_tree(source.read_tree().select_rows(labeled_rows), [labels]).tree
    if n_clusters == 1 or not (has_genes(adata) or adata.obsm):
        # Without coordinates, the clusters are linked in the order of their categories.
        return link_cluster_centers(np.arange(n_clusters, dtype=np.float64)[:, None], labels)
    rows = subsample_per_label(codes, _MAX_CENTER_CELLS // n_clusters + 20)
    matrix, *_ = _read_any_input(adata, CellSelection.from_rows(adata, rows)).compute_coordinates().values()
    return link_cluster_centers(compute_cluster_centers(matrix, codes[rows]), labels)


def _read_any_input(adata: AnnData, cells: CellSelection) -> InputData:
    """Read the default input or, if that is ambiguous, the widest embedding. It only determines the tree."""
    result_slots = list_result_slots(adata)
    try:
        return read_input(adata, cells, resolve_input_spec(adata, cells, result_slots))
    except ValueError:
        widest_key = max(adata.obsm, key=lambda key: adata.obsm[key].shape[-1], default="X")
        return read_input(adata, cells, resolve_input_spec(adata, cells, result_slots, use_rep=widest_key))
