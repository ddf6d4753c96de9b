"""Name cells from lists of markers.

A list *fits* a leaf of the tree if its markers' surprisals are together too high for random genes (Fisher's method),
and most of them are on. Each cell takes the fitting list whose markers are highest around it.

The signed `weights` have shape (n_markers, n_types).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammainccinv

from .._numerics.arrays import to_dense
from .._numerics.chunked import ChunkedMatrix
from .._numerics.labels import subsample_per_label
from .._tree.geometry import Geometry
from .._tree.refinement import ClusterClassifier
from .._tree.tree import Tree
from .marker_levels import MAX_SURPRISAL, MarkerEvidence, estimate_leaf_levels
from .marker_lists import MarkerMatrix

MIN_ON_FRACTION = 0.5  # Of the markers of a list that fits.
_MIN_FOLD_CHANGE = 4  # Over the leaves that its list does not fit, for a marker that is not lacking.
_MAX_LACKING_FRACTION = 0.15  # A branch beyond a gap that lacks more of the markers is only a relative of the type.
_FALSE_NAME_RATE = 0.02  # The fraction of the cells that as many random lists may name.
_SUFFICIENT_SURPRISAL = 3.3  # This mean suffices however short the list is, and however many lists there are.
_N_IDLE_MARKERS = 1.5  # Markers that are off even in a list's best leaf together weigh at most as this many.
_MAX_OFF_LEVEL = 0.4  # In a score, relative to the marker's maximum.
_CELL_WEIGHT = 0.2  # Of a cell's own values in its score. Its neighbors have the rest.
_N_REFINEMENT_ITER = 10
_MAX_SCORED_CELLS = 30_000


@dataclass(frozen=True)
class ClusteredCells:
    """What annotation uses of a clustering. `has_gap` marks the merges of `tree` whose sides are distinct."""

    geometry: Geometry
    tree: Tree
    has_gap: np.ndarray


class MarkerFit(NamedTuple):
    """Each cell's type or -1, and the fraction of its affinity that is within that type."""

    codes: np.ndarray
    confidences: np.ndarray


