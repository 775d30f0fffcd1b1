import polars as pl
import pytest

from etl_assets.core.dtypes import JSON
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats import json_elements, json_objects
from etl_assets.formats.contract import FileInfo
from etl_assets_tests.formats.conftest import layout_of


def test_numbers_keep_their_spelling(read):
    result = read('[{"id": 12345678901234567890.10, "v": 1.50}, {"id": 1E+2, "v": true}]', name="a.json")
    assert result.rows == [(1, "12345678901234567890.10", "1.50"), (2, "1E+2", "true")]


def test_a_typed_number_takes_the_decimal_mark(read):
    result = read('{"m": 1.234, "v": 1.5}\n{"m": "1.234"}', {"m": "float", "v": "text"}, "a.jsonl", mark=",")
    assert result.rows == [(1, "1,234", "1.5"), (2, "1.234", "")]


def test_bad_lines_are_rejects(read):
    result = read('{"id":1}\n{"id":.5}\n\n[1]\n{"id":2}{"id":3}\n{"id":"\\ud800"}\n{"id":4', name="a.jsonl")
    assert result.rows == [(1, "1", "")]
    assert [line for line, _ in result.rejects] == [2, 4, 5, 6, 7]
    assert result.info.absent == ["v"]


def test_keys_match_as_headers_do_and_may_come_late(read):
    result = read('{"ID":1}\n{"id ":2,"V":"b"}\n{"Id":3,"late":[1, 2]}\n', name="a.ndjson", keep=True, chunk_bytes=9)
    assert result.rows == [(1, "1", "", ""), (2, "2", "b", ""), (3, "3", "", b"[1,2]")]
    assert (result.info.others, result.info.absent) == (["late"], [])


def test_two_values_for_a_column_reject_the_record(read):
    result = read('[{"id":1,"id":2}, {"id":1,"ID":3}, {"id":4,"id":4,"x":1,"x":2}]', name="a.json")
    assert (result.rows, result.rejects) == ([(3, "4", "")], [(1, "json"), (2, "json")])


def test_a_dotted_header_is_a_path_or_a_key(read):
    content = '[{"a":{"B":{"c":1}}}, {"a.b.c":2}, {"a":{"b.c":3}}, {"a":7}, {"a.b.c":4,"a":{"b.c":5}}, {"a":null}]'
    result = read(content, {"x": {"header": "a.b.c"}}, "a.json")
    assert result.rows == [(1, "1"), (2, "2"), (3, "3"), (4, ""), (5, "4"), (6, "")]
    assert result.info.others == []


def test_nan_is_blank_and_infinity_is_text(read):
    result = read('[{"id":NaN,"v":"NaN"}, {"id":-Infinity,"v":[NaN]}]', name="a.json")
    assert result.rows == [(1, "", "NaN"), (2, "-Infinity", "[null]")]


@pytest.mark.parametrize(
    ("content", "ids"),
    [('{"id":1}\n{"id":2}\n', ["1", "2"]), ('{\n"id":1,"v":"a","items":[{"id":7}]\n}', ["1"]), (" [ ] ", [])],
)
def test_other_shapes_named_json(read, content, ids):
    assert read(content, name="a.json").frame["id"].to_list() == ids


@pytest.mark.parametrize(
    ("content", "reading", "says"),
    [
        ('{"id":9,"tags":["a"],"d":{"rows":[{"id":1,"v":2}]}}', {}, 'Set "records: d.rows" under'),
        ('{"rows":[{"id":1}]}', {"records": "data"}, 'no list at "data". Set "records" to "rows"'),
        ('{"a":[{"id":1}],"a":[]}', {"records": "a"}, "two lists"),
        ('[{"id":1},\n{"id":2', {}, "line 2: the JSON is cut off"),
        ('[{"id":1},\n{"id":2}', {}, "line 2: the JSON is cut off"),
        ('[{"id":1}\n{"id":2}]', {}, "line 2: not valid JSON"),
        ('[{"id":1},{"id":2,}]', {}, "record 2 of the list is not valid"),
        ('[{"id":1}]\n[{"id":2}]', {}, "line 2: more follows"),
        ("id,v\n1,a\n", {}, "not JSON"),
        ("id,v\n1,a\n", {"format": "jsonl"}, "not JSON"),
        ('[{"id":1}]', {"format": "jsonl"}, "format: json"),
        ('{\n  "id": 1\n}\n', {"format": "jsonl"}, "format: json"),
        (" \n", {}, "empty"),
        ("[" * 5_000 + "]" * 5_000, {}, 'raise "nesting"'),
        ('{"v":' + "[" * 5_000 + "]" * 5_000 + "}", {"format": "jsonl"}, 'raise "nesting"'),
        ('[{"v":[[[1]]]}]', {"limits": {"nesting": 3}}, 'raise "nesting"'),
        ('[{"a":1},{"b":1},{"c":1}]', {"limits": {"columns": 2}}, 'raise "columns"'),
        ('[{"v":"' + "a" * 900 + '"}]', {"limits": {"record_size": 500}}, 'raise "record_size"'),
    ],
    ids=lambda value: str(value)[:25],
)
def test_refusals_name_their_cause(read, content, reading, says):
    with pytest.raises(Held, match=says):
        read(content, name="a.json", **reading)


def test_deep_values_are_kept_whole(read):
    deep = "[" * 60 + '"]"' + "]" * 60
    result = read(f'[{{"id":1}}, {{"v": {deep}, "id": 2}}, {{"id":3}}]', {"id": "text", "v": "json"}, "a.json")
    assert result.rows == [(1, "1", ""), (2, "2", deep), (3, "3", "")]


def test_elements_and_objects_of_a_column():
    lists = json_elements(pl.Series([b'[{"id": 1.50}, "a,b", [2], null]', b"[]", b"{}", None], dtype=JSON))
    assert lists.to_list() == [[b'{"id": 1.50}', b'"a,b"', b"[2]", b"null"], [], None, None]
    objects = json_objects(pl.Series([b'{"ID": 1.50}', b"7", None, b"{"]), layout_of("id"), FileInfo(), Limits())
    assert objects.rows() == [("1.50", True), (None, False), (None, False), (None, False)]


def test_no_values_give_no_rows():
    nothing = pl.Series(dtype=JSON)
    assert json_elements(nothing).dtype == pl.List(JSON)
    assert json_objects(nothing, layout_of("id"), FileInfo(), Limits()).schema == {
        "id": pl.String,
        "_object": pl.Boolean,
    }


@pytest.mark.parametrize(
    ("name", "content"), [("a.jsonl", '{"id": 1}\n~'), ("a.json", '[{"id": 1}, ~]'), ("a.json", "~")]
)
def test_any_record_with_too_many_keys_is_refused(read, name, content):
    with pytest.raises(Held, match='raise "columns"'):
        read(content.replace("~", "{" + '"v": 1, ' * 20 + '"id": 2}'), name=name, limits={"columns": 20})


@pytest.mark.parametrize("start", ["", "["])
def test_too_many_keys_are_refused_before_the_record_ends(read, start):
    with pytest.raises(Held, match='raise "columns"'):
        read(start + "{" + '"v": 1, ' * 30, name="a.json", limits={"columns": 20})
