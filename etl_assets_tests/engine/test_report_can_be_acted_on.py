import csv
import io
import json
import zipfile

import openpyxl
import pytest

from etl_assets import Feed
from etl_assets_tests.engine.test_report_for_the_sender import TABLE, told

COLUMNS = "our_id: {type: integer, header: Order No}, our_sum: {type: decimal, header: Total Due}"
HEADER = "Order No,Total Due\n"
TAIL = "control: {tail: {matches: '^END', columns: {total: {type: decimal, at: 2}}}}"
SECRET = "our_iban: {header: IBAN, matches: 'DE.*', sensitive: true}"


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in [["Order No", "Total Due"], *rows]:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def archive(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as packed:
        for name in names:
            packed.writestr(name, f"{HEADER}1,2\n")
    return file.getvalue()


CASES = {
    "sheet": ({"extract": "sheet: Orders"}, "a.xlsx", lambda: workbook(Jan=[]), "“Orders”, and found only “Jan”"),
    "sheets": ({}, "a.xlsx", lambda: workbook(Jan=[], Feb=[]), "which sheet has the records: “Jan” and “Feb”"),
    "member": (
        {"extract": "members: 'x*.csv'"},
        "a.zip",
        lambda: archive("b.csv"),
        "any text), and found only “b.csv”",
    ),
    "members": ({}, "a.zip", lambda: archive("b.csv", "c.csv"), "which file has the records: “b.csv” and “c.csv”"),
    "name": ({"extract": r"file_name: 'day-\d{4}\.csv'"}, "a.csv", HEADER, "a name such as “day-1234.csv”"),
    "batch": ({"extract": r"batch: '-(\d{4})'"}, "a.csv", HEADER, "has a part such as “-1234”"),
    "separator": ({"extract": "delimiter: ','"}, "a.csv", "Order No;Total Due\n1;2\n", "semicolons between its"),
    "nearest": ({}, "a.csv", "Order No,Total,Note\n1,2,3\n", "Perhaps “Total” stands for “Total Due”"),
    "found": ({}, "a.csv", "Order No,Betrag\n1,2\n", "The header that we found has “Betrag”"),
    "list": (
        {"extract": "records: rows"},
        "a.json",
        '{"items": [{"a": 1}]}',
        "“rows”, and found lists only under “items”",
    ),
    "total": (
        {"extract": TAIL, "validate": "decimal_mark: ',', totals: {t: sum(our_sum) = tail.total}"},
        "a.csv",
        "ORDER NO;TOTAL DUE\n1;2,5\nEND;3\n",
        "The sum of “TOTAL DUE” (2,50) must be the value in column 2 of line 3 (3,00).",
    ),
    "part of a total": (
        {"validate": "totals: {t: 'sum(our_sum) filter (where our_id > 1) > sum(our_id * 2)'}"},
        "a.csv",
        f"{HEADER}1,2\n",
        "“Total Due” that the check picks (0.00) must be more than the figure that we work out from “Order No” (2)",
    ),
    "two trailers": (
        {"extract": TAIL, "validate": "totals: {t: sum(our_sum) = tail.total}"},
        "a.xlsx",
        lambda: workbook(Jan=[[1, 2], ["END", 2], [2, 2], ["END", 2]]),
        "both row 3 and row 5",
    ),
    "row": ({}, "a.xlsx", lambda: workbook(Jan=[[1, "x"], [2, 2]]), "row 2x"),
    "header of a sheet": ({}, "a.xlsx", lambda: workbook(Jan=[[1, 2]]), "row 1HeaderOrder No | Total Due"),
    "row of a part": ({"extract": "sheet: '*'"}, "a.xlsx", lambda: workbook(Jan=[[1, "x"], [2, 2]]), "“Jan”, row 2x"),
    "record": ({}, "a.json", json.dumps([{"Order No": 1}, {"Order No": "x"}], indent=1), "record 2x"),
    "line of JSON": ({}, "a.json", '[\n{"Order No": 1},\n{"Order', "(line 3)"),
    "JSON Lines": ({}, "a.json", '{"Order No": 1}\n{"Order No": "x"}', "line 2x"),
    "repeat": ({"validate": "unique: [[our_id]]"}, "a.csv", f"{HEADER}1,x\n01,2\n1,3\n", "line 4, as on line 3"),
    "repeat of two": (
        {"validate": "unique: [[our_id, our_sum]]"},
        "a.csv",
        f"{HEADER}1,1\n1,2\n1,2.0\n",
        "line 4, as on line 3",
    ),
    "repeat in a part": (
        {"extract": "sheet: '*'", "validate": "unique: [[our_id]]"},
        "a.xlsx",
        lambda: workbook(Jan=[[5, 1], [1, 1]], Feb=[[1, 2]]),
        "“Feb”, row 2, as on “Jan”, row 3",
    ),
    "point in a trailer": (
        {"extract": TAIL, "validate": "decimal_mark: ','"},
        "a.xlsx",
        lambda: workbook(Jan=[[1, 2], ["END", "1.250"]]),
        "column 2 marks decimals or thousands. (row 3)",
    ),
    "kind": ({}, "a.csv", "<html><body>Login</body></html>", "We expect a file of the kind “csv”"),
    "encrypted": ({}, "a.csv.pgp", "-----BEGIN PGP MESSAGE-----\n", "The file is encrypted, and we expect"),
    "prepare": ({"extract": "prepare: 'own:fail'"}, "a.csv", HEADER, "We could not convert the file"),
    "blank in a path": (
        {"load": "{destination: 'out/{our_sum}/{stem}.csv'}"},
        "a.csv",
        f"{HEADER}1,\n",
        "under “Total Due”, and some have none",
    ),
    "several in a path": (
        {"transform": "{rename: {our_sum: due}}", "load": "{destination: 'out/{due}/{stem}.csv'}"},
        "a.csv",
        f"{HEADER}1,1\n2,2\n",
        "under “Total Due”, and they have several",
    ),
    "delete": (
        {"load": TABLE[:-1] + ", mode: upsert, key: our_id, newest_by: _batch, delete_when: 1 / our_sum > 1}"},
        "a.csv",
        f"{HEADER}1,0\n",
        "from “Total Due” for line 2 whether",
    ),
}


@pytest.mark.parametrize(("declared", "name", "content", "words"), CASES.values(), ids=CASES)
def test_the_report_says_what_we_looked_for_and_what_we_found(project, declared, name, content, words):
    project.write("own.py", "def fail(source, target): raise ValueError('/tmp/ours')")
    assert words in told(project.declare(COLUMNS, **declared).load(content() if callable(content) else content, name))


@pytest.mark.parametrize(
    ("declared", "text", "words"),
    [
        ({"extract": "control: {sum: '^Total'}"}, "Total Energies", "a record, or a total or a note. (line 2)"),
        ({"load": "{destination: 'out/{stem}.xlsx'}"}, "x" * 40_000, "under “Payee” has more than 32,767"),
        ({"load": "{destination: 'out/{our_name}/{stem}.csv'}"}, "x" * 300, "under “Payee” is too long"),
    ],
    ids=["swallowed", "cell", "path"],
)
def test_a_text_that_holds_the_file_is_told(project, declared, text, words):
    project.declare("our_name: {header: Payee}, n: integer", **declared)
    assert words in told(project.load(f"Payee,n\n{text},5\n" + "Shell,7\n" * ("extract" in declared)))


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("date, format: '%m/%d/%Y'", "?", "Write it as MM/DD/YYYY (month, day, year)."),
        ("date, format: '%d/%m/%Y', max: 2010-01-01", "?", "looks like this: 31/12/2009"),
        ("date, format: '%d.%m.%Y', min: 2030-02-01", "01.01.2030", "not be before 01.02.2030."),
        ("timestamp, format: unix_ms", "?", "Write it as the milliseconds since 1970."),
        ("decimal, implied_point: true, max: 5", "600", "not be above 500."),
        ("decimal, minus: DR, plus: CR, min: -5", "6 DR", "not be below 5.00 DR."),
        ("decimal, scale: 0", "?", "must be a whole number."),
    ],
)
def test_forms_and_limits_are_in_the_senders_spelling(project, column, value, words):
    assert words in told(project.declare(f"id: integer, v: {{type: {column}}}").load(f"id,v\n1,{value}\n"))


