"""The input of a fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .views import View, subset_views


@dataclass(frozen=True)
class PreprocessedData:
    """The views of the cells, and for each cell the index of the first cell that equals it. Shape (n_cells,)."""

    views: list[View]
    first_duplicates: np.ndarray
    view_table: pd.DataFrame | None = None  # The weight of each input matrix, unless none was weighted.

    def __len__(self) -> int:
        return len(self.first_duplicates)

    @cached_property
    def distinct_rows(self) -> np.ndarray:
        """The first cell of each set of duplicates. The tree uses only these, since duplicates would form a cluster."""
        return np.flatnonzero(self.first_duplicates == np.arange(len(self)))

    def select_resample(self, sampled_rows: np.ndarray) -> tuple[np.ndarray, PreprocessedData]:
        """Return the rows and the data of a resample, which has all duplicates of each sampled distinct cell."""
        rows = sampled_rows
        if np.isin(self.distinct_rows, sampled_rows).sum() > 1:
            rows = np.flatnonzero(np.isin(self.first_duplicates, sampled_rows))
        _, first_indices, inverse = np.unique(self.first_duplicates[rows], return_index=True, return_inverse=True)
        return rows, PreprocessedData(subset_views(self.views, rows), first_indices[inverse])
