"""Element-wise steps of accelerated projected gradient ascent. All arrays have the same two-dimensional shape."""

import numpy as np

from .jit import jit_compile


@jit_compile
def advance_dual(
    gradient: np.ndarray, bounds: np.ndarray, step_size: np.float32, dual: np.ndarray, extrapolated: np.ndarray
) -> float:
    """Set `dual` to clip(extrapolated + step_size * gradient, ±bounds), and `extrapolated` to the change in `dual`.

    Return the inner product of the gradient step and that change. It is negative if the momentum has overshot.
    """
    inner_product = 0.0
    for i in range(len(dual)):
        total = np.float32(0)
        for j in range(len(dual[i])):
            updated = min(max(extrapolated[i, j] + step_size * gradient[i, j], -bounds[i, j]), bounds[i, j])
            change = updated - dual[i, j]
            total += (updated - extrapolated[i, j]) * change
            dual[i, j] = updated
            extrapolated[i, j] = change
        inner_product += float(total)
    return inner_product


@jit_compile
def extrapolate_dual(dual: np.ndarray, momentum_coefficient: np.float32, changes: np.ndarray) -> None:
    """Overwrite `changes` with dual + momentum_coefficient * changes."""
    for i in range(len(dual)):
        for j in range(len(dual[i])):
            changes[i, j] = dual[i, j] + momentum_coefficient * changes[i, j]
