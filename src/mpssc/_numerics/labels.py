"""Operations on integer labels of shape (n_cells,). Labels are nonnegative unless a docstring allows -1."""

import numpy as np
from scipy import sparse

from .jit import jit_compile


def relabel_consecutively(labels: np.ndarray) -> np.ndarray:
    """Map the labels to 0, 1, ..., preserving their order."""
    sizes = np.bincount(labels)
    return labels.astype(np.intp) if sizes.all() else (np.cumsum(sizes > 0) - 1)[labels]


def rank_by_size(labels: np.ndarray, n_clusters: int = 0) -> np.ndarray:
    """Return each cluster's rank by descending size, with ties broken by first occurrence. Shape (n_clusters,)."""
    sizes = np.bincount(labels, minlength=n_clusters)
    first_indices = np.full(len(sizes), len(labels))
    np.minimum.at(first_indices, labels, np.arange(len(labels)))
    return np.argsort(np.lexsort((first_indices, -sizes)))


def relabel_by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber the labels so that 0 is the largest cluster."""
    return rank_by_size(labels)[labels]


def group_indices_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """Return the sorted row indices of each label from 0 to labels.max()."""
    small_labels = labels.astype(np.min_scalar_type(labels.max(initial=0)))  # NumPy radix-sorts 8 and 16 bits.
    return np.split(np.argsort(small_labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


def subsample_per_label(labels: np.ndarray, max_per_label: int) -> np.ndarray:
    """Return sorted row indices, at most `max_per_label` for each label. Rows with label -1 are excluded."""
    indices_by_label = group_indices_by_label(labels + 1)[1:]
    samples = [indices[:: len(indices) // max_per_label + 1] for indices in indices_by_label]
    return np.sort(np.concatenate(samples))


def get_parent_labels(labels: np.ndarray, coarse_labels: np.ndarray) -> np.ndarray:
    """Return the coarse label of each cluster, for `labels` nested in `coarse_labels`. Shape (n_clusters,)."""
    parent_labels = np.empty(labels.max() + 1, np.intp)
    parent_labels[labels] = coarse_labels
    return parent_labels


def compute_contingency(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Count the cells with each pair of labels. Shape (first.max() + 1, second.max() + 1)."""
    n_rows = int(first.max()) + 1
    n_columns = int(second.max()) + 1
    counts = np.bincount(first.astype(np.intp) * n_columns + second, minlength=n_rows * n_columns)
    return counts.reshape(n_rows, n_columns)


def compute_adjusted_rand_index(contingency: np.ndarray) -> float:
    """Return the adjusted Rand index of a contingency table. scikit-learn's takes only labels, and is slow in loops."""

    def count_pairs(counts: np.ndarray) -> float:
        return float(np.sum(counts * (counts - 1.0)))

    n_row_pairs = count_pairs(contingency.sum(axis=1))
    n_column_pairs = count_pairs(contingency.sum(axis=0))
    expected = n_row_pairs * n_column_pairs / max(count_pairs(contingency.sum()), 1)
    maximum = (n_row_pairs + n_column_pairs) / 2
    return 1.0 if maximum == expected else (count_pairs(contingency) - expected) / (maximum - expected)


def is_same_partition(first: np.ndarray, second: np.ndarray) -> bool:
    """Test whether two label arrays are equal up to renumbering, and have -1 in the same rows."""
    is_nonzero = compute_contingency(first.astype(np.intp) + 1, second.astype(np.intp) + 1) > 0
    is_one_to_one = is_nonzero.sum(axis=0).max() == is_nonzero.sum(axis=1).max() == 1
    return is_one_to_one and np.array_equal(first < 0, second < 0)


def compute_modularity(edges: sparse.csr_array, labels: np.ndarray, resolution: float) -> float:
    """Return the modularity of `labels` (n_cells,) on the symmetric weights `edges` (n_cells, n_cells)."""
    row_labels = np.repeat(labels, np.diff(edges.indptr))
    degrees = np.bincount(row_labels, edges.data)
    total = max(degrees.sum(), 1e-30)
    within = edges.data[row_labels == labels[edges.indices]].sum(dtype=np.float64)
    return float(within / total - resolution * np.square(degrees / total).sum())


def sum_by_label(values: np.ndarray, labels: np.ndarray, n_labels: int | None = None) -> np.ndarray:
    """Sum the rows of `values`, of shape (n_cells, n_columns), by label in float64. Shape (n_labels, n_columns)."""
    sums = np.zeros((n_labels or labels.max() + 1, values.shape[1]))
    _accumulate_rows(np.ascontiguousarray(values, np.float32), labels.astype(np.intp), sums)
    return sums


def average_by_label(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Average the rows of `values` by consecutive labels, in float64. Shape (n_labels, n_columns)."""
    return sum_by_label(values, labels) / np.bincount(labels)[:, None]


@jit_compile
def _accumulate_rows(values: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(labels)):
        total = sums[labels[i]]
        row = values[i]
        for k in range(len(row)):
            total[k] += row[k]
