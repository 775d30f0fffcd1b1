import datetime as dt
import io
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.core.errors import Held


def parquet(frame):
    frame.write_parquet(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pl.Series([0.1], dtype=pl.Float32), "0.1"),
        (pl.Series([17850.0]), "17850"),
        (pl.Series([float("nan")]), None),
        (pl.Series([Decimal("12345678901234567.80")]), "12345678901234567.80"),
        (pl.Series([2**63 + 1], dtype=pl.UInt64), "9223372036854775809"),
        (
            pl.Series([dt.datetime(2026, 7, 1, tzinfo=dt.UTC)]).dt.convert_time_zone("Europe/Oslo"),
            "2026-07-01T02:00:00+02:00",
        ),
        (pl.Series([dt.date(2026, 7, 1)]).cast(pl.Datetime), "2026-07-01T00:00:00"),
        (pl.Series([b"abc"]), "abc"),
        (pl.Series(["a"], dtype=pl.Categorical), "a"),
        (pl.Series([[1, 2]]), "[1,2]"),
        (pl.Series([[b"a"]]), '["a"]'),
        (pl.Series([None]), None),
    ],
)
def test_typed_values_become_exact_text(read, values, text):
    assert read(parquet(values.to_frame("V")), "v", "a.parquet").frame["v"].to_list() == [text]


def test_lines_paths_and_kept_types(read):
    frame = pl.DataFrame({"ID": [1, 2, 3], "address": [{"city": city} for city in "abc"], "m": [1.5, 2.5, None]})
    columns = {"id": "integer", "city": {"header": "address.city"}}
    result = read(parquet(frame), columns, "a.parquet", keep=True, chunk_bytes=1)
    assert result.frame.select("_line", "id", "city", "m").rows() == [
        (1, "1", "a", 1.5),
        (2, "2", "b", 2.5),
        (3, "3", "c", None),
    ]
    assert result.records[1] == '{"ID":2,"address":{"city":"b"},"m":2.5}'


def test_refusals(read):
    content = parquet(pl.DataFrame({"id": [1], "vv": ["a"]}))
    with pytest.raises(Held, match=r'lack "v" \(the nearest is "vv"'):
        read(content, name="a.parquet")
    with pytest.raises(Held, match="cut off"):
        read(content[:-20], name="a.parquet")
    with pytest.raises(Held, match="format: parquet"):
        read(content)
