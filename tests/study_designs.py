"""Random studies in which no type changes between the conditions."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from mpssc._evaluation.abundance import FDR_LEVEL, compare_abundance
from mpssc._evaluation.abundance_tables import link_cluster_centers
from mpssc._evaluation.design_matrix import build_study_design

NULL_DESIGNS = (
    "equal sizes",
    "two against two",
    "unequal sizes",
    "400-fold sizes",
    "rare types",
    "repeated donors",
    "paired donors",
    "coded batches",
    "trend",
)


def has_false_call(design_name, seed):
    """Simulate one of NULL_DESIGNS with logistic-normal proportions, and test whether anything is significant."""
    rng = np.random.default_rng(seed)
    group_sizes = (
        [2, 2] if design_name == "two against two" else np.exp(rng.uniform(np.log(2), np.log(31), 2)).astype(int)
    )
    conditions = np.repeat([0, 1], group_sizes)
    n_types = rng.integers(3, 25)
    baseline = rng.normal(0, 1, n_types)
    if design_name == "rare types" or (design_name == "two against two" and rng.random() < 0.5):
        baseline = np.log(np.r_[0.98 * softmax(baseline), np.full(20, 0.001)])
    stds = rng.uniform(0.05, 0.7) * rng.lognormal(0, 0.3, len(baseline))
    covariates = []
    subjects = None
    groups = np.arange(len(conditions))
    if design_name == "repeated donors":
        groups = np.repeat(groups, rng.integers(1, 5, len(groups)))
        conditions = conditions[groups]
        subjects = pd.Series(groups, name="donor")
    elif design_name == "paired donors":
        groups = np.repeat(np.arange(group_sizes[0] + 1), 2)
        conditions = np.arange(len(groups)) % 2
        subjects = pd.Series(groups, name="donor")
    elif design_name == "coded batches":
        groups = np.repeat([0, 1, 2], 2 * group_sizes[0])
        conditions = (np.arange(len(groups)) % (2 * group_sizes[0]) < np.where(groups == 1, 1, group_sizes[0] + 1)) * 1
        covariates = [pd.Series(groups, name="batch")]
    elif design_name == "trend":
        conditions = rng.uniform(20, 80, len(conditions))

    n_cells = np.full(len(groups), 10 ** rng.uniform(2.3, 4))
    if design_name == "400-fold sizes":
        n_cells = np.where(conditions == 0, 400, 1) * rng.uniform(20, 100)
    elif design_name != "equal sizes":
        n_cells *= rng.lognormal(0, 1.5 if design_name == "unequal sizes" else 0.5, len(groups))
    deviations = rng.normal(size=(groups.max() + 1, len(baseline)))[groups]
    deviations += 0.5 * rng.normal(size=deviations.shape)
    counts = rng.multinomial(n_cells.astype(int) + 3, softmax(baseline + stds * deviations, axis=1))
    tree = link_cluster_centers(rng.normal(size=(len(baseline), 3)), np.arange(len(baseline)))
    design = build_study_design(pd.Series(conditions, name="condition"), None, covariates, subjects)
    tests, _ = compare_abundance(design, tree, counts, counts.sum(axis=1))
    return (tests[["p_adjusted", "p_within_parent_adjusted"]] < FDR_LEVEL).any(axis=None)
