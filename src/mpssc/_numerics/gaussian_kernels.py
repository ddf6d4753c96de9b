"""Loops over the lower triangle of dense Gaussian kernels.

Entry (i, j) of kernel l is s_i s_j exp(−d_ij² / (2 ε²)) / ε, where ε = radii[l, i] + radii[l, j] and s = scales[l].
`squared_distances` has shape (n_cells, n_cells). `radii` and `scales` have shape (n_kernels, n_cells).
"""

import numpy as np

from .jit import approximate_negative_exp, jit_compile


@jit_compile
def _evaluate_gaussian(squared_distance: np.float32, width: np.float32) -> np.float32:
    inverse_width = np.float32(1) / width
    return approximate_negative_exp(np.float32(0.5) * squared_distance * inverse_width * inverse_width) * inverse_width


@jit_compile
def add_gaussian_kernels(
    squared_distances: np.ndarray,
    radii: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    lower: np.ndarray,
) -> None:
    """Add the weighted sum of the kernels to rows [start, stop) of the lower triangle `lower`."""
    for i in range(start, stop):
        distance_row = squared_distances[i]
        output_row = lower[i]
        for kernel in range(len(weights)):
            kernel_radii = radii[kernel]
            kernel_scales = scales[kernel]
            radius = kernel_radii[i]
            factor = weights[kernel] * kernel_scales[i]
            if factor > 0:
                for j in range(i + 1):
                    output_row[j] += (
                        factor * kernel_scales[j] * _evaluate_gaussian(distance_row[j], radius + kernel_radii[j])
                    )


@jit_compile
def align_gaussian_kernels(
    squared_distances: np.ndarray, radii: np.ndarray, scales: np.ndarray, target: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """Return the contribution of rows [start, stop) to ⟨G, target⟩, for a symmetric `target`. Shape (n_kernels,)."""
    totals = np.zeros(len(radii))
    for i in range(start, stop):
        distance_row = squared_distances[i]
        target_row = target[i]
        for kernel in range(len(radii)):
            kernel_radii = radii[kernel]
            kernel_scales = scales[kernel]
            radius = kernel_radii[i]
            total = np.float32(0)
            for j in range(i):
                total += (
                    target_row[j] * kernel_scales[j] * _evaluate_gaussian(distance_row[j], radius + kernel_radii[j])
                )
            totals[kernel] += kernel_scales[i] * (2 * total + target_row[i] * kernel_scales[i] / (2 * radius))
    return totals


@jit_compile
def multiply_symmetric(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return M @ vector, for the symmetric (n, n) matrix M whose lower triangle is `lower`."""
    result = np.zeros(len(vector), np.float32)
    for i in range(len(vector)):
        row = lower[i]
        value = vector[i]
        total = np.float32(0)
        for j in range(i):
            total += row[j] * vector[j]
            result[j] += row[j] * value
        result[i] += total + row[i] * value
    return result
