"""Values that arrive with a type: from Parquet as other programs write it, from frames, and from Python."""

import datetime as dt
import io
import uuid
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from etl_assets.core.errors import Held
from etl_assets.formats import arrow_schema
from etl_assets.ops import transform, validate
from etl_assets_tests.formats.test_draft import loaded

SWAPPED = {"type": "date", "format": "%Y-%d-%m"}
DAY = dt.date(2026, 3, 4)
MORNING = dt.datetime.fromisoformat("2026-03-04T09:30")
KEEP_IN_OSLO = "other_columns: keep, timezone: Europe/Oslo"


def parquet(columns, **options):
    pq.write_table(pa.table(columns), out := io.BytesIO(), **options)
    return out.getvalue()


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pa.array([[(1, "a")]], pa.map_(pa.int32(), pa.string())), '{"1":"a"}'),
        (pa.array([[[("k", "a")], None]], pa.list_(pa.map_(pa.string(), pa.string()))), '[{"k":"a"},null]'),
        (pa.array([0], pa.timestamp("us", "+05:30")), "1970-01-01T05:30:00+05:30"),
        (pa.array([0], pa.timestamp("ns", "-03:30")), "1969-12-31T20:30:00-03:30"),
        (pa.array([0], pa.timestamp("ms", "Nowhere/Known")), "1970-01-01T00:00:00+00:00"),
        (pa.array([Decimal("1e-10")], pa.decimal256(50, 10)), "0.0000000001"),
        (pa.array([Decimal(1)], pa.decimal256(20, 2)), "1.00"),
        (pa.array([{"a": [Decimal(1)]}], pa.struct({"a": pa.list_(pa.decimal256(50, 0))})), '{"a":["1"]}'),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "00000000-0000-0000-0000-000000000001"),
        (pa.array(['{"a":1}'], pa.json_()), '{"a":1}'),
        (pa.array([[1]], pa.list_view(pa.int8())), "[1]"),
        (pa.array([["a"]], pa.list_(pa.string(), 1)), '["a"]'),
        (pa.array([{"n": 1, "b": b"\xff"}], pa.struct({"n": pa.int8(), "b": pa.binary(1)})), '{"n":1,"b":"ff"}'),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array([1.5], pa.float16()), "1.5"),
        (pa.array([1050], pa.duration("ms")), "PT1.05S"),
        (pa.array([DAY], pa.date64()), "2026-03-04"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_arrow_types_are_read_kept_and_ignored(read, project, values, text):
    values = pa.concat_arrays(
        [values, values if pa.types.is_fixed_size_list(values.type) else pa.nulls(1, values.type)]
    )
    content = parquet({"id": [1, 2], "v": values})
    result = read(content, name="a.parquet", chunk_bytes=1)
    assert (result.rows[0], len(result.records)) == ((1, "1", text), 2)
    assert project.declare("id: integer", validate="other_columns: keep").load(content, "a.parquet").counts.loaded == 2
    assert read(parquet({"id": pa.array([], pa.int8()), "v": values[:0]}), name="a.parquet").rows == []


def test_a_wide_decimal_takes_the_decimal_mark(read):
    values = pa.array([{"b": Decimal("1.5")}], pa.struct({"b": pa.decimal256(50, 3)}))
    columns = {"v": {"type": "decimal", "header": "a.b"}}
    assert read(parquet({"a": values}), columns, "a.parquet", mark=",").rows == [(1, "1,500")]


@pytest.mark.parametrize(
    ("zone", "store_schema", "offset"), [(None, False, "+00:00"), ("UTC", True, "+00:00"), (None, True, "")]
)
def test_int96_is_utc_unless_its_schema_says_otherwise(read, zone, store_schema, offset):
    texts = ["9999-12-31T00:00:00", "0001-01-01T00:00:00"]
    times = pa.array(map(dt.datetime.fromisoformat, texts), pa.timestamp("us", zone))
    columns = {"tags": [[1], []], "a": pa.StructArray.from_arrays([times], ["t"])}
    content = parquet(columns, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert read(content, {"t": {"header": "a.t"}}, "a.parquet").frame["t"].to_list() == [t + offset for t in texts]


def test_a_plain_file_is_read_without_pyarrow(read, monkeypatch):
    content = parquet({"v": ["a"], "n": [Decimal("1.5")], "d": [DAY], "t": [MORNING]})
    monkeypatch.setattr(pq, "ParquetFile", None)
    assert read(content, "v n d t", "a.parquet").rows == [(1, "a", "1.5", "2026-03-04", "2026-03-04T09:30:00")]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pa.array([0], pa.timestamp("us", "+05:30")), "1970-01-01T05:30:00+05:30"),
        (pa.array([0], pa.timestamp("us", "Nowhere/Known")), "1970-01-01T00:00:00+00:00"),
        (pa.array([[1, None]], pa.list_view(pa.int64())), "[1,null]"),
        (pa.array([[b"a"]], pa.large_list_view(pa.binary_view())), '["a"]'),
        (pa.array([{"k": ["a"]}], pa.struct([("k", pa.list_view(pa.string()))])), '{"k":["a"]}'),
        (pa.array([b"a"], pa.binary_view()), "a"),
    ],
    ids=["offset", "unknown_zone", "list_view", "large_list_view", "nested_list_view", "binary_view"],
)
def test_a_type_that_polars_does_not_know_is_read_in_silence(read, capfd, values, text):
    assert read(parquet({"id": [1], "v": values}), "v", "a.parquet").rows == [(1, text)]
    assert capfd.readouterr().err == ""


