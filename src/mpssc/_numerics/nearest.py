"""Brute-force nearest-neighbor search, on one SIMD vector of queries at a time and without a distance matrix."""

from typing import Any

import numpy as np

from .arrays import generate_slices
from .jit import jit_compile
from .parallel import map_threads
from .simd import WIDE_LANES, broadcast_wide, load_wide, mask_less_than, pack_sort_keys, sort_pair, store_vector

_PAIRS_PER_TASK = 2**19
_TILE_ROWS = 6  # Six accumulators of two 256-bit registers each leave 4 of AVX2's 16 registers free.


def find_nearest_neighbors(
    queries: np.ndarray, points: np.ndarray, n_neighbors: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest `points` (n_points, n_features) of each of the `queries` (n_queries, n_features).

    Returns
    -------
    indices : ndarray of shape (n_queries, n_neighbors)
        Rows of `points`, nearest first. The order is exact up to a relative difference in distance of about 1e-3.
    squared_distances : ndarray of shape (n_queries, n_neighbors)
        The exact squared Euclidean distances, in float32.

    """
    queries = np.ascontiguousarray(queries, np.float32)
    points = np.ascontiguousarray(points, np.float32)
    indices = np.empty((len(queries), n_neighbors), np.int32)
    squared_distances = np.empty((len(queries), n_neighbors), np.float32)
    rows_per_task = WIDE_LANES * max(_PAIRS_PER_TASK // (WIDE_LANES * len(points)), 32)
    map_threads(
        lambda rows: _search_neighbors(queries[rows], points, indices[rows], squared_distances[rows]),
        generate_slices(len(queries), rows_per_task),
    )
    return indices, squared_distances


def find_nearest_index(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the index of the nearest row of `points` for each row of `queries`. Shape (n_queries,)."""
    indices, _ = find_nearest_neighbors(queries, points)
    return indices[:, 0]


@jit_compile
def _search_neighbors(
    queries: np.ndarray, points: np.ndarray, indices: np.ndarray, squared_distances: np.ndarray
) -> None:
    n_points, n_features = points.shape
    n_neighbors = indices.shape[1]
    # The padding is NaN, whose bit pattern sorts after that of every distance.
    point_norms = np.full(n_points + _TILE_ROWS, np.nan, np.float32)
    for j in range(n_points):
        squared_norm = np.float32(0)
        for k in range(n_features):
            squared_norm += points[j, k] * points[j, k]
        point_norms[j] = squared_norm
    index_mask = 1
    while index_mask < n_points + _TILE_ROWS:
        index_mask = 2 * index_mask + 1

    # Each lane of `panel` holds one query times -2.
    panel = np.zeros((n_features, WIDE_LANES), np.float32)
    query_norms = np.zeros(WIDE_LANES, np.float32)
    top_keys = np.empty((n_neighbors, WIDE_LANES), np.int32)
    for start in range(0, len(queries), WIDE_LANES):
        n_lanes = min(len(queries) - start, WIDE_LANES)
        for lane in range(n_lanes):
            for k in range(n_features):
                panel[k, lane] = np.float32(-2) * queries[np.uint64(start + lane), k]
        panel_norms = broadcast_wide(np.float32(0))
        for k in range(n_features):
            panel_norms = panel_norms + load_wide(panel, k * WIDE_LANES) * load_wide(panel, k * WIDE_LANES)
        store_vector(query_norms, 0, panel_norms * broadcast_wide(np.float32(0.25)))
        _select_top_keys(points, point_norms, panel, query_norms, index_mask, top_keys)
        for lane in range(n_lanes):
            i = np.uint64(start + lane)
            for rank in range(n_neighbors):
                neighbor = np.uint32(top_keys[rank, lane] & index_mask)
                total = np.float32(0)
                for k in range(n_features):
                    total += (queries[i, k] - points[neighbor, k]) * (queries[i, k] - points[neighbor, k])
                indices[i, rank] = neighbor
                squared_distances[i, rank] = total


@jit_compile
def _select_top_keys(
    points: np.ndarray,
    point_norms: np.ndarray,
    panel: np.ndarray,
    query_norms: np.ndarray,
    index_mask: int,
    top_keys: np.ndarray,
) -> None:
    """Fill each lane of `top_keys` with its query's smallest squared distances, packed with the point indices."""
    for rank in range(len(top_keys)):
        store_vector(top_keys, rank * WIDE_LANES, broadcast_wide(np.int32(2**31 - 1)))
    for j in range(0, len(points), _TILE_ROWS):
        sums = _multiply_tile(points, j, panel, load_wide(query_norms, 0))
        key0 = pack_sort_keys(sums[0] + broadcast_wide(point_norms[j]), index_mask, j)
        key1 = pack_sort_keys(sums[1] + broadcast_wide(point_norms[j + 1]), index_mask, j + 1)
        key2 = pack_sort_keys(sums[2] + broadcast_wide(point_norms[j + 2]), index_mask, j + 2)
        key3 = pack_sort_keys(sums[3] + broadcast_wide(point_norms[j + 3]), index_mask, j + 3)
        key4 = pack_sort_keys(sums[4] + broadcast_wide(point_norms[j + 4]), index_mask, j + 4)
        key5 = pack_sort_keys(sums[5] + broadcast_wide(point_norms[j + 5]), index_mask, j + 5)
        min_key = sort_pair(sort_pair(key0, key1)[0], sort_pair(key2, key3)[0])[0]
        min_key = sort_pair(min_key, sort_pair(key4, key5)[0])[0]
        if len(top_keys) == 1:
            store_vector(top_keys, 0, sort_pair(min_key, load_wide(top_keys, 0))[0])
        elif mask_less_than(min_key, load_wide(top_keys, top_keys.size - WIDE_LANES)):
            # Branchless insertion sort: each rank keeps the minimum and passes the other keys to the next rank.
            for rank in range(len(top_keys)):
                smallest, key0 = sort_pair(load_wide(top_keys, rank * WIDE_LANES), key0)
                smallest, key1 = sort_pair(smallest, key1)
                smallest, key2 = sort_pair(smallest, key2)
                smallest, key3 = sort_pair(smallest, key3)
                smallest, key4 = sort_pair(smallest, key4)
                smallest, key5 = sort_pair(smallest, key5)
                store_vector(top_keys, rank * WIDE_LANES, smallest)


@jit_compile
def _multiply_tile(matrix: np.ndarray, first_row: int, panel: np.ndarray, initial: Any) -> Any:
    """Return `initial + row @ panel` for six consecutive rows, as vectors. Rows past the end repeat the last one."""
    last_row = len(matrix) - 1
    row0 = np.uint64(first_row)
    row1 = np.uint64(min(first_row + 1, last_row))
    row2 = np.uint64(min(first_row + 2, last_row))
    row3 = np.uint64(min(first_row + 3, last_row))
    row4 = np.uint64(min(first_row + 4, last_row))
    row5 = np.uint64(min(first_row + 5, last_row))
    sum0 = initial
    sum1 = initial
    sum2 = initial
    sum3 = initial
    sum4 = initial
    sum5 = initial
    for k in range(matrix.shape[1]):
        values = load_wide(panel, k * WIDE_LANES)
        sum0 = sum0 + broadcast_wide(matrix[row0, k]) * values
        sum1 = sum1 + broadcast_wide(matrix[row1, k]) * values
        sum2 = sum2 + broadcast_wide(matrix[row2, k]) * values
        sum3 = sum3 + broadcast_wide(matrix[row3, k]) * values
        sum4 = sum4 + broadcast_wide(matrix[row4, k]) * values
        sum5 = sum5 + broadcast_wide(matrix[row5, k]) * values
    return sum0, sum1, sum2, sum3, sum4, sum5
