"""Steps 1 to 3, against the authors' program, a conic solver and their defining properties."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from anndata import AnnData
from helpers import FIXTURES
from scipy.spatial.distance import pdist
from scipy.special import softmax
from simulate import make_blobs

import mpssc
from mpssc._kernels.reduced import ReducedKernels
from mpssc._model.kernel_model import KernelModel
from mpssc._model.settings import resolve_settings
from mpssc._numerics.chunked import ChunkedMatrix
from mpssc._preprocessing.projection import compute_principal_coordinates
from mpssc._preprocessing.views import create_views
from mpssc._solver.fantope import Spectrum
from mpssc._solver.fusion import fuse_rows
from mpssc._solver.penalty import (
    PenaltySample,
    compute_penalty_weights,
    compute_sampled_penalty_weights,
    find_penalty_neighbors,
)
from mpssc._solver.sparsity import SparsityProblem


def fit_kernel_model(adata, rank, **options):
    settings = resolve_settings(adata.n_obs, **options)
    views = create_views(
        compute_principal_coordinates(ChunkedMatrix(adata.obsm["X_pca"])), settings.view_sizes, settings.metric[0]
    )
    return KernelModel.fit(views, settings, rank, np.random.default_rng(0))


def build_fantope_constraints(variable, rank):
    return [variable >> 0, np.eye(variable.shape[0]) - variable >> 0, cp.trace(variable) == rank]


def test_kernels_match_authors_program():
    # The output of the paper's MATLAB program under Octave 7.3, which stops scaling early.
    reference = np.load(FIXTURES / "mpssc_simulated.npz")
    adata = AnnData(reference["X"])
    mpssc.tl.cluster(adata, 3, preset="paper", use_rep="X")
    kernels = np.array([mpssc.get.kernel(adata, index) for index in range(55)])
    for name, actual in (("first", kernels[0]), ("last", kernels[-1]), ("mean", kernels.mean(axis=0))):
        expected = reference[f"kernel_{name}"]
        np.testing.assert_allclose(actual, expected, atol=5e-4 * expected.max())
    np.testing.assert_array_equal(
        np.sort(find_penalty_neighbors(kernels.mean(axis=0))), np.sort(reference["neighbours"])
    )


def test_symmetric_normalization_matches_formula():
    adata = make_blobs((20, 15))
    mpssc.tl.cluster(adata, 2, variant="sc")
    distances = np.linalg.norm(adata.obsm["X_pca"][:, None] - adata.obsm["X_pca"], axis=2)
    means = np.sort(distances)[:, 1:15].mean(axis=1)
    widths = 1.5 * (means[:, None] + means) / 2
    kernel = np.exp(-(distances**2) / (2 * widths**2)) / widths
    kernel /= np.sqrt(np.outer(kernel.sum(axis=0), kernel.sum(axis=0)))
    np.testing.assert_allclose(adata.obsp["mpssc_affinities"], kernel, rtol=1e-4)
    eigenvectors = np.linalg.eigh(kernel)[1][:, -2:]
    np.testing.assert_allclose(adata.obsp["mpssc_P"], eigenvectors @ eigenvectors.T, atol=1e-5)


@pytest.mark.parametrize(("ridge", "sparsity"), [(0.1, 1e-4), (0.1, 1e-2), (0.02, 3e-3), (0.0, 1e-3)])
def test_sparsity_step_matches_conic_solver(ridge, sparsity):
    adata = make_blobs((10, 8, 6), distance=7)
    mpssc.tl.cluster(adata, 3, preset="paper", variant="pssc", ridge=ridge, sparsity=sparsity, tol=1e-5, max_iter=5000)
    kernel = adata.obsp["mpssc_affinities"].astype(float)
    target = cp.Variable((24, 24), symmetric=True)
    penalty = sparsity * cp.sum(cp.multiply(compute_penalty_weights(kernel), cp.abs(target)))
    objective = ridge * cp.sum_squares(target) - cp.trace(kernel @ target) + penalty
    optimum = cp.Problem(cp.Minimize(objective), build_fantope_constraints(target, 3)).solve("SCS", eps=1e-7)
    assert adata.uns["mpssc"]["convergence"].loc["sparsity", "objective"] == pytest.approx(optimum, abs=2e-5)
    np.testing.assert_allclose(adata.obsp["mpssc_P"], target.value, atol=2e-3)


@pytest.mark.parametrize("strength", [3e-4, 2e-3])
def test_fusion_step_matches_conic_solver(strength):
    model = fit_kernel_model(make_blobs((8, 7, 5), distance=7), 3, preset="paper", fusion=0)
    vectors = model.solve(3, np.random.default_rng(0)).target.vectors[:, :3]
    initial = Spectrum(np.ones(3), vectors.astype(float))
    actual, convergence = fuse_rows(initial, 3, PenaltySample(), strength, 1e-6, 2000)
    reference = initial.to_matrix()
    fused = cp.Variable((20, 20), symmetric=True)
    first, second = np.triu_indices(20, 1)
    row_distances = cp.norm(fused[first] - fused[second], axis=1)
    objective = cp.sum_squares(fused - reference) + strength * row_distances @ (1 / pdist(reference))
    optimum = cp.Problem(cp.Minimize(objective), build_fantope_constraints(fused, 3)).solve("SCS", eps=1e-7)
    assert convergence.objective == pytest.approx(optimum, rel=1e-3)
    np.testing.assert_allclose(actual.to_matrix(), fused.value, atol=5e-4)
    assert np.abs(fused.value - reference).max() > 2e-3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("options", [{}, {"n_anchors": 30}, {"preset": "paper"}, {"kernels": "dense"}], ids=str)
def test_solution_satisfies_constraints(options, seed):
    adata = make_blobs(distance=6, seed=seed)
    mpssc.tl.cluster(adata, 3, **options)
    record = adata.uns["mpssc"]
    target = adata.obsp["mpssc_P"]
    weights = record["weights"]["weight"].to_numpy()
    kernels = np.array([mpssc.get.kernel(adata, index) for index in range(len(weights))])
    np.testing.assert_allclose([kernels.sum(axis=1), kernels.sum(axis=2)], 1, atol=2e-5)
    np.testing.assert_allclose(np.tensordot(weights, kernels, 1), adata.obsp["mpssc_affinities"], atol=1e-6)
    np.testing.assert_allclose(weights, softmax(np.tensordot(kernels, target) / record["params"]["entropy"]), rtol=1e-3)
    eigenvalues = np.linalg.eigvalsh(target)
    assert -1e-5 < eigenvalues.min() < eigenvalues.max() < 1 + 1e-4
    assert eigenvalues.sum() == pytest.approx(record["params"]["rank"], abs=1e-3)
    np.testing.assert_allclose(adata.obsm["X_mpssc"].T @ adata.obsm["X_mpssc"], np.eye(3), atol=1e-4)
    assert record["convergence"]["converged"].all()


def test_alternation_decreases_objective():
    kernels = fit_kernel_model(make_blobs(distance=6), 3, preset="paper").kernels
    penalty = 1e-3 * compute_penalty_weights(kernels.compute_weighted_sum(kernels.prior))
    problem = SparsityProblem(kernels, PenaltySample(), penalty, kernels.prior, 3, ridge=0.1, entropy=0.2)
    weights = kernels.prior
    objectives = []
    for _ in range(3):
        target = replace(problem, prior=weights, entropy=np.inf).solve(1e-5, 1000).target.to_matrix()
        objectives.append(problem.compute_objective(target, weights, kernels.compute_weighted_sum(weights)))
        weights = problem.optimize_weights(target)
        objectives.append(problem.compute_objective(target, weights, kernels.compute_weighted_sum(weights)))
    assert np.diff(objectives).max() < 1e-5
    assert objectives[-1] < objectives[0] - 0.01
    assert problem.solve(1e-5, 1000).convergence.objective == pytest.approx(objectives[-1], abs=1e-4)


def test_reduced_solver_with_full_basis_matches_dense(monkeypatch):
    model = fit_kernel_model(
        make_blobs((25, 20, 15), distance=6), 3, basis_size=60, fusion=2.5e-4, tol=1e-5, max_iter=3000
    )
    rng = np.random.default_rng(0)
    reduced = model.solve(3, rng)
    prior = model.kernels.prior
    # In the identity basis, the reduced kernels are the dense ones.
    monkeypatch.setattr("mpssc._kernels.reduced.compute_leading_basis", lambda *_: np.eye(60, dtype=np.float32))
    kernels = ReducedKernels(model.links, prior, 60, 0, rng)
    pair_weights = compute_sampled_penalty_weights(model.kernels, np.arange(60), discount_neighbors=True)
    penalty = reduced.parameters.sparsity * pair_weights
    problem = SparsityProblem(kernels, PenaltySample(), penalty, prior, 3, 0.1, reduced.parameters.entropy)
    dense = problem.solve(1e-5, 3000)
    np.testing.assert_allclose(reduced.weights, dense.weights, atol=1e-4)
    np.testing.assert_allclose(reduced.target.to_matrix(), dense.target.to_matrix(), atol=1e-4)
    fused = fuse_rows(dense.target, 3, PenaltySample(), 2.5e-4, 1e-5, 3000)[0]
    np.testing.assert_allclose(reduced.final.to_matrix(), fused.to_matrix(), atol=2e-4)


def test_leading_basis_repeated_eigenvalue():
    kernels = fit_kernel_model(make_blobs([30] * 25, n_dims=30, distance=60), 25, view_sizes=(), n_neighbors=10).kernels
    np.testing.assert_allclose(np.linalg.eigvalsh(kernels.compute_weighted_sum(kernels.prior))[-25:], 1, atol=1e-3)
