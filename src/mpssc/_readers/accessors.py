"""scanpy's accessors, such as `A.obs["leiden"]`, wherever a column, a layer or an entry of `obsm` is named."""

from typing import Any

from anndata.acc import A, AdRef, LayerAcc, MultiAcc, RefAcc

_OBS_PARAMETERS = {
    "annotations",
    "batch_key",
    "cell_weights",
    "condition_key",
    "covariates",
    "groupby",
    "groupbys",
    "key",
    "restrict_to",
    "sample_key",
}
_VAR_PARAMETERS = {"feature_weights", "gene_symbols", "mask_var"}


def resolve_accessors(parameter: str, value: Any) -> Any:
    """Replace the accessors in an argument by names. In `use_rep`, those of layers remain, since they have no name."""
    if isinstance(value, list | tuple) and any(isinstance(item, AdRef | RefAcc) for item in value):
        return [resolve_accessors(parameter, item) for item in value]
    if not isinstance(value, AdRef | RefAcc):
        return value
    if parameter in _OBS_PARAMETERS | _VAR_PARAMETERS:
        table = A.obs if parameter in _OBS_PARAMETERS else A.var
        if isinstance(value, AdRef) and value.acc == table:
            return value.idx
        raise ValueError(f"`{parameter}` must refer to a column, as {table['name']} does; got {value}.")
    if parameter == "layer" and isinstance(value, LayerAcc):
        return value.k
    if parameter == "use_rep":
        if isinstance(value, MultiAcc) and value.dim == "obs":
            return value.k
        if isinstance(value, LayerAcc):
            return value
        raise ValueError(f"`use_rep` must refer to A.X, a layer or an entry of obsm; got {value}.")
    raise TypeError(f"`{parameter}` does not accept the accessor {value}.")
