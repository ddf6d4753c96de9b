"""The design of a study. Its rows are *units*: the samples or, if a subject gave several, their sums by condition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from .._numerics.labels import average_by_label


@dataclass(frozen=True)
class StudyDesign:
    """The columns of `matrix` (n_units, n_columns), and one intercept for each code in `blocks` (n_units,).

    `unit_codes` and `condition_codes` have shape (n_samples,), and condition 0 is the reference. The first `n_tested`
    columns are the indicators of the other conditions, or one column for a trend. For a trend, the conditions are the
    lower and the upper half of the values, and the column's unit is `trend_step`, the difference of their means.
    """

    unit_codes: np.ndarray
    condition_codes: np.ndarray
    condition_names: list[str]
    matrix: np.ndarray
    blocks: np.ndarray
    trend_step: float | None = None
    subject_key: str | None = None

    @property
    def n_tested(self) -> int:
        """The number of tested columns."""
        return len(self.condition_names) - 1


def build_study_design(
    conditions: pd.Series, reference: Any, covariates: Sequence[pd.Series], subjects: pd.Series | None = None
) -> StudyDesign:
    """Build the design from one value per sample. The names of the Series are those of their columns in `obs`."""
    is_trend = reference is None and _is_numeric(conditions) and not _is_enumeration(conditions)
    trend_step = None
    if is_trend:
        ordered = _split_at_median(conditions)
        values = conditions.to_numpy(np.float64)
        trend_step = float(values[ordered.codes == 1].mean() - values[ordered.codes == 0].mean())
        tested = (values[:, None] - values.mean()) / trend_step
    else:
        ordered = _order_conditions(conditions, reference)
        tested = np.eye(len(ordered.categories))[ordered.codes, 1:]

    if subjects is None:
        nested = [covariate for covariate in covariates if _is_factor(covariate) and _is_nested(covariate, conditions)]
        subjects = max(nested, key=pd.Series.nunique, default=None)
    unit_codes = np.arange(len(conditions))
    if subjects is not None:
        unit_codes = pd.MultiIndex.from_arrays([subjects, conditions]).factorize()[0]
        covariates = [covariate for covariate in covariates if covariate.name != subjects.name]
        # An intercept discards a subject who has one condition. Without one, the test is conservative for the others.
        if conditions.groupby(subjects.to_numpy()).nunique().median() > 1:
            covariates = [subjects.astype("category"), *covariates]
    _, first_samples = np.unique(unit_codes, return_index=True)
    if not is_trend:
        _check_replicates(ordered[first_samples], "sample" if subjects is None else "subject")

    unit_factors = [
        factor for factor in filter(_is_factor, covariates) if (factor.groupby(unit_codes).nunique() == 1).all()
    ]
    block_factor = max(unit_factors, key=pd.Series.nunique, default=None)
    blocks = (
        np.zeros(len(first_samples), np.intp)
        if block_factor is None
        else block_factor.iloc[first_samples].factorize()[0]
    )
    matrix = _append_covariates(tested[first_samples], covariates, conditions, unit_codes, blocks, block_factor)
    return StudyDesign(
        unit_codes=unit_codes,
        condition_codes=ordered.codes.astype(np.intp),
        condition_names=list(ordered.categories),
        matrix=matrix,
        blocks=blocks,
        trend_step=trend_step,
        subject_key=None if subjects is None else str(subjects.name),
    )


def _append_covariates(
    tested: np.ndarray,
    covariates: Sequence[pd.Series],
    conditions: pd.Series,
    unit_codes: np.ndarray,
    blocks: np.ndarray,
    block_factor: pd.Series | None,
) -> np.ndarray:
    """Return `tested` (n_units, n_tested) beside a basis of what the covariates add to the block intercepts."""
    n_units, n_tested = tested.shape

    def compute_basis(columns: np.ndarray) -> np.ndarray:
        within_blocks = columns - pd.DataFrame(columns).groupby(blocks).transform("mean").to_numpy()
        vectors, singular_values, _ = linalg.svd(within_blocks, full_matrices=False)
        return vectors[:, singular_values > 1e-4]

    basis = np.zeros((n_units, 0))
    for covariate in sorted(covariates, key=lambda covariate: covariate is not block_factor):
        if covariate is not block_factor:
            basis = compute_basis(np.hstack([basis, average_by_label(_encode_covariate(covariate), unit_codes)]))
        if compute_basis(np.hstack([basis, tested])).shape[1] < basis.shape[1] + n_tested:
            raise ValueError(
                f"`covariates`: obs[{covariate.name!r}] is confounded with the condition {conditions.name!r}, so "
                "their effects are not identifiable. If it identifies the donors, pass it as `subject_key`."
            )
    n_coefficients = n_tested + basis.shape[1] + blocks.max() + 1
    if n_coefficients >= n_units:
        raise ValueError(
            f"With `covariates={[covariate.name for covariate in covariates]}`, the model has {n_coefficients} "
            f"coefficients for {n_units} samples, which leaves no degrees of freedom to estimate the variance."
        )
    return np.hstack([tested, basis * np.sqrt(n_units)])


def _order_conditions(conditions: pd.Series, reference: Any) -> pd.Categorical:
    """Return the conditions as strings, with `reference` as the first category."""
    values = pd.Categorical(conditions).remove_unused_categories()
    names = [str(value) for value in values.categories]
    if len(names) < 2:
        raise ValueError(f"`condition_key`: obs[{conditions.name!r}] must have at least 2 conditions; got {names}.")
    matches = (
        name
        for name, value in zip(names, values.categories, strict=True)
        if reference in (None, value) or str(reference) == name
    )
    reference_name = next(matches, None)
    if reference_name is None:
        raise ValueError(
            f"`reference` must be one of the conditions {names} of obs[{conditions.name!r}]; got {reference!r}."
        )
    order = [reference_name, *(name for name in names if name != reference_name)]
    return values.rename_categories(names).reorder_categories(order)


def _split_at_median(values: pd.Series) -> pd.Categorical:
    threshold = values[values < values.max()].loc[lambda lower: lower <= values.median()].max()
    names = [f"{values.name} ≤ {threshold:g}", f"{values.name} > {threshold:g}"]
    return pd.Categorical.from_codes((values > threshold).to_numpy(int), names)


def _check_replicates(unit_conditions: pd.Categorical, unit_name: str) -> None:
    unit_counts = unit_conditions.value_counts()
    if unit_counts.min() < 2:
        raise ValueError(
            f"`condition_key`: the condition {unit_counts.idxmin()!r} has only one {unit_name}. Each condition needs "
            "at least 2, because cells are not replicates."
        )


def _encode_covariate(values: pd.Series) -> np.ndarray:
    """Return one-hot columns for a factor, or one standardized column. Shape (n_samples, n_columns)."""
    if _is_factor(values):
        return pd.get_dummies(pd.factorize(values)[0]).to_numpy(np.float64)
    numbers = values.to_numpy(np.float64)
    return ((numbers - numbers.mean()) / (numbers.std() or 1))[:, None]


def _is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and values.nunique() > 2


def _is_enumeration(values: pd.Series) -> bool:
    """Test whether the numbers are 0, 1, 2, ... or 1, 2, 3, ..., with two samples for each on average."""
    numbers = np.unique(values.to_numpy(np.float64))
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all()) and len(values) >= 2 * len(numbers)


def _is_factor(values: pd.Series) -> bool:
    """Test for categories. Numbers are such if they are an enumeration, or if each is shared by several samples."""
    return not _is_numeric(values) or _is_enumeration(values) or values.value_counts().min() > 1


def _is_nested(factor: pd.Series, conditions: pd.Series) -> bool:
    """Test whether each level of `factor` has one condition, and there are more levels than conditions."""
    has_one_condition = (conditions.groupby(factor.to_numpy()).nunique() == 1).all()
    return bool(has_one_condition) and factor.nunique() > conditions.nunique()
