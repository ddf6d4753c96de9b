"""Step 2: minimize c‖P‖² − ⟨Σ w G, P⟩ + λ Σ ω|P| + ρ Σ w log w, for P in the Fantope and w in the simplex."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, softmax

from .._kernels.interface import Kernels
from .._numerics.arrays import generate_slices
from .._numerics.convergence import Convergence
from .._numerics.dual_ascent import advance_dual, extrapolate_dual
from .._numerics.parallel import map_threads, track_progress
from .fantope import FantopeProjector, Spectrum
from .norms import compute_inner_product, compute_relative_difference
from .penalty import PenaltySample

_MAX_PROJECTION_TOL = 0.01
_PROJECTION_TOL_FACTOR = 3  # The projector's error bound overestimates the error by at least this factor.
_ROWS_PER_TASK = 512


class SparsityResult(NamedTuple):
    """P̂ in the basis of the kernels, and the kernel weights."""

    target: Spectrum
    weights: np.ndarray
    convergence: Convergence


@dataclass(frozen=True)
class SparsityProblem:
    """The problem, in the basis that `kernels` and `sample` share. `ridge` is c and `entropy` is ρ.

    `penalty` is λω on the sampled pairs, of shape (n_sampled, n_sampled). The entropy of the weights is relative to
    `prior`, and the weights are fixed at `prior` if `entropy` is infinite.
    """

    kernels: Kernels
    sample: PenaltySample
    penalty: np.ndarray
    prior: np.ndarray
    rank: int
    ridge: float
    entropy: float

    @property
    def learns_weights(self) -> bool:
        """Whether the weights are variables of the problem."""
        return len(self.prior) > 1 and np.isfinite(self.entropy)

    def solve(self, tol: float, max_iter: int) -> SparsityResult:
        """Iterate until the relative change in P is below `tol`, and the L1 change in the weights below 10 `tol`."""
        weights = self.prior
        kernel_sum = self.kernels.compute_weighted_sum(weights)
        optimizer = _DualAscent(self, len(kernel_sum), tol) if self.ridge > 0 else _Admm(self, kernel_sum, tol)
        next_weight_update = 1
        for n_iter in track_progress(count(1), "Learning the target matrix"):
            spectrum, target, residual = optimizer.run_iteration(kernel_sum)
            if self.learns_weights and (residual < tol or n_iter in (next_weight_update, max_iter)):
                previous_weights = weights
                weights = self.optimize_weights(target)
                weight_change = np.abs(weights - previous_weights).sum() / 10
                residual = max(residual, weight_change)
                # The weights converge long before P does, and each update evaluates all the kernels.
                next_weight_update = n_iter + 1 if weight_change > tol else 3 * n_iter
                kernel_sum = self.kernels.compute_weighted_sum(weights)
            if residual < tol or n_iter == max_iter:
                break
        objective = self.compute_objective(target, weights, kernel_sum)
        return SparsityResult(spectrum, weights, Convergence(n_iter, float(residual), bool(residual < tol), objective))

    def optimize_weights(self, target: np.ndarray) -> np.ndarray:
        """Return the optimal weights for a fixed P. Shape (n_kernels,)."""
        return softmax(self.kernels.compute_alignments(target) / self.entropy + np.log(self.prior))

    def compute_objective(self, target: np.ndarray, weights: np.ndarray, kernel_sum: np.ndarray) -> float:
        """Return the objective, for `kernel_sum` = Σ w G. It is the paper's plus the constant ρ log(n_kernels)."""
        value = self.ridge * compute_inner_product(target, target) - compute_inner_product(kernel_sum, target)
        value += compute_inner_product(self.penalty, np.abs(self.sample.expand_matrix(target)))
        if self.learns_weights:
            value += self.entropy * float(rel_entr(weights, self.prior).sum())
        return value


def _choose_projection_tol(residual: float, tol: float) -> float:
    """Return a tolerance for the projection that is proportional to the outer iteration's last residual."""
    return min(max(_PROJECTION_TOL_FACTOR * residual, tol), _MAX_PROJECTION_TOL)