def select_scored_rows(labels: np.ndarray) -> np.ndarray:
    """Return the sorted rows whose genes are read: all, or about 30,000 stratified by `labels`."""
    if len(labels) <= _MAX_SCORED_CELLS:
        return np.flatnonzero(labels >= 0)
    return subsample_per_label(labels, _MAX_SCORED_CELLS // (labels.max() + 1) + 50)


def fit_marker_lists(
    cells: ClusteredCells, scored_rows: np.ndarray, log_values: ChunkedMatrix, markers: MarkerMatrix
) -> MarkerFit:
    """Name all `cells`, from the `log_values` (n_scored_rows, n_genes) of `scored_rows`."""
    tree = cells.tree.select_rows(scored_rows)
    geometry = cells.geometry.select_rows(scored_rows)
    levels = estimate_leaf_levels(log_values, tree)
    evidence = MarkerEvidence.from_levels(levels, tree.sizes[: tree.n_leaves], markers.genes)
    is_fitting = _mask_fitting_lists(evidence, markers, tree.leaf_mask[tree.children[cells.has_gap]])
    coefficients, intercepts = _fit_scores(evidence, markers)
    leaf_scores = np.where(is_fitting, evidence.levels @ coefficients + intercepts, -np.inf)
    # A list that fits every leaf and is the best in none would take cells only by their noise.
    is_fitting &= ~is_fitting.all(axis=0) | (leaf_scores == leaf_scores.max(axis=1, keepdims=True)).any(axis=0)
    scores = _smooth_scores(log_values, markers.genes, coefficients, geometry) + intercepts
    scores = np.where(is_fitting[tree.leaves], scores, -np.inf)
    n_types = len(markers.type_names)
    labels = np.where(is_fitting.any(axis=1)[tree.leaves], scores.argmax(axis=1), n_types)
    for _ in range(_N_REFINEMENT_ITER):
        refined = _transfer_labels(geometry, labels, geometry)
        labels = np.where(refined == n_types, labels, refined)  # Only its markers can cost a cell its name.
    if len(scored_rows) < len(cells.geometry):
        labels = _transfer_labels(geometry, labels, cells.geometry)
    is_named = labels < n_types
    confidences = cells.geometry.kernel.compute_within_cluster_affinity(labels)
    return MarkerFit(np.where(is_named, labels, -1), np.where(is_named, confidences, np.float32(0)))


def _mask_fitting_lists(evidence: MarkerEvidence, markers: MarkerMatrix, gap_sides: np.ndarray) -> np.ndarray:
    """Return a mask (n_leaves, n_types). `gap_sides` (n_gaps, 2, n_leaves) masks the leaves beside each gap."""
    is_positive = markers.weights > 0
    # One gene does not name a type if the data lack most of its markers.
    n_positive = np.maximum(is_positive.sum(axis=0), np.minimum(markers.n_listed / 2, 2))
    # For random genes, the sum of the surprisals has a gamma distribution.
    thresholds = gammainccinv(n_positive, _FALSE_NAME_RATE / len(n_positive))
    is_significant = evidence.surprisals @ is_positive > np.minimum(thresholds, _SUFFICIENT_SURPRISAL * n_positive)

    # A marker that is off in the leaf that its list fits best is probably wrong or undetectable, and counts little.
    strengths = evidence.surprisals / MAX_SURPRISAL * np.minimum(evidence.levels / evidence.maxima, 1)
    best_leaves = (strengths @ is_positive).argmax(axis=0)
    reliabilities = strengths[best_leaves].T
    weights = markers.weights.clip(0) * np.maximum(reliabilities, _N_IDLE_MARKERS / np.maximum(n_positive, 5))
    weights = _normalize_columns(weights)
    is_on = evidence.on_fractions @ weights > MIN_ON_FRACTION
    negative_fractions = np.square(evidence.activities) @ _normalize_columns((-markers.weights).clip(0))
    is_fitting = is_significant & is_on & (negative_fractions < MIN_ON_FRACTION)

    margins = is_fitting * (_MAX_LACKING_FRACTION - _compute_lacking_fractions(evidence, weights, is_fitting))
    for side, other_side in (*gap_sides, *gap_sides[:, ::-1]):
        is_fitting[other_side] &= ~side[best_leaves] | (margins[other_side].sum(axis=0) > 0)
    return is_fitting


def _compute_lacking_fractions(evidence: MarkerEvidence, weights: np.ndarray, is_fitting: np.ndarray) -> np.ndarray:
    """Return the weight of the markers that are hardly higher than where their list does not fit.

    The shape is (n_leaves, n_types).
    """
    fractions = np.zeros(is_fitting.shape)
    linear_levels = np.expm1(evidence.levels)
    is_reduced = evidence.on_fractions < 1
    for index in np.flatnonzero(~is_fitting.all(axis=0)):
        genes = np.flatnonzero(weights[:, index])
        backgrounds = np.median(linear_levels[:, genes][~is_fitting[:, index]], axis=0)
        is_lacking = is_reduced[:, genes] & (linear_levels[:, genes] < _MIN_FOLD_CHANGE * backgrounds)
        fractions[:, index] = is_lacking @ weights[genes, index]
    return fractions


def _fit_scores(evidence: MarkerEvidence, markers: MarkerMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and intercepts that average each list's markers, on a scale from 0 (off) to 1 (on)."""
    # A gene that is low everywhere may mark an absent type, so its maximum does not count as fully on.
    on_levels = np.maximum(evidence.maxima, np.sqrt(evidence.maxima * evidence.high_level))
    off_levels = np.minimum(evidence.medians, _MAX_OFF_LEVEL * evidence.maxima)
    signed_weights = _normalize_columns(markers.weights.clip(0)) - _normalize_columns((-markers.weights).clip(0))
    coefficients = signed_weights / (on_levels - off_levels)[:, None]
    return coefficients, -off_levels @ coefficients


def _smooth_scores(
    log_values: ChunkedMatrix, genes: np.ndarray, coefficients: np.ndarray, geometry: Geometry
) -> np.ndarray:
    """Apply `coefficients` to the columns `genes`, and average around each cell. Shape (n_cells, n_types)."""
    sparse_coefficients = sparse.csr_array(coefficients, dtype=np.float32)
    scores = np.vstack(
        log_values.map_blocks(lambda _, block: to_dense(block[:, genes] @ sparse_coefficients, np.float32))
    )
    kernel = geometry.kernel
    total_affinities = kernel.matmat(kernel.rmatmat(np.ones((len(scores), 1))))
    neighbor_scores = kernel.matmat(kernel.rmatmat(scores)) / np.maximum(total_affinities, 1e-30)
    return _CELL_WEIGHT * scores + (1 - _CELL_WEIGHT) * neighbor_scores


def _transfer_labels(source: Geometry, labels: np.ndarray, target: Geometry) -> np.ndarray:
    """Fit a classifier to the `labels` of `source`, which need not be consecutive, and predict those of `target`."""
    unique_labels, consecutive_labels = np.unique(labels, return_inverse=True)
    return unique_labels[ClusterClassifier.fit(source, consecutive_labels).predict(target)]


def _normalize_columns(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.sum(axis=0), 1e-30)
