"""The result of `tl.predict`."""

from dataclasses import dataclass

from .fingerprints import LabelFingerprint
from .records import Params, Record
from .result import StoredResult


@dataclass(frozen=True, kw_only=True)
class PredictionParams(Params):
    """The arguments."""

    key: str
    use_rep: str | None
    layer: str | None
    batch_key: str | None
    gene_symbols: str | None
    random_state: int


@dataclass(frozen=True, kw_only=True)
class PredictionRecord(Record):
    """`uns[key]` of `tl.predict`. The transfer of programs has only `params`."""

    tool = "predict"

    params: PredictionParams
    is_shifted: list[bool] | None = None
    fingerprint: LabelFingerprint | None = None


class StoredPrediction(StoredResult[PredictionRecord]):
    """A result of `tl.predict`."""

    record_type = PredictionRecord

    @property
    def layer(self) -> str | None:
        """The query's layer."""
        return self.record.params.layer

    @property
    def label_fingerprint(self) -> LabelFingerprint | None:
        """The fingerprint of the labels as they were written."""
        return self.record.fingerprint
