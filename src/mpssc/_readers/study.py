"""The samples of a study, and their conditions and covariates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._labeling.labeling import Groups
from .columns import get_obs_column
from .selection import CellSelection

MAX_SAMPLES = 10_000


class StudySamples(NamedTuple):
    """Each cell's sample, and columns of `obs` reduced to one value per sample."""

    samples: Groups
    conditions: pd.Series
    covariates: list[pd.Series]
    subjects: pd.Series | None


def read_study_samples(
    adata: AnnData, sample_key: str, condition_key: str, covariates: Sequence[str], subject_key: str | None
) -> StudySamples:
    """Read the columns, and raise ValueError if a value is missing or varies within a sample."""
    samples = Groups.from_values(_read_complete_column(adata, sample_key, "sample_key"))
    max_samples = min(MAX_SAMPLES, adata.n_obs // 2)
    if len(samples.names) > max_samples:
        raise ValueError(
            f"`sample_key`: obs[{sample_key!r}] has {len(samples.names):,} values, too many to be samples; the limit "
            f"for {adata.n_obs:,} cells is {max_samples:,}."
        )
    _, first_rows = np.unique(samples.codes, return_index=True)

    def read_sample_values(column: str, parameter: str) -> pd.Series:
        values = _read_complete_column(adata, column, parameter)
        value_codes, _ = pd.factorize(values)
        inconsistent_samples = samples.codes[value_codes != value_codes[first_rows][samples.codes]]
        if len(inconsistent_samples):
            raise ValueError(
                f"`{parameter}`: the sample {samples.names[inconsistent_samples.min()]!r} has more than one value of "
                f"obs[{column!r}]. If a donor gave several samples, pass a column that joins donor and condition as "
                "`sample_key`, and the donor as `subject_key`."
            )
        return values.iloc[first_rows].reset_index(drop=True)

    conditions = read_sample_values(condition_key, "condition_key")
    subjects = None if subject_key is None else read_sample_values(subject_key, "subject_key")
    covariate_values = [read_sample_values(column, "covariates") for column in covariates]
    return StudySamples(samples, conditions, covariate_values, subjects)


def _read_complete_column(adata: AnnData, column: str, parameter: str) -> pd.Series:
    values = get_obs_column(adata, column, parameter)
    is_missing = values.replace([np.inf, -np.inf], np.nan).isna() if values.dtype.kind == "f" else values.isna()
    CellSelection(adata.obs_names).raise_for_invalid_cells(
        np.flatnonzero(is_missing), f"a missing value in obs[{column!r}]", "Fill it in, or remove such cells."
    )
    return values
