"""Convert the expression of a reference and of a query to the same genes and the same normalization."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._nmf.programs import fit_usage
from .._numerics.arrays import Block, to_csr, to_dense
from .._numerics.chunked import ChunkedMatrix
from .._preprocessing.counts import log_normalize
from .._preprocessing.projection import MAX_UNREDUCED_FEATURES
from .._preprocessing.value_types import VALUE_TYPE_DESCRIPTIONS, ValueType, sample_rows_evenly

# The query must have this many of the reference's genes, or this fraction of them.
_MIN_SHARED_GENES = 100
_MIN_SHARED_FRACTION = 0.3
_MIN_EXPECTED_DETECTIONS = 15  # A gene that is expected in this many query cells is not absent by chance.
_MAX_BULK_SINGLETON_FRACTION = 0.1
_MAX_UNDETECTED_FRACTION = 0.02  # If more of the ubiquitous genes are absent, the query was filled with zeros.


@dataclass(frozen=True)
class ExpressionData:
    """An expression `matrix` (n_cells, n_genes), and what is known of its transformation.

    `gene_means` and `gene_stds` are those that `sc.pp.scale` recorded, or None.
    """

    matrix: ChunkedMatrix
    gene_names: pd.Index
    value_type: ValueType
    log_base: float
    gene_means: np.ndarray | None
    gene_stds: np.ndarray | None

    @property
    def is_invertible(self) -> bool:
        """Whether the values can be converted to the linear scale."""
        return self.value_type != "scaled" or self.gene_stds is not None

    @property
    def description(self) -> str:
        """The type of the values, for messages."""
        return VALUE_TYPE_DESCRIPTIONS[self.value_type]

    @cached_property
    def is_bulk(self) -> bool:
        """Whether most genes are detected in most rows, and few of them by a single molecule."""
        sample = to_dense(sample_rows_evenly(self.to_log_scale(np.flatnonzero(self.mask_usable_genes())), 100))
        is_detected = sample != 0
        is_lowest = sample == sample.min(axis=1, keepdims=True, where=is_detected, initial=np.inf)
        return bool(is_detected.mean() > 0.5 and is_lowest.sum() < _MAX_BULK_SINGLETON_FRACTION * is_detected.sum())

    def mask_usable_genes(self) -> np.ndarray:
        """Return a mask (n_genes,) without the genes whose recorded scaling cannot be inverted."""
        if self.value_type != "scaled" or not self.is_invertible:
            return np.ones(len(self.gene_names), bool)
        return np.isfinite(self._scaling.zero_levels)

    def to_log_scale(self, gene_indices: np.ndarray) -> ChunkedMatrix:
        """Return logarithms of the genes at `gene_indices`. Values that cannot be inverted remain scaled."""
        matrix = self.matrix.select_columns(gene_indices)
        if self.value_type == "log" or not self.is_invertible:
            return matrix
        if self.value_type == "scaled":
            return matrix.transform_rows(_Scaling(*(values[gene_indices] for values in self._scaling)).invert_block)
        return matrix.transform_rows(_log_normalize_by_detection)

    def to_linear_scale(self, gene_indices: np.ndarray) -> ChunkedMatrix:
        """Return sparse values that are proportional to the counts of the genes at `gene_indices`."""
        if self.value_type not in ("scaled", "log"):
            return self.matrix.select_columns(gene_indices).transform_rows(to_csr)
        factor = np.float32(np.log(self.log_base))
        return self.to_log_scale(gene_indices).transform_rows(lambda block: (to_csr(block) * factor).expm1())

    @cached_property
    def _scaling(self) -> _Scaling:
        stds = self.gene_stds
        assert stds is not None
        sample = to_dense(sample_rows_evenly(self.matrix), np.float32)
        if sample.min() >= 0:  # The values were scaled with `zero_center=False`.
            return _Scaling(stds, np.zeros(len(stds)), np.zeros(len(stds)))
        if self.gene_means is not None and np.median(np.abs(self.gene_means) / stds) > 1e-3:
            return _Scaling(stds, -self.gene_means / stds, np.full(len(stds), 1e-3))
        # `regress_out` has removed the means. If most cells lack a gene, its median is the level of zero.
        low, median = np.quantile(sample, [0.05, 0.5], axis=0)
        zero_levels = np.where((median < -0.02) & (median - low < 0.7), median, np.nan)
        return _Scaling(stds, zero_levels, np.maximum(2 * (median - low), 0.5))


def _log_normalize_by_detection(block: Block) -> Block:
    """Return log1p after scaling each row so that its mean detected value is 10, whatever its unit and depth."""
    values = to_csr(block)
    scales = 10 * (values != 0).sum(axis=1) / np.maximum(values.sum(axis=1), 1e-30)
    return (sparse.diags_array(scales) @ values).log1p()


class _Scaling(NamedTuple):
    """Each gene's standard deviation, its scaled value of zero (NaN if unknown), and the tolerance of that value."""

    stds: np.ndarray
    zero_levels: np.ndarray
    tolerances: np.ndarray

    def invert_block(self, block: Block) -> Block:
        differences = to_dense(block, np.float32) - self.zero_levels
        return sparse.csr_array(np.where(differences > self.tolerances, differences * self.stds, 0))