def test_what_is_sensitive_reads_hidden_and_open_cells_show(project):
    project.declare(f"{COLUMNS}, {SECRET}", validate="rules: {r: our_id < our_sum or length(our_iban) > 50}")
    text = told(project.load("Order No,Total Due,IBAN\n1,2,SECRET\n7,3,DESECRET\n1,2,DESECRET,4\n"))
    assert "line 2(hidden)" in text
    assert "line 3Order No: 7, Total Due: 3, IBAN: (hidden)" in text
    assert "line 4(hidden)" in text
    assert "Header(hidden)" in text
    assert "SECRET" not in text


def test_a_row_that_may_be_a_record_is_not_quoted_as_the_header(project):
    assert "SECRET" not in told(project.declare(f"{COLUMNS}, {SECRET}").load("IBAN,SECRET\nOrder No,1\n"))


def problem_list(project, batch="a.csv"):
    with Feed(project.file).open_problem_list(batch) as file:
        return list(csv.reader(io.StringIO(file.read().decode("utf-8-sig"))))


def test_the_list_for_the_sender_has_every_problem_in_their_terms(project):
    lookup = "{lookup: {key: our_id, into: our_w, values: {1: A}, missing: reject}}"
    project.declare(COLUMNS, enrich=lookup).load(HEADER + "=1+1,2\n" * 12 + "2,2\n1,2,3\n1,2\n")
    header, *rows = problem_list(project)
    assert header == ["Line", "Column", "In your file", "Problem", "Example of a good value"]
    assert rows[0] == ["2", "Order No", "'=1+1", "The value must be a whole number.", ""]
    assert [row[:3] for row in rows[12:]] == [["14", "Order No", "2"], ["15", "Whole record", "1,2,3"]]
    assert "our_" not in str(rows)


def test_the_list_names_the_sheet_and_its_row(project):
    project.declare(COLUMNS, extract="sheet: '*'").load(workbook(Jan=[["x", 2]]), "a.xlsx")
    header, row = problem_list(project, "a.xlsx")
    assert (header[:2], row[:4], row[-1]) == (["Sheet or file", "Row"], ["Jan", "2", "Order No", "x"], "1234")


def test_the_list_hides_what_was_made_sensitive_since(project):
    project.declare("id: integer, v: integer").load("id,v\n1,SECRET\n1,SECRET,3\n")
    project.declare("id: integer, v: {type: integer, sensitive: true}")
    assert [row[2] for row in problem_list(project)[1:]] == ["(hidden)", "(hidden)"]


def test_the_list_of_a_clean_file_is_its_header(project):
    project.declare().load("id,v\n1,a\n")
    assert len(problem_list(project)) == 1


def test_the_sheet_names_a_column_as_it_is_headed_there(project):
    project.declare(COLUMNS).load(f"{HEADER}1,x\n")
    Feed(project.file).rejects("a.csv", path := project.folder / "fix.xlsx")
    header, row = openpyxl.load_workbook(path).worksheets[0].values
    assert header[-1] == "our_sum"
    assert row[1].startswith("our_sum (Total Due in the file): The value")
