"""Sampling of the cells and the features of a resample."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sampler:
    """Samples `fraction` of `n_items` without replacement, in proportion to optional `weights` (n_items,)."""

    n_items: int
    fraction: float
    weights: np.ndarray | None = None

    @property
    def sample_size(self) -> int:
        """The number of items in a sample."""
        return int(self.fraction * self.n_items + 1e-9)

    def draw_indices(self, rng: np.random.Generator) -> np.ndarray:
        """Return the sorted indices of one sample."""
        probabilities = None if self.weights is None else self.weights / self.weights.sum()
        return np.sort(rng.choice(self.n_items, self.sample_size, replace=False, p=probabilities))

    def check_sample_size(self, item_name: str, min_size: int) -> None:
        """Raise ValueError if a sample is too small or cannot be filled. `item_name` is the parameters' prefix."""
        if self.sample_size < min_size:
            raise ValueError(
                f"`{item_name}_fraction={self.fraction}` samples {self.sample_size} of {self.n_items} {item_name}s; "
                f"at least {min_size} are required."
            )
        if self.weights is not None and np.count_nonzero(self.weights) < self.sample_size:
            raise ValueError(
                f"`{item_name}_weights` must have at least {self.sample_size:,} positive values, the size of a "
                f"resample; got {np.count_nonzero(self.weights):,}."
            )
