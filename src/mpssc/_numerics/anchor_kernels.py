"""Loops that evaluate anchor kernels."""

import numpy as np

from .jit import approximate_negative_exp, jit_compile
from .neighbors import prefetch_neighbor_rows
from .simd import NARROW_LANES, broadcast_narrow, load_narrow, store_vector, sum_lanes


@jit_compile
def compute_memberships(excess: np.ndarray, n_links_used: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return the row-normalized weights exp(−excess / width) of each kernel. Shape (n_kernels, n_cells, n_links).

    `excess` has shape (n_cells, n_links). Kernel l has zeros after the first `n_links_used[l]` links.
    """
    n_cells, n_links = excess.shape
    values = np.empty((len(n_links_used), n_cells, n_links), np.float32)
    flat_excess = excess.reshape(n_cells * n_links)
    for kernel in range(len(n_links_used)):
        flat_values = values[kernel].reshape(n_cells * n_links)
        rate = np.float32(1) / widths[kernel]
        for entry in range(n_cells * n_links):
            flat_values[entry] = approximate_negative_exp(flat_excess[entry] * rate)
        for i in range(n_cells):
            total = np.float32(0)
            for link in range(n_links_used[kernel]):
                total += values[kernel, i, link]
            for link in range(n_links):
                values[kernel, i, link] *= np.float32(link < n_links_used[kernel]) / total
    return values


@jit_compile
def add_anchor_affinities(
    anchors: np.ndarray,
    factors: np.ndarray,
    n_anchors: int,
    neighbor_indices: np.ndarray,
    cells: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the sum of the kernels between `cells` and their neighbors to `out`, of shape (n_cells, n_neighbors).

    `anchors` has shape (n_cells, n_links). `factors` has shape (n_cells, n_links, n_kernels), with n_kernels padded to
    a multiple of NARROW_LANES.
    """
    _, n_links, n_kernels = factors.shape
    # The current cell's factors are scattered by anchor, so that each link of a neighbor needs one lookup.
    by_anchor = np.zeros((n_anchors, n_kernels), np.float32)
    zero = broadcast_narrow(np.float32(0))
    for step, i in enumerate(cells):
        prefetch_neighbor_rows(anchors, neighbor_indices, cells, step)
        prefetch_neighbor_rows(factors, neighbor_indices, cells, step)
        for k in range(0, n_kernels, NARROW_LANES):
            for link in range(n_links):
                cell_factors = load_narrow(factors, (i * n_links + link) * n_kernels + k)
                store_vector(by_anchor, anchors[i, link] * n_kernels + k, cell_factors)
            for rank in range(neighbor_indices.shape[1]):
                j = np.uint32(neighbor_indices[i, rank])
                sums = zero
                for link in range(n_links):
                    cell_factors = load_narrow(by_anchor, anchors[j, link] * n_kernels + k)
                    sums = sums + cell_factors * load_narrow(factors, (j * n_links + link) * n_kernels + k)
                out[i, rank] += sum_lanes(sums)
            for link in range(n_links):
                store_vector(by_anchor, anchors[i, link] * n_kernels + k, zero)
