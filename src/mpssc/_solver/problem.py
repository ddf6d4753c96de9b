"""Steps 2 and 3 together, in the basis of the kernels."""

from dataclasses import dataclass

import numpy as np

from .._kernels.interface import Kernels
from .._numerics.arrays import sample_indices
from .._numerics.convergence import Convergence
from .fantope import Spectrum
from .fusion import fuse_rows
from .penalty import PenaltySample, compute_sampled_penalty_weights
from .sparsity import SparsityProblem

_MIN_PENALTY_CELLS = 400


@dataclass(frozen=True)
class SolverParameters:
    """The constants of both steps. `rank` is the trace of P̂; `tl.cluster` documents most of the others."""

    rank: int
    ridge: float
    sparsity: float
    entropy: float
    fusion: float
    learn_weights: bool
    discount_neighbors: bool  # Whether the L1 penalty is reduced between neighbors.
    fuse_projector: bool  # Whether step 3 starts from the leading `rank` eigenvectors, as in the paper, or from P̂.
    tol: float
    max_iter: int


@dataclass(frozen=True)
class SolverResult:
    """P̂ (`target`) and the result of the last step (`final`), with one eigenvector row per cell."""

    parameters: SolverParameters
    target: Spectrum
    final: Spectrum
    weights: np.ndarray
    convergence: dict[str, Convergence]


def solve_problem(kernels: Kernels, parameters: SolverParameters, rng: np.random.Generator) -> SolverResult:
    """Learn P̂ and the kernel weights, and then fuse similar rows if `parameters.fusion` is positive."""
    basis = kernels.basis
    rank = parameters.rank
    cells = np.arange(kernels.n_cells)
    sample = PenaltySample()
    if basis is not None:
        cells = sample_indices(kernels.n_cells, max(_MIN_PENALTY_CELLS, 2 * basis.shape[1]), rng)
        sample = PenaltySample(basis[cells], len(cells) / kernels.n_cells)

    step_2 = _build_sparsity_problem(kernels, parameters, cells, sample)
    target, weights, sparsity_convergence = step_2.solve(parameters.tol, parameters.max_iter)
    convergence = {"sparsity": sparsity_convergence}
    expanded_target = target.expand_basis(basis)
    if parameters.fusion == 0 or rank == 1:
        return SolverResult(parameters, expanded_target, expanded_target, weights, convergence)

    initial = Spectrum(np.ones(rank), target.vectors[:, :rank]) if parameters.fuse_projector else target
    fused, convergence["fusion"] = fuse_rows(
        initial, rank, sample, parameters.fusion, parameters.tol, parameters.max_iter
    )
    return SolverResult(parameters, expanded_target, fused.expand_basis(basis), weights, convergence)


def _build_sparsity_problem(
    kernels: Kernels, parameters: SolverParameters, cells: np.ndarray, sample: PenaltySample
) -> SparsityProblem:
    if parameters.sparsity:
        omega = compute_sampled_penalty_weights(kernels, cells, discount_neighbors=parameters.discount_neighbors)
        penalty = parameters.sparsity * omega
    else:
        # Without an L1 term, the iterates need not be expanded to pairs of cells.
        size = kernels.n_cells if kernels.basis is None else kernels.basis.shape[1]
        sample = PenaltySample()
        penalty = np.zeros((size, size), np.float32)
    entropy = parameters.entropy if parameters.learn_weights else np.inf
    return SparsityProblem(kernels, sample, penalty, kernels.prior, parameters.rank, parameters.ridge, entropy)
