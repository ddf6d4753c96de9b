"""The weights of the views of a stored result."""

import numpy as np
import pandas as pd

from .._labeling.labeling import Groups
from .._model.view_selection import weigh_matrices
from .._model.view_weights import compute_cluster_view_weights
from .._numerics.parallel import use_thread_pool
from .._readers.columns import read_groups
from .._readers.input import locate_input, read_input
from .._readers.selection import CellSelection
from .result import StoredPartitions


def read_view_table(result: StoredPartitions) -> pd.DataFrame:
    """Return `uns[key]["views"]`, or for a result without it a table in which a single view has all the weight."""
    if result.record.views is not None:
        return result.record.views
    assert result.input_spec is not None
    names = [view.name for view in result.input_spec.views]
    if len(names) > 1:
        raise ValueError(f"{result.key!r} was stored without the weights of its views. Rerun mpssc.tl.{result.tool}.")
    return pd.DataFrame({"weight": 1.0}, pd.Index(names, name="view"))


def tabulate_view_weights(result: StoredPartitions, groupby: str | None) -> pd.DataFrame:
    """Return the table of `get.view_weights`, from the recorded input under the recorded weights."""
    adata = result.adata
    column = result.key if groupby is None else groupby
    all_groups = read_groups(adata, column)
    groups = Groups.from_values(pd.Categorical.from_codes(all_groups.codes[result.rows], all_groups.names))
    view_weights = read_view_table(result)["weight"]
    index = pd.Index(groups.names, name="cluster")
    if len(view_weights) == 1 or len(groups.names) < 2:  # There is nothing to compare.
        return pd.DataFrame(np.tile(view_weights, (len(index), 1)), index, view_weights.index)
    assert result.input_spec is not None
    spec = locate_input(adata, result.input_spec)
    if spec is None:
        raise ValueError(f"{result.key!r} was computed from {result.input_spec}, which the object no longer holds.")
    settings = result.settings
    with use_thread_pool():
        matrices = read_input(adata, CellSelection.from_rows(adata, result.rows), spec).compute_coordinates()
        weighted = weigh_matrices(matrices, result.metric, view_weights.to_dict(), weigh_axes=settings.weigh_axes)
        return pd.DataFrame(compute_cluster_view_weights(weighted.by_view, groups.codes), index, view_weights.index)
