"""Generate colors that are easy to distinguish."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.colors import to_hex, to_rgba_array
from scipy.spatial.distance import cdist

# These matrices convert linear RGB to Oklab (Ottosson, 2020), in which distances approximate perceived differences.
_RGB_TO_LMS = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
_LMS_TO_OKLAB = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
_MIN_LIGHTNESS = 0.4
_MAX_LIGHTNESS = 0.88
_MIN_CHROMA = 0.04
_MAX_CHROMA = 0.22
_MIN_COLOR_DISTANCE = 0.09
_RGB_GRID_SIZE = 18


def generate_colors(n_colors: int, used_colors: Iterable[Any] = ()) -> list[str]:
    """Return hex colors: those of matplotlib's cycle that differ from `used_colors`, then farthest-point samples."""
    used = _convert_colors_to_oklab(list(used_colors))
    cycle = rcParams["axes.prop_cycle"].by_key().get("color", [])
    distinct_cycle = [
        to_hex(color)
        for color in cycle
        if cdist(_convert_colors_to_oklab(color), used).min(initial=1) > _MIN_COLOR_DISTANCE
    ]
    colors = list(dict.fromkeys(distinct_cycle))[:n_colors]

    grid = np.indices((_RGB_GRID_SIZE,) * 3).reshape(3, -1).T / (_RGB_GRID_SIZE - 1)
    lightness, green_red, blue_yellow = _convert_rgb_to_oklab(grid).T
    chroma = np.hypot(green_red, blue_yellow)
    grid = grid[
        (lightness > _MIN_LIGHTNESS) & (lightness < _MAX_LIGHTNESS) & (chroma > _MIN_CHROMA) & (chroma < _MAX_CHROMA)
    ]
    candidates = _convert_rgb_to_oklab(grid)
    distances = cdist(candidates, np.vstack([used, _convert_colors_to_oklab(colors)])).min(axis=1, initial=1)
    while len(colors) < n_colors:
        farthest = distances.argmax()
        colors.append(to_hex(grid[farthest]))
        distances = np.minimum(distances, np.linalg.norm(candidates - candidates[farthest], axis=1))
    return colors


def fill_missing_colors(colors: Mapping[str, str], categories: Iterable[str]) -> list[str]:
    """Return a color for each category: that in `colors`, or else a new one that none of the categories has."""
    names = list(map(str, categories))
    new_colors = iter(generate_colors(len(names), [colors[name] for name in names if name in colors]))
    return [colors[name] if name in colors else next(new_colors) for name in names]


def _convert_colors_to_oklab(colors: Any) -> np.ndarray:
    return _convert_rgb_to_oklab(to_rgba_array(colors)[:, :3])


def _convert_rgb_to_oklab(rgb: np.ndarray) -> np.ndarray:
    return np.cbrt(rgb**2.2 @ np.transpose(_RGB_TO_LMS)) @ np.transpose(_LMS_TO_OKLAB)
