"""The conversion between records and `uns`."""

from dataclasses import dataclass, field

import anndata as ad
import pytest

from mpssc._storage.codec import INLINE, decode_record, encode_value


@dataclass(frozen=True)
class Options:
    metrics: tuple[str, ...]
    tol: float = 0.5


@dataclass(frozen=True)
class Record:
    sizes: list[int]
    levels: dict[str, int]
    nested: Options
    inline: Options | None = field(default=None, metadata=INLINE)
    converged: bool | None = None


@pytest.mark.parametrize(
    "record",
    [
        Record([], {}, Options(())),
        Record([3], {"fine": 7}, Options(("cosine",), 0.0), Options(("a", "b"), 2.0), converged=False),
    ],
)
def test_codec_round_trip_through_file(record, tmp_path):
    ad.AnnData(uns={"record": encode_value(record)}).write_h5ad(tmp_path / "record.h5ad")
    decoded = decode_record(Record, ad.read_h5ad(tmp_path / "record.h5ad").uns["record"])
    assert repr(decoded) == repr(record)


def test_codec_inlines_fields_and_omits_none():
    entry = encode_value(Record([1], {}, Options(("a",)), Options(("b",), 2.0)))
    assert entry == {"sizes": [1], "levels": {}, "nested": {"metrics": ["a"], "tol": 0.5}, "metrics": ["b"], "tol": 2.0}
