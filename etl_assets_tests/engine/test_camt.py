"""The camt.053 example, and with it the control rows of XML."""

import re
import shutil

import pytest

from etl_assets.core.errors import PipelineError
from etl_assets_tests.project import REPOSITORY, read_csv

SAMPLE = (REPOSITORY / "pipelines/inbox/camt053/2026-03-02.xml").read_text()
ENTRY = re.search(r" *<Ntry>.*?</Ntry>\n", SAMPLE, re.DOTALL)[0]
ONE_LINE = re.sub(r">\s+<", "><", SAMPLE)
FIRST = "DE72000000000000001001"


def load(project, text):
    shutil.copy(REPOSITORY / "pipelines/camt053.yaml", project.file)
    result = project.load(text, "camt053/a.xml")
    rows = [row for path in project.folder.glob("out/camt053/*.csv") for row in read_csv(path)]
    return result, [(row["account"], row["amount"]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        ONE_LINE,
        SAMPLE.replace("OPBD", "PRCD"),
        SAMPLE.replace("<Sts>BOOK</Sts>", "<Sts><Cd>BOOK</Cd></Sts>"),
        re.sub(r"<(/?)(?=\w)", r"<\1c:", SAMPLE).replace("xmlns=", "xmlns:c="),
    ],
    ids=["as it is", "one line", "previous closing", "a later version", "prefixes"],
)
def test_each_entry_has_its_account(project, text):
    result, rows = load(project, text)
    assert (result.status, result.warnings) == ("loaded", [])
    assert rows == [(FIRST, "250.50"), (FIRST, "-80.25"), ("0000001003", "-100.00")]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (SAMPLE.replace("1170.25", "1170.26"), "ends on line 44: .* 1170.25 on the left and 1170.26"),
        (ONE_LINE.replace("1170.25", "1180.25").replace("60.00", "70.00"), "fails for 2 sections"),
        (ONE_LINE.replace("75.00", "76.00", 1), "76.00 on the left and 75.00"),
        (SAMPLE.replace(ENTRY, ""), "919.75 on the left"),
        (SAMPLE.replace('"EUR">80.25', '"USD">80.25'), "one_currency"),
        (SAMPLE.replace("CLBD", "CLAV", 1), "line 44, statement.closing: required"),
        (SAMPLE.replace("CLBD", "PRCD", 1), "statement.opening: the element has several values"),
        (SAMPLE[: SAMPLE.index("</Stmt>") + 7], "cut off"),
        (re.sub(r"<Stmt>.*</Stmt>", "", SAMPLE, flags=re.DOTALL), "no element at"),
    ],
    ids=["wrong", "errors that cancel", "no entries", "entry lost", "currency", "no closing", "two", "cut", "none"],
)
def test_a_statement_that_does_not_add_up_is_held(project, text, says):
    result, rows = load(project, text)
    assert (result.status, rows) == ("held", [])
    assert re.search(says, result.message), result.message


def test_a_pending_entry_moves_no_balance(project):
    result, rows = load(project, SAMPLE.replace(ENTRY, ENTRY + ENTRY.replace("BOOK", "PDNG")))
    assert (result.status, len(rows)) == ("loaded", 4)


def test_a_day_without_entries(project):
    result, rows = load(project, re.sub(r"<Stmt>\s*<Id>2026-041-[AC].*?</Stmt>", "", SAMPLE, flags=re.DOTALL))
    assert (result.status, rows) == ("loaded", [])


def test_balances_outlast_many_entries_and_statements(project):
    pair = ENTRY + ENTRY.replace("CRDT", "DBIT")
    statements = re.search(r"<Stmt>.*</Stmt>", SAMPLE, re.DOTALL)[0]
    text = SAMPLE.replace(statements, statements * 150).replace(ENTRY, ENTRY + pair * 8_000, 1)
    result, rows = load(project, text)
    assert (result.status, len(rows)) == ("loaded", 16_450)


def test_a_header_element_is_carried_and_totalled(project):
    keys = "records: D.Tx, control: {head: {element: D.Hdr, columns: {n: {type: integer, header: '@n'}, Id: text}}}"
    project.declare("v: text, id: {from: head.Id}", extract=keys, validate="totals: {all: count(*) = head.n}")
    text = '<D><Hdr n="2"><Id>K</Id></Hdr><Tx><v>a</v></Tx><Tx><v>b</v></Tx></D>'
    project.load(text, "a.xml")
    assert project.rows() == [["a", "K"], ["b", "K"]]
    assert "2 on the left and 3" in project.load(text.replace('"2"', '"3"'), "b.xml").message


def test_nothing_is_carried_from_an_element_around_the_records(project):
    project.declare("id: {from: s.Id}", extract="records: D.S.Tx, control: {s: {element: D.S, columns: {Id: text}}}")
    with pytest.raises(PipelineError, match="ends below its records"):
        project.run()


@pytest.mark.parametrize("zone", ["Z", "+01:00", "-11:00"])
def test_a_date_with_a_time_zone_is_that_day(project, zone):
    load(project, re.sub(r"<Dt>[\d-]+</Dt>", f"<Dt>2026-03-02{zone}</Dt>", SAMPLE))
    rows = read_csv(project.folder / "out/camt053/a.csv")
    assert {row[name] for row in rows for name in ("booked", "valued")} - {""} == {"2026-03-02"}
