"""The repulsive forces of t-SNE, by the Barnes-Hut approximation on one SIMD vector of nearby cells at a time.

The far field of each block of leaves is evaluated once on a grid over the block, and interpolated. The cost per cell
therefore does not grow with the depth of the tree. The tree is a binary heap: node i has the children 2i and 2i + 1.
"""

from functools import partial
from typing import Any

import numpy as np

from .arrays import generate_slices
from .jit import jit_compile
from .parallel import map_threads
from .simd import WIDE_LANES, broadcast_wide, count_trailing_zeros, load_wide, store_vector

_MAX_OPENING_ANGLE = 0.5  # Barnes and Hut's θ: a node is one point mass if size / distance is below this.
_LEAVES_PER_BLOCK = 16
_BLOCKS_PER_TASK = 8
_CELLS_PER_TASK = 2**14
_GRID_SIZE = 4  # The 4 × 4 grid fills one vector.
_GRID_NODES = ((1 + np.polynomial.chebyshev.chebpts1(_GRID_SIZE)) / 2).astype(np.float32)
# Column j has the coefficients of the Lagrange polynomial of grid node j, highest power first.
_LAGRANGE_COEFFICIENTS = np.linalg.inv(np.vander(_GRID_NODES)).astype(np.float32)


def compute_repulsion(layout: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each cell's Σ w² (y − y′), of shape (n_cells, 2), and Σ w over all pairs, where w = 1 / (1 + d²).

    `layout` has shape (n_cells, 2), and `leaves` is the result of `build_kd_leaves`.
    """
    forces = np.empty_like(layout)
    tree = _build_tree(layout, leaves)
    totals = map_threads(
        lambda task: _fill_forces(*tree, leaves, task.start, task.stop, forces),
        generate_slices(len(leaves), _BLOCKS_PER_TASK * _LEAVES_PER_BLOCK),
    )
    return forces, sum(totals)


def build_kd_leaves(layout: np.ndarray) -> np.ndarray:
    """Return the cell indices in each leaf of a k-d tree, padded with n_cells. Shape (n_leaves, WIDE_LANES)."""
    n_cells = len(layout)
    depth = ((n_cells - 1) // WIDE_LANES).bit_length()
    cells = np.minimum(np.arange(n_cells + -n_cells % WIDE_LANES), n_cells)
    coordinates = np.ascontiguousarray(layout.T)

    def partition_nodes(nodes: np.ndarray, split_index: int) -> None:
        node_coordinates = coordinates.take(nodes, axis=1)
        widest_axes = np.ptp(node_coordinates, axis=2).argmax(axis=0)
        keys = node_coordinates[widest_axes, np.arange(len(nodes))]
        nodes[:] = np.take_along_axis(nodes, keys.argpartition(split_index), 1)

    # All nodes but the last of each level are full, so that no SIMD lanes are unused.
    for level in range(depth, 0, -1):
        node_size = WIDE_LANES * 2**level
        n_in_full_nodes = n_cells - n_cells % node_size
        full_nodes = cells[:n_in_full_nodes].reshape(-1, node_size)
        last_node = cells[None, n_in_full_nodes:n_cells]
        tasks = [full_nodes[rows] for rows in generate_slices(len(full_nodes), _CELLS_PER_TASK // node_size + 1)]
        if last_node.size > node_size // 2:
            tasks.append(last_node)
        map_threads(partial(partition_nodes, split_index=node_size // 2), tasks)
    return cells.reshape(-1, WIDE_LANES)


@jit_compile
def _build_tree(layout: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the bounding boxes and the centers of mass.

    Returns
    -------
    leaf_points : ndarray of shape (n_leaves, 3, WIDE_LANES)
        The x, y and mass of each leaf's cells. `n_leaves` is rounded up to a power of two.
    bounds : ndarray of shape (2 * n_leaves, 2, 2)
        Each node's minimum and maximum on each axis.
    centers : ndarray of shape (2 * n_leaves, 3)
        Each node's center of mass and its mass.

    """
    n_cells = len(layout)
    n_leaves = _LEAVES_PER_BLOCK
    while n_leaves < len(leaves):
        n_leaves *= 2
    leaf_points = np.zeros((n_leaves, 3, WIDE_LANES), np.float32)
    bounds = np.empty((2 * n_leaves, 2, 2), np.float32)
    centers = np.zeros((2 * n_leaves, 3), np.float32)
    # Empty leaves must not extend their parents' boxes.
    for node in range(n_leaves + len(leaves), 2 * n_leaves):
        for axis in range(2):
            bounds[node, axis, 0] = np.inf
            bounds[node, axis, 1] = -np.inf
    for leaf in range(len(leaves)):
        node = n_leaves + leaf
        for axis in range(2):
            low = np.inf
            high = -np.inf
            for lane, cell in enumerate(leaves[leaf]):
                value = layout[cell if cell < n_cells else leaves[leaf, 0], axis]
                leaf_points[leaf, axis, lane] = value
                leaf_points[leaf, 2, lane] = cell < n_cells
                low = min(low, value)
                high = max(high, value)
                centers[node, axis] += value * (cell < n_cells)
            bounds[node, axis, 0] = low
            bounds[node, axis, 1] = high
        centers[node, 2] = leaf_points[leaf, 2].sum()
    for node in range(n_leaves - 1, 0, -1):
        for k in range(3):
            centers[node, k] = centers[2 * node, k] + centers[2 * node + 1, k]
        for axis in range(2):
            bounds[node, axis, 0] = min(bounds[2 * node, axis, 0], bounds[2 * node + 1, axis, 0])
            bounds[node, axis, 1] = max(bounds[2 * node, axis, 1], bounds[2 * node + 1, axis, 1])
    for node in range(1, 2 * n_leaves):
        for axis in range(2):
            centers[node, axis] /= max(centers[node, 2], 1)
    return leaf_points, bounds, centers


@jit_compile
def _fill_forces(
    leaf_points: np.ndarray,
    bounds: np.ndarray,
    centers: np.ndarray,
    leaves: np.ndarray,
    start: int,
    stop: int,
    forces: np.ndarray,
) -> float:
    """Write the forces on the cells of leaves [start, stop), and return their Σ w. `start` begins a block."""
    n_leaves = len(leaf_points)
    total = 0.0
    root = np.ones(1, np.int64)
    near_nodes = np.empty(n_leaves, np.int64)
    near_leaves = np.empty(n_leaves, np.int64)
    masses = np.empty((3, n_leaves * WIDE_LANES), np.float32)
    grid = np.empty((3, WIDE_LANES), np.float32)
    far_field = np.empty((3, WIDE_LANES), np.float32)
    sums = np.empty((3, WIDE_LANES), np.float32)
    for block_start in range(start, stop, _LEAVES_PER_BLOCK):
        block_box = bounds[(n_leaves + block_start) // _LEAVES_PER_BLOCK]
        block_size = max(block_box[0, 1] - block_box[0, 0], block_box[1, 1] - block_box[1, 0])
        n_masses, n_near_nodes = _collect_masses(
            root, block_box, block_size, n_leaves // _LEAVES_PER_BLOCK, bounds, centers, masses, near_nodes
        )
        for lane in range(WIDE_LANES):
            for axis, grid_index in enumerate(divmod(lane, _GRID_SIZE)):
                extent = block_box[axis, 1] - block_box[axis, 0]
                grid[axis, lane] = block_box[axis, 0] + _GRID_NODES[grid_index] * extent
        _sum_interactions(grid, masses, n_masses, far_field)

        for leaf in range(block_start, min(block_start + _LEAVES_PER_BLOCK, stop)):
            leaf_box = bounds[n_leaves + leaf]
            n_masses, n_near_leaves = _collect_masses(
                near_nodes[:n_near_nodes], leaf_box, np.float32(0), n_leaves, bounds, centers, masses, near_leaves
            )
            for node in near_leaves[:n_near_leaves]:
                for k in range(3):
                    vector = load_wide(leaf_points, (3 * (node - n_leaves) + k) * WIDE_LANES)
                    store_vector(masses, k * masses.shape[1] + n_masses, vector)
                n_masses += WIDE_LANES
            _sum_interactions(leaf_points[leaf], masses, n_masses, sums)
            _add_far_field(leaf_points[leaf], block_box, far_field, sums)
            for lane, cell in enumerate(leaves[leaf]):
                if cell < len(forces):
                    forces[cell, 0] = sums[0, lane]
                    forces[cell, 1] = sums[1, lane]
                    total += sums[2, lane] - 1  # Subtract the cell's interaction with itself.
    return total


@jit_compile
def _collect_masses(
    roots: np.ndarray,
    box: np.ndarray,
    min_distance: np.float32,
    first_terminal_node: int,
    bounds: np.ndarray,
    centers: np.ndarray,
    masses: np.ndarray,
    near_nodes: np.ndarray,
) -> tuple[int, int]:
    """Traverse the subtrees of `roots`, without opening nodes >= `first_terminal_node`.

    Nodes that act on `box` as one point mass, from beyond `min_distance`, are written to `masses`. The others are
    written to `near_nodes`. Return the number of each.
    """
    n_masses = 0
    n_near_nodes = 0
    for root in roots:
        node = root
        depth = 0
        while True:
            size = max(bounds[node, 0, 1] - bounds[node, 0, 0], bounds[node, 1, 1] - bounds[node, 1, 0], np.float32(0))
            squared_distance = np.float32(1)  # The kernel is smooth on the scale of 1.
            for axis in range(2):
                squared_distance += (
                    max(box[axis, 0] - centers[node, axis], centers[node, axis] - box[axis, 1], np.float32(0)) ** 2
                )
            is_small = size * size < np.float32(_MAX_OPENING_ANGLE**2) * squared_distance
            if is_small and min_distance * min_distance < squared_distance:
                for k in range(3):
                    masses[k, n_masses] = centers[node, k]
                n_masses += 1
            elif is_small or node >= first_terminal_node:
                near_nodes[n_near_nodes] = node
                n_near_nodes += 1
            else:
                node = 2 * node
                depth += 1
                continue
            # Continue at the next sibling of this node or of an ancestor.
            n_levels_up = count_trailing_zeros(node + 1)
            if n_levels_up >= depth:
                break
            node = (node + 1) >> n_levels_up
            depth -= n_levels_up
    return n_masses, n_near_nodes


@jit_compile
def _sum_interactions(targets: np.ndarray, masses: np.ndarray, n_masses: int, out: np.ndarray) -> None:
    """Write the x force, the y force and Σ w at a vector of `targets` to `out`, of shape (3, WIDE_LANES)."""
    x = load_wide(targets, 0)
    y = load_wide(targets, WIDE_LANES)
    one = broadcast_wide(np.float32(1))
    force_x = broadcast_wide(np.float32(0))
    force_y = broadcast_wide(np.float32(0))
    total_weight = broadcast_wide(np.float32(0))
    for j in range(n_masses):
        dx = x + broadcast_wide(-masses[0, j])
        dy = y + broadcast_wide(-masses[1, j])
        kernel = one / (one + dx * dx + dy * dy)
        weight = kernel * broadcast_wide(masses[2, j])
        force_x = force_x + weight * kernel * dx
        force_y = force_y + weight * kernel * dy
        total_weight = total_weight + weight
    for k, vector in enumerate((force_x, force_y, total_weight)):
        store_vector(out, k * WIDE_LANES, vector)


@jit_compile
def _add_far_field(targets: np.ndarray, box: np.ndarray, far_field: np.ndarray, out: np.ndarray) -> None:
    """Interpolate `far_field` from the grid over `box` to a vector of `targets`, and add it to `out`."""
    x = _scale_to_box(targets, box, 0)
    y = _scale_to_box(targets, box, 1)
    for row in range(_GRID_SIZE):
        x_weights = _evaluate_lagrange(x, row)
        for column in range(_GRID_SIZE):
            weights = x_weights * _evaluate_lagrange(y, column)
            for k in range(3):
                value = broadcast_wide(far_field[k, row * _GRID_SIZE + column])
                store_vector(out, k * WIDE_LANES, load_wide(out, k * WIDE_LANES) + weights * value)


@jit_compile
def _scale_to_box(targets: np.ndarray, box: np.ndarray, axis: int) -> Any:
    extent = box[axis, 1] - box[axis, 0] + np.float32(1e-30)
    return (load_wide(targets, axis * WIDE_LANES) + broadcast_wide(-box[axis, 0])) / broadcast_wide(extent)


@jit_compile
def _evaluate_lagrange(positions: Any, grid_index: int) -> Any:
    values = broadcast_wide(_LAGRANGE_COEFFICIENTS[0, grid_index])
    for term in range(1, _GRID_SIZE):
        values = values * positions + broadcast_wide(_LAGRANGE_COEFFICIENTS[term, grid_index])
    return values
