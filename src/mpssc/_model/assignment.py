"""Extend labels and eigenvectors from a sample of the cells to all cells."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from .._numerics.arrays import generate_slices
from .._numerics.labels import group_indices_by_label, relabel_consecutively
from .._numerics.low_rank import LowRankKernel
from .._numerics.parallel import map_threads
from .._tree.geometry import Geometry
from .._tree.refinement import ClusterClassifier
from .._tree.tree import Tree

_ROWS_PER_TASK = 8192


def extend_labels(geometry: Geometry, sample_rows: np.ndarray, sample_labels: np.ndarray) -> np.ndarray:
    """Return labels for all cells, of shape (n_cells,). The cells in `sample_rows` keep their `sample_labels`."""
    if len(sample_rows) == len(geometry):
        return sample_labels
    labels = ClusterClassifier.fit(geometry.select_rows(sample_rows), sample_labels).predict(geometry)
    labels[sample_rows] = sample_labels
    return relabel_consecutively(labels)


def predict_leaves(
    sample: Geometry, tree: Tree, n_clusters: int, build_geometry: Callable[[slice], Geometry], n_cells: int
) -> np.ndarray:
    """Assign each cell to one of `n_clusters` clusters of `tree`, and then to a leaf within it. Shape (n_cells,).

    `tree` was fitted on `sample`. `build_geometry` returns the geometry of a slice of all the cells.
    """
    sample_labels = tree.label_cells(n_clusters)
    cluster_classifier = ClusterClassifier.fit(sample, sample_labels)
    rows_by_cluster = group_indices_by_label(sample_labels)
    leaf_classifiers = [
        ClusterClassifier.fit(sample.select_rows(rows), relabel_consecutively(tree.leaves[rows]))
        for rows in rows_by_cluster
    ]
    leaves_by_cluster = [np.unique(tree.leaves[rows]) for rows in rows_by_cluster]
    leaves = np.empty(n_cells, np.intp)

    def predict_block(block: slice) -> None:
        geometry = build_geometry(block)
        for cluster, rows in enumerate(group_indices_by_label(cluster_classifier.predict(geometry))):
            if len(rows):
                leaf_indices = leaf_classifiers[cluster].predict(geometry.select_rows(rows))
                leaves[block][rows] = leaves_by_cluster[cluster][leaf_indices]

    map_threads(predict_block, generate_slices(n_cells, 8 * _ROWS_PER_TASK), "Assigning cells")
    return leaves


def fit_nystrom_coefficients(kernel: LowRankKernel, sample_rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return T (n_anchors, n_vectors), such that A T has orthonormal columns that extend `vectors` to all cells.

    A is the factor of `kernel`, and `vectors` has shape (len(sample_rows), n_vectors).
    """
    # `vectors` nearly spans an invariant subspace of A Aᵀ, so A T approximately reproduces it.
    coefficients = kernel.select_rows(sample_rows).rmatmat(vectors).astype(np.float64)
    coefficients = coefficients @ linalg.pinvh(coefficients.T @ coefficients)

    def compute_block_gram(rows: slice) -> np.ndarray:
        extended = kernel.select_rows(rows).matmat(coefficients)
        return extended.T @ extended

    gram = np.sum(
        map_threads(compute_block_gram, generate_slices(len(kernel), _ROWS_PER_TASK)), axis=0, dtype=np.float64
    )
    eigenvalues, eigenvectors = linalg.eigh(gram)
    inverse_sqrt = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-12 * eigenvalues[-1])) @ eigenvectors.T
    return (coefficients @ inverse_sqrt).astype(np.float32)
