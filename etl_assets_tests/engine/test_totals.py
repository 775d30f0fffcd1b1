"""`totals`: a file is checked against its own control rows."""

import functools
import re
import shutil

import dagster as dg
import pytest

import etl_assets
from etl_assets import PipelineError, formats
from etl_assets.ops import validate_op
from etl_assets_tests.manual import blocks
from etl_assets_tests.orchestration.running import failure, materialize
from etl_assets_tests.project import REPOSITORY, read_csv
from etl_assets_tests.test_entry_points import through_cli, through_dagster, through_python

VALUES = "columns: {rows: {type: integer, at: 2}, total: {type: decimal, at: 3}}"
TAIL = f"tail: {{matches: '^T', {VALUES}}}"
SUB = f"sub: {{matches: '^S', repeats: true, {VALUES}}}"
BOTH = "count(*) = tail.rows and sum(v) = tail.total"
GOOD, WRONG = "id,v\n1,1.50\n2,2\nT,2,3.50\n", "id,v\n1,1.50\n2,8\nT,2,3.50\n"


def declare(project, total=BOTH, control=TAIL, columns="id: integer, v: decimal", **more):
    return project.declare(columns, extract=f"control: {{{control}}}", validate=f'totals: {{t: "{total}"}}', **more)


@pytest.fixture(params=[4, 2**20], ids=["many chunks", "one chunk"])
def _chunks(request, monkeypatch):
    monkeypatch.setattr(formats, "read", functools.partial(formats.read, chunk_bytes=request.param))


@pytest.mark.parametrize("run", [through_python, through_cli, through_dagster])
def test_a_wrong_total_holds_the_batch_until_it_is_corrected(project, run):
    declare(project).deliver(WRONG)
    assert (run(project), project.rows()) == (False, [])
    project.deliver(GOOD)
    assert (run(project), len(project.rows())) == (True, 2)


def test_the_message_gives_both_sides_and_a_release_lifts_the_hold(project):
    result = declare(project).load(WRONG)
    assert result.message == f'The total "t" does not hold: {BOTH} has 9.50 on the left and 3.50 on the right.'
    assert etl_assets.release(project.file, "a.csv", "the bank confirmed it").status == "loaded"


def test_later_stages_alone_do_not_pass_a_wrong_total(project):
    declare(project).deliver(WRONG)
    instance = dg.DagsterInstance.ephemeral()
    materialize(project, instance, "a.csv", stages=["extract", "validate"])
    assert 'The total "t"' in failure(materialize(project, instance, "a.csv", stages=["transform", "enrich", "load"]))
    assert project.rows() == []


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize(
    ("total", "text", "words"),
    [
        (BOTH, "id,v\n1,1\nx,2\n3,y\n4,4,4\nT,4,3\n", None),
        (BOTH, "id,v\nT,0,0\n", None),
        (BOTH, "T,1,5\nid,v\n1,5\n", None),
        ("max(v) <= tail.total and count(distinct id) = 2", GOOD, None),
        ("count(*) filter (where v > tail.total) = 0", GOOD, None),
        ("count(*) filter (where v > tail.total) = 0", WRONG, "has 1 on the left and 0"),
        (BOTH, "id,v\n1,1\nT,1,\n", "has 1.00 on the left and no value on the right"),
        ("bool_and(v < 5)", WRONG, "is false or unknown"),
        ("sum(1 / v) > 0", "id,v\n1,0\nT,1,0\n", "cannot be computed"),
        (BOTH, "id,v\nT,1,1\n1,1\nT,1,1\n", 'Lines 2 and 4 both match the control row "tail"'),
        ("count(tail) = 2", "id,v\nT,1,1\n1,1\nT,1,1\n", None),
    ],
)
def test_totals_of_a_file(project, total, text, words):
    result = declare(project, total, gate="max_error_rate: 1, min_rows: 0").load(text)
    assert (result.status, (words or "") in result.message) == ("held" if words else "loaded", True), result.message


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("1,1 2,2 S,2,3 S,0,0 3,4 S,1,4", None),
        ("1,1 2,2 S,2,4 3,4 S,1,3", "the section that ends on line 4: .* 3.00 on the left and 4.00.* 2 sections"),
        ("1,1 S,1,1 S,1,1", "the section that ends on line 4: .* 0 on the left and 1"),
        ("1,1 S,1,1 2,2", 'the last records, which no "sub" row closes'),
    ],
)
def test_totals_of_sections(project, rows, words):
    result = declare(project, BOTH.replace("tail", "sub"), SUB).load("id,v\n" + rows.replace(" ", "\n"))
    assert (result.status, bool(re.search(words or "", result.message))) == ("held" if words else "loaded", True)


@pytest.mark.usefixtures("_chunks")
def test_a_trailer_below_a_footer_and_the_sum_of_subtotals(project):
    extract, totals = f"skip_footer: 1, control: {{{SUB}, {TAIL}}}", "totals: {t: sum(sub.total) = tail.total}"
    project.declare("id: integer, v: decimal", extract=extract, validate=totals)
    assert project.load("id,v\n1,1\nS,1,1\n2,2\nS,1,2\nEnd of report\nT,2,3\n").counts.loaded == 2


