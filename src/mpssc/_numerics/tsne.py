"""t-SNE of given joint probabilities."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from .arrays import generate_slices
from .jit import jit_compile
from .parallel import map_threads, track_progress
from .repulsion import build_kd_leaves, compute_repulsion

_EXAGGERATION_SCHEDULE = (12,) * 250 + (1,) * 500
_MOMENTUM = 0.8
_MAX_STEP_NORM = 5
_REBUILD_GROWTH_RATIO = 1.3  # The k-d tree is rebuilt when the median size of its leaves has grown by this factor.
_ROWS_PER_TASK = 2048


def optimize_tsne(joint: sparse.csr_array, initial_layout: np.ndarray) -> np.ndarray:
    """Return a centered layout of shape (n_cells, 2), for symmetric probabilities `joint` that sum to 1.

    The learning rate is that of Belkina et al. (2019).
    """
    # Reorder the cells so that linked ones are close in memory; otherwise nearly every edge is a cache miss.
    order = reverse_cuthill_mckee(joint, symmetric_mode=True)
    layout = np.array(initial_layout[order], np.float32)
    joint = joint[order][:, order].astype(np.float32)
    velocity = np.zeros_like(layout)
    gains = np.ones_like(layout)
    leaves = build_kd_leaves(layout)
    initial_leaf_size = 0.0
    for exaggeration in track_progress(_EXAGGERATION_SCHEDULE, "t-SNE"):
        if _estimate_leaf_size(layout, leaves) > _REBUILD_GROWTH_RATIO * initial_leaf_size:
            leaves = build_kd_leaves(layout)
            initial_leaf_size = _estimate_leaf_size(layout, leaves)
        gradient = compute_tsne_gradient(joint, layout, leaves, exaggeration)
        _update_layout(layout, velocity, gains, gradient, len(layout) / exaggeration)
    return (layout - layout.mean(axis=0))[np.argsort(order)]


def _estimate_leaf_size(layout: np.ndarray, leaves: np.ndarray) -> float:
    """Return the median side length of the bounding boxes of at most 256 leaves."""
    sampled_leaves = leaves[:: len(leaves) // 256 + 1]
    return float(np.median(np.ptp(layout.take(sampled_leaves, axis=0, mode="wrap"), axis=1)))


def compute_tsne_gradient(
    joint: sparse.csr_array, layout: np.ndarray, leaves: np.ndarray, exaggeration: float
) -> np.ndarray:
    """Return a quarter of the gradient of the KL divergence. Shape (n_cells, 2)."""
    forces, total_weight = compute_repulsion(layout, leaves)
    attraction_scale = np.float32(exaggeration)
    repulsion_scale = np.float32(1 / max(total_weight, 1e-30))

    def add_attraction(rows: slice) -> None:
        _combine_forces(
            joint.indptr,
            joint.indices,
            joint.data,
            layout,
            attraction_scale,
            repulsion_scale,
            rows.start,
            rows.stop,
            forces,
        )

    map_threads(add_attraction, generate_slices(len(layout), _ROWS_PER_TASK))
    return forces


@jit_compile
def _combine_forces(
    indptr: np.ndarray,
    indices: np.ndarray,
    probabilities: np.ndarray,
    layout: np.ndarray,
    attraction_scale: np.float32,
    repulsion_scale: np.float32,
    start: int,
    stop: int,
    forces: np.ndarray,
) -> None:
    """Overwrite the repulsion in `forces[start:stop]` with the scaled attraction minus the scaled repulsion."""
    for i in range(start, stop):
        force_x = np.float32(0)
        force_y = np.float32(0)
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = np.uint32(indices[entry])
            dx = layout[i, 0] - layout[j, 0]
            dy = layout[i, 1] - layout[j, 1]
            weight = probabilities[entry] / (np.float32(1) + dx * dx + dy * dy)
            force_x += weight * dx
            force_y += weight * dy
        forces[i, 0] = attraction_scale * force_x - repulsion_scale * forces[i, 0]
        forces[i, 1] = attraction_scale * force_y - repulsion_scale * forces[i, 1]


@jit_compile
def _update_layout(
    layout: np.ndarray, velocity: np.ndarray, gains: np.ndarray, gradient: np.ndarray, learning_rate: float
) -> None:
    """Take one step with momentum. A coordinate's gain increases while its direction of descent is unchanged."""
    for i in range(len(layout)):
        for k in range(2):
            gains[i, k] = gains[i, k] + 0.2 if velocity[i, k] * gradient[i, k] < 0 else gains[i, k] * 0.8 + 0.01
            velocity[i, k] = _MOMENTUM * velocity[i, k] - learning_rate * gains[i, k] * gradient[i, k]
        scale = _MAX_STEP_NORM / max(np.sqrt(velocity[i, 0] ** 2 + velocity[i, 1] ** 2), _MAX_STEP_NORM)
        for k in range(2):
            velocity[i, k] *= scale
            layout[i, k] += velocity[i, k]
