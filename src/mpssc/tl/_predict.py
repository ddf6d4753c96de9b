"""Transfer labels or programs from a reference to a query."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._annotation.reference import Prediction, ReferenceModel, select_training_rows
from .._annotation.shared_genes import transfer_usage
from .._annotation.transfer import predict_from_expression
from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._labeling.labeling import Groups
from .._numerics.parallel import use_thread_pool
from .._readers.columns import get_obs_column, read_groups
from .._readers.expression import select_counts
from .._readers.query import match_query_genes, read_expression_pair, select_embedding_pair
from .._readers.selection import CellSelection, read_batch_codes
from .._storage.fingerprints import LabelFingerprint
from .._storage.label_columns import read_colors, write_colors
from .._storage.label_results import build_named_label_slots, list_named_label_slots
from .._storage.lookup import load_result, open_result
from .._storage.ownership import check_keys_available, get_result_tool, is_concatenated
from .._storage.prediction import PredictionParams, PredictionRecord
from .._storage.programs import StoredPrograms, build_usage_slots
from .._storage.result import StoredResult
from .._storage.slots import Slots
from .._storage.write import resolve_output_key, write_result
from .._validation import check_n_jobs, check_string, resolve_seed


@adapt_arguments
@fill_parameter_docs
def predict(
    query: AnnData,
    reference: AnnData,
    *,
    key: str = "mpssc",
    use_rep: str | None = None,
    layer: str | None = None,
    batch_key: str | None = None,
    gene_symbols: str | None = None,
    key_added: str | None = None,
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Give new cells the labels of a reference: those of a result, a published annotation or any others.

    Cells that match none of its types get no label. If several types of the query are all shifted the same way, that
    shift is removed as an effect of the batch. Otherwise each cell is labeled independently. A reference of bulk
    samples, or of a few replicates of each type, is compared by correlation, across units and platforms.

    Parameters
    ----------
    query
        The new cells. Their genes may be in any order, and many may be missing. Either object may hold counts,
        logarithms with any `target_sum`, or what `sc.pp.scale` made of them.
    reference
        Labeled cells. They are not changed.
    key
        A column of the reference's `obs`, or the name of its result of `tl.programs`.
    use_rep
        An entry of `obsm` that is in the same space in both, such as a joint integration, to use instead of the genes.
        A PCA that was fitted on the query alone is not in that space.
    layer
        The query's layer to read; by default the one that the result was made from, if the query has it, or else `X`.
    batch_key
        A column of the query's `obs`, if it holds several batches.
    key_added
        The name to write under; by default `key`, or `key + "_predicted"` if another tool's result has that name.

    Returns
    -------
    None, or a changed copy of the query. With the default key, these are written:

    `obs["mpssc"]`
        The labels, with the reference's categories and colors; missing where a cell matches none of them.
    `obs["mpssc_confidence"]`
        From 0 to 1: high where the nearest reference cells have that label, and the cell is typical of them.
    `uns["mpssc"]["is_shifted"]`
        For each batch of the query, in the order in which they appear, whether a shift was removed.

    For programs, the usage is written instead, as :func:`~mpssc.tl.programs` writes it.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> reference, query = adata[:500].copy(), adata[500:].copy()
    >>> mpssc.tl.cluster(reference)
    >>> mpssc.tl.predict(query, reference)

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    output_key = resolve_output_key(query, _choose_output_key(query, key, key_added), copy=copy)
    check_keys_available(query, output_key, list_named_label_slots(output_key))
    if query.n_obs == 0:
        raise ValueError("`query` has no cells; at least 1 is required.")
    if query is reference and output_key == key and not copy:
        raise ValueError(f"`query` is `reference`, whose {key!r} would be replaced. Choose another `key_added`.")
    if use_rep is not None and layer is not None:
        raise ValueError(f"`layer={layer!r}` selects genes, but `use_rep={use_rep!r}` is in obsm. Omit one of them.")
    params = PredictionParams(
        key=key, use_rep=use_rep, layer=layer, batch_key=batch_key, gene_symbols=gene_symbols, random_state=seed
    )
    cells = CellSelection(query.obs_names)
    source = load_result(reference, key)

    with use_thread_pool(n_jobs):
        if isinstance(source, StoredPrograms):
            slots = _predict_usage(query, open_result(reference, key, StoredPrograms), params, output_key)
            record = PredictionRecord(params=params)
        else:
            labels, prediction = _predict_labels(query, reference, source, params)
            slots = build_named_label_slots(output_key, labels, prediction.confidences)
            fingerprint = LabelFingerprint.from_groups(query, Groups.from_values(labels))
            record = PredictionRecord(params=params, is_shifted=prediction.is_shifted, fingerprint=fingerprint)

    query_copy = write_result(query, output_key, cells, slots, record, copy=copy)
    if not isinstance(source, StoredPrograms) and (colors := read_colors(reference, key)):
        write_colors(query_copy if copy else query, output_key, list(colors.values()))
    return query_copy


def _choose_output_key(query: AnnData, key: str, key_added: str | None) -> str:
    """Return `key_added` or else `key`, but never the key of another tool's result."""
    output_key = check_string("key", key) if key_added is None else check_string("key_added", key_added)
    tool = get_result_tool(query, output_key)
    if tool == PredictionRecord.tool or (tool is None and not is_concatenated(query, output_key)):
        return output_key
    conflict = f"The query has its own result under {output_key!r}"
    if key_added is not None:
        raise ValueError(f"`key_added`: {conflict}. Choose another name.")
    warnings.warn(f"{conflict}, so the prediction is written under '{key}_predicted'.", stacklevel=4)
    return _choose_output_key(query, key, f"{key}_predicted")


