"""The result of `tl.abundance`."""

from dataclasses import dataclass

import pandas as pd

from .keys import ResultKeys
from .label_results import LabelParams, LabelTreeRecord, StoredLabelTree


@dataclass(frozen=True, kw_only=True)
class AbundanceParams(LabelParams):
    """The arguments. `subject_key` may be one of `covariates`, and `is_trend` is True for a numeric condition."""

    sample_key: str
    condition_key: str
    reference: str
    covariates: list[str] | None
    subject_key: str | None = None
    is_trend: bool = False
    model: str  # "beta-binomial", or "arcsine" in a result of format 3.


@dataclass(frozen=True, kw_only=True)
class AbundanceRecord(LabelTreeRecord):
    """`uns[key]` of `tl.abundance`. The first of `conditions` is the reference."""

    tool = "abundance"

    params: AbundanceParams
    conditions: list[str]
    tree: pd.DataFrame
    contrasts: pd.DataFrame
    shares: pd.DataFrame


def get_abundance_key(groupby: str) -> str:
    """Return the key of the result."""
    return ResultKeys(groupby).get_key("abundance")


class StoredAbundance(StoredLabelTree[AbundanceRecord]):
    """A result of `tl.abundance`."""

    record_type = AbundanceRecord
