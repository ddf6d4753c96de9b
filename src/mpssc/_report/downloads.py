"""The tables of the report as CSV files, and the descriptions of their columns."""

import re
from base64 import b64encode
from collections.abc import Mapping

import pandas as pd

from .._labeling.names import DEFAULT_UNIT

# Matches the start of any text that a spreadsheet would evaluate as a formula, except a plain number.
_FORMULA_PATTERN = re.compile(r"^(?![+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)(?=\s*[=+\-@]|[\t\r])")
_GAP_TEST_COLUMNS = {
    "valley": "The density between the two sides, over that of the lower peak.",
    "p_value": "The test of that valley, adjusted for the splits that were tried.",
    "verdict": "Distinct if a gap was shown, continuous if a continuum was, and otherwise undecided.",
    "why_undecided": "Why there is no verdict.",
}
COLUMN_DESCRIPTIONS = {
    "clusters": {
        "cluster": "The name of the cluster.",
        "size": "Its number of cells.",
        "call": "Population, state, unresolved or doubtful.",
        "reason": "Why it has that call.",
        "flaw": "What makes it doubtful.",
        "crossing": "The share of its cells' ten nearest neighbours that are in other clusters.",
        "nearest": "The neighbour from which it is least well parted.",
        "separation": "The distance from that neighbour, in standard deviations.",
        **_GAP_TEST_COLUMNS,
        "is_mixed": "Whether a gap runs through it.",
        "markers": "Its best marker genes.",
        "stability": "Its mean overlap (Jaccard index) with its best match when the cells are resampled.",
        "depth": "The median number of counts in its cells.",
        "mito_share": "The median share of those counts that are mitochondrial.",
        "doublet_share": "The share of its cells that Scrublet flags.",
        "n_batches": "The number of batches in which it occurs.",
        "main_batch": "The batch that has most of its cells.",
        "main_batch_share": "The share of its cells in that batch.",
        "condition": "The condition in which its share differs most from the reference.",
        "log2_fold_change": "That change.",
        "ci_low": "The lower end of the change's 95 % interval.",
        "ci_high": "The upper end of that interval.",
        "change_p_adjusted": "The test of any change, adjusted for the false discovery rate.",
    },
    "splits": {
        "split": "The number of the split, as on the page.",
        "first": "The clusters on one side.",
        "second": "The clusters on the other.",
        "first_size": "The number of cells on the first side.",
        "second_size": "The number of cells on the second.",
        "gap": "The distance between the sides, in standard deviations.",
        **_GAP_TEST_COLUMNS,
        "by_batch": "Whether the sides mostly come from different batches.",
        "first_genes": "The genes that are higher on the first side.",
        "second_genes": "The genes that are higher on the second.",
    },
    "markers": {
        "cluster": "The name of the cluster.",
        "gene": "A marker of it.",
        "effect": "How much higher the gene is, in standard deviations (Cohen's d): half against those clusters, and "
        "half against the other cluster that has most of it.",
        "difference": "The difference in mean logarithm.",
        "share": "The share of the cluster's cells that have the gene.",
        "share_against": "That share in the clusters that it is compared with.",
        "against": "Those clusters.",
    },
    "members": {
        "name": "The name or the number of the row.",
        "cluster": "Its cluster.",
        "membership": "Its mean consensus with the others of that cluster; for NMF, its largest factor's fraction.",
        "silhouette": "Its silhouette on the consensus.",
    },
}


def encode_downloads(tables: Mapping[str, pd.DataFrame], unit: str) -> dict[str, dict]:
    """Return each table's CSV `content` in base64, and the `descriptions` of the columns that it has."""
    files = {}
    for name, table in tables.items():
        descriptions = {
            column: text.replace(DEFAULT_UNIT, unit)
            for column, text in COLUMN_DESCRIPTIONS[name].items()
            if column in table
        }
        if unit != DEFAULT_UNIT:
            descriptions.pop("doublet_share", None)
        table = table[list(descriptions)].copy()
        if "why_undecided" in table:
            table["why_undecided"] = table["why_undecided"].astype(str).str.replace(DEFAULT_UNIT, unit)
        for column in table.select_dtypes(exclude=["number", "bool"]):
            table[column] = table[column].astype(object).fillna("").map(_escape_formula)
        content = table.to_csv(index=False, float_format="%.4g").encode("utf-8-sig")
        files[name] = {"descriptions": descriptions, "content": b64encode(content).decode()}
    return files


def _escape_formula(value: object) -> str:
    return _FORMULA_PATTERN.sub("'", str(value))
