"""The per-class gene statistics of a labeled reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._numerics.arrays import Block, to_csr, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._preprocessing.projection import LinearProjection

N_SELECTED_GENES = 1000
# Class weights in the between-class variance are min(n_cells, 100), so that genes of rare classes are selected.
_MAX_CLASS_WEIGHT = 100
_UPPER_LIMIT_STDS = 2.5
_BATCH_EFFECT_TOLERANCE = 0.25  # A batch effect that is too small to detect may raise a gene by this fraction.
_N_PRIOR_CELLS = 2


@dataclass(frozen=True)
class ClassStatistics:
    """The class `sizes` (n_classes, 1), and the `means` and `variances` of shape (n_classes, n_genes)."""

    sizes: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def from_values(cls, values: Block, labels: np.ndarray) -> ClassStatistics:
        """Summarize `values` (n_cells, n_genes). The variances are shrunk toward the pooled within-class variance."""
        n_cells = len(labels)
        indicators = sparse.csr_array((np.ones(n_cells), (labels, np.arange(n_cells))), (labels.max() + 1, n_cells))
        sizes = np.bincount(labels)[:, None]
        means = to_dense(indicators @ values) / sizes
        scatters = np.maximum(to_dense(indicators @ (values * values)) - sizes * means**2, 0)
        variances = (scatters + _N_PRIOR_CELLS * scatters.sum(axis=0) / n_cells) / (sizes + _N_PRIOR_CELLS)
        return cls(sizes, means, variances)

    @cached_property
    def pooled_variances(self) -> np.ndarray:
        """The regularized within-class variances. Shape (n_genes,)."""
        within = (self.sizes * self.variances).sum(axis=0) / self.sizes.sum()
        # Without this offset, a gene with single counts in a few cells would rank as high as a marker.
        return within + (np.median(within[within > 0]) if within.any() else 1)

    def fit_projection(self, values: Block) -> LinearProjection:
        """Return the principal components of the genes with the highest ratio of between- to within-class variance."""
        within = self.pooled_variances
        class_weights = np.minimum(self.sizes, _MAX_CLASS_WEIGHT)
        overall_means = (class_weights * self.means).sum(axis=0) / class_weights.sum()
        between = (class_weights * (self.means - overall_means) ** 2).sum(axis=0)
        genes = np.sort(np.argsort(-between / within, kind="stable")[:N_SELECTED_GENES])
        scales = within[genes] ** -0.5
        projection = LinearProjection.fit(ChunkedMatrix(values[:, genes] * scales))
        components = np.zeros((len(within), len(projection.offset)), np.float32)
        components[genes] = projection.components * scales[:, None]
        return LinearProjection(components, projection.offset)

    def compute_excess_expression(self, block: Block, labels: np.ndarray) -> np.ndarray:
        """Return the fraction of each cell's squared expression above the limits of its class. Shape (n_rows,).

        The markers of a class that the reference lacks give a high value.
        """
        block = to_csr(block)
        n_rows = len(labels)
        n_detected = np.diff(block.indptr)
        rows = np.repeat(np.arange(n_rows), n_detected)
        # Any cell can have one or two counts of any gene. Its mean nonzero value approximates that level.
        noise_levels = np.bincount(rows, block.data, n_rows) / np.maximum(n_detected, 1)
        excess = np.maximum(
            block.data - np.maximum(self._upper_limits[labels[rows], block.indices], noise_levels[rows]), 0
        )
        return np.bincount(rows, excess**2, n_rows) / (np.bincount(rows, block.data**2, n_rows) + 1e-30)

    @cached_property
    def _upper_limits(self) -> np.ndarray:
        limits = self.means + _UPPER_LIMIT_STDS * np.sqrt(self.variances)
        return (limits + _BATCH_EFFECT_TOLERANCE * limits.clip(0)).astype(np.float32)
