"""Classify the clusters of any labels as populations, states, unresolved or doubtful."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._evaluation.assessment import assess_gaps
from .._evaluation.batch_composition import summarize_batches, to_row_proportions
from .._evaluation.classification import add_cluster_classification
from .._evaluation.quality import assess_quality
from .._labeling.names import DEFAULT_UNIT
from .._model.settings import Settings
from .._model.view_selection import preprocess_matrices
from .._numerics.parallel import use_thread_pool
from .._preprocessing.view_spec import InputSpec
from .._readers.columns import count_groups_by_column, read_groups
from .._readers.input import locate_input_or_default, read_input
from .._readers.modalities import get_modalities
from .._readers.quality import QUALITY_COLUMNS, read_quality_input
from .._readers.selection import CellSelection, select_cells
from .._readers.views import resolve_input_spec
from .._storage.assessment import AssessmentParams, AssessmentRecord, get_assessment_key, label_assessment_table
from .._storage.fingerprints import LabelFingerprint
from .._storage.lookup import find_current_result
from .._storage.ownership import check_keys_available, list_result_slots
from .._storage.provenance import find_source_result
from .._storage.records import InputParams
from .._storage.slots import Slots
from .._storage.split_tables import add_node_columns
from .._storage.stability import StoredStability
from .._storage.units import read_unit
from .._storage.write import resolve_output_key, write_result
from .._tree.gap_test import DISTINCT
from .._validation import check_n_jobs, resolve_seed


@adapt_arguments
@fill_parameter_docs
def assess(
    adata: AnnData,
    groupby: str,
    *,
    batch_key: str | None = None,
    use_rep: str | Sequence[str] | None = None,
    n_pcs: int | Mapping[str, int] | None = None,
    gene_symbols: str | None = None,
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Classify each cluster of any labels as a population, a state, unresolved or doubtful, with a reason.

    The gap test of :func:`~mpssc.get.tree` shows a gap between a *population* and each cluster that it touches, and a
    continuum between a *state* and one of them. If it shows neither, the cluster is *unresolved*. A *doubtful* cluster
    resembles doublets, low-depth or dying cells, has no markers, comes from one batch or, if
    :func:`~mpssc.tl.stability` has been run before, is unstable in resamples.

    scanpy's `total_counts`, `pct_counts_mt` and `predicted_doublet` are used if they are in `obs`.

    Parameters
    ----------
    adata
        The cells. Without genes, the reasons say what could not be checked.
    groupby
        The column of `obs` that holds the labels. Cells without a label are in no cluster.
    batch_key
        A column of `obs`, such as the sample or the donor, for each cluster's composition. Nothing is corrected.
    use_rep
        `"X"` or a key of `obsm`. By default the recorded input of mpssc's labels, or else the default input.

    Returns
    -------
    None, or the copy if `copy=True`. For `groupby="leiden"`, `uns["leiden_assessment"]["summary"]` has a row for
    each cluster:

    `size`, `call`, `reason`
        Its number of cells; `"population"`, `"state"`, `"unresolved"` or `"doubtful"`; and one sentence on why.
    `flaw`
        If doubtful: `"doublets"`, `"low depth"`, `"mitochondrial"`, `"no markers"`, `"one batch"` or `"unstable"`.
    `crossing`
        The fraction of its cells' ten nearest neighbors that are in other clusters.
    `nearest`, `separation`, `valley`, `p_value`, `verdict`, `why_undecided`
        The neighbor from which it is least separated, their distance in standard deviations, and the test against it.
    `is_mixed`
        Whether it contains a distinct split.
    `markers`, `n_markers`, `twin`
        Its best genes, how many it has, and the neighbor that no gene distinguishes it from, if there is one.
    `depth`, `depth_ratio`, `mito_share`, `doublet_share`, `first_parent`, `second_parent`
        Its median counts, and their ratio to the typical cell's; its median mitochondrial fraction; the fraction of its
        cells that Scrublet flags; and the clusters that it seems to be doublets of.
    `n_batches`, `main_batch`, `main_batch_share`, `is_one_batch`
        With `batch_key`: the number of its batches, the most frequent, and whether that has over 90 % of it but under
        70 % of all the cells. `uns["leiden_assessment"]["batches"]` has the fractions of all the batches.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.assess(adata, "bulk_labels")
    >>> calls = adata.uns["bulk_labels_assessment"]["summary"][["call", "reason"]]

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    cells = select_cells(adata)
    groups = read_groups(adata, groupby)
    key = resolve_output_key(adata, get_assessment_key(groupby), copy=copy)
    check_keys_available(adata, key)
    batch_counts = None if batch_key is None else count_groups_by_column(adata, groups, batch_key, "batch_key")
    source = find_source_result(adata, groupby) if use_rep is None else None
    settings = source.settings if source else Settings()
    unit = read_unit(adata)

    with use_thread_pool(n_jobs):
        spec = _resolve_assessed_input(adata, cells, source.input_spec if source else None, use_rep, n_pcs)
        rng = np.random.default_rng(seed)
        data = preprocess_matrices(read_input(adata, cells, spec).compute_coordinates(), settings, spec.fixed_weights)
        gaps = assess_gaps(data, settings, groups.codes, rng)
        is_distinct = (gaps.clusters["verdict"] == DISTINCT).to_numpy()
        quality_input = read_quality_input(adata, groups.codes, gene_symbols)
        quality = assess_quality(quality_input, is_distinct, detect_doublets=unit == DEFAULT_UNIT)

    table = label_assessment_table(gaps.clusters.join(quality), groups.names)
    if stability := find_current_result(adata, StoredStability, groupby):
        table["stability"] = stability.get_summary()["stability"]
    batches = None
    if batch_counts is not None:
        table = table.join(summarize_batches(batch_counts))
        batches = to_row_proportions(batch_counts).stack().rename("share").reset_index()
    columns = QUALITY_COLUMNS if batch_key is None else [batch_key, *QUALITY_COLUMNS]
    record = AssessmentRecord(
        params=AssessmentParams(
            groupby=groupby,
            input=InputParams.from_spec(spec),
            by_batch=batch_key,
            gene_symbols=gene_symbols,
            random_state=seed,
        ),
        summary=add_cluster_classification(table, unit),
        tree=add_node_columns(gaps.splits, gaps.tree),
        batches=batches,
        fingerprint=LabelFingerprint.from_groups(adata, groups, spec, columns),
    )
    return write_result(adata, key, cells, Slots(), record, copy=copy)


def _resolve_assessed_input(
    adata: AnnData, cells: CellSelection, recorded: InputSpec | None, use_rep: Any, n_pcs: Any
) -> InputSpec:
    """Return the `recorded` input of the labels, unless `use_rep` replaces it or `n_pcs` truncates it."""
    result_slots = list_result_slots(adata)
    if use_rep is None and n_pcs is None:
        return locate_input_or_default(adata, cells, result_slots, recorded)
    names = [view.name for view in recorded.views] if recorded else []
    if recorded and set(names) <= {*adata.obsm, *get_modalities(adata)}:
        return resolve_input_spec(
            adata,
            cells,
            result_slots,
            use_rep=names,
            view_weights=recorded.fixed_weights,
            n_pcs=n_pcs,
            batch_key=recorded.batch_keys or None,
        )
    return resolve_input_spec(adata, cells, result_slots, use_rep=use_rep, n_pcs=n_pcs)
