"""Titles, footers and control rows are passed over and listed, and a record never is."""

import csv
import datetime as dt
import io
import json

import polars as pl
import pytest

from etl_assets.core.errors import Held, PipelineError
from etl_assets_tests.formats.test_parquet import parquet
from etl_assets_tests.formats.test_workbook import workbook

COLUMNS = {"item": "text", "amount": "decimal", "note": "text"}
HEADER = list(COLUMNS)
RECORDS = [["nut", 2.5, "big"], ["tap", 3, None]]


def written(kind, rows):
    if kind == "xlsx":
        return workbook(S=rows)
    if kind == "csv":
        csv.writer(out := io.StringIO()).writerows(rows)
        return out.getvalue()
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    if kind == "parquet":
        return parquet(pl.DataFrame(records))
    return json.dumps(records) if kind == "json" else "\n".join(map(json.dumps, records))


@pytest.fixture(params=["csv", "xlsx"])
def table(read, request):
    return lambda rows, columns=COLUMNS, **keys: read(
        written(request.param, rows), columns, f"a.{request.param}", **keys
    )


@pytest.fixture(params=["csv", "xlsx", "json", "jsonl", "parquet"])
def any_format(read, request):
    return lambda rows, **keys: read(written(request.param, [HEADER, *rows]), COLUMNS, f"a.{request.param}", **keys)


def skipped(result):
    return [(each.line, each.kind) for each in result.info.skipped]


def items(result):
    return result.frame["item"].to_list()


def test_a_record_above_the_header_holds(table):
    with pytest.raises(Held, match=r'line 2: the row looks like a record.*line 3.*"control"'):
        table([["Sales"], ["bolt", 1, None], HEADER, *RECORDS])


@pytest.mark.parametrize("title", [["Sales"], ["Sales", None, None], ["Sales", "March", "EUR"], ["a", 1, "b", "c"]])
def test_a_title_is_listed(table, title):
    result = table([title, [], HEADER, *RECORDS])
    assert (items(result), skipped(result)) == (["nut", "tap"], [(1, "title"), (3, "header")])


def test_a_sheets_own_numbers_and_dates_convert_whatever_the_spelling(read):
    columns = {"day": {"type": "date", "format": "%d/%m/%Y"}, "amount": "decimal"}
    with pytest.raises(Held, match="line 1: the row looks like a record"):
        read(workbook(S=[[dt.date(2026, 1, 31), 2.5], list(columns)]), columns, "a.xlsx", mark=",")
    assert read("March;2.5\nday;amount\n", columns, mark=",").rows == []


def test_control_settles_a_title_that_looks_like_a_record(table):
    result = table([["Account", 42, "EUR"], HEADER, *RECORDS], control={"account": "^Account"})
    assert (items(result), skipped(result)) == (["nut", "tap"], [(1, "control account"), (2, "header")])


def test_each_skipped_line_has_its_text(read):
    content = 'sep=;\r\n"Sales; all\r\n\r\nid;v\r\n1;a\r\n# checked\r\n2;b\r\nEnd\r\n'
    result = read(content, skip_footer=1, control={"note": "^#"})
    assert [(each.line, each.kind, each.text) for each in result.info.skipped] == [
        (1, "separator", "sep=;"),
        (2, "title", '"Sales; all'),
        (4, "header", "id;v"),
        (6, "control note", "# checked"),
        (8, "footer", "End"),
    ]


def test_the_list_is_bounded_and_the_count_is_whole(read):
    info = read("id,v\n" + f"#{'x' * 600}\n1,a\n" * 1_500, control={"note": "^#"}, chunk_bytes=50_000).info
    assert (len(info.skipped), len(info.skipped[-1].text), info.skipped_counts["control note"]) == (1_001, 500, 1_500)


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
def test_control_rows_stand_anywhere(table, chunk_bytes):
    rows = [HEADER, [None, "EUR", None], RECORDS[0], ["Page 2"], RECORDS[1], ["T", 2, "x"]]
    control = {"units": r"^[,\t]EUR", "page": "^Page", "tail": r"^T[,\t]2[,\t]x$"}
    result = table(rows, control=control, chunk_bytes=chunk_bytes)
    assert (items(result), result.rejects) == (["nut", "tap"], [])
    assert skipped(result) == [(1, "header"), (2, "control units"), (4, "control page"), (6, "control tail")]


def test_a_sheets_row_is_its_cells_joined_by_tabs(read):
    result = read(workbook(S=[["id", "v"], [1, "a"], ["x,y", 2]]), name="a.xlsx", control={"tail": r"^x,y\t2$"})
    assert (result.rows, result.info.skipped[-1].text) == ([(2, "1", "a")], "x,y\t2")


