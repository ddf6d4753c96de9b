"""The result of `tl.cluster`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._kernels.compact import CompactAnchorKernels, CompactDenseKernels, CompactKernels
from .._kernels.graph import GraphMatrices
from .._labeling.names import format_branch_names
from .._model.fit import ClusterModel
from .._model.outputs import ModelOutputs
from .._model.settings import Settings
from .._numerics.low_rank import LowRankKernel
from .._numerics.neighbors import N_GRAPH_NEIGHBORS
from .._preprocessing.view_spec import InputSpec
from .._readers.selection import CellSelection
from .._tree.induced import induce_tree
from .._tree.tree import Tree
from .codec import INLINE, decode_record
from .fingerprints import InputFingerprint
from .keys import ResultKeys
from .records import InputParams, PartitionParams, PartitionRecord
from .result import StoredPartitions
from .slots import SlotNames, Slots, build_label_column
from .split_tables import add_node_columns, drop_node_columns, get_children

# The fields of each kind of compact kernels that are stored in `obsm`. The others are in the record.
_PER_CELL_KERNEL_FIELDS: dict[Any, tuple[str, ...]] = {
    CompactDenseKernels: ("points", "radii", "scales"),
    CompactAnchorKernels: ("anchors", "excess"),
}


@dataclass(frozen=True, kw_only=True)
class ClusterParams(PartitionParams):
    """The arguments. `settings` has the `sparsity` and the `entropy` that the solver used."""

    preset: str
    variant: str
    n_clusters: list[int] | None
    random_state: int
    input: InputParams = field(metadata=INLINE)
    mask_var: str | None
    settings: Settings = field(metadata=INLINE)
    rank: int


@dataclass(frozen=True)
class ClusterFingerprint:
    """The fingerprint of the input that the tree's tests apply to."""

    input: InputFingerprint


@dataclass(frozen=True, kw_only=True)
class ClusterRecord(PartitionRecord):
    """`uns[key]` of `tl.cluster`."""

    tool = "cluster"

    params: ClusterParams
    settings: Settings  # As given, so that a rerun on other cells scales its own defaults.
    fingerprint: ClusterFingerprint | None
    levels: dict[str, int]
    null_p_value: float
    tree: pd.DataFrame
    weights: pd.DataFrame
    eigenvalues: np.ndarray
    kernel_eigenvalues: np.ndarray
    convergence: pd.DataFrame
    kernels: dict[str, np.ndarray]
    factor_table: np.ndarray | None  # `SpectralExtension.anchor_factor`, if the factor is not in `obsm`.


def list_cluster_slots(key: str) -> SlotNames:
    """Return the main slots, which are checked before the fit."""
    keys = ResultKeys(key)
    return {
        "obs": [*keys.get_level_keys().values(), keys.get_key("confidence")],
        "obsm": [keys.get_embedding_key(), keys.get_key("factor")],
        "obsp": [keys.get_key(name) for name in GraphMatrices._fields],
        "uns": [keys.get_key("neighbors")],
    }


def build_cluster_slots(
    adata: AnnData, key: str, cells: CellSelection, model: ClusterModel, outputs: ModelOutputs, *, store_kernels: bool
) -> Slots:
    """Return the labels, the per-cell arrays and the graph."""
    keys = ResultKeys(key)
    local_kernel = outputs.local_kernel
    labels = model.label_levels()
    slots = Slots()
    for level, column in keys.get_level_keys().items():
        slots.obs[column] = build_label_column(adata, cells, labels[level])
    slots.obs[keys.get_key("confidence")] = local_kernel.compute_within_cluster_affinity(labels["default"])
    slots.obsm[keys.get_embedding_key()] = outputs.extension.compute_embedding(model.levels["default"])
    slots.obsm[keys.get_key("leaf")] = model.tree.leaves.astype(np.int32)[:, None]
    slots.obsm[keys.get_key("link_anchors")] = local_kernel.indices.astype(np.min_scalar_type(local_kernel.n_anchors))
    slots.obsm[keys.get_key("link_weights")] = local_kernel.values
    for name in _PER_CELL_KERNEL_FIELDS[type(outputs.kernels)]:
        slots.obsm[keys.get_key(name)] = getattr(outputs.kernels, name)
    if outputs.factor is not None:
        slots.obsm[keys.get_key("factor")] = outputs.factor
    if outputs.matrices:
        slots.obsp = {keys.get_key(name): matrix for name, matrix in outputs.matrices._asdict().items()}
        slots.uns[keys.get_key("neighbors")] = _build_neighbors_entry(keys, len(cells))
    if outputs.graph and store_kernels:
        for index, one_hot in enumerate(np.eye(len(outputs.weights))):
            slots.obsp[keys.get_key(f"kernel_{index}")] = outputs.graph.build_kernel_matrix(one_hot)
    return slots


def _build_neighbors_entry(keys: ResultKeys, n_cells: int) -> dict[str, Any]:
    """Return the entry that scanpy's `neighbors_key` refers to."""
    return {
        "connectivities_key": keys.get_key("connectivities"),
        "distances_key": keys.get_key("distances"),
        "params": {
            "n_neighbors": min(N_GRAPH_NEIGHBORS + 1, n_cells),
            "method": "umap",
            "metric": "euclidean",
            "use_rep": keys.get_embedding_key(),
        },
    }


