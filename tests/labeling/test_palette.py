"""Generated colors."""

import pytest
from matplotlib.colors import to_hex

from mpssc._labeling.palette import generate_colors


@pytest.mark.parametrize("n_colors", [5, 21, 29, 103, 500])
def test_generate_colors_are_distinct(n_colors):
    assert len({to_hex(color) for color in generate_colors(n_colors)}) == n_colors
