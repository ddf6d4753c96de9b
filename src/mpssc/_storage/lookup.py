"""Find and open stored results."""

from typing import Any

from anndata import AnnData

from .._validation import check_string
from .abundance import StoredAbundance
from .annotation import StoredAnnotation
from .assessment import StoredAssessment
from .cluster import StoredClustering
from .codec import decode_record
from .consensus_storage import StoredConsensus, StoredRuns
from .domains import StoredDomains
from .label_results import StaleError, StoredLabelResult
from .migration import adapt_result, migrate_record
from .nmf import StoredNmf
from .ownership import is_concatenated, is_result_record
from .prediction import StoredPrediction
from .programs import StoredPrograms
from .result import StoredPartitions, StoredResult
from .stability import StoredStability

RUN_RESULTS: tuple[type[StoredRuns], ...] = (StoredConsensus, StoredNmf, StoredDomains)
PARTITION_RESULTS: tuple[type[StoredPartitions], ...] = (StoredClustering, *RUN_RESULTS)
LABEL_RESULTS: tuple[type[StoredLabelResult], ...] = (
    StoredStability,
    StoredAssessment,
    StoredAbundance,
    StoredAnnotation,
)
_ALL_RESULTS: tuple[type[StoredResult], ...] = (*PARTITION_RESULTS, StoredPrograms, StoredPrediction, *LABEL_RESULTS)
_RESULT_TYPES_BY_TOOL = {result_type.record_type.tool: result_type for result_type in _ALL_RESULTS}


def load_result(adata: AnnData, key: str) -> Any:
    """Return the result of any tool under `key`, or None. Unlike `open_result`, this does not check its cells."""
    if not is_result_record(adata.uns.get(key)):
        return None
    entry = migrate_record(adata, key)
    result_type = _RESULT_TYPES_BY_TOOL[entry["tool"]]
    return adapt_result(result_type(adata, key, decode_record(result_type.record_type, entry)))


def list_result_keys(adata: AnnData, *result_types: type[StoredResult]) -> list[str]:
    """Return the keys of `uns` that have a record of one of `result_types`."""
    tools = {result_type.record_type.tool for result_type in result_types}
    return [key for key, entry in adata.uns.items() if is_result_record(entry) and entry["tool"] in tools]


def load_results[ResultT: StoredResult](adata: AnnData, *result_types: type[ResultT]) -> list[ResultT]:
    """Return all results of `result_types`, except those that a concatenation has invalidated."""
    return [
        load_result(adata, key) for key in list_result_keys(adata, *result_types) if not is_concatenated(adata, key)
    ]


def open_result[ResultT: StoredResult](adata: AnnData, key: str, *result_types: type[ResultT]) -> ResultT:
    """Return the result under `key`, or raise a ValueError that says what to run."""
    functions = [f"mpssc.tl.{result_type.record_type.tool}" for result_type in result_types]
    if is_concatenated(adata, check_string("key", key)):
        raise ValueError(
            f"The cells of {key!r} were not all analyzed together, as after ad.concat. Rerun {functions[0]}."
        )
    available_keys = list_result_keys(adata, *result_types)
    if key not in available_keys:
        remedy = (
            f"The keys that hold one are {available_keys}." if available_keys else "There is none yet: run it first."
        )
        raise ValueError(f"`key`: uns[{key!r}] holds no result of {' or '.join(functions)}. {remedy}")
    result = load_result(adata, key)
    if len(result.rows) == 0:
        raise ValueError(f"None of the cells of {key!r} are left. Rerun mpssc.tl.{result.tool}.")
    return result


def list_label_result_keys(
    adata: AnnData, result_type: type[StoredLabelResult], groupby: str | None, key: str | None = None
) -> list[str]:
    """Return the keys of the results about `groupby` whose key, labels or source result is `key`. None matches all."""
    params_by_key = {name: adata.uns[name]["params"] for name in list_result_keys(adata, result_type)}
    return [
        name
        for name, params in params_by_key.items()
        if groupby in (None, params["groupby"]) and key in (None, name, params["groupby"], params.get("key"))
    ]


def open_label_result[ResultT: StoredLabelResult](
    adata: AnnData, result_type: type[ResultT], groupby: str | None, key: str | None = None
) -> ResultT:
    """Return the one result that `list_label_result_keys` finds. Raise StaleError if it is stale."""
    matches = list_label_result_keys(adata, result_type, groupby, key)
    if len(matches) != 1:
        columns = [adata.uns[name]["params"]["groupby"] for name in list_result_keys(adata, result_type)]
        raise ValueError(
            f"{groupby=} and {key=} must match one result of mpssc.tl.{result_type.record_type.tool}; they match "
            f"{len(matches)}. It has scored {columns}. Run it first, or pass one of those as `groupby`."
        )
    return open_result(adata, matches[0], result_type).get_current()


def find_current_result[ResultT: StoredLabelResult](
    adata: AnnData, result_type: type[ResultT], groupby: str
) -> ResultT | None:
    """Return the result about `groupby`, or None if there is none or it is stale."""
    if not list_label_result_keys(adata, result_type, groupby):
        return None
    try:
        return open_label_result(adata, result_type, groupby)
    except StaleError:
        return None


def get_default_summary_key(adata: AnnData) -> str:
    """Return the key of the only result, or else "consensus"."""
    keys = list_result_keys(adata, *_ALL_RESULTS)
    return keys[0] if len(keys) == 1 else "consensus"


def get_default_label_key(adata: AnnData) -> str:
    """Return "mpssc" or, without that column, the key of a result of `tl.consensus`, `tl.nmf` or `tl.cluster`."""
    keys = [key for result_type in (*RUN_RESULTS, StoredClustering) for key in list_result_keys(adata, result_type)]
    return next((key for key in ("mpssc", "consensus", "nmf", *keys) if key in adata.obs), "mpssc")


def get_default_factor_key(adata: AnnData) -> str:
    """Return "nmf", or "programs" if only that key exists."""
    return "programs" if "programs" in adata.uns and "nmf" not in adata.uns else "nmf"
