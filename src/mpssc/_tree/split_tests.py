"""Apply the gap test to the splits of a tree."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from .._numerics.parallel import map_threads
from .gap_test import VERDICTS, GapTestResult
from .merging import Merge
from .tree import Tree

type PairTest = Callable[[np.ndarray, np.ndarray], GapTestResult]


def compute_split_statistics(test_pair: PairTest, tree: Tree, merges: Sequence[Merge]) -> pd.DataFrame:
    """Return the gap, the strength and the test of the last `merges` of `tree`, indexed by the K after each split."""
    splits = merges[::-1]

    def test_split(split: Merge) -> GapTestResult:
        return test_pair(tree.get_cells(tree.leaf_mask[split.first]), tree.get_cells(tree.leaf_mask[split.second]))

    table = tabulate_gap_tests(map_threads(test_split, splits, "Testing splits")).drop(columns="separation")
    table.insert(0, "strength", np.array([split.strength for split in splits], np.float64))
    table.insert(0, "gap", np.array([split.gap for split in splits], np.float64))
    return table.set_axis(pd.Index(np.arange(len(merges)) + 2, name="n_clusters"))


def tabulate_gap_tests(results: Sequence[GapTestResult]) -> pd.DataFrame:
    """Return one row per result."""
    dtypes = {
        "separation": float,
        "valley": float,
        "p_value": float,
        "verdict": pd.CategoricalDtype(VERDICTS),
        "why_undecided": "category",
    }
    return pd.DataFrame(results, columns=GapTestResult._fields).astype(dtypes)
