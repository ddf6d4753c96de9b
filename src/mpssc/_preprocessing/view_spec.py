"""The specification of a tool's input. It is resolved once, stored with the result, and replayed by other tools."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._numerics.arrays import Block, to_dense
from .._numerics.chunked import ChunkedMatrix
from .counts import CountProjection, log_normalize
from .outliers import clip_outliers, compress_radii
from .projection import LinearProjection
from .value_types import sample_rows_evenly

IDENTITY = "identity"
PCA = "pca"
COUNT_MODEL = "count_model"
LOG_COUNTS = "log_counts"
DITHER = "dither"
LOG = "log"
LOG_PCA = "log_pca"


class Transform(NamedTuple):
    """A map from a matrix and `n_pcs` to coordinates. `name_prefix` precedes the source in the name of a view."""

    apply: Callable[[ChunkedMatrix, int | None], ChunkedMatrix]
    name_prefix: str
    description: str
    requires_counts: bool = False
    preserves_columns: bool = False


def _apply_pca(matrix: ChunkedMatrix, n_pcs: int | None) -> ChunkedMatrix:
    return ChunkedMatrix(LinearProjection.fit(matrix).truncate(n_pcs).transform(matrix))


def _apply_log(intensities: ChunkedMatrix, _: int | None) -> ChunkedMatrix:
    """Take logarithms, and center each row and then each gene, whose levels would otherwise decide a correlation."""

    def transform_block(block: Block) -> np.ndarray:
        logs = np.log1p(to_dense(block))
        return logs - logs.mean(axis=1, keepdims=True)

    logs = intensities.transform_rows(transform_block)
    gene_medians = np.median(sample_rows_evenly(logs), axis=0)
    return logs.transform_rows(lambda block: block - gene_medians)


def _apply_dither(indicators: ChunkedMatrix, _: int | None) -> ChunkedMatrix:
    """Spread 0 and 1 uniformly until they touch. Otherwise each single indicator would be a gap between clusters."""
    noise = np.random.default_rng(0).random(indicators.shape, np.float32)
    return ChunkedMatrix(to_dense(indicators.to_memory(), np.float32) + noise)


def _apply_count_model(counts: ChunkedMatrix, n_pcs: int | None) -> ChunkedMatrix:
    coordinates = CountProjection.fit(counts).transform(counts)[:, :n_pcs]
    return ChunkedMatrix(clip_outliers(compress_radii(coordinates)))


# The keys are stored.
TRANSFORMS = {
    IDENTITY: Transform(lambda matrix, _: matrix, "", "the expression values", preserves_columns=True),
    PCA: Transform(_apply_pca, "PCA of ", "principal components of the expression values"),
    COUNT_MODEL: Transform(
        _apply_count_model,
        "count model of ",
        "principal components of the Pearson and logarithmic residuals of the raw counts",
        requires_counts=True,
    ),
    LOG_COUNTS: Transform(
        lambda counts, _: counts.transform_rows(log_normalize),
        "logarithms of ",
        "the logarithms of the normalised counts",
        requires_counts=True,
        preserves_columns=True,
    ),
    DITHER: Transform(_apply_dither, "dithered ", "the binary values with uniform noise", preserves_columns=True),
    LOG: Transform(_apply_log, "centered logarithms of ", "the logarithms of the values", preserves_columns=True),
    LOG_PCA: Transform(
        lambda intensities, n_pcs: _apply_pca(_apply_log(intensities, None), n_pcs),
        "PCA of logarithms of ",
        "principal components of the logarithms of the values",
    ),
}


@dataclass(frozen=True, kw_only=True)
class ViewSpec:
    """One matrix of the cells: `obsm[obsm_key]`, or else the `genes` of `layer`, of the object or of a `modality`.

    `name` is unique within an input. `transform` is a key of TRANSFORMS. `genes` of None is every column.
    `metric` is one of ROW_METRICS that applies to this view alone. `weight` replaces the learned one.
    """

    name: str
    modality: str | None = None
    obsm_key: str | None = None
    layer: str | None = None
    genes: tuple[str, ...] | None = None
    transform: str = IDENTITY
    n_pcs: int | None = None
    metric: str | None = None
    weight: float | None = None

    def describe(self, other_details: tuple[str, ...] = ()) -> str:
        """Return a phrase for the methods text and for messages."""
        is_embedding = self.obsm_key and self.transform == IDENTITY
        text = f"the embedding {self.obsm_key}" if is_embedding else TRANSFORMS[self.transform].description
        details = [
            f"modality {self.modality}" if self.modality else "",
            f"in {self.obsm_key}" if self.obsm_key and not is_embedding else "",
            f"the first {self.n_pcs} components" if self.n_pcs else "",
            f"{len(self.genes):,} genes" if self.genes else "",
            f"layer {self.layer}" if self.layer else "",
            f"{self.metric} metric" if self.metric else "",
            *other_details,
        ]
        return f"{text} ({', '.join(filter(None, details))})" if any(details) else text


@dataclass(frozen=True)
class InputSpec:
    """The views that a tool reads, and the columns of `obs` that each of them is corrected for."""

    views: tuple[ViewSpec, ...]
    batch_keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        correction = (f"corrected for {' and '.join(self.batch_keys)}",) if self.batch_keys else ()
        return " and ".join(view.describe(correction) for view in self.views)

    @property
    def fixed_weights(self) -> dict[str, float] | None:
        """The weights that the user gave, by view name."""
        return {view.name: view.weight for view in self.views if view.weight is not None} or None

    @property
    def layer(self) -> str | None:
        """The first layer that a view reads."""
        return next((view.layer for view in self.views if view.layer), None)
