"""t-SNE with the positive entries of P̂ as the joint probabilities."""

from typing import Any

import numpy as np
from scipy import sparse

from .._numerics.chunked import ChunkedMatrix
from .._numerics.tsne import optimize_tsne
from .._preprocessing.projection import compute_principal_coordinates


def embed_target_matrix(target: Any, factor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a layout (n_cells, 2), from P̂ as a dense or sparse `target` and as its `factor` (n_cells, rank)."""
    upper = sparse.triu(sparse.coo_array(target), 1).astype(np.float64).maximum(0)
    if upper.nnz == 0:
        raise ValueError(
            f"P̂ has no positive entry between these {len(factor):,} cells. Rerun mpssc.tl.cluster on them."
        )
    joint = sparse.csr_array(upper + upper.T)
    # Initializing with the principal components of the factor preserves the arrangement of the clusters.
    initial_layout = rng.normal(0, 1e-5, (len(factor), 2))
    components = compute_principal_coordinates(ChunkedMatrix(factor))[:, :2]
    initial_layout[:, : components.shape[1]] += 1e-4 * components / (components.std() or 1)
    return optimize_tsne(joint / joint.sum(), initial_layout)