def test_a_required_control_row_that_never_appears_holds(any_format):
    assert items(any_format([*RECORDS, ["END", 0, None]], control={"tail": "END"})) == ["nut", "tap"]
    assert items(any_format(RECORDS, control={"tail": {"matches": "END", "required": False}})) == ["nut", "tap"]
    with pytest.raises(Held, match=r'no row matches the control row "tail".*required: false'):
        any_format(RECORDS, control={"tail": "END"})


def test_control_rows_do_not_decide_the_delimiter(read):
    result = read("H;1\nH;2\n1,a\nT;1\n", header=False, control={"ends": "^[HT]"})
    assert (result.rows, result.rejects) == ([(3, "1", "a")], [])


@pytest.mark.parametrize("pattern", ["'('", "'.*'", "'^Total|'"])
def test_a_useless_pattern_is_refused(project, pattern):
    with pytest.raises(PipelineError, match=r"control\.tail"):
        project.declare(extract=f"control: {{tail: {pattern}}}").run()


@pytest.mark.parametrize(
    "footer",
    [
        ["Total", 99, None],
        ["GRAND TOTAL:", 99, "x"],
        ["Source: the bank, 2026", None, None],
        ["End of report", None, None],
        ["All items", 5.5, None],
        [None, 5.5, None],
    ],
)
def test_a_footer_shows_itself_by_its_label_or_its_sum(any_format, footer):
    result = any_format([*RECORDS, footer], skip_footer=1, chunk_bytes=1)
    assert (items(result), skipped(result)[-1][1]) == (["nut", "tap"], "footer")


@pytest.mark.parametrize(
    "item", ["bolt", "Total Energies", "Total, Inc.", "Total (UK) Ltd", "Colgate Total", "trailer"]
)
def test_skip_footer_takes_no_record(any_format, item):
    with pytest.raises(Held, match=r'line [34]: "skip_footer".*"control"'):
        any_format([*RECORDS, [item, 9, None]], skip_footer=1)


def test_a_shorter_footer_holds(table):
    with pytest.raises(Held, match='line 3: "skip_footer"'):
        table([HEADER, *RECORDS, ["Total", 5.5]], skip_footer=2)


@pytest.mark.parametrize("records", ["1,a\n2,b\n3,c\n", "1,a\n2,b\n3,\n", "5,a\n5,b\n", "0,a\n0,b\n0,c\n0,d\n"])
def test_a_sum_by_chance_is_no_total(read, records):
    with pytest.raises(Held, match="skip_footer"):
        read(f"id,v\n{records}", {"id": "integer", "v": "text"}, skip_footer=1)


def test_a_footer_that_would_be_rejected_is_no_record(read):
    assert len(read("id,v\n1,a\nchecked,\n", {"id": "integer", "v": "text"}, skip_footer=1).rows) == 1
    assert len(read("id,v\n1,a\nchecked,\n", {"id": "text", "v": {"required": True}}, skip_footer=1).rows) == 1
    assert len(read('{"id": 1}\n{"count": 1}\n', name="a.jsonl", skip_footer=1).rows) == 1


SALES = {"id": "integer", "name": "text", "amount": {"type": "decimal", "min": 0}}
NAMES = {"name": "text", "city": "text"}


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
@pytest.mark.parametrize(
    ("content", "columns"),
    [
        *((f"id,name,amount\n1,a,10\n2,b,20\n{last}", SALES) for last in ("7", "7,c", "7,c,oops", "7,c,d,5", "7,c,-5")),
        ("id,name,amount\n7,c", SALES),
        ("name,amount\nA,10\nB,20\nC,-5", {"name": "text", "amount": SALES["amount"]}),
        ("name,amount\nA,10\nB,20\nLee, Ann,5", {"name": "text", "amount": "decimal"}),
        ("name,city,n\nA,x,1\nB,y,2\nCy,Osl", NAMES),
        ("name,city\n\nA,x\n\nB,y\n\nCy,", NAMES),
        ("day,amount\n2026-01-01,10\n2026-01-02,20\n2026-01-03,30", {"day": "date", "amount": "decimal"}),
        ("id,amount\nA-1,10\nA-2,20\nA-3,30", {"id": "text", "amount": "decimal"}),
    ],
)
def test_a_faulty_or_cut_off_last_record_is_no_footer(read, content, columns, chunk_bytes):
    with pytest.raises(Held, match="skip_footer"):
        read(content, columns, skip_footer=1, chunk_bytes=chunk_bytes)


def test_a_cut_off_json_line_is_no_footer(read):
    with pytest.raises(Held, match="skip_footer"):
        read('{"id": 1, "v": "a"}\n{"id": 2, "v', name="a.jsonl", skip_footer=1)


@pytest.mark.parametrize("footer", ["2", "T,2", "End", "Records,,2", "Checked by,Bob,"])
def test_a_footer_that_is_unlike_the_records(read, footer):
    assert len(read(f"id,name,amount\n1,a,10\n2,b,20\n{footer}\n", SALES, skip_footer=1).rows) == 2


