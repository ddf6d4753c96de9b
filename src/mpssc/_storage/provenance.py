"""Find the result or Leiden run that is recorded as the origin of a column of labels."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._numerics.labels import is_same_partition
from .._readers.leiden import read_leiden_params
from .annotation import StoredAnnotation
from .lookup import PARTITION_RESULTS, list_result_keys, load_result, load_results, open_result
from .ownership import is_concatenated, is_result_record, list_label_columns
from .result import StoredPartitions


def find_source_key(adata: AnnData, column: str) -> str | None:
    """Return the key in `uns` of the run that wrote `obs[column]` or a column with exactly its clusters, or None."""
    keys_by_column = {key: key for key in read_leiden_params(adata)}
    for result in load_results(adata, *PARTITION_RESULTS):
        keys_by_column |= dict.fromkeys(list_label_columns(adata, result.key), result.key)
    if column in keys_by_column:
        return keys_by_column[column]
    codes = _read_codes(adata, column)
    return next(
        (key for other, key in reversed(keys_by_column.items()) if is_same_partition(codes, _read_codes(adata, other))),
        None,
    )


def find_source_result(adata: AnnData, column: str) -> StoredPartitions | None:
    """Return the clustering result that `obs[column]` came from, or that it annotates."""
    annotation = find_annotation(adata, column)
    key = annotation.record.params.key if annotation else find_source_key(adata, column)
    if key is None or not is_result_record(adata.uns.get(key)) or is_concatenated(adata, key):
        return None
    return open_result(adata, key, *PARTITION_RESULTS)


def find_annotation(adata: AnnData, column: str) -> StoredAnnotation | None:
    """Return the result of `tl.annotate` that wrote `obs[column]`, even if it is stale."""
    return load_result(adata, column) if column in list_result_keys(adata, StoredAnnotation) else None


def _read_codes(adata: AnnData, column: str) -> np.ndarray:
    return pd.factorize(adata.obs[column])[0]
