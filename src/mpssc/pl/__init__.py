"""Plots of stored results. Like scanpy's, they share each label column's colors through `uns`."""

from ._abundance import abundance
from ._annotation import annotation
from ._blocks import blocks
from ._by_cell import item_consensus, membership, silhouette, tracking
from ._by_cluster import assessment, cluster_consensus, stability
from ._by_k import consensus_cdf, delta_area, rank_survey, selection
from ._consensus_heatmap import consensus_heatmap
from ._domains import domains
from ._programs import program_selection, programs
from ._resolutions import resolutions
from ._signatures import signatures
from ._spectrum import eigenvalues, kernel_weights
from ._tree import tree
from ._view_weights import view_weights

__all__ = [
    "abundance",
    "annotation",
    "assessment",
    "blocks",
    "cluster_consensus",
    "consensus_cdf",
    "consensus_heatmap",
    "delta_area",
    "domains",
    "eigenvalues",
    "item_consensus",
    "kernel_weights",
    "membership",
    "program_selection",
    "programs",
    "rank_survey",
    "resolutions",
    "selection",
    "signatures",
    "silhouette",
    "stability",
    "tracking",
    "tree",
    "view_weights",
]
