"""Step 3: minimize ‖X − R‖² + μ Σ ‖X_j − X_k‖ / ‖R_j − R_k‖ over the Fantope, by majorization."""

from itertools import count

import numpy as np
from scipy import linalg

from .._numerics.convergence import Convergence
from .._numerics.distances import compute_squared_distances
from .._numerics.parallel import track_progress
from .fantope import Spectrum, clip_to_sum, project_to_fantope
from .norms import compute_inner_product, compute_relative_difference
from .penalty import PenaltySample

_MIN_RELATIVE_DISTANCE = 1e-4  # Relative to a typical row norm. It keeps the weights of equal rows finite.


def fuse_rows(
    initial: Spectrum, rank: int, sample: PenaltySample, fusion: float, tol: float, max_iter: int
) -> tuple[Spectrum, Convergence]:
    """Solve for R = `initial` and μ = `fusion`, in float64 because the weights span many orders of magnitude."""
    reference = Spectrum(initial.values, initial.vectors.astype(np.float64)).to_matrix()
    current = reference
    row_distances = _compute_row_distances(reference, rank, sample)
    pair_weights = fusion / sample.fraction**2 / row_distances
    np.fill_diagonal(pair_weights, 0)
    for n_iter in track_progress(count(1), "Fusing rows"):
        laplacian = pair_weights / (-2 * row_distances)
        np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
        previous = current
        current = _minimize_majorizer(reference, sample.reduce_matrix(laplacian), rank)
        row_distances = _compute_row_distances(current, rank, sample)
        residual = compute_relative_difference(current, previous)
        if residual < tol or n_iter == max_iter:
            break
    difference = current - reference
    objective = compute_inner_product(difference, difference) + compute_inner_product(pair_weights, row_distances) / 2
    values, vectors = project_to_fantope(current, rank)
    return Spectrum(values, vectors.astype(np.float32)), Convergence(n_iter, residual, residual < tol, objective)


def _compute_row_distances(matrix: np.ndarray, rank: int, sample: PenaltySample) -> np.ndarray:
    rows = sample.expand_rows(matrix)
    min_squared_distance = _MIN_RELATIVE_DISTANCE**2 * rank * sample.fraction / len(rows)
    return np.sqrt(np.maximum(compute_squared_distances(rows), min_squared_distance))


def _minimize_majorizer(reference: np.ndarray, laplacian: np.ndarray, rank: int) -> np.ndarray:
    """Solve X + (LX + XL)/2 = R + νI, which is an element-wise division in the eigenbasis of L."""
    values, vectors = linalg.eigh(laplacian, driver="evd", check_finite=False)
    half_divisors = (1 + np.maximum(values, 0)) / 2
    rotated = vectors.T @ reference @ vectors / np.add.outer(half_divisors, half_divisors)
    # ν restores the trace. Directions in the null space of L, such as the constant vector, are clipped at 1.
    np.fill_diagonal(rotated, clip_to_sum(rotated.diagonal(), 1 / (2 * half_divisors), rank))
    return vectors @ rotated @ vectors.T
