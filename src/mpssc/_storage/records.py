"""The parts that the records of several tools share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from .._labeling.names import DEFAULT_UNIT
from .._preprocessing.view_spec import InputSpec, ViewSpec
from .._readers.columns import get_unique_gene_names
from .._readers.matrices import GeneSelection


@dataclass(frozen=True, kw_only=True)
class InputParams:
    """An `InputSpec`, as it is stored. `views` is keyed by "0", "1", ...; the entries before it summarize it."""

    use_rep: str | list[str]
    n_pcs: int | None = None
    layer: str | None = None
    genes: np.ndarray | None = None
    views: dict[str, ViewSpec]
    batch_key: list[str] | None = None

    @classmethod
    def from_spec(cls, spec: InputSpec) -> InputParams:
        """Convert `spec`. The name of a single view is stored as a string, and `n_pcs` only if the views share it."""
        names = [view.name for view in spec.views]
        n_pcs_values = {view.n_pcs for view in spec.views}
        return cls(
            use_rep=names if len(names) > 1 else names[0],
            n_pcs=n_pcs_values.pop() if len(n_pcs_values) == 1 else None,
            layer=spec.layer,
            genes=next((np.array(view.genes, object) for view in spec.views if view.genes), None),
            views={str(index): view for index, view in enumerate(spec.views)},
            batch_key=list(spec.batch_keys) or None,
        )

    def to_spec(self) -> InputSpec:
        """Invert `from_spec`."""
        views = tuple(self.views[str(index)] for index in range(len(self.views)))
        return InputSpec(views, tuple(self.batch_key or ()))


def describe_mask(mask_var: Any) -> str | None:
    """Return the stored form of `mask_var`: its column name, or a placeholder for an array."""
    return mask_var if mask_var is None or isinstance(mask_var, str) else "an array"


def list_masked_genes(genes: GeneSelection) -> np.ndarray | None:
    """Return the names of the genes that `mask_var` selected. They are stored because a column of `var` may change."""
    return None if genes.indices is None else np.asarray(get_unique_gene_names(genes.var)[genes.indices], object)


@dataclass(frozen=True)
class Restriction:
    """The argument `restrict_to`."""

    column: str
    categories: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Params:
    """The base class of `uns[key]["params"]`. `write_result` sets `restrict_to`."""

    restrict_to: Restriction | None = None


@dataclass(frozen=True, kw_only=True)
class PartitionParams(Params):
    """The arguments of every tool that clusters."""

    unit: str = DEFAULT_UNIT


@dataclass(frozen=True, kw_only=True)
class Record:
    """The base class of `uns[key]`. `write_result` adds the keys `tool`, `format_version`, `slots` and `run`."""

    tool: ClassVar[str]
    has_run_id: ClassVar[bool] = False  # Whether the cells are marked, so that a concatenation can be detected.

    params: Params


@dataclass(frozen=True)
class LabelingRecord:
    """A `Labeling`. `column` is the column of `obsm["<key>_edits"]` that has its codes, and "" is no color."""

    column: int
    names: list[str]
    colours: list[str]


@dataclass(frozen=True)
class EditRecord:
    """An `Edit`, with the labels of each level."""

    action: str
    before: dict[str, LabelingRecord]
    after: dict[str, LabelingRecord]
    earlier_n_clusters: int
    made_up: list[str]  # `Edit.derived_names`.


@dataclass(frozen=True, kw_only=True)
class PartitionRecord(Record):
    """The record of a tool that has labels at several Ks, one of which is selected."""

    has_run_id = True

    n_clusters: int
    recommended_n_clusters: int
    stored_n_clusters: list[int]
    reason: str
    summary: pd.DataFrame | None
    views: pd.DataFrame | None = None  # The weight and the agreement of each view, if the views were weighted.
    edits: dict[str, EditRecord] | None = None  # Keyed by "0", "1", ..., oldest first.
