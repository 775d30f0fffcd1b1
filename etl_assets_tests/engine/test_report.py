import json

import pytest

from etl_assets.engine.stages import rejects as rejects_module
from etl_assets_tests.project import read_csv, rejects

SECRET = "078-05-1120"


def test_the_rejects_keep_the_original_value_and_record(project):
    result = project.declare("id: integer, m: {type: decimal, required: true}").load('id,m\n1,2\nx,\n3\n4," 12,5O"\n')
    assert list(read_csv(result.rejects)[0]) == ["line", "stage", "column", "rule", "value", "message", "record"]
    assert rejects(result, "line", "stage", "column", "value", "record") == [
        ("3", "validate", "id", "x", "x,"),
        ("3", "validate", "m", "", "x,"),
        ("4", "extract", "", "", "3"),
        ("5", "validate", "m", " 12,5O", '4," 12,5O"'),
    ]


@pytest.mark.parametrize(
    ("value", "cell"),
    [("=1+1", "'=1+1"), ("@x", "'@x"), ("-2+3", "'-2+3"), ("+x", "'+x"), ("\tx", "'\tx"), ("-1.5", "-1.5")],
)
def test_no_cell_is_a_formula(project, value, cell):
    assert rejects(project.declare().load(f"id,v\n{value},a\n1,b\n"), "value") == [(cell,)]


def test_the_pages_group_problems_and_show_values_as_text(project):
    lines = ["<script>alert(1)</script>,a", "![x](http://h/x.png)|,b", "y,c", "z,d", "5,", "6,f"]
    result = project.declare("id: integer, v: {required: true}").load("id,v\n" + "\n".join(lines), "<b>.csv")
    page, markdown = result.report.read_text(), result.report.with_suffix(".md").read_text()
    assert [part in page for part in ("<script", "<b>", "&lt;script&gt;")] == [0, 0, 1]
    assert [part in markdown for part in ("<script", "![x]", "### id (4)", "### v (1)")] == [0, 0, 1, 1]


def test_many_problems_are_all_listed(project):
    count = 150_000
    result = project.declare(transform="{derive: {x: 1 / id}}").load("id,v\n" + "x,a\n" * count + "0,b\n1,c\n")
    listed = rejects(result, "line", "record")
    assert (len(listed), listed[-1]) == (count + 1, (str(count + 2), "0,b"))


def test_a_sensitive_value_is_in_no_report_preview_or_log_under_any_name(project):
    project.declare(
        "id: integer, ssn: {sensitive: true, matches: '[0-9-]+'}",
        transform="{rename: {ssn: code}}, {derive: {copy: code || ''}}, {python: {copy: int}}",
    )
    project.deliver(f"id,ssn\nx,{SECRET}\n2,{SECRET}x\n3,{SECRET}\n4,{SECRET},extra\n5,12\n")
    calls = [
        ("run", "p.yaml", "--dry-run"),
        ("run", "p.yaml", "--log"),
        ("status", "p.yaml"),
        ("trace", "p.yaml", "id=3"),
    ]
    said = "".join(done.stdout + done.stderr for done in (project.etl(*words) for words in calls))
    (result,) = project.run()
    said += "".join(path.read_text() for path in result.report.parent.glob("*.*"))
    said += "".join(path.read_text() for path in project.folder.glob(".etl/**/ledger/*"))
    assert SECRET not in said
    assert rejects(result, "line", "value", "record") == [("2", "x", ""), ("3", "", ""), ("4", "", ""), ("5", "", "")]
    assert json.loads(result.report.with_name("previews.json").read_text())[result.stages["load"].folder] == [
        {"_line": "6", "id": "5", "code": "***", "copy": "***"}
    ]
    assert project.rows() == [["5", "12", "12"]]


def test_kept_json_fields_keep_their_types_and_digits(project):
    records = (
        '{"id":1,"n":1,"s":"007","o":{"a":[1]},"x":1,"big":12345678901234567.89}\n{"id":2,"x":"a","late":true,"f":1.5}'
    )
    project.declare(
        "id: integer", validate="other_columns: keep", transform="{filter: id > 0 or n > 0}", load='"out/{stem}.jsonl"'
    )
    project.load(records, "a.jsonl")
    text = (project.folder / "out/a.jsonl").read_text()
    first, second = ({k: v for k, v in json.loads(line).items() if v is not None} for line in text.splitlines())
    assert [first, second] == [json.loads(line) for line in records.splitlines()]
    assert "12345678901234567.89" in text


def test_a_total_row_gets_its_own_cure(project):
    result = project.declare().load("id,v\n1,a\nTotal,1\n")
    assert "If this row is a total" in result.report.read_text()
    assert '"control"' in result.advice()[-1]


def test_a_column_that_reads_a_sensitive_field_is_sensitive_too(project):
    project.declare("s: {header: p.s, sensitive: true}, p: json, n: {type: integer, header: p.s}")
    result = project.load(json.dumps([{"p": {"s": SECRET}}, {"p": {"s": "12"}}]), "a.json")
    assert (
        result.counts.rejected,
        [path.name for path in result.report.parent.glob("*.*") if SECRET in path.read_text()],
    ) == (1, [])


def test_a_sensitive_value_is_not_offered_as_the_nearest_header(project):
    assert "ann@" not in project.declare("name: text, email: {sensitive: true}").load("Ann,ann@email.se\n").message


def test_problems_too_many_to_hold_pass_through_a_chunk_at_a_time(project, monkeypatch):
    heights, write_rows = [], rejects_module.write_rows
    monkeypatch.setattr(rejects_module, "_IN_LINE_ORDER", 10)
    monkeypatch.setattr(rejects_module, "write_rows", lambda *both: heights.append(both[0].height) or write_rows(*both))
    project.declare(enrich="{lookup: {key: v, into: w, values: {a: A}, missing: reject}}")
    result = project.load("id,v\n" + "x,a\n1,b\n" * 10)
    assert (heights, set(rejects(result, "record"))) == ([10, 10], {("x,a",), ("1,b",)})


@pytest.mark.parametrize("sensitive", [False, True])
def test_every_line_that_is_no_record_is_listed(project, sensitive):
    project.declare(f"id: integer, v: {{sensitive: {sensitive}}}", extract="skip_footer: 1")
    page = project.load("Sales <b>\n\nid,v\n1,a\nTotal,1 row\n").report.with_suffix(".md").read_text()
    texts = ["(hidden)", "(hidden)", "(hidden)"] if sensitive else ["Sales &lt;b>", "id,v", "Total,1 row"]
    kinds = ["line 1 | Title", "line 3 | Header", "line 5 | Footer"]
    assert "\n".join(f"| {kind} | {text} |" for kind, text in zip(kinds, texts, strict=True)) in page
