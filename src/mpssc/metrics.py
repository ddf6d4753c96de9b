"""Scores of a clustering against known labels."""

import pandas as pd
from numpy.typing import ArrayLike

from ._numerics.labels import compute_adjusted_rand_index, compute_contingency

__all__ = ["compare"]


def compare(truth: ArrayLike, labels: ArrayLike) -> dict[str, float]:
    """Score labels as the MPSSC paper does.

    Parameters
    ----------
    truth, labels
        One label of any type for each cell. Two Series over the same cells are matched by their index.

    Returns
    -------
    `nmi` (normalized by the geometric mean of the entropies), `purity` and `ari`.

    Examples
    --------
    >>> mpssc.metrics.compare(["T", "T", "B", "B"], [1, 1, 0, 0])["ari"]
    1.0

    """
    from sklearn.metrics import normalized_mutual_info_score

    if isinstance(truth, pd.Series) and isinstance(labels, pd.Series) and not truth.index.equals(labels.index):
        is_permutation = truth.index.is_unique and len(truth) == len(labels) and truth.index.isin(labels.index).all()
        labels = labels.loc[truth.index] if is_permutation else labels
    true_codes, _ = pd.factorize(pd.Series(truth))
    codes, _ = pd.factorize(pd.Series(labels))
    if len(true_codes) != len(codes) or len(codes) == 0:
        raise ValueError(
            f"`truth` and `labels` must have the same nonzero length; got {len(true_codes)} and {len(codes)}."
        )
    if n_missing := int(((true_codes < 0) | (codes < 0)).sum()):
        raise ValueError(f"{n_missing:,} cells have a missing label. Remove them from both `truth` and `labels`.")
    contingency = compute_contingency(true_codes, codes)
    return {
        "nmi": float(normalized_mutual_info_score(true_codes, codes, average_method="geometric")),
        "purity": float(contingency.max(axis=0).sum() / len(codes)),
        "ari": compute_adjusted_rand_index(contingency),
    }
