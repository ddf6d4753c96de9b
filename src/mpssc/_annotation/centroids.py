"""Label transfer by correlation with each class's mean, as in PAM50 (Parker et al., 2009) and SingleR.

It serves references of bulk samples or of few replicates. Their spread says little about that of a query from another
platform, and a correlation depends neither on that spread nor on the base of the logarithms.
"""

import numpy as np
from scipy.special import softmax

from .._numerics.arrays import Block, normalize_rows, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import group_indices_by_label
from .._preprocessing.value_types import sample_rows_evenly
from .class_statistics import N_SELECTED_GENES, ClassStatistics
from .reference import Prediction

_MIN_CENTERED_ROWS = 10  # Fewer rows do not estimate the means of a cohort.
_MIN_NEGATIVE_FRACTION = 0.25  # Of centered values.
_N_INDEPENDENT_GENES = 50  # Genes are correlated, so the likelihood counts fewer than were selected.
_MIN_Z_SCORE = 2  # Of the best correlation, for a label.


def predict_by_correlation(
    reference: ChunkedMatrix, labels: np.ndarray, query: ChunkedMatrix, batch_codes: np.ndarray
) -> Prediction:
    """Label the rows of `query`. Both matrices have logarithms of the same genes, and `labels` are consecutive.

    If either has centered genes, the other is centered too, each batch of the query separately.
    """
    values = reference.to_memory()
    statistics = ClassStatistics.from_values(values, labels)
    genes = _select_class_markers(statistics)
    reference_values = to_dense(values[:, genes], np.float32)
    query_values = query.load_dense_columns(genes)
    centroids = statistics.means[:, genes]

    batches = group_indices_by_label(batch_codes)
    is_query_centered = _is_centered(sample_rows_evenly(query))
    is_reference_centered = _is_centered(sample_rows_evenly(reference))
    is_shifted = is_reference_centered and not is_query_centered
    if is_shifted:
        for rows in batches:
            _check_cohort_size(len(rows))
            query_values[rows] -= query_values[rows].mean(axis=0)
    if is_query_centered and not is_reference_centered:
        centroids = centroids - reference_values.mean(axis=0)
        reference_values = reference_values - reference_values.mean(axis=0)

    directions = _standardize_rows(centroids).T
    correlations = _standardize_rows(query_values) @ directions
    best_correlations = correlations.max(axis=1)
    # The likelihood of a linear regression on a centroid is a power of the unexplained variance.
    unexplained = 1 - np.square(correlations.clip(0, 1 - 1e-6))
    posteriors = softmax(-_N_INDEPENDENT_GENES / 2 * np.log(unexplained), axis=1).max(axis=1)
    usual_correlation = np.median((_standardize_rows(reference_values) @ directions).max(axis=1))
    typicalities = np.clip(best_correlations / max(usual_correlation, 1e-30), 0, 1)
    is_labeled = best_correlations * np.sqrt(len(genes)) > _MIN_Z_SCORE
    return Prediction(
        labels=np.where(is_labeled, correlations.argmax(axis=1), -1),
        confidences=np.where(is_labeled, posteriors * typicalities, 0).astype(np.float32),
        is_shifted=[is_shifted] * len(batches),
    )


def _select_class_markers(statistics: ClassStatistics) -> np.ndarray:
    """Return the sorted indices of the genes that are highest in each class, equally many for each."""
    scores = (statistics.means - statistics.means.mean(axis=0)) / np.sqrt(statistics.pooled_variances)
    if len(scores) == 1:
        scores = statistics.means
    return np.unique(np.argsort(-scores, axis=1, kind="stable")[:, : N_SELECTED_GENES // len(scores) + 1])


def _is_centered(sample: Block) -> bool:
    """Test whether the genes' means were subtracted. Logarithms can be negative without that."""
    values = to_dense(sample)
    if np.mean(values < 0) < _MIN_NEGATIVE_FRACTION:
        return False
    return len(values) < _MIN_CENTERED_ROWS or bool(values.mean(axis=0).var() < values.var(axis=0).mean())


def _check_cohort_size(n_rows: int) -> None:
    if n_rows < _MIN_CENTERED_ROWS:
        raise ValueError(
            f"The reference's genes are centered and the query's are not. Centering a batch of the query requires at "
            f"least {_MIN_CENTERED_ROWS} samples; got {n_rows}. Use an uncentered reference."
        )


def _standardize_rows(values: np.ndarray) -> np.ndarray:
    return normalize_rows(values - values.mean(axis=1, keepdims=True))
