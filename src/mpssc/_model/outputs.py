"""The solver's results, extended to all cells. None of them depend on the tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from .._kernels.compact import CompactKernels
from .._kernels.dense import DenseKernels
from .._kernels.graph import GraphMatrices, KernelGraph
from .._kernels.neighbor_search import find_neighbors_by_anchors
from .._kernels.pooling import pool_kernels
from .._numerics.low_rank import LowRankKernel
from .._preprocessing.views import View
from .._solver.problem import SolverResult
from .assignment import fit_nystrom_coefficients
from .kernel_model import KernelModel

_MIN_STORED_EIGENVALUES = 30


@dataclass(frozen=True)
class SpectralExtension:
    """Extends the eigenvectors of `solution` from `fit_rows` to all cells of `kernel`, by the Nyström method."""

    solution: SolverResult
    kernel: LowRankKernel
    fit_rows: np.ndarray

    @property
    def _is_complete(self) -> bool:
        return len(self.fit_rows) == len(self.kernel)

    @cached_property
    def anchor_factor(self) -> np.ndarray:
        """The matrix (n_anchors, rank) that `kernel.matmat` maps to the factor F of P̂."""
        values, vectors = self.solution.target
        return fit_nystrom_coefficients(self.kernel, self.fit_rows, vectors) * np.sqrt(values, dtype=np.float32)

    def compute_factor(self) -> np.ndarray:
        """Return F (n_cells, rank), with P̂ = F Fᵀ."""
        if self._is_complete:
            return self.solution.target.to_factor().astype(np.float32, order="C")
        return self.kernel.matmat(self.anchor_factor)

    def compute_embedding(self, n_vectors: int) -> np.ndarray:
        """Return V (n_cells, <= n_vectors), the leading eigenvectors after the last step."""
        values, vectors = self.solution.final
        if self._is_complete:
            return vectors[:, :n_vectors].astype(np.float32, order="C")
        if self.solution.final is self.solution.target:
            return self.kernel.matmat((self.anchor_factor / np.sqrt(values))[:, :n_vectors])
        return self.kernel.matmat(fit_nystrom_coefficients(self.kernel, self.fit_rows, vectors[:, :n_vectors]))


@dataclass(frozen=True)
class ModelOutputs:
    """What is stored of a solve."""

    extension: SpectralExtension
    local_kernel: LowRankKernel  # The kernel that the confidence is computed on.
    kernels: CompactKernels
    kernel_eigenvalues: np.ndarray  # Of Σ w G, in descending order.
    weights: pd.DataFrame
    convergence: pd.DataFrame
    factor: np.ndarray | None
    graph: KernelGraph | None
    matrices: GraphMatrices | None

    def get_leading_eigenvalues(self, n_clusters: int) -> np.ndarray:
        """Return enough of `kernel_eigenvalues` to show the gap after the first `n_clusters`."""
        return self.kernel_eigenvalues[: max(_MIN_STORED_EIGENVALUES, 2 * n_clusters)].astype(np.float64)


def compute_outputs(
    kernel_model: KernelModel,
    solution: SolverResult,
    tree_kernel: LowRankKernel | None,
    graph_view: View | None,
    *,
    with_factor: bool,
) -> ModelOutputs:
    """Extend `solution` to all cells of `kernel_model`.

    Parameters
    ----------
    tree_kernel
        The kernel that the tree was built on, or None if that covers only a sample of the cells.
    graph_view
        The view in which to find neighbors, or None for no graph.
    with_factor
        Whether to compute the factor F of P̂. The graph requires it.

    """
    # With k-means rounding, the tree has its own kernels, to which the solution does not apply.
    if tree_kernel is not None and kernel_model.settings.rounding == "tree":
        pooled_kernel = tree_kernel
    else:
        pooled_kernel = pool_kernels(kernel_model.links, solution.weights)
    extension = SpectralExtension(solution, pooled_kernel, kernel_model.fit_rows)
    kernel_sum = kernel_model.kernels.compute_weighted_sum(solution.weights)
    kernels = kernel_model.to_compact()
    graph = None
    if graph_view is not None:
        neighbors = find_neighbors_by_anchors(graph_view.compute_all_points(), kernel_model.anchors, kernel_model.links)
        graph = KernelGraph(neighbors, kernels)
    factor = extension.compute_factor() if with_factor else None
    return ModelOutputs(
        extension=extension,
        local_kernel=pooled_kernel if tree_kernel is None else tree_kernel,
        kernels=kernels,
        kernel_eigenvalues=linalg.eigvalsh(kernel_sum, check_finite=False)[::-1],
        weights=kernel_model.tabulate_kernels().assign(weight=solution.weights),
        convergence=_tabulate_convergence(kernel_model, solution),
        factor=factor,
        graph=graph,
        matrices=None if graph is None or factor is None else graph.build_matrices(solution.weights, factor),
    )


def _tabulate_convergence(kernel_model: KernelModel, solution: SolverResult) -> pd.DataFrame:
    steps = solution.convergence
    if isinstance(kernel_model.kernels, DenseKernels) and kernel_model.settings.normalization == "doubly_stochastic":
        steps = {"scaling": kernel_model.kernels.convergence} | steps
    return pd.DataFrame(list(steps.values()), pd.Index(list(steps), name="step"))
