"""The result of `tl.stability`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .keys import ResultKeys
from .label_results import LabelParams, LabelRecord, StoredLabelResult


@dataclass(frozen=True, kw_only=True)
class StabilityParams(LabelParams):
    """What was rerun. If stored runs were scored, there are only `groupby` and `key`."""

    rerun: str | None = None
    resolution: Any = None  # One number, or an array if the clusters have different ones.
    n_neighbors: int | None = None
    n_resamples: int | None = None
    cell_fraction: float | None = None
    random_state: int | None = None


@dataclass(frozen=True, kw_only=True)
class StabilityRecord(LabelRecord):
    """`uns[key]` of `tl.stability`. `method` describes the reruns in words."""

    tool = "stability"

    params: StabilityParams
    method: str


def get_stability_key(groupby: str) -> str:
    """Return the key of the result, which is also its column in `obs`."""
    return ResultKeys(groupby).get_key("stability")


class StoredStability(StoredLabelResult[StabilityRecord]):
    """A result of `tl.stability`."""

    record_type = StabilityRecord

    def read_cell_scores(self) -> pd.Series:
        """Return each cell's score."""
        return self.get_slot("obs", self.key)

    def read_runs(self) -> np.ndarray:
        """Return the labels of each rerun. Shape (n_cells, n_runs)."""
        return self.get_obsm(self.keys.get_key("runs"))
