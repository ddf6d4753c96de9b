"""Multiplicative NMF updates for the KL divergence, fused so that V ⊘ WH is never stored.

A sweep updates `usage` (Hᵀ, of shape (n_cells, rank)) in place, and then adds (V ⊘ WH) Hᵀ to `numerators`, which has
the layout of `loadings` (W). `scales` is 1 / colsums(W). If `compute_loss` is True, the sweep returns Σ V log(V / WH)
from before the update.
"""

from typing import Any

import numpy as np

from .jit import approximate_log, jit_compile, jit_inline
from .simd import MEDIUM_LANES, broadcast_medium, load_medium, store_vector, sum_lanes

UNROLL_FACTOR = 4  # The dense sweep reuses each load of W for this many cells.
_EPSILON = 1e-30  # Added to WH, which may reach zero.


@jit_compile
def run_dense_sweep(
    values: np.ndarray,
    loadings: np.ndarray,
    scales: np.ndarray,
    usage: np.ndarray,
    numerators: np.ndarray,
    compute_loss: bool,
) -> float:
    """Sweep `values` of shape (n_cells, n_genes), with `loadings` of shape (rank, n_genes).

    n_cells must be a multiple of UNROLL_FACTOR, and n_genes a multiple of MEDIUM_LANES.
    """
    rank, n_genes = loadings.shape
    sums = np.empty((rank, UNROLL_FACTOR, MEDIUM_LANES), values.dtype)
    stored_ratios = np.empty((UNROLL_FACTOR, n_genes), values.dtype)
    loss = 0.0
    for i in range(0, len(values), UNROLL_FACTOR):
        sums[:] = 0
        for gene in range(0, n_genes, MEDIUM_LANES):
            ratios = _compute_ratios(values, loadings, usage, i, gene)
            for k in range(rank):
                loading = load_medium(loadings, k * n_genes + gene)
                for cell in range(UNROLL_FACTOR):
                    offset = (k * UNROLL_FACTOR + cell) * MEDIUM_LANES
                    store_vector(sums, offset, load_medium(sums, offset) + loading * ratios[cell])
            if compute_loss:
                for cell in range(UNROLL_FACTOR):
                    store_vector(stored_ratios, cell * n_genes + gene, ratios[cell])
        for cell in range(UNROLL_FACTOR):
            loss += _sum_weighted_logs(values[i + cell], stored_ratios[cell]) if compute_loss else 0
            for k in range(rank):
                offset = (k * UNROLL_FACTOR + cell) * MEDIUM_LANES
                usage[i + cell, k] *= sum_lanes(load_medium(sums, offset)) * scales[k]
        for gene in range(0, n_genes, MEDIUM_LANES):
            ratios = _compute_ratios(values, loadings, usage, i, gene)
            for k in range(rank):
                numerator = load_medium(numerators, k * n_genes + gene)
                for cell in range(UNROLL_FACTOR):
                    numerator = numerator + broadcast_medium(usage[np.uint64(i + cell), k]) * ratios[cell]
                store_vector(numerators, k * n_genes + gene, numerator)
    return loss


@jit_inline
def _compute_ratios(values: np.ndarray, loadings: np.ndarray, usage: np.ndarray, i: int, gene: int) -> Any:
    """Return V ⊘ WH for the cells i to i + 3, each as one vector of genes."""
    rank, n_genes = loadings.shape
    product0 = broadcast_medium(values.dtype.type(_EPSILON))
    product1 = product0
    product2 = product0
    product3 = product0
    for k in range(rank):
        loading = load_medium(loadings, k * n_genes + gene)
        product0 = product0 + broadcast_medium(usage[np.uint64(i), k]) * loading
        product1 = product1 + broadcast_medium(usage[np.uint64(i + 1), k]) * loading
        product2 = product2 + broadcast_medium(usage[np.uint64(i + 2), k]) * loading
        product3 = product3 + broadcast_medium(usage[np.uint64(i + 3), k]) * loading
    offset = i * n_genes + gene
    return (
        load_medium(values, offset) / product0,
        load_medium(values, offset + n_genes) / product1,
        load_medium(values, offset + 2 * n_genes) / product2,
        load_medium(values, offset + 3 * n_genes) / product3,
    )


@jit_compile
def run_sparse_sweep(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    loadings: np.ndarray,
    scales: np.ndarray,
    usage: np.ndarray,
    numerators: np.ndarray,
    compute_loss: bool,
    vector_count_marker: tuple[int, ...],
) -> float:
    """Sweep a CSR matrix, with `loadings` of shape (n_genes, rank) and rank = len(vector_count_marker) * MEDIUM_LANES.

    The length of a tuple is a compile-time constant, so the loops over the factors are unrolled.
    """
    rank = len(vector_count_marker) * MEDIUM_LANES
    stored_ratios = np.empty(len(loadings), data.dtype)
    sums = np.empty(rank, data.dtype)
    loss = 0.0
    for i in range(len(usage)):
        values = data[indptr[i] : indptr[i + 1]]
        genes = indices[indptr[i] : indptr[i + 1]]
        cell_usage = usage[i]
        sums[:] = 0
        for entry in range(len(genes)):
            offset = genes[entry] * rank
            ratio = values[entry] / _predict_entry(loadings, offset, cell_usage, rank)
            stored_ratios[entry] = ratio
            for k in range(0, rank, MEDIUM_LANES):
                store_vector(
                    sums, k, load_medium(sums, k) + load_medium(loadings, offset + k) * broadcast_medium(ratio)
                )
        loss += _sum_weighted_logs(values, stored_ratios) if compute_loss else 0
        for k in range(rank):
            cell_usage[k] *= sums[k] * scales[k]
        for entry in range(len(genes)):
            offset = genes[entry] * rank
            ratio = values[entry] / _predict_entry(loadings, offset, cell_usage, rank)
            for k in range(0, rank, MEDIUM_LANES):
                numerator = load_medium(numerators, offset + k) + load_medium(cell_usage, k) * broadcast_medium(ratio)
                store_vector(numerators, offset + k, numerator)
    return loss


@jit_inline
def _predict_entry(loadings: np.ndarray, offset: int, cell_usage: np.ndarray, rank: int) -> Any:
    products = broadcast_medium(cell_usage.dtype.type(_EPSILON))
    for k in range(0, rank, MEDIUM_LANES):
        products = products + load_medium(loadings, offset + k) * load_medium(cell_usage, k)
    return sum_lanes(products)


@jit_compile
def _sum_weighted_logs(values: np.ndarray, ratios: np.ndarray) -> float:
    total = np.float32(0)
    for entry in range(len(values)):
        total += np.float32(values[entry]) * approximate_log(np.float32(ratios[entry]))
    return float(total)


@jit_compile
def extrapolate_ratios(factor: np.ndarray, previous: np.ndarray, momentum: np.float32, min_value: np.float32) -> None:
    """Extrapolate the flat array `factor` in place, and copy its value from before into `previous`.

    The ratio of consecutive iterates is extrapolated, not their difference, so entries stay positive.
    """
    for entry in range(len(factor)):
        value = max(factor[entry], min_value) if previous[entry] > 0 else np.float32(0)
        ratio = min(max(value / max(previous[entry], min_value), np.float32(0.5)), np.float32(2))
        previous[entry] = value
        factor[entry] = value * (np.float32(1) + momentum * (ratio - np.float32(1)))
