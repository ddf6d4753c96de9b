"""Parse lists of marker genes, and find their genes in the data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._validation import to_tuple

MAX_TYPES = 1000
_SIGN_SUFFIXES = {"+": 1, "-": -1, "−": -1}


def parse_marker_lists(markers: Any) -> pd.DataFrame:
    """Convert the `markers` of `tl.annotate` to a table of `type`, `gene` and nonzero `weight`."""
    if isinstance(markers, pd.DataFrame):
        if not {"source", "target"} <= set(markers):
            raise ValueError(f"A table of `markers` must have the columns 'source' and 'target'; got {list(markers)}.")
        table = pd.DataFrame({"type": markers["source"], "gene": markers["target"], "weight": markers.get("weight", 1)})
    elif isinstance(markers, Mapping):
        rows = []
        for name, genes in markers.items():
            weights = genes if isinstance(genes, Mapping) else dict.fromkeys(to_tuple(f"markers[{name!r}]", genes), 1)
            rows += [(name, gene, weight) for gene, weight in weights.items()]
        table = pd.DataFrame(rows, columns=["type", "gene", "weight"])
    else:
        raise TypeError(
            "`markers` must be a dict of lists of genes, or a DataFrame with `source`, `target` and `weight`; got "
            f"{type(markers).__name__}."
        )
    table = table.dropna(subset=["type", "gene"]).astype({"type": str, "gene": str})
    table = table.assign(gene=table["gene"].str.split(",")).explode("gene").astype({"gene": str})
    table = table[table["gene"].str.strip() != ""]
    weights = pd.to_numeric(table["weight"], errors="coerce").astype(float)
    if not np.isfinite(weights).all():
        invalid_weights = table.loc[~np.isfinite(weights), "weight"].tolist()
        raise ValueError(f"Every weight in `markers` must be a finite number; got {invalid_weights[:5]}.")
    if not 0 < table["type"].nunique() <= MAX_TYPES:
        raise ValueError(f"`markers` must have 1 to {MAX_TYPES:,} types; got {table['type'].nunique():,}.")
    return table.assign(weight=weights)[weights != 0].reset_index(drop=True)


def locate_markers(markers: pd.DataFrame, symbols: pd.Index, identifiers: list[pd.Index]) -> pd.DataFrame:
    """Add each marker's `gene_index`, or -1.

    A marker may be named by any of `identifiers`. Its index is that of the first gene with the same one of `symbols`.
    """
    first_indices = pd.Series(np.arange(len(symbols))).groupby(symbols).transform("first").tolist()
    # On a conflict, prefer an exact match to another letter case, and an earlier identifier or row to a later one.
    exact_indices = {
        name: index
        for names in reversed(identifiers)
        for name, index in zip(names.tolist()[::-1], first_indices[::-1], strict=True)
    }
    indices = {name.casefold(): index for name, index in exact_indices.items()} | exact_indices

    def find_gene(gene: str) -> int:
        return indices.get(gene, indices.get(gene.casefold(), -1))

    def parse_marker(gene: str, weight: float) -> tuple[str, float, int]:
        if find_gene(gene) < 0 and gene[-1:] in _SIGN_SUFFIXES:  # Cytometry notation, such as "CD14-".
            weight *= _SIGN_SUFFIXES[gene[-1]]
            gene = gene[:-1]
        return gene, weight, find_gene(gene)

    rows = [parse_marker(gene.strip(), weight) for gene, weight in zip(markers["gene"], markers["weight"], strict=True)]
    table = markers[["type"]].join(pd.DataFrame(rows, columns=["gene", "weight", "gene_index"]))
    # Measured genes are duplicates if their indices are equal, and missing genes if their names are.
    missing_names = table["gene"].where(table["gene_index"] < 0)
    is_duplicate = table.assign(gene=missing_names).duplicated(["type", "gene", "gene_index"])
    return table[~is_duplicate]


class MarkerMatrix(NamedTuple):
    """The signed `weights` (n_markers, n_types) of the measured `genes`, and each type's number of listed positives."""

    genes: np.ndarray
    type_names: list[str]
    weights: np.ndarray
    n_listed: np.ndarray

    @classmethod
    def from_table(cls, markers: pd.DataFrame, symbols: pd.Index) -> MarkerMatrix:
        """Keep the types of `locate_markers` that have a positive marker. Raise ValueError if none has."""
        is_positive = markers["weight"] > 0
        is_measured = markers["gene_index"] >= 0
        type_names = list(markers.loc[is_positive & is_measured, "type"].unique())
        if not type_names:
            raise ValueError(
                f"`markers`: the data have no positive marker of any type, such as {list(markers['gene'][:5])}; their "
                f"genes are named like {list(symbols[:3])}."
            )
        weights = markers[is_measured].pivot(index="gene_index", columns="type", values="weight")[type_names]
        n_listed = is_positive.groupby(markers["type"]).sum()[type_names]
        return cls(weights.index.to_numpy(), type_names, weights.fillna(0).to_numpy(), n_listed.to_numpy())
