"""Tools: each reads an AnnData, computes, and writes into it."""

from ._abundance import abundance
from ._annotate import annotate
from ._assess import assess
from ._cluster import cluster
from ._consensus import consensus
from ._domains import domains
from ._edit import merge, select, split, undo
from ._nmf import nmf
from ._predict import predict
from ._programs import programs
from ._stability import stability
from ._tsne import tsne

__all__ = [
    "abundance",
    "annotate",
    "assess",
    "cluster",
    "consensus",
    "domains",
    "merge",
    "nmf",
    "predict",
    "programs",
    "select",
    "split",
    "stability",
    "tsne",
    "undo",
]