@dataclass(frozen=True)
class ExpressionPair:
    """A reference and a query. `query_indices` has the query's column of each reference gene, or -1."""

    reference: ExpressionData
    query: ExpressionData
    query_indices: np.ndarray

    def __post_init__(self) -> None:
        check_gene_overlap(self.reference.gene_names, self.query_indices >= 0, self.query.gene_names)

    @property
    def is_panel(self) -> bool:
        """Whether they share at most 100 features, as panels of antibodies do."""
        return bool(np.count_nonzero(self.query_indices >= 0) <= MAX_UNREDUCED_FEATURES)

    def to_log_scale(self) -> tuple[ChunkedMatrix, ChunkedMatrix]:
        """Return both on the genes that both have measured, each on its own logarithmic scale."""
        genes = self._find_measured_genes()
        return self.reference.to_log_scale(genes), self.query.to_log_scale(self.query_indices[genes])

    def normalize(self) -> tuple[ChunkedMatrix, ChunkedMatrix]:
        """Return both on the genes that both have measured, log-normalized alike on those genes.

        Panels of logarithms, and scaled values that cannot be inverted, are not transformed.
        """
        is_log_panel = self.is_panel and self.reference.value_type == self.query.value_type == "log"
        if is_log_panel or not self.reference.is_invertible:
            genes = np.flatnonzero(self.query_indices >= 0)
            query_values = self.query.matrix.select_columns(self.query_indices[genes])
            return self.reference.matrix.select_columns(genes), query_values
        genes = self._find_measured_genes()
        reference_values = self.reference.to_linear_scale(genes).to_memory()
        # With a total proportional to the median number of detected genes, one count stays about 1 in any unit.
        normalize = partial(log_normalize, target_sum=3 * np.median(np.diff(reference_values.indptr)) + 1)
        query_values = self.query.to_linear_scale(self.query_indices[genes])
        return ChunkedMatrix(normalize(reference_values)), query_values.transform_rows(normalize)

    def _find_measured_genes(self) -> np.ndarray:
        """Return indices into the reference's genes."""
        genes = np.flatnonzero(self.query_indices >= 0)
        is_usable = (
            self.reference.mask_usable_genes()[genes] & self.query.mask_usable_genes()[self.query_indices[genes]]
        )
        genes = genes[is_usable]
        reference_values = self.reference.to_log_scale(genes).to_memory()
        genes = genes[_mask_measured_genes(reference_values, self.query.to_log_scale(self.query_indices[genes]))]
        is_measured = np.isin(np.arange(len(self.query_indices)), genes)
        check_gene_overlap(self.reference.gene_names, is_measured, self.query.gene_names)
        return genes


def _mask_measured_genes(reference: Block, query: ChunkedMatrix) -> np.ndarray:
    """Return a mask of the genes that both have measured. An outer join fills the unmeasured genes with zeros."""
    detection_rates = (reference != 0).mean(axis=0)
    sample = sample_rows_evenly(query, 5000)
    is_detected = (sample != 0).sum(axis=0) > 0
    # A sorted query lacks the markers of other types, so only ubiquitous genes are evidence of filling.
    is_ubiquitous = (detection_rates >= np.quantile(detection_rates, 0.99)) & (detection_rates > 0.5)
    is_expected = is_ubiquitous & (detection_rates * sample.shape[0] > _MIN_EXPECTED_DETECTIONS)
    is_zero_filled = np.count_nonzero(is_expected & ~is_detected) > max(_MAX_UNDETECTED_FRACTION * is_expected.sum(), 1)
    return (detection_rates > 0) & (is_detected | ~is_zero_filled)


def check_gene_overlap(reference_genes: pd.Index, is_shared: np.ndarray, query_genes: pd.Index) -> None:
    """Raise ValueError if `is_shared`, a mask over `reference_genes`, selects too few."""
    n_required = min(_MIN_SHARED_GENES, _MIN_SHARED_FRACTION * len(reference_genes))
    if is_shared.sum() < n_required:
        raise ValueError(
            f"The query has only {is_shared.sum():,} of the reference's {len(reference_genes):,} genes; at least "
            f"{np.ceil(n_required):.0f} are required. Its genes are named like {list(query_genes[:3])}, and the "
            f"reference's like {list(reference_genes[:3])}. Pass the column of their symbols as `gene_symbols`, "
            "or a shared embedding as `use_rep`."
        )


def transfer_usage(
    counts: ChunkedMatrix,
    query_genes: pd.Index,
    query_indices: np.ndarray,
    spectra: pd.DataFrame,
    gene_scales: np.ndarray,
) -> np.ndarray:
    """Fit a reference's `spectra` (n_genes, n_programs) to a query's `counts`, on their shared genes."""
    is_used = gene_scales > 0
    check_gene_overlap(spectra.index[is_used], query_indices[is_used] >= 0, query_genes)
    genes = np.flatnonzero(is_used & (query_indices >= 0))
    return fit_usage(counts.select_columns(query_indices[genes]), spectra.to_numpy()[genes], gene_scales[genes])
