"""Several sheets or members as one batch. The parts here have the same line numbers, so a mix-up shows."""

import gzip
import json

import dagster as dg
import polars as pl
import pytest

import etl_assets
from etl_assets import ops
from etl_assets.core.errors import PipelineError
from etl_assets.engine.stages import rejects as rejects_module
from etl_assets_tests.formats.test_archives import zipped
from etl_assets_tests.formats.test_workbook import workbook
from etl_assets_tests.formats.test_xls_and_ods import saved
from etl_assets_tests.orchestration.running import checks, materialize, materialized
from etl_assets_tests.project import read_csv, rejects

TABLE = "{destination: 'sqlite:///w.db', table: t}"
CSVS, MONTHS = "members: '*.csv'", "sheet: 'M*'"
PLACES = "select _part, _line from t order by 1, 2"


def two(first, second, header="id,v\n"):
    return zipped({"a.csv": header + first, "b.csv": header + second})


def test_each_sheet_has_its_own_header_and_lines(project):
    project.declare("month: {from: _part}, id: integer", extract=MONTHS, load=f"{TABLE}, 'out/{{stem}}.csv'")
    sheets = {"Notes": [["hello"]], "Mar": [["id"], [1], ["x"]], "m@y": [["A title"], ["ID"], [2], ["y"]]}
    result = project.load(workbook(**sheets), "a.xlsx")
    assert project.query("select month, id, _part, _line from t") == [("Mar", 1, "Mar", 2), ("m@y", 2, "m@y", 3)]
    assert project.rows() == [["Mar", "1"], ["m@y", "2"]]
    assert rejects(result, "_part", "line", "record") == [("Mar", "3", "x"), ("m@y", "4", "y")]
    report = result.report.with_suffix(".md").read_text()
    assert "| “Mar”, row 3 | x |" in report
    assert "| “m\\@y”, row 1 | Title | A title |" in report
    assert "<td>“m@y”, row 4</td>" in result.report.read_text()
    assert (result.warnings, [row["_part"] for row in result.previews["validate"]]) == ([], ["Mar"])


@pytest.mark.parametrize("name", ["cells.xls", "cells.ods"])
def test_the_other_kinds_of_workbook(project, name):
    project.declare("v: text", extract="sheet: 'D*'", load=TABLE).load(saved(name), name)
    assert project.query("select _part, min(_line) from t group by 1") == [("data", 4)]


@pytest.mark.parametrize(
    ("keys", "name", "content", "parts"),
    [
        (CSVS, "a.zip", zipped({"p10.csv": "id\n1", "p9.CSV": "id\n2", "x.txt": "hi"}), ["p9.CSV", "p10.csv"]),
        ("members: [b.csv, a.csv]", "a.zip", zipped({"a.csv": "id\n1", "in/b.csv": "id\n2"}), ["a.csv", "in/b.csv"]),
        (CSVS, "a.zip.gz", gzip.compress(two("1", "2", "id\n")), ["a.csv", "b.csv"]),
        (CSVS, "a.zip", zipped({"inner.zip": two("1", "2", "id\n")}), ["a.csv", "b.csv"]),
        (
            "members: '*'",
            "a.zip",
            zipped({"a.csv.gz": gzip.compress(b"id\n1"), "b.zip": zipped({"c.json": '[{"id": 2}]'})}),
            ["a.csv.gz", "b.zip"],
        ),
        (
            f"members: '*', {MONTHS}",
            "a.zip",
            zipped({"a.xlsx": workbook(Mar=[["id"], [1]], May=[["id"], [2]]), "b.csv": "id\n3"}),
            ["a.xlsx/Mar", "a.xlsx/May", "b.csv"],
        ),
        (CSVS, "plain.csv", b"id\n1", ["plain.csv"]),
    ],
    ids=["glob", "list", "under gzip", "in a zip", "packed members", "workbooks", "no archive"],
)
def test_members(project, keys, name, content, parts):
    result = project.declare("part: {from: _part}, id: integer", extract=keys).load(content, name)
    assert ([row[0] for row in project.rows()], result.warnings) == (parts, [])
    assert len({row[1] for row in project.rows()}) == len(parts)


def test_prepare_gets_each_member(project):
    project.write("parts_flip.py", "def flip(source, target):\n    target.write_bytes(source.read_bytes()[::-1])\n")
    project.declare("id: integer", extract=f"{CSVS}, prepare: 'parts_flip:flip', format: csv")
    project.load(zipped({"a.csv": "1\ndi", "b.csv": "2\ndi"}), "a.zip")
    assert project.rows() == [["1"], ["2"]]


