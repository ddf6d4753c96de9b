"""The identifiers and the feature types of the rows of `var`."""

import numpy as np
import pandas as pd

from .._validation import check_string

# Files converted from Seurat have the symbols of `raw` in "_index".
_SYMBOL_COLUMNS = ("feature_name", "gene_symbols", "gene_symbol", "gene_name", "symbol", "_index")
_ID_COLUMNS = ("gene_ids", "gene_id", "feature_id", "ensembl_id")
_ENSEMBL_VERSION_PATTERN = r"^(ENS[A-Z]*\d+)\.\d+$"
_MITOCHONDRIAL_PATTERN = r"(?:.*_)?mt[-.:]"
_SUMMARY_ROW_PATTERN = (  # The rows that STAR and HTSeq add to their counts.
    r"N_(?:unmapped|multimapping|noFeature|ambiguous)|__(?:no_feature|ambiguous|too_low_aQual|not_aligned"
    r"|alignment_not_unique)"
)
_GENE_FEATURE_TYPES = ("Gene Expression", "GEX")


def read_gene_symbols(var: pd.DataFrame, gene_symbols: str | None = None) -> pd.Index:
    """Return the names that tables and plots show. Shape (n_genes,).

    They are those of the column `gene_symbols`. By default they are those of a usual symbol column, unless the index
    already consists of its symbols. A gene without a symbol keeps its index.
    """
    if gene_symbols is not None:
        if check_string("gene_symbols", gene_symbols) not in var:
            raise ValueError(f"`gene_symbols`: var has no column {gene_symbols!r}. It has {list(var)}.")
        return _read_identifiers(var, gene_symbols)
    names = pd.Index(var.index).astype(str).rename(None)
    for column in _SYMBOL_COLUMNS:
        if column in var and not pd.api.types.is_numeric_dtype(var[column]):
            has_symbol = var[column].notna().to_numpy()
            symbols = _read_identifiers(var, column)
            is_indexed_by_symbol = 2 * np.count_nonzero((names == symbols) & has_symbol) > np.count_nonzero(has_symbol)
            return names if is_indexed_by_symbol else symbols
    return names


def list_gene_identifiers(var: pd.DataFrame, gene_symbols: str | None = None) -> list[pd.Index]:
    """Return each kind of name that the genes are known by, starting with the index. Each has shape (n_genes,)."""
    identifiers = [pd.Index(var.index).astype(str), read_gene_symbols(var, gene_symbols)]
    identifiers += [_read_identifiers(var, column) for column in (*_ID_COLUMNS, *_SYMBOL_COLUMNS) if column in var]
    unversioned = [names.str.replace(_ENSEMBL_VERSION_PATTERN, r"\1", regex=True) for names in identifiers]
    return identifiers + unversioned


def match_genes(reference_identifiers: list[pd.Index], query_identifiers: list[pd.Index]) -> np.ndarray:
    """Return the query's index of each reference gene, or -1. A name that several genes have matches none of them."""
    n_genes = len(reference_identifiers[0])
    if reference_identifiers[0].equals(query_identifiers[0]) and reference_identifiers[1].equals(query_identifiers[1]):
        return np.arange(n_genes)
    matches = _tabulate_unique_names(reference_identifiers).merge(
        _tabulate_unique_names(query_identifiers), on="name", suffixes=("_reference", "_query")
    )
    matches = matches.drop_duplicates("gene_reference").drop_duplicates("gene_query")
    query_indices = np.full(n_genes, -1)
    query_indices[matches["gene_reference"]] = matches["gene_query"]
    return query_indices


def find_gene_features(var: pd.DataFrame) -> np.ndarray | None:
    """Return the indices of the genes if there are other features, such as antibodies or summary rows, or else None."""
    is_gene = ~np.asarray(pd.Index(var.index).astype(str).str.fullmatch(_SUMMARY_ROW_PATTERN))
    if "feature_types" in var and (has_gene_type := var["feature_types"].isin(_GENE_FEATURE_TYPES)).any():
        is_gene &= has_gene_type.to_numpy()
    return np.flatnonzero(is_gene) if 0 < np.count_nonzero(is_gene) < len(var) else None


def mask_mitochondrial_genes(var: pd.DataFrame, symbols: pd.Index) -> np.ndarray:
    """Return a mask (n_genes,) from the `symbols`, and from the column "mt" of scanpy's tutorial."""
    is_mitochondrial = np.asarray(symbols.str.match(_MITOCHONDRIAL_PATTERN, case=False))
    return is_mitochondrial | var["mt"].eq(True).to_numpy(bool) if "mt" in var else is_mitochondrial


def _read_identifiers(var: pd.DataFrame, column: str) -> pd.Index:
    values = var[column].astype(object)
    return pd.Index(np.where(values.isna() | (values == ""), var.index, values)).astype(str)


def _tabulate_unique_names(identifiers: list[pd.Index]) -> pd.DataFrame:
    """Return the pairs of `name` and `gene` index, in the order of `identifiers`, without the ambiguous names."""
    pairs = pd.concat(pd.DataFrame({"name": names, "gene": np.arange(len(names))}) for names in identifiers)
    return pairs.drop_duplicates().drop_duplicates("name", keep=False)
