"""Each cluster's call and its reason. Both depend only on the cluster's row of the assessment table."""

from typing import Any

import numpy as np
import pandas as pd

from .._labeling.names import DEFAULT_UNIT
from .._tree.gap_test import CONTINUOUS, DISTINCT
from .quality import (
    DOUBLETS,
    LOW_DEPTH,
    MIN_PREDICTED_DOUBLET_FRACTION,
    MITOCHONDRIAL,
    NO_MARKERS,
)

POPULATION = "population"
STATE = "state"
UNRESOLVED = "unresolved"
DOUBTFUL = "doubtful"
ONE_BATCH = "one batch"
UNSTABLE = "unstable"
MIN_STABILITY = 0.6  # The threshold of Hennig (2007).


def add_cluster_classification(table: pd.DataFrame, unit: str = DEFAULT_UNIT) -> pd.DataFrame:
    """Return `table` with `size`, `call` and `reason` as its first columns, and with the final `flaw`."""
    has_quality_flaw = ~table["flaw"].isin(["", ONE_BATCH, UNSTABLE])
    flaws = np.select(
        [has_quality_flaw, table.get("is_one_batch", False), table.get("stability", 1) < MIN_STABILITY],
        [table["flaw"].to_numpy(object), ONE_BATCH, UNSTABLE],
        "",
    )
    conditions = [flaws != "", table["verdict"] == DISTINCT, table["verdict"] == CONTINUOUS]
    calls = np.select(conditions, [DOUBTFUL, POPULATION, STATE], UNRESOLVED)
    table = table.assign(flaw=flaws, call=pd.Categorical(calls, [POPULATION, STATE, UNRESOLVED, DOUBTFUL]))
    table["reason"] = [
        _format_failure_reason(row, unit) if row.flaw else _format_pass_reason(row, unit) for row in table.itertuples()
    ]
    return table[list(dict.fromkeys(["size", "call", "reason", *table]))]


def _format_failure_reason(row: Any, unit: str) -> str:
    missing_support = "no gap around it" if np.isnan(row.n_markers) else "no marker of its own"
    if row.flaw == DOUBLETS:
        return _format_doublet_reason(row)
    if row.flaw == LOW_DEPTH:
        return (
            f"Probably poor {unit}: it has low depth, {row.depth_ratio:.0%} of the usual counts, and {missing_support}."
        )
    if row.flaw == MITOCHONDRIAL:
        cause = "dying cells" if unit == DEFAULT_UNIT else f"degraded {unit}"
        return f"Probably {cause}: {row.mito_share:.0%} of its counts are mitochondrial, and it has {missing_support}."
    if row.flaw == NO_MARKERS:
        return f"It has no markers of its own: no gene clearly tells it from {row.twin}, so consider merging the two."
    if row.flaw == ONE_BATCH:
        return (
            f"{row.main_batch_share:.0%} of its {unit} are from one batch, {row.main_batch}, so it may be an effect of "
            "that batch or peculiar to that donor."
        )
    neighbor = f" with {row.nearest}" if row.nearest else ""
    return (
        f"It is unstable: when the {unit} are resampled it comes back with an overlap of only {row.stability:.2f}, so "
        f"its border{neighbor} is arbitrary."
    )


def _format_doublet_reason(row: Any) -> str:
    scrublet = f"Scrublet flags {row.doublet_share:.0%} of its cells"
    if not row.first_parent:
        return f"Probably doublets: {scrublet}."
    parents = f"Probably doublets of {row.first_parent} and {row.second_parent}: it has the markers of both"
    if row.doublet_share > MIN_PREDICTED_DOUBLET_FRACTION:
        return f"{parents}, and {scrublet}."
    return f"{parents}, none of its own, and {row.depth_ratio:.1f} times their counts."


def _format_pass_reason(row: Any, unit: str) -> str:
    if not row.nearest:
        return "It is the only cluster, so there is nothing to compare it with."
    if row.verdict == DISTINCT:
        reason = f"A gap parts it from its nearest cluster, {row.nearest}"
    elif row.verdict == CONTINUOUS:
        reason = f"It runs into {row.nearest} without a gap"
    else:
        cause = row.why_undecided.replace(DEFAULT_UNIT, unit)
        reason = f"Neither a gap nor a continuum toward {row.nearest} was shown ({cause})"
    if row.markers:
        reason += f", {'and' if row.verdict == DISTINCT else 'but'} it is marked by {row.markers}"
    elif getattr(row, "twin", ""):
        reason += f"; there are too few {unit} to show markers against {row.twin}"
    elif row.n_markers == 0:
        reason += ", and it differs by the genes that it lacks"
    if n_batches := getattr(row, "n_batches", 0):
        singular, plural = ("sample", "samples") if unit == DEFAULT_UNIT else ("batch", "batches")
        reason += f"; it occurs in {n_batches} {plural if n_batches > 1 else singular}"
    if row.is_mixed:
        reason += "; a gap runs through it, so consider splitting it"
    if unit != DEFAULT_UNIT:
        reason += "; without genes, markers could not be checked" if np.isnan(row.n_markers) else ""
    elif np.isnan(row.n_markers):
        unchecked = "markers, doublets and depth" if np.isnan(row.depth) else "markers and doublets"
        reason += f"; without genes, {unchecked} could not be checked"
    elif np.isnan(row.depth):
        reason += "; without counts, depth and doublets could not be checked"
    return reason + "."
