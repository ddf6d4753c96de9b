"""The default of `use_rep`: the representation that the user has been working in."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from anndata.acc import LayerAcc

from .accessors import resolve_accessors

MAX_DIRECT_GENES = 50  # With at most this many genes, scanpy builds its graph on X without a PCA.
MAX_LAYOUT_DIMENSIONS = 3  # A narrower embedding is a layout or tissue coordinates, and not an integration.
PCA_KEYS = ("X_pca", "pca")
_INTEGRATION_PATTERN = re.compile(
    r"harmony|scvi|scanvi|scpoli|scanorama|totalvi|mnn|liger|integrat|correct", re.IGNORECASE
)
_NEGATION_PATTERN = re.compile(
    r"(un|non?|not|pre)(integrat|correct|harmon|batch)|(\b|_)(un|non?|not|pre|before|without|raw)(\b|_)", re.IGNORECASE
)
_VISUALIZATION_PATTERN = re.compile(r"umap|tsne|mde|draw_graph|diffmap", re.IGNORECASE)


class ResultSlots(NamedTuple):
    """The keys of `obsm` and `uns` that results of mpssc have written. They are never a default input."""

    obsm: Collection[str]
    uns: Collection[str]


class Representation(NamedTuple):
    """`name` is a key of `obsm`, "X" for the values unchanged, or None for a transform that suits the values."""

    name: str | None
    n_pcs: int | None = None
    layer: str | None = None


def find_default_representation(adata: AnnData, result_slots: ResultSlots, *, corrects_batches: bool) -> Representation:
    """Return the representation of the default graph, or else an integration in `obsm`, or else the PCA."""
    graphs = read_graph_params(adata, result_slots)
    default = get_graph_representation(adata, graphs["neighbors"]) if "neighbors" in graphs else None
    if default and default.name not in (*PCA_KEYS, None):
        return default

    integrations = {
        name: Representation(name)
        for name in adata.obsm
        if _is_integration(adata, name) and name not in result_slots.obsm
    }
    for params in graphs.values():
        representation = get_graph_representation(adata, params)
        name = representation.name
        if name and name in adata.obsm and name not in PCA_KEYS and _can_be_integration(adata, name):
            integrations[name] = representation
    if len(integrations) > 1:
        raise ValueError(
            f"obsm has several representations that may be integrated: {list(integrations)}. "
            "Pass one as `use_rep`, or 'X_pca' for no integration."
        )
    if integrations:
        return next(iter(integrations.values()))
    if not corrects_batches and any(map(is_batch_balanced, graphs.values())):
        raise ValueError(
            "The batches were integrated by BBKNN, which changes only the graph, but mpssc reads coordinates. "
            "Pass the column of batches as `batch_key`, or use_rep='X_pca' for no integration."
        )
    return default or Representation(_find_pca_key(adata))


def read_graph_params(adata: AnnData, result_slots: ResultSlots) -> dict[str, Mapping[str, Any]]:
    """Return the recorded parameters of each neighbor graph that mpssc did not write, by its key in `uns`."""
    return {
        key: {name: _unwrap_scalar(value) for name, value in entry.get("params", {}).items()}
        for key, entry in adata.uns.items()
        if isinstance(entry, Mapping)
        and (key == "neighbors" or "connectivities_key" in entry)
        and key not in result_slots.uns
    }


def _unwrap_scalar(value: Any) -> Any:
    """Early versions of anndata stored each scalar as an array of one element."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def get_graph_representation(adata: AnnData, params: Mapping[str, Any]) -> Representation:
    """Return the representation that scanpy selects for the recorded `params` of a graph."""
    n_pcs = None if params.get("n_pcs") is None else int(params["n_pcs"])  # Files from R store it as a float.
    name = resolve_accessors("use_rep", params.get("use_rep"))
    layer = params.get("layer")
    if isinstance(name, LayerAcc):
        return Representation("X", None, name.k or layer)
    has_few_genes = 0 < adata.n_vars <= MAX_DIRECT_GENES and not _has_pca_of_removed_genes(adata)
    if name == "X" or (name is None and (layer is not None or n_pcs == 0 or has_few_genes)):
        return Representation("X", None, layer)
    return Representation(_find_pca_key(adata) if name is None else str(name), n_pcs, layer)


def is_batch_balanced(params: Mapping[str, Any]) -> bool:
    """Test whether `params` belong to a BBKNN graph, from the bbknn package or from scanpy."""
    return "bbknn" in params or "neighbors_within_batch" in params


def _find_pca_key(adata: AnnData) -> str | None:
    return next((key for key in PCA_KEYS if key in adata.obsm), None)


def _has_pca_of_removed_genes(adata: AnnData) -> bool:
    """Test whether genes were removed after the PCA. Its recorded loadings then have a norm below 1."""
    loadings = next((adata.varm[key] for key in ("PCs", "pca") if key in adata.varm), None)
    if loadings is None or _find_pca_key(adata) is None:
        return False
    return bool(np.linalg.norm(np.asarray(loadings), axis=0).min() < 0.999)


def _can_be_integration(adata: AnnData, name: str) -> bool:
    has_excluded_name = _NEGATION_PATTERN.search(name) or _VISUALIZATION_PATTERN.search(name)
    return not has_excluded_name and adata.obsm[name].shape[1:] > (MAX_LAYOUT_DIMENSIONS,)


def _is_integration(adata: AnnData, name: str) -> bool:
    return bool(_INTEGRATION_PATTERN.search(name)) and _can_be_integration(adata, name)
