"""The result of `tl.assess`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._evaluation.classification import add_cluster_classification
from .._labeling.labeling import Groups
from .._tree.tree import Tree
from .keys import ResultKeys
from .label_results import CLUSTER_NAME_COLUMNS, LabelParams, LabelRecord, StoredLabelResult
from .split_tables import drop_node_columns, get_children
from .units import read_unit


@dataclass(frozen=True, kw_only=True)
class AssessmentParams(LabelParams):
    """The arguments. `by_batch` is the argument `batch_key`; the input's `batch_key` is the correction."""

    by_batch: str | None
    gene_symbols: str | None
    random_state: int


@dataclass(frozen=True, kw_only=True)
class AssessmentRecord(LabelRecord):
    """`uns[key]` of `tl.assess`. The leaves of `tree` are in the order of `fingerprint.names`."""

    tool = "assess"

    params: AssessmentParams
    tree: pd.DataFrame
    batches: pd.DataFrame | None  # In long form, because files do not allow every string as a column name.


def get_assessment_key(groupby: str) -> str:
    """Return the key of the result."""
    return ResultKeys(groupby).get_key("assessment")


def label_assessment_table(table: pd.DataFrame, cluster_names: list[str]) -> pd.DataFrame:
    """Replace the cluster indices in the index and in CLUSTER_NAME_COLUMNS by names, and -1 by ""."""
    names = np.array([*cluster_names, ""], object)
    table = table.set_axis(pd.Index(cluster_names, name="cluster"))
    return table.assign(**{column: names[table[column]] for column in table.columns.intersection(CLUSTER_NAME_COLUMNS)})


class StoredAssessment(StoredLabelResult[AssessmentRecord]):
    """A result of `tl.assess`."""

    record_type = AssessmentRecord

    def get_summary(self) -> pd.DataFrame:
        """Return the summary. The reasons are rewritten, because they contain the clusters' names."""
        return add_cluster_classification(super().get_summary(), read_unit(self.adata))

    def read_tree_over(self, groups: Groups) -> tuple[Tree, pd.DataFrame]:
        """Return the tree of the labeled cells of `groups`, whose categories may be reordered, and its splits."""
        leaves = [groups.names.index(self.current_names[name]) for name in self.record.fingerprint.names]
        nodes = np.r_[leaves, np.arange(len(self.record.tree)) + len(leaves)]
        children = nodes[get_children(self.record.tree)].astype(np.intp)
        return Tree(groups.codes[groups.codes >= 0], children), drop_node_columns(self.record.tree)