def build_cluster_record(
    adata: AnnData, model: ClusterModel, outputs: ModelOutputs, params: ClusterParams, settings: Settings
) -> ClusterRecord:
    """Return the record of a new fit."""
    n_clusters = model.levels["default"]
    per_cell_fields = _PER_CELL_KERNEL_FIELDS[type(outputs.kernels)]
    return ClusterRecord(
        params=params,
        settings=settings,
        fingerprint=ClusterFingerprint(InputFingerprint.from_adata(adata, params.input.to_spec())),
        n_clusters=n_clusters,
        recommended_n_clusters=n_clusters,
        stored_n_clusters=sorted(set(model.levels.values())),
        levels=model.levels,
        reason=model.selection.reason,
        null_p_value=model.null_p_value,
        summary=None if model.summary is None else model.summary.copy(),
        tree=add_node_columns(model.splits, model.tree),
        weights=outputs.weights,
        eigenvalues=model.solution.target.values,
        kernel_eigenvalues=outputs.get_leading_eigenvalues(n_clusters),
        convergence=outputs.convergence,
        kernels={name: value for name, value in vars(outputs.kernels).items() if name not in per_cell_fields},
        factor_table=outputs.extension.anchor_factor if outputs.factor is None else None,
    )


class StoredClustering(StoredPartitions[ClusterRecord]):
    """A result of `tl.cluster`."""

    record_type = ClusterRecord
    has_tree = True

    @property
    def input_spec(self) -> InputSpec:
        """The recorded input."""
        return self.record.params.input.to_spec()

    @property
    def settings(self) -> Settings:
        """The settings of the fit."""
        return self.record.settings

    @property
    def available_n_clusters(self) -> list[int]:
        """The stored Ks, and the selected one."""
        return sorted({*self.record.stored_n_clusters, self.record.n_clusters})

    @property
    def tsne_key(self) -> str:
        """The key of `obsm` that `tl.tsne` writes."""
        return self.keys.get_embedding_key("tsne")

    def get_label_column(self, n_clusters: int) -> str:
        """Return the column of the level that has `n_clusters`, preferring the default level."""
        if n_clusters != self.record.n_clusters:
            for level, column in reversed(self.level_columns.items()):
                if column != self.key and self.record.levels[level] == n_clusters:
                    return column
        return super().get_label_column(n_clusters)

    def has_current_input(self) -> bool:
        """Test whether the input is known to be unchanged since the fit."""
        fingerprint = self.record.fingerprint
        return fingerprint is not None and fingerprint.input.is_current(self.adata, self.input_spec)

    def read_tree(self) -> Tree:
        """Return the tree of the result's cells."""
        return Tree(self.get_obsm(self.keys.get_key("leaf"))[:, 0].astype(np.intp), get_children(self.record.tree))

    def induce_tree(self, labels_by_level: Sequence[np.ndarray]) -> tuple[Tree, pd.DataFrame]:
        """Return the tree over nested labels, and its splits by K. A split that edits have changed has NaN."""
        tree, source_splits = induce_tree(self.read_tree(), labels_by_level)
        splits = drop_node_columns(self.record.tree).reindex(source_splits)
        return tree, splits.set_axis(pd.RangeIndex(2, tree.n_leaves + 1, name="n_clusters"))

    def tabulate_splits(self) -> pd.DataFrame:
        """Return the table of `get.tree`."""
        tree = self.read_tree()
        labels, cluster_names = self.read_labels(self.key)
        counts = tree.count_by_label(labels)
        node_names = format_branch_names(counts, counts[-1], cluster_names)
        first, second = tree.children[::-1].T
        has_both_sides = tree.sizes[first] * tree.sizes[second] > 0
        levels = pd.Categorical(["below"] * len(first), ["coarse", "default", "fine", "below"])
        for level, column in reversed(self.level_columns.items()):
            majority_labels = tree.count_by_label(self.read_labels(column).codes).argmax(axis=1)
            levels[(majority_labels[first] != majority_labels[second]) & has_both_sides] = level
        columns = {
            "level": levels,
            "first": node_names[first],
            "second": node_names[second],
            "first_size": tree.sizes[first],
            "second_size": tree.sizes[second],
        }
        return pd.DataFrame(columns, self.record.tree.index).join(drop_node_columns(self.record.tree))

    def read_embedding(self) -> np.ndarray:
        """Return V, of shape (n_cells, n_vectors)."""
        return self.get_obsm(self.keys.get_embedding_key())

    def read_local_kernel(self) -> LowRankKernel:
        """Return the kernel that the confidence is computed on."""
        anchors = self.get_obsm(self.keys.get_key("link_anchors")).astype(np.int32)
        return LowRankKernel(anchors, self.get_obsm(self.keys.get_key("link_weights")), int(anchors.max()) + 1)

    def read_kernels(self) -> CompactKernels:
        """Return the compact kernels."""
        kernel_type: Any = CompactDenseKernels if self.settings.kernels == "dense" else CompactAnchorKernels
        per_cell_values = {
            name: self.get_obsm(self.keys.get_key(name)) for name in _PER_CELL_KERNEL_FIELDS[kernel_type]
        }
        return decode_record(kernel_type, per_cell_values | self.record.kernels)

    def read_weights(self, kernel_index: int | None = None) -> np.ndarray:
        """Return the learned weights, or the one-hot weights of `kernel_index`. Shape (n_kernels,)."""
        weights = self.record.weights["weight"].to_numpy()
        return weights if kernel_index is None else (np.arange(len(weights)) == kernel_index).astype(np.float64)

    def read_factor(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return `rows` of F, with P̂ = F Fᵀ. Its columns are the scaled eigenvectors of P̂."""
        if self.record.factor_table is not None:
            return self.read_local_kernel().select_rows(rows).matmat(self.record.factor_table)
        return self.get_obsm(self.keys.get_key("factor"))[rows]

    def read_target_matrix(self) -> Any:
        """Return P̂ as it is stored in `obsp`, dense or on the graph's edges."""
        return self.get_slot("obsp", self.keys.get_key("P"))[self.rows][:, self.rows]
