import json

import pytest

from etl_assets.core.counts import Counts
from etl_assets_tests.project import rejects

FILE = "id,v,m\n1,b,1.25\n2,,-2.55\n3,B,\n4,b,1.25\n"
COLUMNS = "id: integer, v: text, m: decimal"


def column(project, at=-1):
    return [row[at] for row in project.rows()]


@pytest.mark.parametrize(
    ("steps", "at", "values"),
    [
        ("{upper: v}", 1, ["B", "", "B", "B"]),
        ("{lower: [v]}", 1, ["b", "", "b", "b"]),
        ("{round: {m: 1}}", 2, ["1.3", "-2.6", "", "1.3"]),
        ("{replace: {v: {b: NO, B: null}}}", 1, ["NO", "", "", "NO"]),
        ("{replace: {column: id, values: {01: 10}}}", 0, ["10", "2", "3", "4"]),
        ("{replace: {column: v, pattern: '(?i)(b)', with: '<$1>'}}", 1, ["<b>", "", "<B>", "<b>"]),
        ("{derive: {a: id + 1, b: _batch || a}}", -1, ["a.csv2", "a.csv3", "a.csv4", "a.csv5"]),
        ("{update: {id: id * 2}}", 0, ["2", "4", "6", "8"]),
        ("{rename: {id: v, v: id}}, {select: [id]}", 0, ["b", "", "B", "b"]),
        ("{drop: [m, v]}", -1, ["1", "2", "3", "4"]),
        ("{filter: m > 0}", 0, ["1", "4"]),
        ("{dedupe: [v, m]}", 0, ["1", "2", "3"]),
        ("{dedupe: {key: v, keep: last}}", 0, ["2", "3", "4"]),
        ("{drop: id}, dedupe", 0, ["b", "", "B"]),
        ("{sort: {by: m, descending: true}}", 0, ["1", "4", "2", "3"]),
        ("{fill_down: [v, m]}", 2, ["1.25", "-2.55", "-2.55", "1.25"]),
        ("{python: {v: str.upper}}", 1, ["B", "", "B", "B"]),
        ("{lookup: {key: id, into: w, values: {01: x}}}", -1, ["x", "", "", ""]),
        (
            "{lookup: {key: v, into: w, values: {b: 2}, type: integer, default: 0}}, {update: {w: w + 1}}",
            -1,
            list("3113"),
        ),
    ],
)
def test_each_step(project, steps, at, values):
    result = project.declare(COLUMNS, transform=steps).load(FILE)
    assert column(project, at) == values
    assert result.counts == Counts(read=4, loaded=len(values), filtered=4 - len(values))


def test_whole_batch_steps_see_across_chunks(project):
    rows = 120_000
    lines = "".join(f"{at % 50_000},{'first' if at == 0 else ''},{'x' * 200}\n" for at in range(rows))
    steps = "{fill_down: v}, {dedupe: id}, {sort: {by: id, descending: true}}, {drop: pad}"
    result = project.declare("id: integer, v: text, pad: text", transform=steps).load("id,v,pad\n" + lines)
    assert result.counts == Counts(read=rows, loaded=50_000, filtered=70_000)
    assert project.rows() == [[str(at), "first"] for at in reversed(range(50_000))]


def test_fill_down_never_takes_the_value_of_an_earlier_group(project):
    text = "id,v\n1,north\nx,\n3,\nx,south\n5,\n6,east\n7,\n"
    result = project.declare(transform="{fill_down: v}").load(text)
    assert project.rows() == [["1", "north"], ["3", "north"], ["6", "east"], ["7", "east"]]
    assert rejects(result, "line", "rule", "record") == [
        ("3", "type", "x,"),
        ("5", "type", "x,south"),
        ("6", "fill_down", "5,"),
    ]


def test_one_timestamp_for_the_run(project):
    project.declare(enrich="{timestamp: at}").load("id,v\n1,a\n2,b\n")
    (instant,) = set(column(project))
    assert instant.endswith("+00:00")


def test_explode_accounts_for_every_element(project):
    records = [
        {"id": 1, "items": [{"sku": "a", "n": 1}, {"sku": "b", "n": "x"}, 7, {"sku": "c"}]},
        {"id": 2, "items": []},
        {"id": 3, "items": "none"},
    ]
    step = "{explode: {column: items, columns: {sku: text, n: integer}}}"
    result = project.declare("id: integer, items: json", gate="max_errors: 9, max_error_rate: 1", transform=step).load(
        json.dumps([*records, {"id": 4, "items": [{"sku": "d", "n": 4}]}]), "a.json"
    )
    assert project.rows() == [["1", "a", "1"], ["1", "c", ""], ["4", "d", "4"]]
    assert result.counts == Counts(read=4, added=3, loaded=3, rejected=3, filtered=1)
    assert sorted(rejects(result, "line", "column")) == [("1", "items"), ("1", "n"), ("3", "items")]


def test_explode_without_columns_keeps_the_elements(project):
    project.declare("id: integer, tags: json", transform="{explode: tags}").load(
        '[{"id":1,"tags":["a","b"]}]', "a.json"
    )
    assert project.rows() == [["1", "a"], ["1", "b"]]


def test_aggregate_is_for_one_destination(project):
    totals = "{aggregate: {by: v, columns: {n: count(*), m: sum(m)}}}"
    load = f'{{destination: "out/{{stem}}.csv", preprocess: [{{lower: v}}, {totals}]}}, "all/{{stem}}.jsonl"'
    result = project.declare(COLUMNS, load=load).load(FILE)
    assert project.rows() == [["b", "3", "2.50"], ["", "1", "-2.55"]]
    assert (result.counts.loaded, [output.rows for output in result.outputs]) == (4, [2, 4])


def test_a_preprocess_rejects_the_record(project):
    load = '{destination: "out/{stem}.csv", preprocess: [{derive: {x: 1 / (id - 2)}}]}'
    result = project.declare(COLUMNS, load=load).load(FILE)
    assert (result.counts.rejected, len(project.rows())) == (1, 3)


@pytest.mark.parametrize("size", [0, 3, 300, 3_000])
def test_a_lookup_finds_the_same_in_a_table_of_any_size(project, size):
    project.write("codes.csv", "v,w\n,blank\n" + "".join(f"k{at},w{at}\n" for at in range(size)))
    inputs = "inputs: {codes: {source: codes.csv, columns: {v: text, w: text}}}"
    project.declare(enrich="{lookup: {key: v, input: codes, take: w, default: none}}", more=inputs)
    project.load(f"id,v\n1,k0\n2,\n3,K0\n4,k{size - 1}\n5,k{size}\n")
    first, last = ("w0", f"w{size - 1}") if size else ("none", "none")
    assert column(project) == [first, "none", "none", last, "none"]
