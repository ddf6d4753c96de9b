"""How far the two sides of each split differ in their batch composition."""

import numpy as np
import pandas as pd

from .tree import Tree

BATCH_SEPARATION_THRESHOLD = 0.7  # A type that only one of three equal batches contains gives 2/3.


def add_batch_separation(splits: pd.DataFrame, tree: Tree, batches: pd.DataFrame) -> pd.DataFrame:
    """Return `splits` with `batch_separation`, the maximum over the columns of `batches`, and the flag `by_batch`."""
    first_nodes, second_nodes = tree.children[::-1].T
    node_counts = [tree.count_by_label(codes.to_numpy()) for _, codes in batches.items()]
    separations = [compute_batch_separation(counts[first_nodes], counts[second_nodes]) for counts in node_counts]
    separation = np.max(separations, axis=0)
    return splits.assign(batch_separation=separation, by_batch=separation > BATCH_SEPARATION_THRESHOLD)


def compute_batch_separation(first_counts: np.ndarray, second_counts: np.ndarray) -> np.ndarray:
    """Return the total variation distance between two arrays of counts (..., n_batches), adjusted for chance.

    It is 0 for equal proportions, and 1 if no batch occurs on both sides.
    """
    first_sizes = np.maximum(first_counts.sum(axis=-1, keepdims=True), 1)
    second_sizes = np.maximum(second_counts.sum(axis=-1, keepdims=True), 1)
    pooled = (first_counts + second_counts) / (first_sizes + second_sizes)
    distance = np.abs(first_counts / first_sizes - second_counts / second_sizes).sum(axis=-1) / 2
    expected = np.sqrt(pooled * (1 - pooled) * (1 / first_sizes + 1 / second_sizes) / (2 * np.pi)).sum(axis=-1)
    return np.maximum(distance - expected, 0) / np.maximum(1 - expected, 1e-9)
