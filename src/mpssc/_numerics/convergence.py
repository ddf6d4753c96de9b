"""The final state of an iterative solver."""

from typing import NamedTuple


class Convergence(NamedTuple):
    """The iteration count, the last residual, whether it is below the tolerance, and the objective value."""

    n_iter: int
    residual: float
    converged: bool
    objective: float
