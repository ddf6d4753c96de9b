"""Labels with their names and colors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._numerics.labels import is_same_partition
from .names import make_unique_name


class Groups(NamedTuple):
    """Labels as `codes` (n_cells,), with -1 for a missing label, and the `names` of the nonempty clusters."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def from_values(cls, values: Any) -> Groups:
        """Encode a column of any dtype."""
        categorical = pd.Categorical(values).remove_unused_categories()
        # Labels that are displayed alike, such as 1 and "1", are one cluster.
        code_map, names = pd.factorize(np.array([str(name) for name in categorical.categories], object))
        return cls(np.r_[code_map, -1][categorical.codes], list(names))


@dataclass(frozen=True)
class Labeling:
    """A string label for every cell of an AnnData, and the colors that are known, by name."""

    values: pd.Categorical
    colors: dict[str, str] = field(default_factory=dict)

    def get_names(self, rows: np.ndarray) -> list[str]:
        """Return the names that occur in `rows`, in the order of the categories."""
        sizes = np.bincount(self.values.codes[rows].astype(np.intp) + 1, minlength=len(self.values.categories) + 1)
        return list(self.values.categories[sizes[1:] > 0])

    def get_names_outside(self, rows: np.ndarray) -> list[str]:
        """Return the names that occur in the cells other than `rows`."""
        return self.get_names(np.delete(np.arange(len(self.values)), rows))

    def has_same_labels(self, other: Labeling) -> bool:
        """Test whether every cell has the same name in both."""
        code_map = np.r_[self.values.categories.get_indexer(other.values.categories), -1]
        has_same_names = np.array_equal(self.values.codes, code_map[other.values.codes])
        return has_same_names and is_same_partition(self.values.codes, other.values.codes)

    def select_names(self, names: list[str]) -> Labeling:
        """Return the labeling with only the clusters in `names`. The other cells have no label."""
        colors = {name: color for name, color in self.colors.items() if name in names}
        return Labeling(self.values.set_categories(names), colors)

    def replace_labels(self, rows: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Labeling:
        """Give `rows` the clusters `names[labels]`, where -1 is no label.

        The new categories are inserted at the position of the first one that they replace.
        """
        replaced_names = self.get_names(rows)
        other_names = self.get_names_outside(rows)
        names = [make_unique_name(name, other_names) for name in names]
        position = 0
        if replaced_names:
            preceding_names = self.values.categories[: self.values.categories.get_loc(replaced_names[0])]
            position = sum(name in other_names for name in preceding_names)
        values = self.values.set_categories([*other_names[:position], *names, *other_names[position:]]).copy()
        values[rows] = pd.Categorical.from_codes(labels, names).set_categories(values.categories)
        return Labeling(values, {name: color for name, color in self.colors.items() if name in other_names})
