"""The sample of cells that a plot draws."""

import numpy as np

from .._numerics.arrays import sample_indices
from .._numerics.labels import group_indices_by_label
from ._canvas import escape_mathtext

MAX_PLOTTED_CELLS = 1000


def sample_stratified(labels: np.ndarray, max_cells: int = MAX_PLOTTED_CELLS, min_per_label: int = 10) -> np.ndarray:
    """Return about `max_cells` sorted indices, in proportion to the labels but with a minimum for the rare ones."""
    if len(labels) <= max_cells:
        return np.arange(len(labels))
    rng = np.random.default_rng(0)
    sizes = np.bincount(labels)
    min_quota = max(min(min_per_label, max_cells // (4 * len(sizes))), 1)
    quotas = np.maximum(sizes * max_cells // len(labels), min_quota)
    samples = [
        rows[sample_indices(len(rows), quota, rng)]
        for rows, quota in zip(group_indices_by_label(labels), quotas, strict=True)
    ]
    return np.sort(np.concatenate(samples))


def format_cell_count(n_plotted: int, n_cells: int, unit: str) -> str:
    """Return the label of an axis of cells."""
    total = f"{n_cells:,} {escape_mathtext(unit)}"
    return total if n_plotted == n_cells else f"Stratified sample: {n_plotted:,} of {total}"
