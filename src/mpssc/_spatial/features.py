"""Project the cells on the axes that vary most in space, and smooth them with a learned mixture of scales.

A cell is modeled as a spatial signal plus its own deviation, which holds its type and its noise. The weights of the
scales are those of the best linear estimate of the signal, as in kriging.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import nnls
from scipy.special import ndtr

from .._numerics.arrays import Block, generate_slices, sample_indices, to_csr, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import average_by_label, relabel_consecutively
from .._preprocessing.outliers import clip_outliers
from .._preprocessing.projection import LinearProjection, compute_randomized_svd
from .neighborhoods import SCALES, Neighborhoods, get_rank_weights

_MAX_PATCHES = 5000
_PATCH_SIZE = 13  # A cell and its nearest neighbors, whose mean has less noise than the cell.
_MAX_GENES = 3000
_N_PATCH_AXES = 30
_N_SPATIAL_AXES = 15
_MAX_COVARIANCE_CELLS = 50_000


class SpatialFeatures(NamedTuple):
    """The smoothed `values` (n_cells, n_axes) in the order of the neighborhoods, and the `weights` of SCALES.

    `p_value` tests whether neighbors are more alike than other cells of their section.
    """

    values: np.ndarray
    weights: np.ndarray
    p_value: float

    @property
    def rank_weights(self) -> np.ndarray:
        """The weight of each rank in the mixture of the scales."""
        return _mix_scales(self.weights)


def compute_features(matrix: ChunkedMatrix, neighborhoods: Neighborhoods, *, has_genes: bool) -> SpatialFeatures:
    """Reduce and smooth `matrix`, which has logarithms if `has_genes`, and otherwise an embedding."""
    rng = np.random.default_rng(0)  # The axes must not depend on `random_state`.
    projection, p_value = _fit_patch_axes(matrix, neighborhoods, rng, has_genes=has_genes)
    coordinates = clip_outliers(projection.transform(matrix))[neighborhoods.order]
    coordinates -= average_by_label(coordinates, neighborhoods.sections).astype(np.float32)[neighborhoods.sections]

    rows = sample_indices(len(coordinates), _MAX_COVARIANCE_CELLS, rng)
    covariance = coordinates[rows].T @ neighborhoods.average(coordinates, get_rank_weights(SCALES[1]), rows)
    _, directions = linalg.eigh(covariance + covariance.T)
    coordinates = coordinates @ directions[:, ::-1][:, :_N_SPATIAL_AXES]
    weights = _learn_scale_weights(coordinates, neighborhoods, rows)
    return SpatialFeatures(
        np.ascontiguousarray(neighborhoods.average(coordinates, _mix_scales(weights))), weights, p_value
    )


def _mix_scales(weights: np.ndarray) -> np.ndarray:
    rank_weights = weights @ np.array([get_rank_weights(scale) for scale in SCALES])
    rank_weights[0] += 1e-6  # A cell without neighbors goes by itself.
    return rank_weights


def _fit_patch_axes(
    matrix: ChunkedMatrix, neighborhoods: Neighborhoods, rng: np.random.Generator, *, has_genes: bool
) -> tuple[LinearProjection, float]:
    """Return the principal axes of the means of sampled patches, and the p-value of spatial autocorrelation."""
    patches = neighborhoods.indices[sample_indices(len(matrix), _MAX_PATCHES, rng), :_PATCH_SIZE]
    is_member = patches >= 0
    rows, members = np.unique(neighborhoods.order[patches[is_member]], return_inverse=True)
    values = matrix.transform_rows(to_csr).load_rows(rows) if has_genes else matrix.load_rows(rows)
    sizes = is_member.sum(axis=1)
    starts = np.r_[0, sizes.cumsum()]
    columns = _select_variable_columns(values)
    values = values[:, columns].astype(np.float32 if has_genes else np.float64)
    centers = to_dense(values[members[starts[:-1]]])
    patch_sums = to_dense(sparse.csr_array((np.ones(len(members), values.dtype), members, starts)) @ values)

    patch_means = patch_sums / sizes[:, None]
    sections = relabel_consecutively(neighborhoods.sections[patches[:, 0]])
    origin = patch_means.mean(axis=0)
    section_means = average_by_label(patch_means - origin, sections)[sections] + origin
    centers -= section_means
    patch_means -= section_means
    stds = centers.std(axis=0)
    # Adding the median keeps the genes with a few single counts from weighing as much as the others.
    scales = 1 / ((stds + np.median(stds) if has_genes else np.full(len(stds), stds.max())) + 1e-300)
    scales[stds == 0] = 0
    centers *= scales
    patch_means *= scales

    blocks = [patch_means[block].astype(np.float32) for block in generate_slices(len(patches), 512)]
    axes, _ = compute_randomized_svd(blocks, _N_PATCH_AXES, rng)
    components = np.zeros((matrix.shape[1], axes.shape[1]), values.dtype)
    components[columns] = axes * scales[:, None]
    neighbor_means = (patch_means * sizes[:, None] - centers) / np.maximum(sizes - 1, 1)[:, None]
    return LinearProjection(components, origin @ components[columns]), _test_autocorrelation(centers, neighbor_means)


def _select_variable_columns(values: Block) -> np.ndarray:
    if values.shape[1] <= _MAX_GENES:
        return np.arange(values.shape[1])
    variances = (values * values).mean(axis=0) - np.square(values.mean(axis=0))
    return np.sort(np.argsort(-variances, kind="stable")[:_MAX_GENES])


def _test_autocorrelation(values: np.ndarray, neighbor_means: np.ndarray) -> float:
    """Return the one-sided p-value of Moran's I over all columns. The axes are fitted to it, and would inflate it."""
    products = np.vecdot(values, neighbor_means)
    # A pair of mutual neighbors enters twice, which at most doubles the variance of the mean.
    return float(ndtr(-products.mean() / (np.sqrt(2 * products.var() / len(products)) + 1e-30)))


def _learn_scale_weights(coordinates: np.ndarray, neighborhoods: Neighborhoods, rows: np.ndarray) -> np.ndarray:
    """Regress the signal at `rows` on the means at each scale, without negative weights. The result sums to 1.

    The signal's covariance with other cells is observed. Its own variance is extrapolated from the first two rings, so
    a cell's own values count most where the tissue changes within a ring.
    """
    rank_weights = [*map(get_rank_weights, SCALES), get_rank_weights(SCALES[2], SCALES[1] + 1)]
    means = np.array([neighborhoods.average(coordinates, weights, rows).ravel() for weights in rank_weights], float)
    products = means @ means.T
    gram = products[:-1, :-1]
    first_ring, second_ring = np.maximum(products[0, [1, -1]], 1e-30)
    covariances = np.r_[min(first_ring**2 / second_ring, gram[0, 0]), gram[0, 1:]]
    factor = linalg.cholesky(gram + (1e-9 * gram[0, 0] + 1e-30) * np.eye(len(gram)))
    weights, _ = nnls(factor, linalg.solve_triangular(factor, covariances, trans="T"))
    return weights / weights.sum() if weights.any() else np.eye(len(SCALES))[0]
