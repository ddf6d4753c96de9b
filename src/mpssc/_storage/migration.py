"""Everything that depends on an earlier format. Records are migrated when read, and rewritten only when changed."""

from dataclasses import fields
from typing import Any

import numpy as np
from anndata import AnnData

from .._model.settings import Settings
from .._preprocessing.view_spec import COUNT_MODEL, IDENTITY, LOG_COUNTS, PCA, ViewSpec
from .._readers.columns import get_unique_gene_names, read_groups
from .._readers.lazy import load_into_memory
from .._tree.gap_test import TOO_FEW_CELLS, UNDECIDED
from .._tree.tree import Tree
from .cluster import StoredClustering
from .codec import encode_value
from .fingerprints import LabelFingerprint
from .result import StoredPartitions, StoredResult, get_scores_for_k

FORMAT_VERSION = 4
# The suffixes of `obsm` keys that identify a result whose record was lost. Format 1 has no "run".
IDENTIFYING_OBSM_SUFFIXES = ("run", "factor", "silhouettes")
# The columns of a `summary` by which K was selected. Only format 1 has the second to fourth.
SELECTION_COLUMNS = ("score", "modularity", "silhouette", "correlation", "stability", "eigengap")
_RENAMED_KERNEL_KEYS = {"view_widths": "columns_per_view", "sizes": "n_links"}
_TRANSFORMS_BY_FORMAT_3_NAME = {
    "X": IDENTITY,
    "PCA of X": PCA,
    "count model of X": COUNT_MODEL,
    "logarithms of X": LOG_COUNTS,
}
_QUALITY_DEFAULTS = {"flaw": "", "markers": "", "n_markers": np.nan, "depth": np.nan}


class _TreelessClustering(StoredClustering):
    """A result of `tl.cluster` from format 1. It has labels and confidences for each stored K instead of a tree."""

    has_tree = False

    def read_tree(self) -> Tree:
        return StoredPartitions.read_tree(self)

    def read_cell_scores(self, n_clusters: int) -> dict[str, np.ndarray]:
        confidences = self.get_obsm(self.keys.get_key("confidences"))
        return {
            self.keys.get_key("confidence"): get_scores_for_k(confidences, self.record.stored_n_clusters, n_clusters)
        }


def adapt_result(result: StoredResult) -> StoredResult:
    """Return `result`, or an adapter if it lacks data that no migration can reconstruct."""
    if isinstance(result, StoredClustering) and result.record.tree is None:
        return _TreelessClustering(result.adata, result.key, result.record)
    return result


def migrate_record(adata: AnnData, key: str) -> dict[str, Any]:
    """Return a copy of `uns[key]` in the current format."""
    entry = load_into_memory(adata.uns[key])
    stored_version = entry["format_version"]
    if stored_version > FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format {stored_version}, from a newer mpssc; "
            f"this one reads formats up to {FORMAT_VERSION}. Upgrade mpssc."
        )
    if stored_version < 2:
        _migrate_to_format_2(entry)
    if stored_version < 3:
        _migrate_to_format_3(adata, entry)
    if stored_version < 4:
        _migrate_to_format_4(entry)
    return entry | {"format_version": FORMAT_VERSION}


def _migrate_to_format_2(entry: dict[str, Any]) -> None:
    if entry["tool"] == "cluster":
        entry["kernels"] = {_RENAMED_KERNEL_KEYS.get(name, name): value for name, value in entry["kernels"].items()}
    if entry["tool"] == "stability":
        entry["method"] = f"The runs of {entry['params'].get('key')!r}"


def _migrate_to_format_3(adata: AnnData, entry: dict[str, Any]) -> None:
    """Add the entries that format 2 left implicit. Its label columns for single Ks remain, as sources of names."""
    params = entry["params"]
    mask_column = "highly_variable" if str(params.get("use_rep")) == "PCA of X" else params.get("mask_var")
    if "genes" not in params and mask_column in adata.var:
        params["genes"] = np.asarray(get_unique_gene_names(adata.var)[np.asarray(adata.var[mask_column], bool)], object)
    if entry["tool"] == "cluster":
        # These were stored after scaling to the number of cells, so the defaults replace them.
        scaled_names = {"entropy", "sparsity"} if params["kernels"] == "anchor" else {"entropy"}
        names = [setting.name for setting in fields(Settings) if setting.name not in scaled_names]
        entry["settings"] = {name: params[name] for name in names if name in params}
    for name in ("tree", "summary"):
        if "verdict" in entry.get(name, ()):
            entry[name] = entry[name].assign(
                why_undecided=np.where(entry[name]["verdict"] == UNDECIDED, TOO_FEW_CELLS, "")
            )
    if entry["tool"] == "assess":
        summary = entry["summary"]
        entry["summary"] = summary.assign(
            **{name: value for name, value in _QUALITY_DEFAULTS.items() if name not in summary}
        )
    if entry["tool"] in ("assess", "stability") and params["groupby"] in adata.obs:
        # The cluster sizes are the only record of the labels. If they match, assume that the labels are unchanged.
        groups = read_groups(adata, params["groupby"])
        sizes = dict(zip(groups.names, np.bincount(groups.codes[groups.codes >= 0]), strict=True))
        if sizes == entry["summary"]["size"].to_dict():
            entry["fingerprint"] = encode_value(LabelFingerprint.from_groups(adata, groups))


def _migrate_to_format_4(entry: dict[str, Any]) -> None:
    """Add `views`. Format 3 has one `n_pcs`, `layer` and `genes` for all, and names the transforms in `use_rep`."""
    params = entry["params"]
    if entry["tool"] == "cluster":
        entry["settings"]["weigh_axes"] = False
        params["weigh_axes"] = False
    if entry["tool"] == "abundance":
        params["model"] = "arcsine"
    if entry["tool"] == "assess":
        entry["summary"] = entry["summary"].assign(crossing=np.nan, separation=np.nan)
    if "use_rep" not in params or entry["tool"] == "predict":
        return
    n_pcs = int(params.get("n_pcs") or 0) or None
    genes = tuple(np.ravel(params.get("genes", ())).tolist()) or None
    views = {}
    for index, name in enumerate(np.ravel(params["use_rep"]).tolist()):
        if transform := _TRANSFORMS_BY_FORMAT_3_NAME.get(name):
            n_components = n_pcs if transform in (PCA, COUNT_MODEL) else None
            view = ViewSpec(name=name, layer=params.get("layer"), genes=genes, transform=transform, n_pcs=n_components)
        else:
            view = ViewSpec(name=name, obsm_key=name, n_pcs=n_pcs)
        views[str(index)] = view
    params["views"] = encode_value(views)
