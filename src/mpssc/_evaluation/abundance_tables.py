"""The tables of `tl.abundance`, and the tree over clusters that have none of their own."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._labeling.labeling import Groups
from .._labeling.names import make_unique_name
from .._numerics.chunked import ChunkedMatrix
from .._numerics.distances import compute_squared_distances
from .._numerics.labels import average_by_label, compute_contingency
from .._numerics.linkage import compute_linkage
from .._preprocessing.projection import compute_principal_coordinates
from .._preprocessing.views import MAIN_VIEW, create_views
from .._tree.tree import Tree
from .abundance import compare_abundance
from .design_matrix import StudyDesign


class AbundanceTables(NamedTuple):
    """The tables that `tl.abundance` documents."""

    summary: pd.DataFrame
    tree: pd.DataFrame
    contrasts: pd.DataFrame
    shares: pd.DataFrame


def tabulate_abundance(clusters: Groups, samples: Groups, design: StudyDesign, tree: Tree) -> AbundanceTables:
    """Count the cells of `clusters` in `samples`, test every node of `tree`, and label the results with names."""
    counts = compute_contingency(samples.codes, clusters.codes + 1)
    sample_sizes = counts.sum(axis=1)
    counts = counts[:, 1:]
    tests, contrasts = compare_abundance(design, tree, counts, sample_sizes)
    proportions = counts / sample_sizes[:, None]
    conditions = np.array(design.condition_names, object)
    cluster_names = np.array(clusters.names, object)
    node_names = pd.Index([" | ".join(cluster_names[mask]) for mask in tree.leaf_mask], name="branch")

    mean_proportions: dict[str, np.ndarray] = {}
    for code, condition in enumerate(conditions):
        # h5ad and zarr do not allow "/" in a column name.
        column = make_unique_name(f"mean_share_{condition.replace('/', '_')}", mean_proportions)
        mean_proportions[column] = tree.leaf_mask @ proportions[design.condition_codes == code].mean(axis=0)
    nodes = pd.DataFrame({"size": tree.sizes.astype(int)} | mean_proportions).join(tests, how="inner")
    nodes = nodes.assign(condition=conditions[tests["condition"]]).set_axis(node_names[: len(nodes)])

    contrasts = contrasts[contrasts["node"] < tree.n_leaves]
    contrasts.insert(0, "cluster", node_names[contrasts.pop("node")])
    sample_index = pd.MultiIndex.from_arrays(
        [samples.names, conditions[design.condition_codes]], names=["sample", "condition"]
    )
    by_sample = pd.DataFrame(proportions, sample_index, pd.Index(clusters.names, name="cluster"))
    return AbundanceTables(
        summary=nodes[: tree.n_leaves].drop(columns="is_finding").rename_axis("cluster"),
        tree=nodes,
        contrasts=contrasts.assign(condition=conditions[contrasts["condition"]]).reset_index(drop=True),
        shares=by_sample.stack().rename("share").reset_index(),
    )


def compute_cluster_centers(matrix: ChunkedMatrix, labels: np.ndarray) -> np.ndarray:
    """Return each cluster's mean in the default main view of `matrix`. Shape (n_clusters, n_dims)."""
    return average_by_label(create_views(compute_principal_coordinates(matrix))[MAIN_VIEW].compute_points(), labels)


def link_cluster_centers(centers: np.ndarray, labels: np.ndarray) -> Tree:
    """Return the average-linkage tree of `centers` (n_clusters, n_dims), with `labels` as the cells' leaves."""
    return Tree(labels, compute_linkage(np.sqrt(compute_squared_distances(centers)))[:, :2].astype(np.intp))
