"""Validation of the arguments that several tools share."""

import warnings
from collections.abc import Iterable, Sequence

import pandas as pd

from .._model.settings import MAX_CLUSTERS
from .._model.view_weights import list_unrelated_views
from .._validation import check_integer, check_string, to_tuple

MAX_RUNS = 10_000
MAX_DENSE_LIMIT = 10_000


def parse_n_clusters(n_clusters: int | Iterable[int], max_value: int, reason: str) -> list[int]:
    """Return the distinct Ks in ascending order. `reason` explains `max_value` in the error message."""
    if isinstance(n_clusters, range):
        n_clusters = n_clusters[: MAX_CLUSTERS + 1]  # Enough to include an invalid K, without iterating a huge range.
    if max_value > MAX_CLUSTERS:
        max_value = MAX_CLUSTERS
        reason = "mpssc's limit"
    return sorted({check_integer("n_clusters", k, 1, max_value, reason) for k in to_tuple("n_clusters", n_clusters)})


def parse_consensus_n_clusters(n_clusters: int | Iterable[int], max_value: int, reason: str) -> list[int]:
    """Return `parse_n_clusters` without K = 1, on which runs always agree, unless that is the only K."""
    return [k for k in parse_n_clusters(n_clusters, max_value, reason) if k > 1] or [1]


def warn_at_max_n_clusters(n_clusters: int, candidates: Sequence[int], parameter: str = "n_clusters") -> None:
    """Warn if the selected `n_clusters` is the largest of several `candidates`."""
    if len(candidates) > 1 and n_clusters == max(candidates):
        warnings.warn(
            f"The selected number of clusters, {n_clusters}, is the largest that was tried. "
            f"Try a wider range, such as {parameter}=range(2, {2 * n_clusters + 1}).",
            stacklevel=4,
        )


def check_consensus_size(name: str, n_runs: int, dense_limit: int) -> None:
    """Check the number of runs, which is the parameter `name`, and `dense_limit`."""
    check_integer(name, n_runs, 2, MAX_RUNS, "a consensus needs several runs")
    check_integer("dense_limit", dense_limit, 10, MAX_DENSE_LIMIT, "each K needs about 40 bytes per pair of cells")


def warn_about_unrelated_views(view_table: pd.DataFrame | None) -> None:
    """Warn about the views that share no structure with the others."""
    if view_table is not None and (names := list_unrelated_views(view_table)):
        warnings.warn(
            f"The views {names} share no structure with the others, so the clusters are combinations of unrelated "
            "groups. The usual cause is that a view has its cells in another order. If the views do describe unrelated "
            "properties of the same cells, ignore this.",
            stacklevel=4,
        )


def check_unit(unit: str) -> None:
    """Check that `unit` is a nonempty string."""
    if not check_string("unit", unit).strip():
        raise ValueError(f"`unit` must be a plural noun, such as 'samples'; got {unit!r}.")