@pytest.mark.parametrize(
    ("keys", "name", "content", "says"),
    [
        (MONTHS, "a.xlsx", workbook(Mar=[["id", "v"], [1]], May=[["id"], [2]]), 'a.xlsx, part "May", line 1: the head'),
        (MONTHS, "a.xlsx", workbook(Mar=[["id", "v"], [1]], Memo=[["hello"]]), 'narrow "sheet"'),
        ("sheet: [Mar, May]", "a.xlsx", workbook(Mar=[["id", "v"], [1]]), 'unknown sheet "May"'),
        (MONTHS, "a.xlsx", workbook(Jan=[["id", "v"], [1]]), "matches no sheet"),
        (CSVS, "a.zip", zipped({"a.csv": "id,v\n1,a", "b.csv": "x,y\n1,2"}), 'part "b.csv": no row is a header'),
        ("members: '*'", "a.zip", zipped({"a.csv": "id,v\n1,a", "b.json": '[{"x": 1}]'}), 'part "b.json": no record'),
        ("members: a.csv", "a.zip", zipped({"x/a.csv": "id,v\n1,a", "y/a.csv": "id,v\n2,b"}), "fits both"),
        ("members: '*'", "a.zip", zipped({"a.csv.gz": gzip.compress(b"id,v\n1,a")[:-6]}), 'part "a.csv.gz": the arch'),
        ("", "a.zip", two("1,a", "2,b"), '"members"'),
        (f"{CSVS}, control: {{end: '^END'}}", "a.zip", two("1,a\nEND", "2,b"), 'part "b.csv": no row matches'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_holds_the_batch_is_named(project, keys, name, content, says):
    result = project.declare(extract=keys).load(content, name)
    assert (result.status, project.rows()) == ("held", [])
    assert says in result.message


@pytest.mark.parametrize("suffix", ["csv", "csv.gz"])
def test_the_size_limit_is_over_all_members(project, suffix):
    text = b"id,v\n" + b"1,a\n" * 5_000
    member = gzip.compress(text) if suffix.endswith("gz") else text
    project.declare(extract="members: '*', limits: {unpacked_size: 50000}")
    assert project.load(zipped({f"{n}.{suffix}": member for n in range(2)}), "a.zip").status == "loaded"
    assert "unpacked_size" in project.load(zipped({f"{n}.{suffix}": member for n in range(3)}), "b.zip").message


def test_the_size_limit_is_over_all_sheets(project):
    def far_down(book):
        for sheet in book:
            sheet["B4000"] = "a"

    project.declare(extract=f"{MONTHS}, limits: {{unpacked_size: 3MB}}")
    for count, status in ((2, "loaded"), (14, "held")):
        sheets = {f"M{n}": [["id", "v"]] for n in range(count)}
        assert project.load(workbook(far_down, **sheets), f"{count}.xlsx").status == status


@pytest.mark.parametrize(
    ("keys", "name", "left_out"),
    [("sheet: Mar", "a.xlsx", "Jan"), (MONTHS, "a.xlsx", "Jan"), ("members: a.csv", "a.zip", "b.csv")],
)
def test_what_has_the_columns_and_is_left_out_is_a_warning(project, keys, name, left_out):
    book = workbook(Jan=[["id", "v"], [1]], Mar=[["id", "v"], [2]], Notes=[["hello"]])
    files = {"a.csv": "id,v\n2,", "b.csv": "id,v\n1,", "c.txt": "hi", "d.pdf": "%PDF-", "e.json": '[{"x": 1}]'}
    result = project.declare(extract=keys).load(book if "sheet" in keys else zipped(files), name)
    assert project.rows() == [["2", ""]]
    (warning,) = result.warnings
    assert f"have the columns: {left_out}. To load them too, give that key a list" in warning


def test_one_named_sheet_is_no_part(project):
    result = project.declare(extract="sheet: Mar", load=TABLE).load(workbook(Mar=[["id", "v"], [1], ["x"]]), "a.xlsx")
    assert "_part" not in [*read_csv(result.rejects)[0], *(row[1] for row in project.query("pragma table_info(t)"))]
    for columns, says in (("month: {from: _part}", "is a glob or a list"), ("_part: text", "cannot be named")):
        with pytest.raises(PipelineError, match=says):
            project.declare(columns, extract="sheet: Mar").run()


def test_each_part_has_its_own_control_rows_and_totals(project):
    control = (
        r"{head: {matches: '^H(?P<n>\d)', columns: {n: text}}, tail: {matches: '^T(?P<n>\d)', columns: {n: integer}}}"
    )
    project.declare(
        "id: integer, n: {from: head.n}",
        extract=f"{CSVS}, control: {control}",
        validate="totals: {a: sum(id) = tail.n}",
    )
    project.load(two("H7\n1\nT1", "2\nH8\n3\nT5", "id\n"), "a.zip")
    assert project.rows() == [["1", "7"], ["2", ""], ["3", "8"]]
    result = project.load(two("H7\n1\nT1", "H8\n3\nT1", "id\n"), "b.zip")
    assert (result.status, result.message[:35]) == ("held", 'In part "b.csv": The total "a" does')


@pytest.mark.parametrize("in_order", [100, 0])
def test_a_reject_of_a_later_stage_has_the_record_of_its_own_part(project, monkeypatch, in_order):
    monkeypatch.setattr(rejects_module, "_IN_LINE_ORDER", in_order)
    project.declare(extract=CSVS, transform="{sort: id}, {derive: {n: 'cast(v as int)'}}, {select: n}", load=TABLE)
    result = project.load(two("4,4\n3,x\n9,9", "2,y\n1,1"), "a.zip")
    assert sorted(rejects(result, "_part", "line", "record")) == [("a.csv", "3", "3,x"), ("b.csv", "2", "2,y")]
    assert not in_order or rejects(result, "_part") == [("a.csv",), ("b.csv",)]
    assert project.query(PLACES) == [("a.csv", 2), ("a.csv", 4), ("b.csv", 3)]


def test_a_failure_in_a_preprocess_rejects_only_its_own_record(project):
    load = "{destination: 'out/{stem}.csv', preprocess: {derive: {n: 'cast(v as int)'}}}"
    result = project.declare(extract=CSVS, load=load).load(two("1,1", "2,x"), "a.zip")
    assert (result.counts.rejected, project.rows()) == (1, [["1", "1", "1"]])
    assert etl_assets.Feed(project.file).rows(["a.zip"])["_part", "_line"].rows() == [("a.csv", 2)]


@pytest.mark.parametrize(
    ("step", "places"),
    [
        ("dedupe: {}", [("a.csv", 2), ("b.csv", 3)]),
        ("dedupe: {key: id, keep: last}", [("b.csv", 2), ("b.csv", 3)]),
        ("dedupe: _line", [("a.csv", 2), ("b.csv", 2), ("b.csv", 3)]),
        ("filter: \"_part = 'b.csv' and _line = 2\"", [("b.csv", 2)]),
        ("unpivot: {keep: id, name: n, value: x}", [("a.csv", 2), ("b.csv", 2)]),
        ("python: 'parts_code:reverse'", [("a.csv", 2), ("b.csv", 2), ("b.csv", 3)]),
        ("node: 'parts_code:Same'", [("a.csv", 2), ("b.csv", 2), ("b.csv", 3)]),
    ],
)
def test_steps_keep_each_rows_place(project, step, places):
    code = (
        "from etl_assets.ops import Transformer\nclass Same(Transformer):\n    def transform(self, item): return item"
    )
    project.write("parts_code.py", f"{code}\ndef reverse(rows): return rows[::-1]\n")
    project.declare(extract=CSVS, transform=f"{{{step}}}", load=TABLE)
    result = project.load(two("1,a", "1,a\n2,"), "a.zip")
    assert (project.query(PLACES), result.counts.added) == (places, 0)


def test_a_total_for_each_part(project):
    steps = "[{aggregate: {by: _part, columns: {n: sum(id)}}}]"
    project.declare(extract=CSVS, load=f"{{destination: 'out/{{stem}}.csv', preprocess: {steps}}}")
    project.load(two("1,a\n2,a", "4,b"), "a.zip")
    assert project.rows() == [["a.csv", "3"], ["b.csv", "4"]]


def test_a_function_must_keep_the_part(project):
    project.write("parts_loss.py", "def lose(rows): return rows.drop(columns='_part')\n")
    result = project.declare(extract=CSVS, transform="{python: 'parts_loss:lose'}").load(two("1,a", "2,b"), "a.zip")
    assert (result.status, '"_part"' in result.message) == ("held", True)


def test_explode_and_a_total_for_each_record(project):
    steps = "[{explode: {column: l, columns: {n: integer}}}, {aggregate: {by: _line, columns: {n: sum(n)}}}]"
    project.declare("l: json", extract="members: '*'", load=f"{{destination: 'out/{{stem}}.csv', preprocess: {steps}}}")
    files = {
        name: json.dumps([{"l": [{"n": n}, {"n": 1}]}]) for name, n in (("a.json", 1), ("b.json", "x"), ("c.json", 5))
    }
    result = project.load(zipped(files), "a.zip")
    assert (rejects(result, "_part", "line"), project.rows()) == ([("b.json", "1")], [["2"], ["6"]])


def test_fill_down_stays_in_its_part(project):
    project.declare(extract=CSVS, transform="{fill_down: v}")
    result = project.load(two("1,a\nx,b\n2,\n3,c", "4,\n5,d\n6,\n7,"), "a.zip")
    assert project.rows() == [["1", "a"], ["3", "c"], ["4", ""], ["5", "d"], ["6", "d"], ["7", "d"]]
    assert rejects(result, "_part", "line") == [("a.csv", "3"), ("a.csv", "4")]


def test_equal_rows_in_two_parts_are_no_tie(project):
    project.declare(
        extract=CSVS, load="{destination: 'sqlite:///w.db', table: t, mode: upsert, key: id, newest_by: _batch}"
    )
    assert project.load(two("1,a", "1,a"), "a.zip").status == "loaded"


def test_trace(project):
    files = {"=a.csv": "id,v\nx,a", "b.csv": "id,v\n1,b", "c.csv": "id,v\n2,skip", "d.csv": "id,v\n1,2,3"}
    project.declare(extract=CSVS, transform="{filter: v <> 'skip'}").load(zipped(files), "a.zip")

    def fates(**where):
        return [(one.part, one.line, one.record, one.fate) for one in etl_assets.Feed(project.file).trace(where)]

    assert [fate[3] for fate in fates(_line="2")] == ["rejected", "loaded", "filtered", "rejected"]
    assert fates(id="1") == fates(_part="b.csv", _line="2") == [("b.csv", 2, "1,b", "loaded")]
    assert project.etl("trace", "p.yaml", "v=skip").stdout.startswith('a.zip, part "c.csv", line 2: filtered')
    project.declare(extract="members: '=a.csv'")
    assert fates(v="a") == [(None, 2, "x,a", "unknown until the batch is run again")]


def test_a_new_archive_is_unchanged_only_with_the_same_members(project):
    project.declare(extract=CSVS)
    files = {"a.csv": "id,v\n1,a", "b.csv": "id,v\n2,b"}
    project.load(zipped(files), "a.zip")
    assert project.load(zipped(dict(reversed(files.items()))), "a.zip").status == "unchanged"
    assert project.load(zipped(files | {"a.csv": "id,v\n1,z"}), "a.zip").status == "loaded"


def test_an_input_with_parts(project):
    project.write("codes.zip", two("1,a", "1,b"))
    more = f"inputs: {{codes: {{source: codes.zip, {CSVS}}}}}"
    project.declare("id: integer", enrich="{lookup: {input: codes, key: id, take: v}}", more=more)
    assert 'repeated key on part "b.csv", line 2' in project.etl("check", "p.yaml").stdout


def test_rows_in_memory(project):
    rule, step = "rules: {not_b: \"_part <> 'b'\"}", "{derive: {p: _part}}"
    pipeline = etl_assets.load_pipeline(
        project.declare("id: integer", extract=CSVS, validate=rule, transform=step).file
    )
    given = [{"id": 1, "_part": "a"}, {"id": 2, "_part": "b"}]
    assert ops.validate(given, pipeline).valid == [{"id": 1}]
    assert ops.validate(pl.DataFrame(given), pipeline).invalid["id"].to_list() == [2]
    assert ops.transform(given, pipeline).valid == [{"id": 1, "p": "a"}, {"id": 2, "p": "b"}]
    assert ops.transform([{"id": 1}], pipeline).valid == [{"id": 1, "p": None}]
    table = {"destination": f"sqlite:///{project.folder}/w.db", "table": "t"}
    ops.load([row | {"_line": 2} for row in given], table, pipeline="p", batch="a")
    assert project.query(PLACES) == [("a", 2), ("b", 2)]


def test_in_dagster_stage_by_stage(project):
    project.declare(extract="members: [a.csv, b.csv]", load=TABLE)
    project.deliver(zipped(dict.fromkeys(["a.csv", "b.csv", "c.csv"], "id,v\n1,a\nx,b")), "a.zip")
    with dg.instance_for_test() as instance:
        first = materialize(project, instance, "a.zip", ["extract", "validate"])
        rest = materialize(project, instance, "a.zip", ["transform", "enrich", "load", "error_report"])
    assert materialized(first)["extract"]["parts"] == "a.csv, b.csv"
    assert (checks(first)["column_drift"], materialized(rest)["load"]["rejected"]) == (False, 2)
    assert project.query(PLACES) == [("a.csv", 2), ("b.csv", 2)]
    assert etl_assets.Feed(project.file).rows(["a.zip"], "error_report")["_part"].to_list() == ["a.csv", "b.csv"]
