"""Read the positions, the sections and the values of `tl.domains`."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from .._numerics.arrays import to_dense
from .._numerics.chunked import ChunkedMatrix
from .._preprocessing.counts import log_normalize
from .._preprocessing.value_types import sample_rows_evenly
from .._preprocessing.view_spec import InputSpec
from .._spatial.neighborhoods import SCALES
from .._validation import check_string
from .columns import get_obs_column
from .expression import read_expression
from .matrices import check_finite_embedding, has_genes, select_embedding
from .representation import PCA_KEYS
from .selection import CellSelection


def read_positions(adata: AnnData, spatial_key: str) -> np.ndarray:
    """Return `obsm[spatial_key]` as finite float64, of shape (n_cells, 2) or (n_cells, 3)."""
    if check_string("spatial_key", spatial_key) not in adata.obsm:
        raise ValueError(
            f"`spatial_key`: obsm has no {spatial_key!r}; it has {list(adata.obsm)}. Store the coordinates there. For "
            "a SpatialData table, they come from spatialdata.get_centroids."
        )
    cells = CellSelection(adata.obs_names)
    matrix = select_embedding(adata, spatial_key, None, cells)
    if matrix.shape[1] not in (2, 3):
        raise ValueError(f"`spatial_key`: obsm[{spatial_key!r}] must have 2 or 3 columns; got {matrix.shape[1]}.")
    check_finite_embedding(matrix, spatial_key, cells)
    return to_dense(matrix.to_memory())


def find_library_key(adata: AnnData) -> str | None:
    """Return the column of sections that SpatialData or squidpy has recorded, if it has several values."""
    candidates = (adata.uns.get("spatialdata_attrs", {}).get("region_key"), "library_id")
    return next((str(key) for key in candidates if key in adata.obs and adata.obs[key].nunique() > 1), None)


def read_sections(adata: AnnData, library_key: str | None) -> np.ndarray:
    """Return the consecutive code of each cell's section."""
    if library_key is None:
        return np.zeros(adata.n_obs, np.intp)
    codes, names = pd.factorize(get_obs_column(adata, library_key, "library_key"))
    CellSelection(adata.obs_names).raise_for_invalid_cells(
        np.flatnonzero(codes < 0), f"no section in obs[{library_key!r}]", "Assign one, or remove them."
    )
    if len(names) > adata.n_obs / SCALES[1]:
        raise ValueError(
            f"`library_key`: obs[{library_key!r}] has {len(names):,} values, too many to be sections of "
            f"{adata.n_obs:,} cells. A section must have at least {SCALES[1]} cells on average."
        )
    return codes


def can_read_genes(adata: AnnData, default_spec: InputSpec) -> bool:
    """Test whether the genes can replace the default input. A PCA of single cells misses weak spatial axes."""
    return has_genes(adata) and all(
        view.obsm_key in (None, *PCA_KEYS) and not view.modality for view in default_spec.views
    )


def read_log_expression(adata: AnnData) -> ChunkedMatrix:
    """Return the genes on a logarithmic scale. Other values are normalized to their median total, as in scanpy."""
    expression = read_expression(adata, CellSelection(adata.obs_names)).values
    if expression.value_type in ("log", "scaled"):
        return expression.matrix
    totals = sample_rows_evenly(expression.matrix, 5000).sum(axis=1)
    return expression.matrix.transform_rows(partial(log_normalize, target_sum=float(np.median(totals[totals > 0]))))
