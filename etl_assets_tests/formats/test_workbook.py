import datetime as dt
import io
import random

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from etl_assets.core.errors import Held


def workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
def test_an_offset_table_under_a_title(read, chunk_bytes):
    rows = [[], [], [None, "Orders"], [None, None, "V", "ID"], [None, None, None, 1], [], [None, None, "a,b", 2]]
    result = read(workbook(notes=[["Read me"]], blank=[], data=rows), name="a.XLSX", chunk_bytes=chunk_bytes)
    assert (result.rows, result.info.others) == ([(5, "1", ""), (7, "2", "a,b")], [])
    assert result.records == [",,1", ',"a,b",2']


CELLS = [
    (0.1 + 0.2, "0.3"),
    (1234567890123456, "1234567890123456"),
    (1234.5, "1234.5"),
    (True, "TRUE"),
    ("007", "007"),
    ("#N/A", "#N/A"),
    (dt.date(2026, 1, 31), "2026-01-31"),
    (dt.datetime.fromisoformat("2026-01-31T09:30"), "2026-01-31 09:30:00"),
    (dt.time(9, 30), "09:30:00"),
    (dt.timedelta(hours=30), "30:00:00"),
    (dt.timedelta(seconds=61.25), "0:01:01.250000"),
]


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
@pytest.mark.parametrize("change", [None, lambda book: setattr(book, "epoch", CALENDAR_MAC_1904)])
def test_cells_as_excel_shows_them(read, change, chunk_bytes):
    content = workbook(change, data=[["v"], *([cell] for cell, _ in CELLS)])
    assert read(content, "v", "a.xlsx", chunk_bytes=chunk_bytes).frame["v"].to_list() == [text for _, text in CELLS]


def test_only_number_cells_take_the_decimal_mark(read):
    content = workbook(data=[["m", "v"], [1.234, 1.5], ["1.234", 2.5]])
    assert read(content, {"m": "float", "v": "text"}, "a.xlsx", mark=",").rows == [
        (2, "1,234", "1.5"),
        (3, "1.234", "2.5"),
    ]


def test_a_merged_label_belongs_to_each_row_and_a_merged_amount_counts_once(read):
    def merge(book):
        book["data"].merge_cells("A2:A3")
        book["data"].merge_cells("B2:B3")

    content = workbook(merge, data=[["v", "m", "id"], ["North", 5, 1], [None, None, 2], [None, 6, 3]])
    result = read(content, {"v": "text", "m": "decimal"}, "a.xlsx")
    assert result.rows == [(2, "North", "5"), (3, "North", ""), (4, "", "6")]


def test_several_sheets_need_a_choice(read):
    sheets = {"Jan": [["id", "v"], [1, "a"]], "Feb": [["id", "v"], [2, "b"]]}
    with pytest.raises(Held, match=r'"Jan", "Feb" all fit\. Set "sheet"'):
        read(workbook(**sheets), name="a.xlsx")
    with pytest.raises(Held, match='Did you mean "Feb"'):
        read(workbook(**sheets), name="a.xlsx", sheet="Febr")
    assert read(workbook(**sheets), name="a.xlsx", sheet="feb").rows == [(2, "2", "b")]
    hidden = workbook(lambda book: setattr(book["Feb"], "sheet_state", "hidden"), **sheets)
    assert read(hidden, name="a.xlsx").rows == [(2, "1", "a")]


def test_without_a_header_or_without_rows(read):
    result = read(workbook(data=[[1, "a"], [2, "b"], [3, "c", "extra"]]), name="a.xlsx", header=False)
    assert (result.rows[:2], result.info.others) == ([(1, "1", "a"), (2, "2", "b")], ["column_3"])
    assert read(workbook(data=[["id", "v"]]), name="a.xlsx").rows == []


def test_a_formula_without_a_result_is_not_taken_for_a_blank(read):
    content = workbook(data=[["id", "v", "w"], [1, "a", "=A2*2"]])
    assert read(content, name="a.xlsx").rows == [(2, "1", "a")]
    with pytest.raises(Held, match="line 2: a formula has no stored result"):
        read(content, "id w", "a.xlsx")


def test_a_sheet_that_would_fill_memory_is_refused(read):
    far = workbook(lambda book: book["data"].cell(1_000_000, 16_000, "x"), data=[["id", "v"]])
    with pytest.raises(Held, match='raise "unpacked_size"'):
        read(far, name="a.xlsx", limits={"columns": 20_000})
    with pytest.raises(Held, match='raise "unpacked_size"'):
        read(workbook(data=[["id", "v"]]), name="a.xlsx", limits={"unpacked_size": 10_000})


def test_a_sheet_that_is_too_wide_is_refused_before_it_is_loaded(read, monkeypatch):
    monkeypatch.setattr("etl_assets.formats.xlsx.Cells", None)
    wide = workbook(lambda book: book["data"].cell(200, 16_000, "x"), data=[["id", "v"]])
    with pytest.raises(Held, match='raise "columns"'):
        read(wide, name="a.xlsx")


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_workbook_is_whole_or_held(read, seed):
    rng, data = random.Random(seed), bytearray(workbook(data=[["id", "v"], [1, "a"]]))
    data[rng.randrange(len(data))] ^= 0xFF
    try:
        result = read(bytes(data[: rng.choice([len(data), len(data), 900])]), name="a.xlsx")
    except Held:
        return
    assert result.rows == [(2, "1", "a")]