def _predict_usage(query: AnnData, programs: StoredPrograms, params: PredictionParams, output_key: str) -> Slots:
    if params.use_rep is not None or params.batch_key is not None:
        raise ValueError(
            "The usage of programs is fitted on counts, so `use_rep` and `batch_key` must be None; got "
            f"use_rep={params.use_rep!r} and batch_key={params.batch_key!r}."
        )
    spectra = programs.read_spectra()
    layer = params.layer or (programs.layer if programs.layer in query.layers else None)
    counts = select_counts(query, CellSelection(query.obs_names), layer)
    query_indices = match_query_genes(programs.adata.var, counts.selected_var, params.gene_symbols)
    usage = transfer_usage(counts.matrix, counts.names, query_indices, spectra, programs.read_gene_scales())
    return build_usage_slots(query, output_key, usage, list(spectra))


def _predict_labels(
    query: AnnData, reference: AnnData, source: StoredResult | None, params: PredictionParams
) -> tuple[pd.Categorical, Prediction]:
    """Return the labels with the reference's categories. `source` is the result that wrote them, if any."""
    batch_codes = np.zeros(query.n_obs, np.intp)
    if params.batch_key is not None:
        batch_table = read_batch_codes(query, CellSelection(query.obs_names), [params.batch_key])
        batch_codes = batch_table[params.batch_key].to_numpy()
    groups = read_groups(reference, params.key, "key")
    rows = np.flatnonzero(groups.codes >= 0)
    classes, labels = np.unique(groups.codes[rows], return_inverse=True)
    rng = np.random.default_rng(params.random_state)
    training_rows = select_training_rows(labels, rng)
    training_cells = CellSelection.from_rows(reference, rows[training_rows])

    if params.use_rep is None:
        pair = read_expression_pair(
            reference, training_cells, source.layer if source else None, query, params.layer, params.gene_symbols
        )
        prediction = predict_from_expression(pair, labels[training_rows], batch_codes, rng)
    else:
        views = source.input_spec.views if source and source.input_spec else ()
        n_pcs = next((view.n_pcs for view in views if view.name == params.use_rep), None)
        reference_matrix, query_matrix = select_embedding_pair(reference, training_cells, query, params.use_rep, n_pcs)
        prediction = ReferenceModel.fit(reference_matrix, labels[training_rows], rng).predict(query_matrix, batch_codes)
    if (unlabeled_fraction := np.mean(prediction.labels < 0)) > 0.5:
        warnings.warn(
            f"{unlabeled_fraction:.0%} of the query matches no label of the reference. Either the reference lacks its "
            "types, or a batch effect distorts them; then integrate both, and pass that embedding as `use_rep`.",
            stacklevel=4,
        )

    categories = pd.Categorical(get_obs_column(reference, params.key, "key")).categories
    category_codes = np.array([categories.map(str).tolist().index(name) for name in groups.names])[classes]
    codes = np.where(prediction.labels < 0, -1, category_codes[prediction.labels])
    return pd.Categorical.from_codes(codes, categories), prediction
