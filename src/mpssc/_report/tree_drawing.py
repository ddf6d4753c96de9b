"""The SVG geometry of the tree beside the list of clusters."""

from typing import Any

from .._tree.tree import Tree

_ROW_HEIGHT_PIXELS = 24
_TREE_WIDTH_PIXELS = 96


def build_tree_drawing(tree: Tree) -> dict[str, Any]:
    """Return the leaves in display order and, from the root down, the position and the path of each split."""
    leaves = tree.order_leaves().tolist()
    merges = list(enumerate(tree.children.tolist(), tree.n_leaves))
    ys = {leaf: _ROW_HEIGHT_PIXELS * (row + 0.5) for row, leaf in enumerate(leaves)}
    heights = dict.fromkeys(leaves, 0)  # The number of merges on the longest path to a leaf.
    for node, (first, second) in merges:
        ys[node] = (ys[first] + ys[second]) / 2
        heights[node] = 1 + max(heights[first], heights[second])
    max_height = max(heights.values())
    xs = {
        node: _TREE_WIDTH_PIXELS - (height + 0.4 if height else 0) * (_TREE_WIDTH_PIXELS - 6) / (max_height + 0.4)
        for node, height in heights.items()
    }
    splits = [
        {
            "x": xs[node],
            "y": ys[node],
            "line": f"M{xs[first]:.1f} {ys[first]:.1f}H{xs[node]:.1f}V{ys[second]:.1f}H{xs[second]:.1f}",
        }
        for node, (first, second) in reversed(merges)
    ]
    return {
        "leaves": leaves,
        "splits": splits,
        "width": _TREE_WIDTH_PIXELS,
        "height": _ROW_HEIGHT_PIXELS * tree.n_leaves,
    }