def test_an_arrow_schema_is_simple_only_if_it_is_whole():
    types = [pa.int8(), pa.float64(), pa.string(), pa.large_string(), pa.string_view(), pa.bool_(), pa.date32()]
    types += [pa.decimal128(9, 2), pa.timestamp("us"), pa.timestamp("ns", "UTC")]
    schema = pa.schema((str(one), one) for one in types).serialize().to_pybytes()
    assert arrow_schema.is_simple(schema)
    assert not any(arrow_schema.is_simple(schema[:end]) for end in range(len(schema) // 2))


def test_int96_in_a_flat_file_does_not_wrap(read):
    content = parquet({"v": [MORNING.replace(year=9999)]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(content, "v", "a.parquet").rows == [(1, "9999-03-04T09:30:00+00:00")]


@pytest.mark.parametrize(
    "options", [{}, {"use_dictionary": False}, {"use_dictionary": False, "data_page_version": "2.0"}]
)
def test_a_page_that_fails_its_checksum_holds_the_batch(read, options):
    content = parquet({"v": ["1000"]}, write_page_checksum=True, compression=None, write_statistics=False, **options)
    assert read(content, "v", "a.parquet").rows == [(1, "1000")]
    with pytest.raises(Held, match="checksum"):
        read(content.replace(b"1000", b"9000"), "v", "a.parquet")


def test_text_that_is_not_utf8_holds_the_batch(read):
    content = parquet({"v": ["1000"]}, compression=None, write_statistics=False)
    with pytest.raises(Held, match="damaged"):
        read(content.replace(b"1000", b"\xff000"), "v", "a.parquet")


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
def test_declared_bytes_are_text_and_never_control_characters(read, chunk_bytes):
    content = parquet({"id": [1, 2, 3, 4], "v": [b"Ann", b"M\xfcller", b"Bo", b"\x01"]})
    result = read(content, "v", "a.parquet", chunk_bytes=chunk_bytes)
    assert (result.rows, result.faults["value"].to_list()) == ([(1, "Ann"), (3, "Bo")], ["4dfc6c6c6572", "01"])
    assert read(content, "id", "a.parquet", chunk_bytes=chunk_bytes).rejects == []


@pytest.mark.parametrize("columns", ["id", "id v"])
def test_bytes_of_a_fixed_length_are_hexadecimal(read, columns):
    versions = [(2040 + n).to_bytes(8) for n in range(100)]
    content = parquet({"id": range(100), "v": pa.array(versions, pa.binary(8))})
    assert read(content, columns, "a.parquet", keep=True).frame["v"].to_list() == [each.hex() for each in versions]


def test_kept_bytes_are_hexadecimal_unless_the_writer_marks_no_text(read):
    assert read(parquet({"id": [1], "v": [b"\x01"]}), "id", "a.parquet", keep=True).rows == [(1, "1", "01")]
    content = parquet({"id": [1], "v": [b"Ann"]}, store_schema=False)
    assert read(content, "id", "a.parquet", keep=True).rows == [(1, "1", "Ann")]


@pytest.mark.parametrize(
    ("values", "columns", "reading", "text"),
    [
        (["José".encode("cp1252")], "id v", "cp1252", "José"),
        (pa.array(["José".encode("cp1252")], pa.binary(4)), "id v", "cp1252", "José"),
        (["Ann".encode("utf-16-le")], "id v", "utf-16-le", "Ann"),
        ([b"\x01"], "id v", "hex", "01"),
        ([[b"\xff"]], "id v", "hex", '["ff"]'),
        ([b"ab"], "id", "hex", "6162"),
        ([b"ab"], "id", "utf8", "ab"),
    ],
)
def test_bytes_that_belie_their_type_wait_for_a_key(read, values, columns, reading, text):
    content = parquet({"id": [1], "v": values})
    with pytest.raises(Held, match='Under "binary"'):
        read(content, columns, "a.parquet", keep=True)
    assert read(content, columns, "a.parquet", keep=True, binary={"v": reading}).rows == [(1, "1", text)]


def test_nested_bytes_that_are_no_text_hold_the_batch(read):
    assert read(parquet({"v": [[b"a"]]}), "v", "a.parquet").rows == [(1, '["a"]')]
    with pytest.raises(Held, match="not utf-8 text"):
        read(parquet({"v": [[b"a", b"b", b"\x01"]]}), "v", "a.parquet")


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
def test_a_dotted_header_reaches_into_a_map(read, chunk_bytes):
    flat = pa.array([[("a.b", 1)], [("x", 2)], None], pa.map_(pa.string(), pa.int8()))
    deep = pa.array([[("k", {"x": 3})], [], None], pa.map_(pa.string(), pa.struct({"x": pa.int8()})))
    columns = {"v": {"header": "m.a.b"}, "w": {"header": "n.k.x"}}
    result = read(parquet({"m": flat, "n": deep}), columns, "a.parquet", chunk_bytes=chunk_bytes)
    assert result.rows == [(1, "1", "3"), (2, "", ""), (3, "", "")]


def test_an_infinite_date_is_a_reject(read):
    content = parquet({"id": [1, 2], "v": pa.array([0, 2**31 - 1], pa.int32()).cast(pa.date32())})
    assert read(content, name="a.parquet").rejects == [(2, "type")]
    assert read(content, "id", "a.parquet").records[1] == '{"id":2,"v":null}'


def test_two_columns_of_one_name_are_named(read):
    pq.write_table(pa.table([[1], [2]], ["v", "v"]), out := io.BytesIO())
    with pytest.raises(Held, match='two columns are named "v"'):
        read(out.getvalue(), "v", "a.parquet")


def test_a_kept_time_without_a_zone_is_in_the_pipelines(project):
    skipped = dt.datetime.fromisoformat("2026-03-29T02:30")
    project.declare("id: integer", validate=KEEP_IN_OSLO)
    result = project.load(parquet({"id": [1, 2], "t": [MORNING, skipped]}), "a.parquet")
    assert (project.rows(), result.counts.rejected) == ([["1", "2026-03-04T08:30:00+00:00"]], 1)


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59", "2026-11-01T01:30:00"])
def test_a_kept_time_that_is_no_instant_is_a_reject_with_its_value(project, time):
    project.declare("id: integer", validate="other_columns: keep, timezone: America/New_York")
    result = project.load(parquet({"id": [1], "t": [dt.datetime.fromisoformat(time)]}), "a.parquet")
    assert pl.read_csv(result.report.with_name("rejects.csv"))["value"].to_list() == [time]


def test_a_reject_does_not_show_sensitive_bytes(project):
    project.declare("v: {type: text, sensitive: true}")
    result = project.load(parquet({"v": [b"a", b"b", b"secret\xff"]}), "a.parquet")
    assert result.counts.rejected == 1
    assert not any(b"secret".hex() in file.read_text() for file in result.report.parent.glob("re*.*"))


def test_a_draft_says_how_bytes_are_read(project):
    content = parquet({"hash": [b"\xff\x00"], "name": ["José".encode("cp1252")], "code": [b"ab"]})
    assert loaded(project, content, "a.parquet").rows() == [("ff00", "José", "ab")]


def test_a_parquet_date_does_not_go_through_format(project):
    project.declare("d: {type: date, format: '%Y-%d-%m'}").load(parquet({"d": [DAY]}), "a.parquet")
    assert project.rows() == [["2026-03-04"]]


@pytest.mark.parametrize("kind", [list, pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize(
    ("value", "column", "expected"),
    [
        (DAY, SWAPPED, DAY),
        ("2026-04-03", SWAPPED, DAY),
        (MORNING, {"type": "date", "format": "%d/%m/%Y %H:%M"}, DAY),
        (MORNING, {"type": "timestamp", "format": "%Y-%d-%mT%H:%M:%S"}, MORNING.replace(hour=8, tzinfo=dt.UTC)),
        (
            dt.datetime.fromisoformat("2026-03-04T15:00+05:30"),
            {"type": "timestamp"},
            MORNING.replace(tzinfo=dt.UTC),
        ),
    ],
)
def test_a_typed_moment_in_memory_keeps_its_meaning(kind, value, column, expected):
    valid, _ = validate(kind([{"x": value}]), {"columns": {"x": column}, "timezone": "Europe/Oslo"})
    assert (valid[0]["x"] if kind is list else valid["x"][0]) == expected


def test_bytes_in_a_frame_are_text_if_declared_and_else_hexadecimal():
    frame = pl.DataFrame({"x": [b"a", b"\x01"], "y": [b"a", b"\xff"]})
    valid, _ = validate(frame, {"columns": {"x": "text"}, "other_columns": "keep"})
    assert valid.select("x", "y").rows() == [("a", "61")]


def test_a_date_from_a_function_does_not_go_through_format():
    step = {"python": {"column": "x", "function": lambda _: DAY, "type": SWAPPED}}
    assert transform([{"x": 1}], [step]).valid == [{"x": DAY}]
