"""The projection on the Fantope."""

import numpy as np
import pytest

from mpssc._solver import fantope
from mpssc._solver.fantope import FantopeProjector, project_to_fantope


@pytest.mark.parametrize("seed", range(5))
def test_fantope_projection_is_nearest_point(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(12, 12)) * 10.0 ** rng.integers(-2, 2)
    matrix = matrix + matrix.T
    rank = int(rng.integers(1, 12))
    projection = project_to_fantope(matrix, rank).to_matrix()
    assert np.trace(projection) == pytest.approx(rank)
    # No point of the Fantope lies further along the residual: its support function is a sum of top eigenvalues.
    assert np.sum((matrix - projection) * projection) == pytest.approx(
        np.linalg.eigvalsh(matrix - projection)[-rank:].sum()
    )


@pytest.mark.parametrize("decay", [0.97, 0.985])
def test_iterative_projection_matches_exact(monkeypatch, decay):
    rng = np.random.default_rng(0)
    eigenvectors = np.linalg.qr(rng.normal(size=(700, 700)))[0]
    matrices = [eigenvectors * (5 * decay ** np.arange(700)) @ eigenvectors.T]
    noise = rng.normal(size=(700, 700))
    matrices += [matrices[0] + scale * (noise + noise.T) for scale in (1e-5, 1e-3)]
    expected = [project_to_fantope(matrix, 6).to_matrix() for matrix in matrices]
    projector = FantopeProjector(6, 700)
    sizes = []

    def record_size(matrix):
        sizes.append(len(matrix))
        return np.linalg.eigh(matrix)

    monkeypatch.setattr(fantope, "compute_eigenpairs", record_size)
    for matrix, exact in zip(matrices, expected, strict=True):
        approximate = projector.project_approximately(matrix.astype(np.float32), 1e-3).to_matrix()
        assert np.linalg.norm(approximate - exact) < 1e-3 * np.sqrt(6)
    assert max(sizes) < 200
