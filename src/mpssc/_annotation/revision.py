"""Combine new names with those of an earlier run and with the user's corrections. A missing name is None."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class NameHistory:
    """The names that the lists `assigned`, those that the column has now, and `confidences`. Shapes (n_cells,)."""

    assigned: np.ndarray
    current: np.ndarray
    confidences: np.ndarray

    @classmethod
    def create_empty(cls, n_cells: int) -> NameHistory:
        """Return the history of cells that were never named."""
        return cls(np.full(n_cells, None), np.full(n_cells, None), np.zeros(n_cells, np.float32))

    @cached_property
    def renames(self) -> dict[str, str]:
        """The new name of each list whose own name is no longer in use, if most of its cells have one name."""
        pairs = pd.DataFrame({"assigned": self.assigned, "current": self.current})[self.assigned != self.current]
        pairs = pairs[~pairs["assigned"].isin(pd.unique(self.current))]
        counts = pairs.value_counts()
        sizes = pairs["assigned"].value_counts()
        return {old: new for (old, new), count in counts.items() if 2 * count > sizes[old]}

    def revise(self, rows: np.ndarray, names: np.ndarray, confidences: np.ndarray) -> NameHistory:
        """Give `names` to `rows`, except where the user has changed a cell's name.

        If `rows` are only some of the cells, as after subclustering, a cell that gets no new name keeps its old one.
        """
        is_replaced = pd.notna(names) | (len(rows) == len(self.assigned))
        assigned = self.assigned.copy()
        assigned[rows[is_replaced]] = names[is_replaced]
        new_confidences = self.confidences.copy()
        new_confidences[rows[is_replaced]] = confidences[is_replaced]

        is_corrected = self._apply_renames(self.assigned) != self.current
        # A renamed type whose list is not among the new ones would otherwise lose the user's name.
        dropped_lists = set(self.renames) - set(assigned)
        is_corrected |= pd.Series(self.assigned).isin(dropped_lists).to_numpy() & pd.isna(assigned)
        current = np.where(is_corrected, self.current, self._apply_renames(assigned))
        new_confidences[is_corrected] = pd.notna(current[is_corrected])
        return NameHistory(assigned, current, new_confidences)

    def _apply_renames(self, names: np.ndarray) -> np.ndarray:
        codes, unique_names = pd.factorize(names)
        return decode_names(codes, [self.renames.get(name, name) for name in unique_names])


def decode_names(codes: np.ndarray, names: list[str]) -> np.ndarray:
    """Return the name of each code, and None for -1."""
    return np.array([*names, None], object)[codes]
