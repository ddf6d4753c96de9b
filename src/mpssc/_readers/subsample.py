"""A temporary AnnData that tools can write to without changing the user's."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._numerics.chunked import ChunkedMatrix
from .modalities import MultimodalData, get_modalities


def subsample_adata(adata: AnnData, rows: np.ndarray) -> AnnData:
    """Return the cells at the sorted `rows`, without `obsp`. If these are all cells, the matrices are shared."""

    def select_rows(values: Any) -> Any:
        if values is None or len(rows) == adata.n_obs:
            return values
        if isinstance(values, pd.DataFrame):
            return values.iloc[rows]
        return ChunkedMatrix(values).load_rows(rows) if len(values.shape) == 2 and values.shape[1] else values[rows]

    sample = MultimodalData(
        select_rows(adata.X),
        adata.obs.iloc[rows].copy(),
        adata.var.copy(),
        dict(adata.uns),
        obsm={key: select_rows(values) for key, values in adata.obsm.items()},
        varm=dict(adata.varm),
        layers={key: select_rows(values) for key, values in adata.layers.items() if key},
        raw=None if adata.raw is None else {"X": select_rows(adata.raw.X), "var": adata.raw.var},
    )
    sample.modalities = {name: subsample_adata(modality, rows) for name, modality in get_modalities(adata).items()}
    return sample


def anonymize_cells(adata: AnnData) -> AnnData:
    """Return `obs`, `uns` and the arrays of `obsm`, with the cells numbered from 1 instead of named."""
    numbers = np.arange(1, adata.n_obs + 1).astype(str)
    obsm = {name: values for name, values in adata.obsm.items() if not hasattr(values, "columns")}
    return AnnData(obs=adata.obs.set_axis(numbers), obsm=obsm, uns=adata.uns)
