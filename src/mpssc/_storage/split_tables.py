"""A tree, stored as two columns of the table of its splits."""

import numpy as np
import pandas as pd

from .._tree.tree import Tree

_NODE_COLUMNS = ["first_node", "second_node"]


def add_node_columns(splits: pd.DataFrame, tree: Tree) -> pd.DataFrame:
    """Return `splits`, which is ordered from the root down, with the two children of each split."""
    first, second = tree.children[::-1].T
    return splits.assign(first_node=first, second_node=second)


def get_children(table: pd.DataFrame) -> np.ndarray:
    """Return the `Tree.children` of a table from `add_node_columns`."""
    return table[_NODE_COLUMNS].to_numpy(np.intp)[::-1]


def drop_node_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Invert `add_node_columns`."""
    return table.drop(columns=_NODE_COLUMNS)
