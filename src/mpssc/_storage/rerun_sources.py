"""Decide from the provenance of a column of labels which method `tl.stability` reruns, and record that method."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._evaluation.stability import StabilityScores
from .._labeling.labeling import Groups
from .._model.settings import Settings
from .._preprocessing.view_spec import InputSpec
from .._readers.columns import read_groups
from .._readers.input import locate_input
from .._readers.leiden import LeidenRun, find_restricted_run, read_leiden_run
from .._readers.selection import CellSelection
from .._readers.views import resolve_input_spec
from .cluster import StoredClustering
from .consensus_storage import StoredRuns
from .fingerprints import LabelFingerprint
from .keys import ResultKeys
from .lookup import RUN_RESULTS, open_result
from .ownership import get_result_keys, list_result_slots
from .provenance import find_source_key, find_source_result
from .records import InputParams
from .slots import Slots
from .stability import StabilityParams, StabilityRecord, get_stability_key
from .units import read_unit


class ParentRun(NamedTuple):
    """The `codes` (n_cells,) and the resolution of a Leiden run."""

    codes: np.ndarray
    resolution: float


class LeidenSource(NamedTuple):
    """Labels from a Leiden `run` on the input `spec`. After `restrict_to`, `parent` is the run that it split."""

    spec: InputSpec
    run: LeidenRun
    has_subclusters: bool
    parent: ParentRun | None


class TreeSource(NamedTuple):
    """Labels from `tl.cluster`, or of unknown origin. Columns with equal sources can share their reruns."""

    spec: InputSpec
    settings: Settings
    candidate_n_clusters: tuple[int, ...] | None


type RerunSource = StoredRuns | LeidenSource | TreeSource


def find_rerun_source(
    adata: AnnData, column: str, codes: np.ndarray, key: str | None, neighbors_key: str | None, use_rep: Any
) -> RerunSource:
    """Apply the arguments of `tl.stability` to `obs[column]`, whose `codes` have shape (n_obs,)."""
    if key is not None:
        return _check_run_range(open_result(adata, key, *RUN_RESULTS), column, codes)
    result = find_source_result(adata, column)
    source_key = find_source_key(adata, column)
    is_recorded = source_key == column or (result is not None and column in get_result_keys(adata, result.key)["obs"])
    # An explicit `use_rep` overrides the origin of a copy.
    is_overridden = use_rep is not None and not is_recorded
    has_too_few_clusters = isinstance(result, StoredRuns) and codes.max() >= result.record.stored_n_clusters[-1]
    if is_overridden or has_too_few_clusters:
        result = None
        source_key = None
    if isinstance(result, StoredRuns):
        return result

    cells = CellSelection(adata.obs_names)
    result_slots = list_result_slots(adata)
    if run := read_leiden_run(adata, None if result else source_key, neighbors_key, result_slots):
        name, n_pcs, layer = run.graph.representation
        spec = resolve_input_spec(adata, cells, result_slots, use_rep=name, n_pcs=n_pcs, layer=layer)
        assert source_key is not None
        has_subclusters = any("," in name for name in read_groups(adata, source_key).names)
        parent = None
        parent_key = find_restricted_run(adata, source_key)
        if parent_key and (parent_run := read_leiden_run(adata, parent_key, neighbors_key, result_slots)):
            parent = ParentRun(read_groups(adata, parent_key).codes, parent_run.resolution)
        return LeidenSource(spec, run, has_subclusters, parent)
    if isinstance(result, StoredClustering):
        return _get_recorded_tree_source(result, column)
    return TreeSource(resolve_input_spec(adata, cells, result_slots, use_rep=use_rep), Settings(), None)


def _get_recorded_tree_source(result: StoredClustering, column: str) -> TreeSource:
    spec = locate_input(result.adata, result.input_spec)
    if spec is None:
        raise ValueError(
            f"obs[{column!r}] was computed from {result.input_spec}, which the object no longer holds. Restore that "
            "input so that it can be rerun; raw counts may be in any layer."
        )
    candidates = result.record.params.n_clusters
    return TreeSource(spec, result.settings, None if candidates is None else tuple(candidates))


def _check_run_range(result: StoredRuns, column: str, codes: np.ndarray) -> StoredRuns:
    ks = result.record.stored_n_clusters
    result_codes = codes[result.rows]
    n_clusters = len(np.unique(result_codes[result_codes >= 0]))
    if n_clusters > ks[-1]:
        raise ValueError(
            f"obs[{column!r}] has {n_clusters} groups, but `key={result.key!r}` has runs for {ks[0]} to {ks[-1]} "
            f"clusters. Omit `key`, or rerun mpssc.tl.{result.tool} with `n_clusters` up to {n_clusters}."
        )
    return result


def build_stability_result(
    adata: AnnData,
    groups: Groups,
    scores: StabilityScores,
    source: RerunSource,
    resolutions: np.ndarray | None,
    params: StabilityParams,
) -> tuple[Slots, StabilityRecord]:
    """Return the slots and the record. `params` has the resampling arguments; `resolutions` are those of Leiden."""
    if isinstance(source, StoredRuns):
        spec = None
        method = f"mpssc.tl.{source.tool}, as stored in {source.key!r}, at each cluster's best K"
        params = StabilityParams(groupby=params.groupby, key=source.key)
    else:
        spec = source.spec
        method, params = _describe_rerun(source, resolutions, replace(params, input=InputParams.from_spec(spec)))
        method += f", on {params.n_resamples} resamples of {params.cell_fraction:.0%} of the {read_unit(adata)}"
    columns = {"size": np.bincount(groups.codes[groups.codes >= 0]), "stability": scores.by_cluster}
    record = StabilityRecord(
        params=params,
        method=method,
        summary=pd.DataFrame(columns, pd.Index(groups.names, name="cluster")),
        fingerprint=LabelFingerprint.from_groups(adata, groups, spec),
    )
    key = get_stability_key(params.groupby)
    slots = Slots(obs={key: scores.by_cell.astype(np.float32)}, obsm={ResultKeys(key).get_key("runs"): scores.runs})
    return slots, record


def _describe_rerun(
    source: LeidenSource | TreeSource, resolutions: np.ndarray | None, params: StabilityParams
) -> tuple[str, StabilityParams]:
    if isinstance(source, TreeSource):
        return "mpssc.tl.cluster, at each cluster's best branch", replace(params, rerun="mpssc")
    assert resolutions is not None
    graph, recorded_resolution = source.run
    distinct = np.unique(resolutions)
    method = f"Leiden at resolution {recorded_resolution:.3g}"
    if list(distinct) != [recorded_resolution]:
        method = (
            f"Leiden at the resolutions that give these clusters ({', '.join(f'{value:.3g}' for value in distinct)})"
        )
    method += f" with {graph.n_neighbors} neighbours in {graph.representation.name or 'a PCA'}"
    resolution = distinct[0] if len(distinct) == 1 else distinct
    return method, replace(params, rerun="leiden", resolution=resolution, n_neighbors=graph.n_neighbors)
