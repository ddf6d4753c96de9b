"""Principal components, which turn a matrix of any width, scale and offset into well-conditioned float32."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._numerics.arrays import Block, generate_slices, get_stored_values, sample_indices, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.linalg import compute_eigenpairs
from .._numerics.parallel import map_threads
from .outliers import clip_outliers

MAX_UNREDUCED_FEATURES = 100  # Wider input is reduced to N_COMPONENTS.
N_COMPONENTS = 50
# If both dimensions exceed this, the components come from subspace iteration, and the last ones are approximate.
_MAX_EXACT_SIZE = 1000
_N_OVERSAMPLES = 14
_N_POWER_ITERATIONS = 6
_ROWS_PER_BLOCK = 256
_MAX_SAMPLE_CELLS = 20_000
_MAX_SAMPLE_ENTRIES = 50_000_000
_MAX_COORDINATE = 1e12  # Squared distances must be finite in float32.


@dataclass(frozen=True)
class LinearProjection:
    """The map `values @ components - offset`, with `components` of shape (n_features, n_components)."""

    components: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(cls, matrix: ChunkedMatrix) -> LinearProjection:
        """Fit principal components on a sample of the rows, scaled so that the total variance is about 1."""
        n_cells, n_features = matrix.shape
        rng = np.random.default_rng(0)  # The components must not depend on `random_state`.
        n_samples = min(_MAX_SAMPLE_CELLS, max(_MAX_SAMPLE_ENTRIES // n_features, 5000))
        sample = matrix.load_rows(sample_indices(n_cells, n_samples, rng))
        basis = np.eye(n_features) if n_features <= MAX_UNREDUCED_FEATURES else fit_leading_components(sample, rng)
        points = clip_outliers(sample @ basis)
        center = points.mean(axis=0)
        points -= center
        rotation = _normalize_components(*compute_eigenpairs(points.T @ points / len(points)))
        return cls(basis @ rotation, center @ rotation)

    def truncate(self, n_components: int | None) -> LinearProjection:
        """Return the projection on the first `n_components`, or on all if it is None."""
        return LinearProjection(self.components[:, :n_components], self.offset[:n_components])

    def transform(self, matrix: ChunkedMatrix) -> np.ndarray:
        """Return float32 coordinates of shape (n_cells, n_components)."""
        coordinates = np.empty((len(matrix), len(self.offset)), np.float32)

        def project_block(rows: slice, block: Block) -> None:
            coordinates[rows] = np.clip(block @ self.components - self.offset, -_MAX_COORDINATE, _MAX_COORDINATE)

        matrix.map_blocks(project_block, "Reading cells")
        return coordinates


def compute_principal_coordinates(matrix: ChunkedMatrix) -> np.ndarray:
    """Return the principal component scores with outliers clipped. Shape (n_cells, n_components)."""
    return clip_outliers(LinearProjection.fit(matrix).transform(matrix))


def fit_leading_components(sample: Block, rng: np.random.Generator) -> np.ndarray:
    """Return principal directions as orthogonal columns of equal norm. Shape (n_features, <= N_COMPONENTS)."""
    n_cells, n_features = sample.shape
    if min(n_cells, n_features) > _MAX_EXACT_SIZE:
        blocks = _CenteredBlocks(sample)
        # A random combination of cells, unlike a random matrix, does not depend on the order of the features.
        initial_basis = blocks[0].T @ rng.standard_normal((len(blocks[0]), N_COMPONENTS + _N_OVERSAMPLES), np.float32)
        components, scores = _iterate_subspace(blocks, initial_basis, N_COMPONENTS, _N_POWER_ITERATIONS)
        return _normalize_components(scores.var(axis=0, dtype=np.float64), components) / blocks.scale

    sample = sample.astype(np.float64)
    if n_cells > n_features:
        from sklearn.decomposition import PCA

        with np.errstate(invalid="ignore"):  # `explained_variance_ratio_` is 0 / 0 for constant input.
            pca = PCA(N_COMPONENTS, svd_solver="covariance_eigh").fit(sample)
        return _normalize_components(pca.explained_variance_, pca.components_.T)

    index_range = (max(n_cells - N_COMPONENTS, 0), n_cells - 1)
    eigenvalues, scores = linalg.eigh(_compute_centered_gram(sample), subset_by_index=index_range)
    components = sample.T @ scores - np.outer(sample.mean(axis=0), scores.sum(axis=0))
    singular_values = np.sqrt(np.maximum(eigenvalues, np.finfo(np.float64).tiny))
    return _normalize_components(eigenvalues / n_cells, components / singular_values)


class _CenteredBlocks(Sequence):
    """Dense float32 blocks of centered rows, divided by `scale`. Each block is computed when it is accessed."""

    def __init__(self, sample: Block) -> None:
        self._dtype = np.result_type(sample.dtype, np.float32).type
        self._blocks = [sample[rows] for rows in generate_slices(sample.shape[0], _ROWS_PER_BLOCK)]
        block_sums = [block.astype(np.float64).sum(axis=0) for block in self._blocks]
        self._mean = (np.sum(block_sums, axis=0) / sample.shape[0]).astype(self._dtype)
        self.scale = float(np.abs(get_stored_values(sample)).max(initial=0)) or 1

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, index: Any) -> Any:
        centered = to_dense(self._blocks[index], self._dtype) - self._mean
        centered *= 1 / self.scale
        return centered.astype(np.float32, copy=False)


def compute_randomized_svd(
    blocks: list[np.ndarray], n_components: int, rng: np.random.Generator, n_iter: int = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Approximate the truncated SVD of a matrix that is given as float32 blocks of rows.

    Return the right singular vectors (n_features, n_components) and the scores (n_rows, n_components).
    """
    n_features = blocks[0].shape[1]
    initial_basis = rng.standard_normal((n_features, min(n_components + _N_OVERSAMPLES, n_features)), np.float32)
    return _iterate_subspace(blocks, initial_basis, n_components, n_iter)


