"""Draw the lines of a tree."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._tree.tree import Tree
from ._canvas import escape_mathtext


def draw_branches(ax: Axes, tree: Tree, leaves: np.ndarray, leaf_ys: np.ndarray) -> np.ndarray:
    """Draw from the root at x = 0 to `leaves` at x = 1. Return the position of each node, of shape (n_nodes, 2)."""
    n_nodes = 2 * tree.n_leaves - 1
    positions = np.ones((n_nodes, 2))
    positions[leaves, 1] = leaf_ys
    lines = []
    for node, children in enumerate(tree.children, tree.n_leaves):
        x = (n_nodes - node) / tree.n_leaves
        first, second = positions[children]
        positions[node] = [x, (first[1] + second[1]) / 2]
        lines.append([first, (x, first[1]), (x, second[1]), second])
    lines.append([(0, positions[-1, 1]), positions[-1]])
    ax.add_collection(LineCollection(lines, colors="0.35", linewidths=0.8))
    return positions


def draw_side_tree(
    ax: Axes, tree: Tree, names: list[str], width_fraction: float
) -> tuple[dict[str, int], np.ndarray, Axes]:
    """Draw `tree` in an inset at the left of `ax`, and the `names` of its leaves at the right.

    Return the row of each name, the positions of the nodes, and the inset.
    """
    leaves = tree.order_leaves()
    y_limits = (len(names) - 0.5, -0.5)
    inset = ax.inset_axes((0, 0, width_fraction, 1), xlim=(0, 1), ylim=y_limits, xticks=[], yticks=[], frame_on=False)
    ax.set(xticks=[], ylim=y_limits, frame_on=False)
    ax.set_yticks(range(len(leaves)), [escape_mathtext(names[leaf]) for leaf in leaves], fontsize=9)
    ax.tick_params(axis="y", left=False, labelleft=False, labelright=True)
    positions = draw_branches(inset, tree, leaves, np.arange(len(leaves)))
    return {names[leaf]: row for row, leaf in enumerate(leaves)}, positions, inset
