import datetime as dt
import io
import json
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl_assets import Feed, PipelineError, ops
from etl_assets.core.counts import Counts
from etl_assets_tests.project import read_csv, rejects
from etl_assets_tests.test_entry_points import through_cli, through_dagster, through_python

MONTH = "{month: {type: date, format: '%b-%y'}}"
TABLE = '{destination: "sqlite:///w.db", table: t}'


def step(value="decimal", name=MONTH):
    return f"{{unpivot: {{keep: store, name: {name}, value: {{sales: {value}}}}}}}"


def declare(project, value="decimal", name=MONTH, validate="", **parts):
    return project.declare(
        "store: text", validate=f"other_columns: keep, {validate}", transform=step(value, name), **parts
    )


@pytest.mark.parametrize("run", [through_python, through_cli, through_dagster])
def test_each_cell_is_a_row_with_the_line_of_its_record(project, run):
    declare(project, "{type: decimal, minus: DR}", validate="language: de", load=TABLE)
    project.deliver('store,Mai-26,Okt-26\nA,1.50,="2"\nB,,3 DR\n')
    assert run(project)
    assert project.query("select store, month, sales, _line from t") == [
        ("A", "2026-05-01", "1.50", 2),
        ("A", "2026-10-01", "2.00", 2),
        ("B", "2026-10-01", "-3.00", 3),
    ]


def test_blank_and_bad_cells_are_counted(project):
    file = "store,Jan-26,Feb-26,Mar-26\nA,1,x,3\nB, ,n/a,\nC,,,4\nD,5,6,7\n"
    result = declare(project, validate="nulls: n/a").load(file)
    assert result.counts == Counts(read=4, added=4, loaded=6, rejected=1, filtered=1)
    assert rejects(result, "line", "column", "value", "record") == [("2", "sales", "x", "A,1,x,3")]
    assert 'under "Feb-26"' in rejects(result, "message")[0][0]


def test_a_column_of_totals_is_never_loaded_as_a_month(project):
    result = declare(project, gate="").load("store,Jan-26,Total,Empty\nA,1,1,\nB,2,2,\n")
    assert result.status == "held"
    assert rejects(result, "line", "column", "value") == [("2", "month", "Total"), ("3", "month", "Total")]
    assert '"keep"' in rejects(result, "message")[0][0]


@pytest.mark.parametrize(
    ("value", "sales", "rejected"),
    [
        ("{type: integer, default: 0}", ["1", "0", "1"], 0),
        ("{type: integer, required: true}", ["1", "1"], 1),
        ("{type: integer, unique: true}", ["1"], 1),
    ],
)
def test_the_value_takes_a_columns_keys(project, value, sales, rejected):
    result = declare(project, value).load("store,Jan-26,Feb-26,Mar-26\nA,1,,1\nB,2,3,4\n")
    assert ([row[2] for row in project.rows()], result.counts.rejected) == ([*sales, "2", "3", "4"], rejected)


def book(*rows, shown="General"):
    workbook, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.active["B2"].number_format = shown
    workbook.save(data)
    return data.getvalue()


def test_a_workbooks_typed_headers_and_numbers_keep_their_meaning(project):
    file = book(["store", dt.date(2026, 1, 1), dt.datetime(2026, 2, 1), "Mar-26"], ["A", 1.234, "1.234", 2])  # noqa: DTZ001
    declare(project, "{type: decimal, scale: 3}", validate="decimal_mark: ','").load(file, "a.xlsx")
    assert [row[1:] for row in project.rows()] == [
        ["2026-01-01", "1.234"],
        ["2026-02-01", "1234.000"],
        ["2026-03-01", "2.000"],
    ]


def test_a_workbooks_percentages_in_an_input(project):
    project.write("rates.xlsx", book(["store", 2026], ["A", 0.15], shown="0%"))
    steps = step("{type: integer, unit: '%'}", "{year: integer}")
    inputs = f"inputs: {{rates: {{source: rates.xlsx, preprocess: [{steps}]}}}}"
    project.declare("store: text", enrich="{lookup: {key: store, input: rates, take: [year, sales]}}", more=inputs)
    project.load("store\nA\n")
    assert project.rows() == [["A", "2026", "15"]]


