"""The level of each gene in groups of cells, and the evidence that a marker is on.

A marker's *surprisal* in a group is −log of the fraction of genes that are at least as high there, as in UCell
(Andreatta and Carmona, 2021). That needs no cells of any other type. Other types can only add evidence: where a gene
ranks higher by its enrichment over the whole data, even after a discount, that rank counts.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._numerics.arrays import generate_slices
from .._numerics.chunked import ChunkedMatrix
from .._tree.tree import Tree

_TOP_GENE_FRACTION = 0.01  # A gene within this fraction has all the evidence that one marker can give.
MAX_SURPRISAL = -np.log(_TOP_GENE_FRACTION)
_OFF_RATIO = 0.6  # Below this fraction of its range, a marker fades to off, as ambient RNA is.
_MIN_FOLD_RANGE = 10  # A range is extended downward to span this, so that variation within a type is not off.
_MIN_GENE_UNIVERSE = 2000  # A smaller panel is taken to be the most informative genes of this many.
_MIN_ENRICHMENT = 1.5
_ENRICHMENT_RANK_FACTOR = 4  # A second rank is a second chance for a random gene, so it is discounted.
_PSEUDOLEVEL = 0.3  # Added to both terms of an enrichment, relative to the mean level of all genes.
_N_TOP_CELLS = 10  # A maximum must be reached by this many cells, or by 1 % of them.
_MIN_Z_SCORE = 2  # A smaller difference between two branches is noise.
_GENES_PER_BLOCK = 2048


@dataclass(frozen=True)
class MarkerEvidence:
    """The markers' `levels` and `surprisals` (n_groups, n_markers), and their `maxima` and `medians` over the cells.

    `high_level` is the level at which a gene usually has the largest surprisal.
    """

    levels: np.ndarray
    surprisals: np.ndarray
    maxima: np.ndarray
    medians: np.ndarray
    high_level: float

    @classmethod
    def from_levels(cls, levels: np.ndarray, sizes: np.ndarray, marker_genes: np.ndarray) -> MarkerEvidence:
        """Rank the columns `marker_genes` of the mean logarithms `levels` (n_groups, n_genes) within each row."""
        levels = levels.clip(0)
        n_genes = levels.shape[1]
        gene_means = np.average(levels, axis=0, weights=sizes).astype(np.float32)
        mean_level = gene_means.mean() + 1e-30
        enrichments = (levels + _PSEUDOLEVEL * mean_level) / (gene_means + _PSEUDOLEVEL * mean_level)
        enrichment_ranks = _rank_descending(enrichments.clip(_MIN_ENRICHMENT), marker_genes)
        ranks = np.minimum(_rank_descending(levels, marker_genes), _ENRICHMENT_RANK_FACTOR * enrichment_ranks)
        marker_levels = levels[:, marker_genes]
        universe_size = max(n_genes, _MIN_GENE_UNIVERSE)
        # A gene of a panel exceeds the unmeasured genes only as far as it is expressed.
        panel_surprisals = np.log(universe_size / n_genes) * np.minimum(marker_levels / mean_level, 1)
        top_quantile = 1 - min(_N_TOP_CELLS / sizes.sum(), 0.01)
        medians, maxima = np.quantile(marker_levels, [0.5, top_quantile], axis=0, weights=sizes, method="inverted_cdf")
        high_levels = np.quantile(levels, max(1 - _TOP_GENE_FRACTION * universe_size / n_genes, 0.5), axis=1)
        return cls(
            levels=marker_levels,
            surprisals=np.minimum(np.log(n_genes / ranks) + panel_surprisals, MAX_SURPRISAL),
            maxima=maxima + 1e-9,
            medians=medians,
            high_level=float(np.average(high_levels, weights=sizes)),
        )

    @property
    def on_fractions(self) -> np.ndarray:
        """How far each marker is on within its own range, from 0 to 1. Shape (n_groups, n_markers)."""
        floors = np.minimum(self.levels.min(axis=0), self.maxima - np.log(_MIN_FOLD_RANGE)).clip(0)
        return np.minimum((self.levels - floors) / (_OFF_RATIO * (self.maxima - floors)), 1) ** 2

    @property
    def activities(self) -> np.ndarray:
        """How far each marker is on both beside other genes and beside other groups. Shape (n_groups, n_markers)."""
        return self.on_fractions * self.surprisals / MAX_SURPRISAL


def estimate_leaf_levels(log_values: ChunkedMatrix, tree: Tree) -> np.ndarray:
    """Return each leaf's mean of each gene, shrunk toward the branches that contain it. Shape (n_leaves, n_genes).

    The difference across each split is shrunk by the nonnegative garrote (Gao, 1998). A gene that does not vary within
    a type therefore has that whole type's mean in every leaf.
    """

    def add_block(rows: slice, block: sparse.csr_array, totals: np.ndarray) -> None:
        leaves = tree.leaves[rows]
        indicators = sparse.csr_array(
            (np.ones(len(leaves), np.float32), (leaves, np.arange(len(leaves)))), (tree.n_leaves, len(leaves))
        )
        for total, values in zip(totals, (block, block * block), strict=True):
            sums = (indicators @ values).tocoo()
            total[sums.coords] += sums.data

    n_genes = log_values.shape[1]
    totals = log_values.accumulate_blocks((2, tree.n_leaves, n_genes), add_block, "Reading genes")
    blocks = [_shrink_means(totals[:, :, genes], tree) for genes in generate_slices(n_genes, _GENES_PER_BLOCK)]
    return np.hstack(blocks, dtype=np.float32)


def _shrink_means(totals: np.ndarray, tree: Tree) -> np.ndarray:
    """Apply the garrote to the leaves' sums and sums of squares, of shape (2, n_leaves, n_genes)."""
    sizes = tree.sizes[:, None] + 1e-9
    node_leaves = sparse.csr_array(tree.leaf_mask, dtype=np.float64)
    means = node_leaves @ totals[0] / sizes
    variances = np.maximum(node_leaves @ totals[1] / sizes - means**2, 0)
    estimates = means.copy()
    for node in range(len(means) - 1, tree.n_leaves - 1, -1):
        children = tree.children[node - tree.n_leaves]
        squared_differences = np.square(means[children[0]] - means[children[1]]) + 1e-30
        noise = variances[node] * (1 / sizes[children]).sum()
        factors = np.maximum(1 - _MIN_Z_SCORE**2 * noise / squared_differences, 0) * tree.sizes[children].all()
        estimates[children] = estimates[node] + factors * (means[children] - means[node])
    return estimates[: tree.n_leaves]


def _rank_descending(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Count the entries of each row that are at least as high as those in `columns`. Shape (n_rows, len(columns))."""
    return np.array([len(row) - np.searchsorted(np.sort(row), row[columns]) for row in values])
