"""Read and write columns of labels together with the colors that scanpy keeps in `uns`."""

import pandas as pd
from anndata import AnnData

from .._labeling.labeling import Labeling
from .._labeling.names import make_unique_name
from .._labeling.palette import fill_missing_colors
from .keys import get_colors_key


def read_colors(adata: AnnData, column: str) -> dict[str, str]:
    """Return the color of each category of `obs[column]`, or an empty dict if some have none."""
    categories = pd.Categorical(adata.obs[column]).categories
    colors = adata.uns.get(get_colors_key(column), [])
    return dict(zip(map(str, categories), colors, strict=False)) if len(colors) >= len(categories) else {}


def write_colors(adata: AnnData, column: str, colors: list[str]) -> None:
    """Store the colors of `obs[column]`, unless `adata` is a view."""
    if not adata.is_view:
        adata.uns[get_colors_key(column)] = colors


def read_labeling(adata: AnnData, column: str) -> Labeling:
    """Read `obs[column]`, of any dtype."""
    return Labeling(pd.Categorical(adata.obs[column]).rename_categories(str), read_colors(adata, column))


def write_labeling(adata: AnnData, column: str, labeling: Labeling) -> None:
    """Write `obs[column]`, and its colors if any are known."""
    adata.obs[column] = labeling.values.copy()
    adata.uns.pop(get_colors_key(column), None)
    if labeling.colors:
        adata.uns[get_colors_key(column)] = fill_missing_colors(labeling.colors, labeling.values.categories)


def write_backup(adata: AnnData, column: str, labeling: Labeling) -> None:
    """Copy labels that are about to be replaced to `<column>_named`, unless an equal backup exists."""
    backups = (name for name in adata.obs if "_named" in str(name))
    if not any(labeling.has_same_labels(read_labeling(adata, name)) for name in backups):
        write_labeling(adata, make_unique_name(f"{column}_named", adata.obs.columns), labeling)
