"""The keys of `extract` and of an input belong to a source, a format or a layer."""

import pickle

import pytest

from etl_assets import Extract, Input, Pipeline, PipelineError
from etl_assets_tests.formats.test_workbook import workbook

USUAL = {"name": "p", "extract": "inbox/*", "validate": {"columns": {"id": "integer"}}, "load": "out/{stem}.csv"}


@pytest.fixture(params=["extract", "inputs"])
def declare(request):
    return lambda keys: Pipeline(**USUAL | {request.param: keys if request.param == "extract" else {"more": keys}})


@pytest.mark.parametrize(
    ("source", "keys", "says"),
    [
        (
            "in/*",
            {"paging": "link"},
            '"paging" has no use here: it is for the source http or https, and this one is local',
        ),
        ("in/*", {"options": {"region": "x"}}, '"options" has no use'),
        ("https://host/a", {"options": {"timeout": 1}}, '"options" has no use'),
        ("s3://bucket/*", {"token": "x"}, '"token" has no use'),
        ("s3://bucket/*", {"options": {"password": "x"}}, 'options: unknown key "password"'),
        (
            "in/*.CSV",
            {"sheet": "a"},
            '"sheet" has no use here: it is for the format xlsx or xls or ods, and this one is csv',
        ),
        ("in/*.csv.gz", {"records": "a"}, '"records" has no use'),
        ("in/a.2031.xlsx", {"encoding": "cp1252"}, '"encoding" has no use'),
        ("in/*.jsonl", {"header": False}, '"header" has no use'),
        ("in/*", {"format": "parquet", "delimiter": ";"}, '"delimiter" has no use'),
        ("sftp://host/*.json", {"quote": "none"}, '"quote" has no use'),
        ("https://host/a.csv?as=b.json", {"records": "a"}, '"records" has no use'),
        ("in/*", {"delimeter": ";"}, 'Did you mean "delimiter"'),
        ("in/*", {"delimiter": ";\n"}, r"\.delimiter: a delimiter is"),
        ("in/*", {"format": "xslx"}, 'Did you mean "xlsx"'),
        ("local://in/*", {}, "unknown scheme"),
    ],
)
def test_a_key_that_cannot_apply_is_refused(declare, source, keys, says):
    with pytest.raises(PipelineError, match=says):
        declare({"source": source, **keys})


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ("in/*", {"delimiter": ";", "sheet": "a", "records": "a"}),
        ("in.csv/", {"sheet": "a"}),
        ("in/*.csv*", {"sheet": "a"}),
        ("in/*.xls", {"delimiter": ";", "sheet": "a"}),
        ("in/*.csv.zip", {"sheet": "a"}),
        ("in/*.gz", {"records": "a"}),
        ("in/*.txt", {"format": "json", "records": "a"}),
        ("in/*.csv", {"sheet": None}),
        ("https://host/export.txt", {"records": "a", "token": "x"}),
        ("https://example.zip", {"delimiter": ";"}),
    ],
)
def test_a_key_that_some_file_can_use_is_taken(declare, source, keys):
    assert declare({"source": source, **keys}).name == "p"


def test_each_file_of_a_mixed_inbox_gets_its_own_keys(project):
    project.declare(extract="delimiter: '^', sheet: two, records: rows, encoding: cp1252")
    project.deliver("id^v\n1^é\n".encode("cp1252"), "a.csv")
    project.deliver(workbook(one=[["id", "v"], [0, "x"]], two=[["id", "v"], [2, "b"]]), "b.xlsx")
    project.deliver('{"rows": [{"id": 3, "v": "c"}]}', "c.json")
    project.deliver('{"id": 4, "v": "d"}', "d.jsonl")
    project.run()
    assert project.rows() == [["1", "é"], ["2", "b"], ["3", "c"], ["4", "d"]]


def test_python_declares_the_keys_flat_and_shows_no_secret():
    extract = Extract(source="https://host/a", token="hunter2x", delimiter="tab")
    more = Input(source="s3://bucket/a.xlsx", sheet="one", options={"secret": "hunter2x"})
    pipeline = Pipeline(**USUAL | {"extract": extract, "inputs": {"more": more}})
    assert (pipeline.extract.delimiter, pipeline.inputs["more"].sheet) == ("\t", "one")
    assert "hunter2x" not in f"{pipeline!r} {extract} {more}"
    assert pickle.loads(pickle.dumps(extract)) == extract


def test_a_key_of_a_format_outside_extract_is_pointed_there():
    with pytest.raises(PipelineError, match='"sheet" belongs under extract'):
        Pipeline(**USUAL, sheet="one")


def test_a_misspelt_source_is_named(declare):
    with pytest.raises(PipelineError, match='Did you mean "source"'):
        declare({"sorce": "in/*", "sheet": "one"})
