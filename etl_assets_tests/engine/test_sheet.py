"""The sheet of rejects: what it shows, what people do to it, and when it is refused."""

import io
import subprocess
from datetime import date

import pytest

from etl_assets import Feed, PipelineError
from etl_assets.engine.sheet import writing
from etl_assets_tests.engine.test_amending import TABLE, feed_of, ids
from etl_assets_tests.sheets import Sheet

ODD = ["007", "=1+1", "<r>&</r>", "a\r\nb\tc\x1b", "_x0041_", " two  spaces ", "1-2", "1e5", "'quoted", "long" * 9000]


def with_odd_texts(project):
    content = "id,v\n" + "".join(f'x,"{text}"\n' for text in ODD)
    sheet = Sheet(feed_of(project, content, "id: integer, v: {trim: false}"))
    for number, (line,) in enumerate(sheet.values("_line")):
        sheet.type(line, id=str(number))
    return sheet


def test_it_has_text_only_and_marks_the_faults(project):
    sheet = Sheet(feed_of(project, "id,v\nx,=1+1\ny,007\n1,2,3\n"))
    assert sheet.values("_line", "_drop", "id", "v") == [
        ("2", None, "x", "=1+1"),
        ("3", None, "y", "007"),
        ("4", None, None, None),
    ]
    assert sheet.values("_problems")[0] == ("id: The value must be a whole number. A good value looks like this: 1234",)
    assert sheet.values("_problems")[2][0].endswith("It reads: 1,2,3")
    cells = [cell for row in sheet.tab for cell in row]
    assert {cell.number_format for cell in cells} == {"@"}
    assert {cell.data_type for cell in cells if cell.value} == {"s"}
    assert sheet.marked() == [["id"], ["id"], ["id", "v"]]
    assert sheet.tab.freeze_panes == "B2"


def test_untouched_cells_keep_their_exact_text(project):
    with_odd_texts(project).hand_in()
    assert [text for (text,) in project.query("select v from t order by id")] == ODD


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["xlsx", "ods", "xls"])
def test_saved_by_libreoffice(project, kind):
    sheet = with_odd_texts(project)
    sheet.feed.rejects("a.csv", project.folder / "untouched.xlsx")
    sheet.rows[0]["id"].value, sheet.rows[0]["id"].number_format = "=1-1", "General"
    sheet.book.save(project.folder / "fix.xlsx")
    profile = f"-env:UserInstallation={(project.folder / 'profile').as_uri()}"
    words = ["soffice", profile, "--headless", "--convert-to", kind, "--outdir", "saved", "fix.xlsx", "untouched.xlsx"]
    subprocess.run(words, cwd=project.folder, check=True, capture_output=True, timeout=180)
    with pytest.raises(PipelineError, match="Nothing is changed"):
        sheet.feed.amend("a.csv", project.folder / f"saved/untouched.{kind}", "phoned")
    sheet.feed.amend("a.csv", project.folder / f"saved/fix.{kind}", "phoned")
    assert project.query("select id, v from t order by id") == list(enumerate(ODD))


def test_sorted_cut_short_and_with_notes(project):
    sheet = Sheet(feed_of(project, "id,v\nx,a\ny,b\nz,c\n")).type(2, id="1").type(4, id="3")
    sheet.tab.move_range("A2:E2", rows=4)
    sheet.tab.delete_rows(3)
    sheet.tab.insert_cols(1)
    sheet.tab["A1"], sheet.tab["A3"] = "notes", "asked twice"
    assert sheet.hand_in().counts.rejected == 1
    assert project.query("select id, v from t order by 1") == [(1, "a"), (3, "c")]


def test_values_that_the_spreadsheet_has_typed(project):
    columns = "code: text, amount: decimal, day: {type: date, format: '%d.%m.%Y'}, rate: {type: decimal, unit: '%'}"
    sheet = Sheet(feed_of(project, "code;amount;day;rate\n007;?;?;?\n", columns, validate="decimal_mark: ','"))
    (row,) = sheet.rows
    row["day"].number_format, row["rate"].number_format = "dd/mm/yyyy", "0%"
    sheet.type(2, code=7, amount=0.1 + 0.2, day=date(2026, 2, 1), rate=0.05, _drop=False, _line=2).hand_in()
    assert project.query("select code, amount, day, rate from t") == [("007", "0.30", "2026-02-01", "5.00")]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda sheet: sheet.type(4, _line="2"), "Row 3 of the sheet is for line 2, which is not among"),
        (lambda sheet: sheet.type(4, _line="3"), "Rows 2 and 3 of the sheet are both for line 3"),
        (lambda sheet: sheet.type(4, _line=None), 'Row 3 of the sheet has no number under "_line"'),
        (lambda sheet: sheet.tab.delete_cols(5), 'lacks the column "v"'),
        (lambda sheet: sheet.tab.delete_cols(1), 'lacks the column "_line"'),
        (lambda sheet: sheet.tab.cell(1, 6, "v"), 'has the column "v" 2 times'),
        (lambda sheet: sheet.book.remove(sheet.book.worksheets[1]), "which delivery it is for"),
        (lambda sheet: sheet.type(4, _drop="perhaps"), "neither yes, no nor empty"),
        (lambda sheet: sheet.type(4, v="=A1"), "never calculated"),
        (lambda sheet: sheet.type(4, v="#N/A"), "a formula's error"),
        (lambda sheet: sheet.type(4, v=1.2345678901234567e18), "more digits"),
        (lambda sheet: sheet.type(3, id="x"), "Nothing is changed"),
        (lambda sheet: sheet.tab.delete_rows(2, 2), "Nothing is changed"),
        (lambda sheet: setattr(sheet, "saved", lambda: io.BytesIO(b"_line,id\n3,2\n")), "not a workbook"),
        (
            lambda sheet: setattr(sheet, "saved", lambda: io.BytesIO(Sheet.saved(sheet).read(900))),
            "cannot be read",
        ),
    ],
)
def test_an_unfit_sheet_is_refused_and_changes_nothing(project, spoil, cause):
    sheet = Sheet(feed_of(project)).type(3, id="2")
    before = sheet.feed.status()
    spoil(sheet)
    with pytest.raises(PipelineError, match=cause):
        sheet.hand_in()
    assert (sheet.feed.status(), ids(project)) == (before, [1])


def test_a_sheet_of_something_else_is_refused(project):
    feed = feed_of(project)
    sheet = Sheet(feed).type(3, id="2")
    with pytest.raises(PipelineError, match="needs a reason"):
        sheet.hand_in(" ")
    project.load("id,v\n5,a\nx,b\n", "b.csv")
    with pytest.raises(PipelineError, match="another batch"):
        feed.amend("b.csv", sheet.saved(), "phoned")
    project.load("id,v\n7,a\nx,b\n")
    with pytest.raises(PipelineError, match="another delivery"):
        sheet.hand_in()
    project.declare(load=TABLE, more="name: other").run()
    with pytest.raises(PipelineError, match="another pipeline"):
        Feed(project.file).amend("a.csv", sheet.saved(), "phoned")


@pytest.mark.parametrize(
    ("name", "cause"), [("fix.csv", "fix.xlsx"), ("inbox/fix.xlsx", "another folder"), ("fix.xlsx", "Excel takes")]
)
def test_a_sheet_that_cannot_be_written(project, monkeypatch, name, cause):
    monkeypatch.setattr(writing, "MOST_ROWS", 2)
    with pytest.raises(PipelineError, match=cause):
        feed_of(project).rejects("a.csv", project.folder / name)
    assert not (project.folder / name).exists()
