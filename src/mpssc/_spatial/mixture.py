"""A Gaussian mixture with one covariance, fitted by mean-field EM. Responsibilities have shape (n_cells, n_domains)."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from .._consensus.data import ResampleData
from .._consensus.methods import BaseMethod
from .._numerics.arrays import generate_slices
from .._numerics.kmeans import fit_kmeans
from .._numerics.labels import average_by_label, relabel_consecutively
from .._numerics.parallel import map_threads
from .features import SpatialFeatures
from .neighborhoods import Neighborhoods

_N_ITER = 20
_N_KMEANS_INIT = 2
_POTTS_STRENGTH = 8  # The log odds that a domain gains if all of a cell's neighbors are in it.
_ROWS_PER_TASK = 16_384


class MixtureMethod(BaseMethod):
    """The clustering of a resample: k-means, and then EM without the spatial prior."""

    max_cells = 3000

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        points = data.get_points()
        sections = np.zeros(len(points), np.intp)
        return (_run_em(points, fit_kmeans(points, k, _N_KMEANS_INIT, rng), sections, None) for k in ks)


def refine_domains(features: SpatialFeatures, neighborhoods: Neighborhoods, labels: np.ndarray) -> np.ndarray:
    """Refine `labels`, which may be -1, with a Potts prior on the neighbors. They are in the order of the input."""
    own_weight = features.weights[0]
    rank_weights = np.r_[0, features.rank_weights[1:]]

    def compute_log_priors(responsibilities: np.ndarray) -> np.ndarray:
        log_priors = neighborhoods.average(responsibilities, rank_weights)
        log_priors *= _POTTS_STRENGTH * (1 - own_weight)
        return log_priors

    refined = _run_em(features.values, labels[neighborhoods.order], neighborhoods.sections, compute_log_priors)
    return neighborhoods.restore_order(refined)


def _run_em(
    points: np.ndarray,
    labels: np.ndarray,
    sections: np.ndarray,
    compute_log_priors: Callable[[np.ndarray], np.ndarray] | None,
) -> np.ndarray:
    """Return the labels after the last iteration in which no domain is empty.

    Each section has an offset. Its mean was subtracted, which is right only if all sections have the same domains.
    """
    n_domains = labels.max() + 1
    responsibilities = np.eye(n_domains + 1, n_domains, dtype=np.float32)[labels]
    blocks = generate_slices(len(points), _ROWS_PER_TASK)
    gram = _compute_gram(points)
    for _ in range(_N_ITER):
        sizes = np.ones(len(points), np.float32) @ responsibilities + 1e-6
        centers = (responsibilities.T @ points).astype(np.float64) / sizes[:, None]
        if sections.any():
            offsets = average_by_label(points, sections) - average_by_label(responsibilities, sections) @ centers
            points = points - offsets.astype(np.float32)[sections]
            gram = _compute_gram(points)
        covariance = (gram - (centers.T * sizes) @ centers) / len(points)
        ridge = 1e-4 * np.trace(gram) / gram.shape[0] / len(points) + 1e-30
        coefficients = np.linalg.solve(covariance + ridge * np.eye(len(gram)), centers.T)
        intercepts = -np.vecdot(centers, coefficients.T) / 2
        log_priors = compute_log_priors(responsibilities) if compute_log_priors else None
        update = partial(_update_block, points, coefficients, intercepts, log_priors, responsibilities)
        new_labels = np.concatenate(map_threads(update, blocks))
        if not np.bincount(new_labels, minlength=n_domains).all():
            break
        is_converged = np.array_equal(new_labels, labels)
        labels = new_labels
        if is_converged:
            break
    return relabel_consecutively(np.where(labels < 0, responsibilities.argmax(axis=1), labels))


def _compute_gram(points: np.ndarray) -> np.ndarray:
    blocks = (points[rows].astype(np.float64) for rows in generate_slices(len(points), _ROWS_PER_TASK))
    return np.sum([block.T @ block for block in blocks], axis=0)


def _update_block(
    points: np.ndarray,
    coefficients: np.ndarray,
    intercepts: np.ndarray,
    log_priors: np.ndarray | None,
    responsibilities: np.ndarray,
    rows: slice,
) -> np.ndarray:
    """Overwrite the `rows` of `responsibilities`, and return their labels."""
    # With one row per domain, NumPy's reductions run along the long axis.
    scores = coefficients.T.astype(np.float32) @ points[rows].T
    scores += intercepts.astype(np.float32)[:, None]
    if log_priors is not None:
        scores += log_priors[rows].T
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, -30, out=scores), out=scores)  # The bound avoids slow subnormal numbers.
    scores /= scores.sum(axis=0)
    responsibilities[rows] = scores.T
    return responsibilities[rows].argmax(axis=1)
