"""Objects from `anndata.experimental.read_lazy`, whose tables and arrays are on disk."""

from typing import Any

from anndata import AnnData
from anndata.experimental.backed import Dataset2D


def load_annotations(adata: AnnData) -> None:
    """Load `obs`, `var`, `uns` and the tables in `obsm` and `varm` in place. The matrices stay on disk."""
    if not isinstance(adata.obs, Dataset2D) and not isinstance(adata.var, Dataset2D):
        return
    adata.obs = load_into_memory(adata.obs)
    adata.var = load_into_memory(adata.var)
    adata.uns = load_into_memory(adata.uns)
    for entries in (adata.obsm, adata.varm):
        entries.update({key: values.to_memory() for key, values in entries.items() if isinstance(values, Dataset2D)})


def load_into_memory(value: Any) -> Any:
    """Load a lazy table or array. A dict is copied, and its values are loaded recursively."""
    if isinstance(value, dict):
        return {name: load_into_memory(item) for name, item in value.items()}
    if isinstance(value, Dataset2D):
        return value.to_memory()
    return value.compute() if hasattr(value, "__dask_graph__") else value
