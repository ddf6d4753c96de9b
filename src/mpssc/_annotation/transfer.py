"""Select the model that transfers labels between two expression matrices."""

import numpy as np

from .centroids import predict_by_correlation
from .reference import Prediction, ReferenceModel
from .shared_genes import ExpressionPair

_MIN_REPLICATES = 10  # The median class needs this many rows for an estimate of its spread.
_MAX_COHORT_ROWS = 2000  # A larger reference without zeros is taken to hold single cells, such as denoised ones.


def predict_from_expression(
    pair: ExpressionPair, labels: np.ndarray, batch_codes: np.ndarray, rng: np.random.Generator
) -> Prediction:
    """Label the query of `pair`, from the consecutive `labels` of its reference."""
    has_few_replicates = np.median(np.bincount(labels)) < _MIN_REPLICATES
    is_cohort = pair.reference.is_bulk and len(labels) <= _MAX_COHORT_ROWS
    has_same_scale = pair.reference.is_invertible == pair.query.is_invertible
    if not has_same_scale and not (pair.reference.is_bulk and pair.query.is_bulk):
        raise ValueError(
            f"The reference holds {pair.reference.description}, and the query {pair.query.description}. The scaling "
            "cannot be inverted without var['std'], so keep counts in a layer, or logarithms in `raw`."
        )
    if not has_same_scale or (not pair.is_panel and (has_few_replicates or is_cohort)):
        reference, query = pair.to_log_scale()
        return predict_by_correlation(reference, labels, query, batch_codes)
    reference, query = pair.normalize()
    return ReferenceModel.fit(reference, labels, rng).predict(query, batch_codes)
