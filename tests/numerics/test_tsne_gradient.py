"""The approximate t-SNE gradient."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from simulate import draw_normal

from mpssc._numerics.repulsion import build_kd_leaves
from mpssc._numerics.tsne import compute_tsne_gradient


@pytest.mark.parametrize(("n_cells", "std"), [(3, 1), (16, 5), (700, 0.01), (700, 30), (1030, 30), (3000, 10)])
def test_tsne_gradient_matches_formula(n_cells, std):
    layout = (std * draw_normal(0, n_cells, 2)).astype(np.float32)
    edges = np.triu(draw_normal(1, n_cells, n_cells) > 2, 1) | np.eye(n_cells, k=1, dtype=bool)
    joint = ((edges | edges.T) / (2 * edges.sum())).astype(np.float32)
    kernel = (1 - np.eye(n_cells)) / (1 + cdist(layout, layout, "sqeuclidean"))
    for affinities in (joint, 0 * joint):
        expected = np.einsum("ij,ijk->ik", (4 * affinities - kernel / kernel.sum()) * kernel, layout[:, None] - layout)
        actual = compute_tsne_gradient(sparse.csr_array(affinities), layout, build_kd_leaves(layout), 4)
        assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected)
