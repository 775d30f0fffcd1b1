"""The report says what we looked for, what we found and where, in terms that the sender has."""

import io

import openpyxl
import pytest

from etl_assets import Feed
from etl_assets_tests.engine.test_report_can_be_acted_on import COLUMNS, HEADER, workbook
from etl_assets_tests.engine.test_report_for_the_sender import told

PAYMENTS = "our_id: {type: integer, header: '@id'}, our_sum: {type: decimal, header: Amt}"
PAY = '<Pay id="1"><Amt>2</Amt></Pay>'
FIELDS = "our_kind: {at: 1-1}, our_sum: {type: integer, at: 2-7}"
TRAILER = "format: fixed, control: {our_tail: {matches: ^T, columns: {our_n: {type: integer, at: 2-4}}}}"
TABLE = "{destination: 'sqlite:///w.db', table: t}"


def problem_list(project, name):
    with Feed(project.file).open_problem_list(name) as file:
        return file.read().decode()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"<File>{PAY}</File>", "We look for the records at <Doc><Pay>, and found <File><Pay> instead."),
        (f"<Doc>{PAY}{PAY.replace('Pay', 'Refund')}{PAY}</Doc>", "also has <Doc><Refund>, which we do not know"),
        (f'<!DOCTYPE Doc [<!ENTITY e "1">]><Doc>{PAY}</Doc>', "Send it with their text written out."),
        (f'<Doc>\n{PAY}\n<Pay id="2"><Amt>x</Amt></Pay></Doc>', "line 3x"),
        (f"<Doc>{PAY}{PAY}\n<Pay>", "rules of its format. (line 2)"),
    ],
)
def test_xml(project, content, words):
    assert words in told(project.declare(PAYMENTS, extract="records: Doc.Pay").load(content, "a.xml"))


@pytest.mark.parametrize("start", ["", '<?xml version="1.0"?>\n'])
def test_xml_on_one_line_is_told_by_record(project, start):
    content = f'{start}<Doc>{PAY}<Pay id="x"><Amt>1</Amt></Pay><Pay id="3"><Amt>1</Amt><Amt>2</Amt></Pay></Doc>'
    text = told(project.declare(PAYMENTS, extract="records: Doc.Pay").load(content, "a.xml"))
    assert "record 2x" in text
    assert "“Amt” appears more than once" in text
    head, second, third = problem_list(project, "a.xml").splitlines()
    assert (head[1:8], second[:10], third[:2]) == ("Record,", "2,“@id”,x,", "3,")
    assert third.startswith('3,Amt,"<Pay id=""3"">')
    assert "“Amt” appears more than once" in third


@pytest.mark.parametrize(
    ("total", "content", "words"),
    [
        ("count(*) = our_tail.our_n", "D000001\nT003\n", "(1) must be the value in characters 2-4 of line 2 (3)."),
        ("our_tail.our_n = count(*)", "D000001\nT003\n", "totals. The value in characters 2-4 of line 2 (3) must"),
        ("count(our_tail) = 2", "D000001\nT003\n", "The count of each line that starts with “T” (1) must be 2."),
        ("count(*) in (2, 3)", "D000001\nT003\n", "The check is about"),
        ("count(*) > 0", "D000001\n", "We cannot find the line that starts with “T”"),
        ("count(*) > 0", "D000001\nD001\nT002\n", "It must reach character 7."),
        (
            "count(*) > 0",
            "D000001\nT0x1\n",
            "characters 2-4 of line 2. The value must be a whole number. A good value looks like “12”.",
        ),
        ("count(*) > 0", "D000001\nT0x1\n", "The file has “0x1” there."),
    ],
)
def test_a_trailer_is_told_by_its_look_and_positions(project, total, content, words):
    project.declare(FIELDS, extract=TRAILER, validate=f"totals: {{our_check: '{total}'}}")
    text = told(project.load(content, "a.txt"))
    assert words in text
    assert not any(name in text for name in ("our tail", "our n”", "“our check”", "⟪"))


def test_a_sensitive_value_of_a_trailer_is_not_shown(project):
    project.declare(FIELDS, extract=TRAILER.replace("at: 2-4", "at: 2-4, sensitive: true"))
    text = told(project.load("D000001\nT0x1\n", "a.txt"))
    assert "characters 2-4 of line 2" in text
    assert "0x1" not in text


@pytest.mark.parametrize(
    ("sheet", "rows", "words"),
    [
        ("'*'", [], "The sheet “Feb” is empty."),
        ("Feb", [], "The sheet “Feb” is empty."),
        ("'*'", [["Order No", "Betrag"], [1, 2]], "In the sheet “Feb”, we cannot find the column “Total Due”."),
        ("'*'", [["Order No", "Total Due"], [1, 9]], "The sheet “Feb” fails our check of its totals."),
    ],
)
def test_the_sheet_is_named_in_the_sentence(project, sheet, rows, words):
    book, file = openpyxl.load_workbook(io.BytesIO(workbook(Jan=[[1, 2]]))), io.BytesIO()
    second = book.create_sheet("Feb")
    for row in rows:
        second.append(row)
    book.save(file)
    project.declare(COLUMNS, extract=f"sheet: {sheet}", validate="totals: {t: sum(our_sum) < 5}")
    assert words in told(project.load(file.getvalue(), "a.xlsx"))


def test_a_sheet_that_is_left_out_is_something_to_act_on(project):
    result = project.declare(COLUMNS, extract="sheet: 'J*'").load(workbook(Jan=[[1, 2]], April=[[2, 2]]), "a.xlsx")
    text = told(result)
    assert "We read only sheets named “J*”" in text.partition("What to send next")[2].partition("Good to know")[0]
    assert "need not" not in text
    assert (result.status, 'Left out by "sheet"' in result.message) == ("loaded", True)
    (warning,) = Feed(project.file).batch("a.xlsx").warnings
    assert warning.startswith("We did not read “April”")


@pytest.mark.parametrize(
    ("table", "last", "words"),
    [
        ("our_id integer check (our_id < 2), our_sum numeric", "7,3", "outside what the table allows"),
        ("our_id integer, our_sum numeric not null", "7,", "no value under “Total Due”"),
        ("our_id integer, our_sum numeric unique", "7,2", "the same value under “Total Due”"),
    ],
)
def test_the_record_that_a_table_refuses_is_shown(project, table, last, words):
    project.execute(f"create table t ({table})")
    result = project.declare(COLUMNS, load=TABLE).load(f"{HEADER}1,2\n{last}\n")
    text, batch = told(result), Feed(project.file).batch("a.csv")
    assert words in text
    assert f"line 3{last}" in text
    assert [one.cells["our_id"] for kind in batch.problems for one in kind.examples] == ["7"]
    assert (result.status, result.counts.rejected, "amend" in batch.actions) == ("failed", 0, False)


def test_a_refused_record_keeps_its_sensitive_values_hidden(project):
    project.execute("create table t (id integer check (id < 2), v text)")
    result = project.declare("id: integer, v: {sensitive: true}", load=TABLE).load("id,v\n1,a\n7,hush\n")
    assert "id: 7, v: (hidden)" in told(result)
    assert "hush" not in told(result) + repr(Feed(project.file).batch("a.csv"))