def test_lone_texts_below_a_blank_line_or_a_label_are_a_footer(table):
    notes = [["My report"], ["Copyright (c) 2026"], ["Acme Inc"]]
    for footer in ([[], *notes], notes[1:]):
        rows = [HEADER, *RECORDS, *([*row, None, None] if row else [] for row in footer)]
        assert items(table(rows, skip_footer=sum(map(bool, footer)))) == ["nut", "tap"]


def test_all_records_above_the_header_are_named_even_with_a_bad_cell(read):
    with pytest.raises(Held, match=r"lines 1, 3: each row looks like a record"):
        read("9,z,n/a\nTotal,,35\n8,y,1\n\nid,name,amount\n", SALES)


@pytest.mark.parametrize(
    ("titles", "columns"),
    [
        ([["Sales for January"], []], {"email": "text"}),
        ([["Sales for January"]], {"email": {"matches": ".+@.+"}}),
        ([["Report", "Customers"]], {"name": "text", "city": {"one_of": ["Oslo"]}}),
        ([["Report", "Sales", None], ["Run by", "Bob", None], []], NAMES | {"amount": "decimal"}),
        ([["Report:", "Customers"], ["Date: today", "EUR"]], NAMES),
        ([["Account", 12345678], ["Opening balance", 100], []], {"payee": "text", "amount": "decimal"}),
        ([["Balance:", 100]], {"payee": "text", "amount": "decimal"}),
        ([["# made by foo", " version 2"]], NAMES),
        ([[None, 2025, 2026]], {"region": "text", "before": "decimal", "now": "decimal"}),
        ([["Customer", "Customer", "Address"]], NAMES | {"street": "text"}),
    ],
)
def test_a_full_row_that_shows_itself_to_be_a_title(table, titles, columns):
    kinds = [kind for _, kind in skipped(table([*titles, list(columns)], columns))]
    assert kinds == ["title"] * sum(map(bool, titles)) + ["header"]


@pytest.mark.parametrize("row", ["#1001,Oslo", "Ann,Oslo", "10:30,Oslo"])
def test_a_row_of_texts_with_no_such_sign_holds(read, row):
    with pytest.raises(Held, match="looks like a record"):
        read(f"{row}\nname,city\n", NAMES)


def test_a_short_line_that_counts_the_records_is_a_footer(read):
    content = "name,n,city\nA,1,x\nB,5,y\nTRL,"
    assert len(read(content + "0002\n", NAMES, skip_footer=1).rows) == 2
    with pytest.raises(Held, match="skip_footer"):
        read(content + "3\n", NAMES, skip_footer=1)


PAID = {"name": "text", "amount": "decimal"}
BY_DAY = {"day": "date", "amount": "decimal"}


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (PAID, [["A", 10], ["B", 20], ["C", "oops"]]),
        (PAID, [["A", 10], ["Lee, Ann", "12.5O"]]),
        (BY_DAY, [["2026-01-01", 10], ["2026-01-02", 20], ["n/a", 5]]),
        (SALES, [[1, "a", 10], [2, "b", 20], ["x", "c", 5]]),
        (SALES, [[1, "a", 10], [2, "b", 20], ["x", "c", "y"]]),
        (NAMES | {"amount": {"type": "decimal", "required": True}}, [["A", "x", 1], ["C", "Oslo", None]]),
        (PAID | {"note": "text"}, [["A", 1, None], ["B", 2, "x"], ["C", "oops", None]]),
        ({"name": "text", "mail": {"matches": ".+@.+"}}, [["A", "a@b"], ["C", "oops"]]),
    ],
)
def test_a_last_row_that_is_filled_as_the_records_are_is_no_footer(table, columns, rows):
    with pytest.raises(Held, match=f'line {len(rows) + 1}: "skip_footer"'):
        table([list(columns), *rows], columns, skip_footer=1)


@pytest.mark.parametrize(
    "footer",
    [
        "Prepared by,Bob",
        "Contact:,Bob",
        "Currency,EUR",
        "Balance,99",
        "TRL,0002",
        "Yhteensä,30",
        "# made by foo,version 2",
        "Figures are provisional, and may change",
        "\nSales,EMEA",
    ],
)
def test_a_full_footer_shows_itself_by_its_words(read, footer):
    assert len(read(f"day,amount\n2026-01-01,10\n2026-01-02,20\n{footer}\n", BY_DAY, skip_footer=1).rows) == 2


def test_a_control_row_that_another_encoding_hides_points_to_that_key(read):
    settings = {"encoding": "cp1252", "control": {"total": r"^Total,\PL*$"}}
    assert len(read("id,v\n1,5 €\nTotal,5 €\n".encode("cp1252"), **settings).rows) == 1
    with pytest.raises(Held, match=r'If the row is there, check "matches" and, for a text file, "encoding"'):
        read("id,v\n1,5 €\nTotal,5 €\n".encode(), **settings)