def test_an_absent_row_makes_its_total_unknown(project):
    control = TAIL.replace("columns", "required: false, columns")
    assert declare(project, control=control).load("id,v\n1,1\n").causes == ["totals"]
    assert declare(project, "tail.rows is null or count(*) = tail.rows", control).load("id,v\n1,1\n").ok


@pytest.mark.parametrize(
    "secret",
    [
        {"columns": "id: integer, v: {type: decimal, sensitive: true}"},
        {"control": TAIL.replace("3}", "3, sensitive: true}")},
    ],
)
def test_no_sensitive_figure_is_shown_or_stored(project, secret):
    result = declare(project, **secret).load("id,v\n1,7530\n2,1.97\nT,2,8642.08\n")
    stored = [path.read_text() for kind in ("json", "html", "md") for path in project.folder.glob(f".etl/**/*.{kind}")]
    assert "sensitive" in result.message
    assert not re.search(r"7531\.97|8642\.08", "".join([result.message, *stored]))


@pytest.mark.parametrize(
    ("total", "words"),
    [
        ("sum(v) = tail.totl", 'Did you mean "tail.total"'),
        ("v = tail.total", "needs an aggregate function"),
        ("sum(v)", "not a condition"),
        ("tail = 1", r"count\(tail\)"),
        ("sub.rows = other.rows", "only one can close"),
    ],
)
def test_wrong_declarations(project, total, words):
    with pytest.raises(PipelineError, match=rf"validate\.totals\.t: .*{words}"):
        declare(project, total, f"{TAIL}, {SUB}, {SUB.replace('sub', 'other')}").run()


def test_an_op_checks_the_totals_that_need_no_control_row(project):
    totals = "totals: {balanced: sum(v) = 0, all_there: count(*) = tail.rows}"
    op = validate_op(project.declare("v: decimal", extract=f"control: {{{TAIL}}}", validate=totals).file)
    assert len(next(op([{"v": 1}, {"v": -1}])).value) == 2
    with pytest.raises(dg.Failure, match=r"2\.00 on the left"):
        list(op([{"v": 1}, {"v": 1}]))


def test_the_json_line_lists_warnings(project):
    project.declare().deliver("id,v,more\n1,a,b\n")
    assert project.json("run", "p.yaml")[0]["warnings"] == ["Undeclared columns were ignored: more."]


def test_the_subtotals_in_the_manual(project):
    sales, sections = blocks("docs/bank-files.md")
    project.write("p.yaml", sections.text)
    assert project.load(sales.text).counts.loaded == 3


@pytest.fixture
def ach(project):
    shutil.copy(REPOSITORY / "pipelines/ach.yaml", project.file)
    return (REPOSITORY / "pipelines/inbox/ach/2026-03-02.ach").read_text().splitlines(keepends=True)


def test_the_ach_example(project, ach):
    assert project.load("".join(ach), "ach/a.ach").message == ""
    shown = ("batch_number", "effective", "receiver", "amount", "direction")
    assert [tuple(map(row.get, shown)) for row in read_csv(project.folder / "out/ach/a.csv")][2:] == [
        ("1", "2026-03-03", "DARA OKAFOR", "999.50", "credit"),
        ("2", "2026-03-03", "NORTH SUPPLY", "500.25", "debit"),
        ("2", "2026-03-03", "HARBOR CAFE", "12.50", "credit"),
    ]


@pytest.mark.parametrize(
    ("line", "old", "new", "totals"),
    [
        (3, "215075", "215076", ["batch_credits"]),
        (3, "622", "627", ["batch_debits", "batch_credits"]),
        (4, "23456789", "23456780", ["batch_hash"]),
        (9, ".+", "", ["batch_entries", "file_entries"]),
        (7, ".+", "", ["batch_number", "file_batches"]),
        (12, "^9000002000002", "9000002000003", ["file_blocks"]),
        (12, "50025", "50026", ["file_debits"]),
    ],
)
def test_an_altered_ach_file_is_held(project, ach, line, old, new, totals):
    ach[line - 1] = re.sub(old, new, ach[line - 1])
    assert re.findall(r'The total "(\w+)"', project.load("".join(ach), "ach/a.ach").message) == totals


def test_an_ach_file_without_line_ends_or_without_batches_loads(project, ach):
    assert project.load("".join(ach).replace("\n", ""), "ach/a.ach").counts.loaded == 5
    empty = ach[0] + ("9000000000001" + "0" * 42).ljust(94) + "\n"
    assert project.load(empty, "ach/b.ach").status == "loaded"


def test_an_ach_file_with_a_batch_after_its_end_is_held(project, ach):
    moved = [*ach[:6], ach[11], *ach[6:11], *ach[12:]]
    assert 'below the control row "file"' in project.load("".join(moved), "ach/a.ach").message
