"""Transfer the names that the user gave to earlier clusters to new clusters of the same cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .labeling import Labeling
from .names import get_base_name, is_generated_name, make_unique_name

_MAX_UNNAMED_FRACTION = 0.1  # A cluster with at most this fraction of unnamed cells can keep its name.
_MIN_PART_CELLS = 5  # A smaller named group marks individual cells, and is not listed in the name of a union.


class _Overlap(NamedTuple):
    """Relations between new clusters and named clusters. The first two have shape (n_new, n_named)."""

    is_within: np.ndarray  # Most of the new cluster is in the named one.
    contains: np.ndarray  # Most of the named cluster is in the new one.
    has_unnamed: np.ndarray  # Shape (n_new,).

    @classmethod
    def from_labels(cls, new: pd.Categorical, named: pd.Categorical) -> _Overlap:
        # The last row and the last column count the code -1.
        counts = np.zeros((len(new.categories) + 1, len(named.categories) + 1))
        np.add.at(counts, (new.codes, named.codes), 1)
        sizes = counts[:-1].sum(axis=1)
        intersections = counts[:-1, :-1]
        is_large = intersections >= np.minimum(_MIN_PART_CELLS, _MAX_UNNAMED_FRACTION * sizes[:, None])
        return cls(
            is_within=2 * intersections > sizes[:, None],
            contains=(2 * intersections > intersections.sum(axis=0)) & is_large,
            has_unnamed=counts[:-1, -1] > _MAX_UNNAMED_FRACTION * sizes,
        )

    def find_matches(self) -> np.ndarray:
        """Return the index pairs (n_matches, 2) that are mostly within each other, and related to no third cluster."""
        is_related = self.is_within | self.contains
        is_exclusive = (is_related.sum(axis=1, keepdims=True) == 1) & (is_related.sum(axis=0) == 1)
        return np.argwhere(self.is_within & self.contains & is_exclusive & ~self.has_unnamed[:, None])


def transfer_names(
    labeling: Labeling, rows: np.ndarray, prefix: str, history: Sequence[Labeling], other_columns: Sequence[Labeling]
) -> tuple[Labeling, list[str]]:
    """Replace the generated names of the clusters in `rows`. Also return the names that had to be derived.

    `history` has the earlier states of this column, newest first. It and `other_columns` contain only names that the
    user gave. A cluster that matches one in any of them takes its name. Otherwise it is named after the clusters in
    `history`: "B,0" as a part, or "B+T" as a union.
    """
    values = labeling.values[rows]
    current_names = set(labeling.get_names(rows))
    names = list(labeling.values.categories)
    unnamed = {index for index, name in enumerate(names) if name in current_names and is_generated_name(name, prefix)}
    sources = [*history, *other_columns]
    for source in sources:
        base_names = pd.Categorical(source.values[rows].map(get_base_name, na_action="ignore"))
        for named in (source.values[rows], base_names):
            for index, match in _Overlap.from_labels(values, named).find_matches():
                if index in unnamed and named.categories[match] not in names:
                    unnamed.remove(index)
                    names[index] = named.categories[match]
    names, derived_names = _derive_names(names, sorted(unnamed), values, _get_latest_names(history, rows))
    colors = dict(labeling.colors)
    for source in reversed(sources):
        colors |= {name: source.colors[name] for name in names if name in source.colors}
    return Labeling(labeling.values.rename_categories(names), _deduplicate_colors(colors, names)), derived_names


def _get_latest_names(history: Sequence[Labeling], rows: np.ndarray) -> pd.Categorical:
    """Return each cell's most recent name."""
    categories = pd.Index(list(dict.fromkeys(name for state in history for name in state.values.categories)))
    codes = np.full(len(rows), -1)
    for state in history:
        codes = np.where(codes >= 0, codes, state.values[rows].set_categories(categories).codes)
    return pd.Categorical.from_codes(codes, categories)


def _derive_names(
    names: list[str], unnamed: list[int], values: pd.Categorical, named: pd.Categorical
) -> tuple[list[str], list[str]]:
    """Name the clusters at the indices `unnamed` as parts or unions of `named`. Return all names, and the new ones."""
    names = list(names)
    overlap = _Overlap.from_labels(values, named)
    derived_names = []
    for index in unnamed:
        parts = list(named.categories[overlap.contains[index]])
        parents = list(named.categories[overlap.is_within[index]])
        siblings = np.flatnonzero(overlap.is_within[:, overlap.is_within[index]].any(axis=1))
        if len(siblings) > 1 and set(parts) <= set(parents):
            name = f"{parents[0]},{np.searchsorted(siblings, index)}"
        elif parts or parents:
            name = "+".join(dict.fromkeys(parts + parents)) + ("+others" if overlap.has_unnamed[index] else "")
        else:
            continue
        names[index] = make_unique_name(name, names)
        if names[index] not in named.categories:
            derived_names.append(names[index])
    return names, derived_names


def _deduplicate_colors(colors: dict[str, str], names: list[str]) -> dict[str, str]:
    """Keep each color only for the first of `names` that has it. Different sources may have used the same color."""
    name_by_color = {colors[name]: name for name in reversed(names) if name in colors}
    return {name: color for color, name in name_by_color.items()}
