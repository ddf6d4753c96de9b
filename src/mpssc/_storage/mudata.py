"""Present a MuData to the tools as one AnnData, and store what they write in the MuData."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._readers.modalities import MultimodalData
from .ownership import list_result_slots

_GENE_MODALITY_NAMES = ("rna", "gex")


@contextmanager
def open_mudata(mdata: Any) -> Iterator[MultimodalData]:
    """Yield the flat form of `mdata`. Unless an exception is raised, copy the changes back.

    Its genes, with their `varm`, are those of the modality "rna", or else of the first one. The columns of `obs` and
    the entries of `obsm` of each modality are available as "<modality>:<name>".
    """
    modalities = {name: _align_modality(modality, mdata.obs_names) for name, modality in mdata.mod.items()}
    gene_modality = next((name for name in modalities if name.lower() in _GENE_MODALITY_NAMES), next(iter(modalities)))
    genes = modalities[gene_modality]
    modality_columns = {
        f"{name}:{column}": values if values.index.equals(mdata.obs_names) else values.reindex(mdata.obs_names)
        for name, modality in mdata.mod.items()
        for column, values in modality.obs.items()
        if f"{name}:{column}" not in mdata.obs
    }
    obsm = {f"{name}:{key}": values for name, modality in modalities.items() for key, values in modality.obsm.items()}
    # MuData keeps a boolean mask of each modality's cells in `obsm`.
    obsm |= {key: values for key, values in mdata.obsm.items() if key not in modalities}
    log_record = {"log1p": genes.uns["log1p"]} if "log1p" in genes.uns else {}
    flat = MultimodalData(
        genes.X,
        mdata.obs.assign(**modality_columns),
        genes.var.copy(),
        log_record | dict(mdata.uns),
        obsm=obsm,
        obsp=dict(mdata.obsp),
        varm=dict(mdata.mod[gene_modality].varm),
        layers={key: values for key, values in genes.layers.items() if key},
        raw=None if genes.raw is None else {"X": genes.raw.X, "var": genes.raw.var},
    )
    flat.modalities = modalities
    targets = {"obsm": mdata.obsm, "obsp": mdata.obsp, "uns": mdata.uns, "varm": mdata.mod[gene_modality].varm}
    initial_entries = {attribute: dict(getattr(flat, attribute)) for attribute in targets}
    initial_obs = flat.obs.copy()

    yield flat

    if not flat.obs.equals(initial_obs):
        mdata.obs = flat.obs.drop(columns=list(modality_columns))
    for attribute, target in targets.items():
        _copy_changes(initial_entries[attribute], getattr(flat, attribute), target)


def _copy_changes(initial: Mapping[str, Any], current: Mapping[str, Any], target: MutableMapping[str, Any]) -> None:
    for key in initial.keys() - current.keys():
        del target[key]
    for key, value in current.items():
        if value is not initial.get(key):
            target[key] = value


def _align_modality(modality: AnnData, cell_names: pd.Index) -> AnnData:
    """Return the input data of `modality` for `cell_names`, with zeros for the cells that it lacks."""
    indices = None if modality.obs_names.equals(cell_names) else modality.obs_names.get_indexer(cell_names)

    def align_rows(values: Any) -> Any:
        if values is None or indices is None:
            return values
        is_present = indices >= 0
        if sparse.issparse(values):
            return sparse.csr_array(values)[indices].multiply(is_present[:, None]).tocsr()
        rows = np.asarray(values)[indices]
        rows[~is_present] = 0
        return rows

    result_slots = list_result_slots(modality)
    return AnnData(
        align_rows(modality.X),
        pd.DataFrame(index=cell_names),
        modality.var,
        {key: entry for key, entry in modality.uns.items() if key not in result_slots.uns},
        obsm={key: align_rows(values) for key, values in modality.obsm.items() if key not in result_slots.obsm},
        varm=dict(modality.varm),
        layers={key: align_rows(values) for key, values in modality.layers.items() if key},
        raw=None if modality.raw is None else {"X": align_rows(modality.raw.X), "var": modality.raw.var},
    )