class _DualAscent:
    """Accelerated projected gradient ascent on the multipliers of the L1 term. Requires c > 0."""

    def __init__(self, problem: SparsityProblem, size: int, tol: float) -> None:
        self._problem = problem
        self._projector = FantopeProjector(problem.rank, size)
        self._tol = tol
        self._step_size = np.float32(2 * problem.ridge / problem.sample.compute_squared_norm())
        # Nearly all entries of P are positive, so most multipliers converge to their upper bound.
        self._dual = problem.penalty.copy()
        self._extrapolated = problem.penalty.copy()
        self._momentum = 1.0
        self._residual = np.inf
        self._target: np.ndarray | None = None
        self._unconstrained = np.empty((size, size), np.float32)

    def run_iteration(self, kernel_sum: np.ndarray) -> tuple[Spectrum, np.ndarray, float]:
        """Return P as a spectrum and as a matrix, and its relative change."""
        spectrum = self._minimize_primal(kernel_sum)
        target = spectrum.to_matrix()
        self._update_dual(self._problem.sample.expand_matrix(target))
        self._residual = np.inf if self._target is None else compute_relative_difference(target, self._target)
        self._target = target
        return spectrum, target, self._residual

    def _minimize_primal(self, kernel_sum: np.ndarray) -> Spectrum:
        reduced_dual = self._problem.sample.reduce_matrix(self._extrapolated)
        scale = np.float32(0.5 / self._problem.ridge)
        map_threads(
            lambda rows: np.multiply(kernel_sum[rows] - reduced_dual[rows], scale, out=self._unconstrained[rows]),
            generate_slices(len(kernel_sum), _ROWS_PER_TASK // 4),
        )
        return self._projector.project_approximately(
            self._unconstrained, _choose_projection_tol(self._residual, self._tol)
        )

    def _update_dual(self, gradient: np.ndarray) -> None:
        dual = self._dual
        extrapolated = self._extrapolated
        bounds = self._problem.penalty
        tasks = generate_slices(len(dual), _ROWS_PER_TASK)
        inner_products = map_threads(
            lambda rows: advance_dual(gradient[rows], bounds[rows], self._step_size, dual[rows], extrapolated[rows]),
            tasks,
        )
        # Restart the momentum if it has overshot.
        previous_momentum = self._momentum if sum(inner_products) >= 0 else 1.0
        self._momentum = (1 + (1 + 4 * previous_momentum**2) ** 0.5) / 2
        momentum_coefficient = np.float32((previous_momentum - 1) / self._momentum)
        map_threads(lambda rows: extrapolate_dual(dual[rows], momentum_coefficient, extrapolated[rows]), tasks)


class _Admm:
    """Linearized ADMM between the Fantope and the L1 term, with residual balancing. Used for c = 0."""

    def __init__(self, problem: SparsityProblem, kernel_sum: np.ndarray, tol: float) -> None:
        self._problem = problem
        self._projector = FantopeProjector(problem.rank, len(kernel_sum))
        self._tol = tol
        self._residual = np.inf
        self._squared_norm = problem.sample.compute_squared_norm()
        self._step_size = 0.01 / self._squared_norm
        # After this scaling, the projection is the projector on the leading eigenvectors.
        self._target = self._projector.project_exactly(kernel_sum * 1e9).to_matrix()
        self._sampled_target = problem.sample.expand_matrix(self._target)
        self._dual = problem.penalty * np.sign(self._sampled_target)

    def run_iteration(self, kernel_sum: np.ndarray) -> tuple[Spectrum, np.ndarray, float]:
        """Return P as a spectrum and as a matrix, and the larger of the two residuals."""
        problem = self._problem
        step_size = self._step_size
        dual = np.clip(self._dual + step_size * self._sampled_target, -problem.penalty, problem.penalty)
        # This is standard ADMM if B = I.
        direction = kernel_sum - problem.sample.reduce_matrix(2 * dual - self._dual)
        spectrum = self._projector.project_approximately(
            self._target + direction / (step_size * self._squared_norm),
            _choose_projection_tol(self._residual, self._tol),
        )
        target = spectrum.to_matrix()
        self._sampled_target = problem.sample.expand_matrix(target)
        primal_residual = float(np.linalg.norm(dual - self._dual) / (step_size * np.linalg.norm(self._sampled_target)))
        dual_residual = compute_relative_difference(target, self._target)
        if primal_residual > 10 * dual_residual:
            self._step_size *= 1.5
        elif dual_residual > 10 * primal_residual and primal_residual > 0:
            self._step_size /= 1.5
        self._dual = dual
        self._target = target
        self._residual = max(primal_residual, dual_residual)
        return spectrum, target, self._residual
