"""How each cluster is distributed over the batches."""

import pandas as pd
from scipy.special import bdtrc

from .._tree.batch_separation import BATCH_SEPARATION_THRESHOLD

_MIN_SINGLE_BATCH_FRACTION = 0.9
_SINGLE_BATCH_ALPHA = 0.05


def summarize_batches(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the batch columns of `tl.assess`, from `counts` of shape (n_clusters, n_batches)."""
    sizes = counts.sum(axis=1)
    main_counts = counts.max(axis=1)
    # For each cluster, the fraction of all cells that are in its main batch.
    expected_fractions = (counts.sum() / sizes.sum()).to_numpy()[counts.to_numpy().argmax(axis=1)]
    is_significant = bdtrc(main_counts - 1, sizes, expected_fractions) * counts.size < _SINGLE_BATCH_ALPHA
    is_dominated = (main_counts > _MIN_SINGLE_BATCH_FRACTION * sizes) & (
        expected_fractions < BATCH_SEPARATION_THRESHOLD
    )
    columns = {
        "n_batches": (counts > 0).sum(axis=1),
        "main_batch": counts.idxmax(axis=1),
        "main_batch_share": main_counts / sizes,
        "is_one_batch": is_dominated & is_significant,
    }
    return pd.DataFrame(columns)


def to_row_proportions(counts: pd.DataFrame) -> pd.DataFrame:
    """Divide each row of `counts` by its sum."""
    return counts.div(counts.sum(axis=1), axis=0)
