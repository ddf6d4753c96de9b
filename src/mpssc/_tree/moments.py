"""The sufficient statistics of a group of cells, from which those of any union follow."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._numerics.arrays import generate_slices

_ROWS_PER_BLOCK = 4096


class Moments(NamedTuple):
    """The number of points, their mean (n_dims,), and their centered sums of products (n_dims, n_dims)."""

    size: Any
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def from_points(cls, points: np.ndarray) -> Moments:
        """Summarize `points`, of shape (n_points, n_dims)."""
        mean = np.einsum("ij->j", points) / len(points)
        centered = points - mean
        return cls(len(points), mean.astype(np.float64), (centered.T @ centered).astype(np.float64))

    @classmethod
    def from_rows(cls, points: np.ndarray, rows: np.ndarray) -> Moments:
        """Summarize `points[rows]`, one block at a time."""
        blocks = generate_slices(len(rows), _ROWS_PER_BLOCK)
        return reduce(cls.combine, (cls.from_points(points.take(rows[block], axis=0)) for block in blocks))

    @classmethod
    def stack(cls, groups: Sequence[Moments]) -> Moments:
        """Return moments whose fields have a leading axis of groups."""
        return cls(*(np.array(values, np.float64) for values in zip(*groups, strict=True)))

    def subtract(self, subgroup: Moments) -> Moments:
        """Return the moments of the points that are not in `subgroup`."""
        return self.combine(Moments(-subgroup.size, subgroup.mean, -subgroup.scatter))

    def combine(self, other: Moments) -> Moments:
        """Return the moments of the union of two disjoint groups."""
        size = self.size + other.size
        difference = other.mean - self.mean
        between = compute_effective_size(self.size, other.size) * np.outer(difference, difference)
        return Moments(size, self.mean + difference * other.size / size, self.scatter + other.scatter + between)


def compute_effective_size(first_size: Any, second_size: Any) -> Any:
    """Return h = ab / (a + b). The difference between two groups' means has the variance of one cell divided by h."""
    return first_size * second_size / (first_size + second_size)


def estimate_shrunk_covariance(scatter: np.ndarray, n_cells: float) -> np.ndarray:
    """Estimate a covariance (n_dims, n_dims), with one pseudo-observation per dimension from an isotropic prior."""
    covariance = scatter / (n_cells + len(scatter))
    return covariance + np.eye(len(scatter)) * (max(np.trace(covariance), 0) / n_cells + 1e-10)
