"""The Leiden runs that scanpy or rapids-singlecell recorded."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
from anndata import AnnData

from .._numerics.arrays import to_csr
from .._numerics.labels import compute_modularity
from .columns import read_groups
from .lazy import load_into_memory
from .representation import Representation, ResultSlots, get_graph_representation, is_batch_balanced, read_graph_params

_GRAPH_METRICS = {"euclidean": "euclidean", "l2": "euclidean", "cosine": "cosine", "correlation": "pearson"}
_MAX_ITERATIONS = 5  # Also replaces "until convergence", which igraph may never reach.
_MODULARITY_TOL = 1e-6


class LeidenGraphSettings(NamedTuple):
    """The settings of a Leiden run other than its resolution."""

    representation: Representation
    metric: str
    n_neighbors: int
    n_iterations: int


class LeidenRun(NamedTuple):
    """The recorded parameters of a Leiden run."""

    graph: LeidenGraphSettings
    resolution: float


def read_leiden_params(adata: AnnData) -> dict[str, Mapping]:
    """Return the raw parameters of each recorded run that still has its column in `obs`, by key."""
    params_by_key = {key: entry.get("params") for key, entry in adata.uns.items() if isinstance(entry, Mapping)}
    return {
        key: params
        for key, params in params_by_key.items()
        if isinstance(params, Mapping) and {"resolution", "n_iterations"} <= set(params) and key in adata.obs
    }


def find_restricted_run(adata: AnnData, key: str) -> str | None:
    """Return the run that `restrict_to` subclustered to give `obs[key]`, from the names "<cluster>,<subcluster>"."""
    labels = adata.obs[key].astype(str).to_numpy(str)
    prefixes = np.strings.rpartition(labels, ",")[0]
    for other_key in read_leiden_params(adata):
        other_labels = adata.obs[other_key].astype(str).to_numpy(str)
        is_changed = labels != other_labels
        pairs = set(zip(other_labels[is_changed], prefixes[is_changed], strict=True))
        if pairs and all(label in prefix.split("-") for label, prefix in pairs):
            return other_key
    return None


def read_leiden_run(
    adata: AnnData, key: str | None, neighbors_key: str | None, result_slots: ResultSlots
) -> LeidenRun | None:
    """Return the run under `key`, or None if there is none, or its graph is unknown or cannot be rebuilt."""
    params = read_leiden_params(adata).get(key or "")
    graphs = read_graph_params(adata, result_slots)
    if neighbors_key is not None and neighbors_key not in graphs:
        raise ValueError(f"`neighbors_key`: uns has no scanpy graph named {neighbors_key!r}. It has {list(graphs)}.")
    if key is None or params is None:
        return None
    graph = graphs.get(neighbors_key or _identify_graph(adata, key) or "", {})
    metric = _GRAPH_METRICS.get(str(graph.get("metric", "euclidean")))
    is_umap_graph = "n_neighbors" in graph and graph.get("method", "umap") in ("umap", "rapids")
    if metric is None or not is_umap_graph or is_batch_balanced(graph):
        return None
    n_iterations = min(int(params["n_iterations"]), _MAX_ITERATIONS) if params["n_iterations"] > 0 else _MAX_ITERATIONS
    settings = LeidenGraphSettings(
        get_graph_representation(adata, graph), metric, int(graph["n_neighbors"]), n_iterations
    )
    return LeidenRun(settings, _get_resolution(params))


def _get_resolution(params: Mapping) -> float:
    return float(np.ravel(params["resolution"])[0] or 1)


def _identify_graph(adata: AnnData, key: str) -> str | None:
    """Return the key in `uns` of the graph of a run: the only one, or the one on which it has its recorded modularity.

    scanpy does not record the graph. Depending on the flavor, its modularity ignores the weights or the resolution.
    """
    graph_keys = list(read_graph_params(adata, ResultSlots((), ())))
    if len(graph_keys) == 1:
        return graph_keys[0]
    if parent_key := find_restricted_run(adata, key):
        return _identify_graph(adata, parent_key)
    recorded = float(adata.uns[key].get("modularity", np.nan))
    resolution = _get_resolution(read_leiden_params(adata)[key])
    labels = read_groups(adata, key).codes + 1
    for graph_key in graph_keys:
        connectivities = adata.obsp.get(adata.uns[graph_key].get("connectivities_key", "connectivities"))
        if connectivities is None:
            continue
        weights = to_csr(load_into_memory(connectivities))
        for edges, gamma in product((weights, weights > 0), {resolution, 1}):
            if abs(compute_modularity(edges, labels, gamma) - recorded) < _MODULARITY_TOL:
                return graph_key
    return None
