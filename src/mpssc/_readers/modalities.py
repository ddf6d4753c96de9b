"""A MuData in the form that the readers take."""

from anndata import AnnData


class MultimodalData(AnnData):
    """The shared annotations of a MuData with the genes of one modality. Each of `modalities` has the same cells."""

    modalities: dict[str, AnnData]


def get_modalities(adata: AnnData) -> dict[str, AnnData]:
    """Return the modalities by name. A plain AnnData has none."""
    return adata.modalities if isinstance(adata, MultimodalData) else {}