def test_a_change_to_the_value_reads_the_file_again(project):
    plain, percent = (Feed(declare(project, value).file).pipeline for value in ("float", "{type: float, unit: '%'}"))
    assert plain.fingerprints["extract"] != percent.fingerprints["extract"]


def test_json_values_of_several_kinds(project):
    records = [{"store": "A", "x": 1.5, "y": 1.25}, {"store": "B", "x": "2,5", "z": 3}]
    declare(project, name="kind", validate="decimal_mark: ','").load(json.dumps(records), "a.json")
    assert project.rows() == [["A", "x", "1.50"], ["A", "y", "1.25"], ["B", "x", "2.50"], ["B", "z", "3.00"]]


def test_a_file_with_no_other_column(project):
    assert declare(project).load("store\nA\n").counts == Counts(read=1, filtered=1)


def test_in_the_preprocess_of_a_destination(project):
    load = f"{{destination: 'out/{{stem}}.csv', preprocess: [{step(name='kind')}]}}"
    project.declare("store: text, a: integer, b: float", load=load).load("store,a,b\nA,1,2.5\n")
    assert project.rows() == [["A", "a", "1.00"], ["A", "b", "2.50"]]


@pytest.mark.parametrize(
    ("columns", "value"), [("a: {sensitive: true}", "integer"), ("a: text", "{type: integer, sensitive: true}")]
)
def test_a_sensitive_cell_stays_hidden_on_both_sides(project, columns, value):
    result = project.declare(f"store: text, {columns}", transform=step(value, "kind")).load("store,a\nA,hush\nB,1\n")
    plan = Feed(project.file).pipeline.plan
    assert (plan.hides("validate", "a"), plan.hides("transform", "sales")) == (True, True)
    assert "hush" not in str(read_csv(result.rejects))


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (step(), "other_columns: keep"),
        ("{unpivot: {keep: stor, name: a, value: b}}", '"store"'),
        ("{unpivot: {name: a, value: a}}", "differently"),
        ("{unpivot: {name: a, value: {b: text, c: text}}}", "one new column"),
        ("{unpivot: {name: a, value: {b: {type: integer, min: x}}}}", '"min"'),
    ],
)
def test_wrong_declarations(project, transform, words):
    with pytest.raises(PipelineError, match=words):
        project.declare("store: text", transform=transform).run()


STEPS = [{"unpivot": {"keep": "id", "name": {"year": "integer"}, "value": {"n": {"type": "decimal", "min": 0}}}}]


@pytest.mark.parametrize("kind", [list, pl.DataFrame, pd.DataFrame])
def test_in_the_ops_library(kind):
    valid, invalid = ops.transform(
        kind([{"id": 1, "2025": 1.5, "2026": -1}, {"id": 2, "2025": None, "2026": 3}]), STEPS
    )
    rows = valid if kind is list else valid.to_dicts() if kind is pl.DataFrame else valid.to_dict("records")
    assert (rows, len(invalid)) == ([{"id": 1, "year": 2025, "n": Decimal("1.5")}, {"id": 2, "year": 2026, "n": 3}], 1)


@given(st.lists(st.lists(st.none() | st.integers(-1, 9), min_size=3, max_size=3), min_size=1))
def test_any_table_gives_its_cells_in_reading_order(table):
    records = [{"id": at, **{str(year): n for year, n in enumerate(row)}} for at, row in enumerate(table)]
    cells = [(at, year, n) for at, row in enumerate(table) for year, n in enumerate(row) if n not in (None, -1)]
    assert [tuple(row.values()) for row in ops.transform(records, STEPS).valid] == cells


def test_a_header_that_comes_twice_is_held_unless_a_step_names_the_second(project):
    text = "store,Jan,Jan\nA,1,2\n"
    assert '"Jan" comes twice' in declare(project, name="month").load(text).message
    project.declare("store: text", validate="other_columns: keep", transform=f"{{drop: Jan_2}}, {step(name='month')}")
    project.run()
    assert project.rows() == [["A", "Jan", "1.00"]]
