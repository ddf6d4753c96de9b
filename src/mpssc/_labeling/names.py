"""Rules for the names of clusters."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

DEFAULT_UNIT = "cells"  # The word for the rows. Only rows of this unit can be doublets.


def is_generated_name(name: object, prefix: str) -> bool:
    """Test whether `name` is `prefix` followed by a number, as the tools name clusters."""
    return re.fullmatch(rf"{re.escape(prefix)},*\d+", str(name)) is not None


def get_base_name(name: str) -> str:
    """Remove the suffix of a subcluster: "B,0" gives "B"."""
    return re.sub(r",\d+$", "", name)


def make_unique_name(name: str, existing_names: Collection[Any]) -> str:
    """Return `name`, or else the first of `name_2`, `name_3`, ... that is not in `existing_names`."""
    unique_name = name
    suffix = 1
    while unique_name in existing_names:
        suffix += 1
        unique_name = f"{name}_{suffix}"
    return unique_name


def sort_for_display(names: Sequence[str]) -> list[str]:
    """Sort naturally, with "E-2" before "E-10", if `names` is in lexicographic order. Any other order is preserved."""
    return sorted(names, key=_get_natural_sort_key) if list(names) == sorted(names) else list(names)


def _get_natural_sort_key(name: object) -> list[Any]:
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]


def format_branch_names(counts: np.ndarray, cluster_sizes: np.ndarray, cluster_names: list[str]) -> np.ndarray:
    """Name each branch after the clusters that are mostly in it, or that it mostly consists of.

    `counts` has shape (n_branches, n_clusters). The result has shape (n_branches,).
    """
    is_named = (2 * counts > cluster_sizes) | (2 * counts > counts.sum(axis=1, keepdims=True))
    return np.array([" | ".join(np.array(cluster_names)[mask]) for mask in is_named], object)


def rank_for_display(names: list[str]) -> np.ndarray:
    """Return the index of each of the distinct `names` in `sort_for_display`. Shape (n_names,)."""
    rank_by_name = {name: rank for rank, name in enumerate(sort_for_display(names))}
    return np.array([rank_by_name[name] for name in names])
