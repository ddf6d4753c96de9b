"""The stability of existing labels under resampling."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._consensus.sampling import Sampler
from .._docs import fill_parameter_docs
from .._evaluation.resampled_graph import ResampledGraph
from .._evaluation.stability import (
    LeidenRerun,
    Rerun,
    TreeRerun,
    choose_resolutions,
    inherit_resolutions,
    score_reruns,
    score_stored_runs,
)
from .._model.view_selection import preprocess_matrices
from .._numerics.parallel import use_thread_pool
from .._preprocessing.view_spec import InputSpec
from .._readers.columns import read_groups
from .._readers.input import read_input
from .._readers.leiden import LeidenGraphSettings
from .._readers.selection import CellSelection, select_cells
from .._storage.consensus_storage import StoredRuns
from .._storage.keys import ResultKeys
from .._storage.ownership import check_keys_available
from .._storage.rerun_sources import LeidenSource, RerunSource, TreeSource, build_stability_result, find_rerun_source
from .._storage.stability import StabilityParams, get_stability_key
from .._storage.write import prepare_for_writing, resolve_output_key, write_result
from .._validation import check_integer, check_n_jobs, check_real, resolve_seed, to_tuple
from ._arguments import MAX_RUNS


@adapt_arguments
@fill_parameter_docs
def stability(
    adata: AnnData,
    groupby: str | Sequence[str],
    *,
    key: str | None = None,
    n_resamples: int = 20,
    cell_fraction: float = 0.8,
    neighbors_key: str | None = None,
    use_rep: str | Sequence[str] | None = None,
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Rerun the method that made some labels on resamples of the cells, and score how well each cluster is reproduced.

    A cluster's score is its Jaccard index with its best match in a rerun, averaged over the reruns (Hennig, 2007).
    Above 0.75 is stable; a cluster that is half of a real one scores about 0.5.

    Leiden is rerun with the graph settings and the resolution that scanpy recorded. The labels of `tl.consensus` and
    `tl.nmf` use their stored runs. For any others `tl.cluster` is rerun, with its recorded input and settings if it
    made them, and any branch of its tree can be the match. An exact copy of a column gets its scores.

    Parameters
    ----------
    adata
        The cells.
    groupby
        One or several columns of `obs` that hold labels; they share the resamples. Unlabeled cells are not scored.
    key
        Rerun nothing, but read the runs of this result of `tl.consensus` or `tl.nmf`, at each cluster's best K.
    n_resamples, cell_fraction
        The number of resamples, and the fraction of the cells that each draws without replacement.
    neighbors_key
        The graph that Leiden was run on; by default the only one, or the one that gives the recorded modularity.
    use_rep
        What to cluster for labels of unknown origin; by default as in :func:`~mpssc.tl.cluster`.

    Returns
    -------
    None, or the copy if `copy=True`. For `groupby="leiden"`, these are written:

    `obs["leiden_stability"]`
        Each cell's mean Jaccard index between its cluster and its cluster in a rerun.
    `obsm["leiden_stability_runs"]`
        Each rerun's labels, which `pl.consensus_heatmap(adata, key="leiden_stability")` draws.
    `uns["leiden_stability"]`
        The `summary`, with the size and the score of each cluster, and the `method`, which says what was rerun.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.stability(adata, "bulk_labels", n_resamples=5)
    >>> mpssc.pl.stability(adata)

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    check_integer("n_resamples", n_resamples, 2, MAX_RUNS)
    cells = select_cells(adata)
    sampler = Sampler(len(cells), check_real("cell_fraction", cell_fraction, 0, 1, exclude_min=True))
    sampler.check_sample_size("cell", min_size=2)
    groups_by_column = {column: read_groups(adata, column) for column in to_tuple("groupby", groupby)}
    for column in groups_by_column:
        output_key = resolve_output_key(adata, get_stability_key(column), copy=copy)
        check_keys_available(adata, output_key, {"obs": [output_key], "obsm": [ResultKeys(output_key).get_key("runs")]})
    codes = {column: groups.codes for column, groups in groups_by_column.items()}

    with use_thread_pool(n_jobs):
        sources = {
            column: find_rerun_source(adata, column, codes[column], key, neighbors_key, use_rep) for column in codes
        }
        leiden_reruns = _prepare_leiden_reruns(adata, cells, sources, codes, sampler.fraction, seed)
        reruns: list[Rerun] = [*_prepare_tree_reruns(adata, cells, sources, codes), *leiden_reruns]
        scores = score_reruns(reruns, sampler, n_resamples, seed, n_jobs) if reruns else {}
        for column, source in sources.items():
            if isinstance(source, StoredRuns):
                run_sets = [source.read_runs(k) for k in source.record.stored_n_clusters]
                scores[column] = score_stored_runs(run_sets, source.rows, codes[column])

    resolutions = {column: values for rerun in leiden_reruns for column, values in rerun.resolutions_by_column.items()}
    adata = prepare_for_writing(adata, copy=copy)
    for column, groups in groups_by_column.items():
        params = StabilityParams(
            groupby=column, n_resamples=n_resamples, cell_fraction=cell_fraction, random_state=seed
        )
        slots, record = build_stability_result(
            adata, groups, scores[column], sources[column], resolutions.get(column), params
        )
        write_result(adata, get_stability_key(column), cells, slots, record, copy=False)
    return adata if copy else None


def _prepare_tree_reruns(
    adata: AnnData, cells: CellSelection, sources: Mapping[str, RerunSource], codes: Mapping[str, np.ndarray]
) -> list[TreeRerun]:
    """Return one rerun for each distinct `TreeSource`."""
    codes_by_source: dict[TreeSource, dict[str, np.ndarray]] = {}
    for column, source in sources.items():
        if isinstance(source, TreeSource):
            codes_by_source.setdefault(source, {})[column] = codes[column]
    reruns = []
    for (spec, settings, candidates), codes_by_column in codes_by_source.items():
        matrices = read_input(adata, cells, spec, settings.metric).compute_coordinates()
        data = preprocess_matrices(matrices, settings, spec.fixed_weights)
        reruns.append(TreeRerun(data, settings, candidates, codes_by_column))
    return reruns


def _prepare_leiden_reruns(
    adata: AnnData,
    cells: CellSelection,
    sources: Mapping[str, RerunSource],
    codes: Mapping[str, np.ndarray],
    cell_fraction: float,
    seed: int,
) -> list[LeidenRerun]:
    """Return one rerun for each distinct graph of the `LeidenSource`s."""
    sources_by_graph: dict[tuple[InputSpec, LeidenGraphSettings], dict[str, LeidenSource]] = {}
    for column, source in sources.items():
        if isinstance(source, LeidenSource):
            sources_by_graph.setdefault((source.spec, source.run.graph), {})[column] = source
    reruns = []
    for (spec, settings), graph_sources in sources_by_graph.items():
        (matrix,) = read_input(adata, cells, spec).compute_coordinates().values()
        graph = ResampledGraph.from_matrix(matrix, settings.metric, settings.n_neighbors, cell_fraction)
        choose = partial(choose_resolutions, graph, settings.n_iterations, seed=seed)
        resolutions = {}
        for column, source in graph_sources.items():
            resolutions[column] = choose(codes[column], source.run.resolution, is_edited=source.has_subclusters)
            if parent := source.parent:
                parent_resolutions = choose(parent.codes, parent.resolution, is_edited=False)
                resolutions[column] = inherit_resolutions(
                    resolutions[column], codes[column], parent_resolutions, parent.codes
                )
        reruns.append(
            LeidenRerun(graph, settings.n_iterations, {column: codes[column] for column in graph_sources}, resolutions)
        )
    return reruns