def _iterate_subspace(
    blocks: Sequence[np.ndarray], basis: np.ndarray, n_components: int, n_iter: int
) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(n_iter):
        image = np.sum(map_threads(partial(_apply_gram, basis), blocks), axis=0)
        basis, _ = linalg.qr(image, mode="economic", check_finite=False)
    scores = np.vstack(map_threads(lambda block: block @ basis, blocks))
    _, eigenvectors = linalg.eigh((scores.T @ scores).astype(np.float64))
    rotation = eigenvectors[:, ::-1][:, :n_components].astype(np.float32)
    return basis @ rotation, scores @ rotation


def _apply_gram(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    return block.T @ (block @ basis)


def _normalize_components(variances: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Sort the columns by variance, drop those with none, fix their signs and scale to a total variance of 1."""
    order = np.argsort(-variances)
    order = order[variances[order] > 1e-12 * variances.max()]
    if len(order) == 0:
        return np.zeros((len(components), 1))
    components = components[:, order]
    signs = np.sign(components[np.abs(components).argmax(axis=0), np.arange(len(order))])
    return components * signs / np.sqrt(variances[order].sum())


def _compute_centered_gram(block: Block) -> np.ndarray:
    """Return the inner products of the centered rows, densifying 2,048 columns at a time. Shape (n_rows, n_rows)."""
    matrix = block.tocsc() if sparse.issparse(block) else block
    gram = np.zeros((block.shape[0], block.shape[0]))
    for columns in generate_slices(block.shape[1], 2048):
        values = to_dense(matrix[:, columns])
        values = values - values.mean(axis=0)
        gram += values @ values.T
    return gram


def compute_isometric_coordinates(block: Block) -> np.ndarray:
    """Return points with the same Euclidean distances as the rows. Shape (n_rows, min(n_rows, n_features))."""
    n_rows, n_features = block.shape
    if n_features <= n_rows:
        points = to_dense(block)
        return points - np.median(points, axis=0)
    gram = _compute_centered_gram(block)
    gram.flat[:: n_rows + 1] += 1e-13 * np.trace(gram) + np.finfo(np.float64).tiny
    return linalg.cholesky(gram, lower=True, overwrite_a=True)


def scale_to_float32(points: np.ndarray) -> np.ndarray:
    """Scale centered points to a maximum absolute value of 1, so that float32 squares do not overflow or underflow."""
    return np.ascontiguousarray(points / (np.abs(points).max() or 1), np.float32)
