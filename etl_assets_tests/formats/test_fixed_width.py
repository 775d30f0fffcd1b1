"""The format `fixed`, and `at` in rows of CSV and sheets."""

import gzip
import io

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from etl_assets import PipelineError, formats
from etl_assets.core.errors import Held
from etl_assets.formats.contract import FileInfo
from etl_assets.formats.reading import Reading
from etl_assets_tests.formats.conftest import layout_of

COLUMNS = {"name": {"at": "1-6"}, "amount": {"type": "integer", "at": "7-10"}, "note": {"at": "11-14"}}
LINES = ["Müller  12paid", "李      300", "Ng"]
ROWS = [(1, "Müller", "12", "paid"), (2, "李", "300", ""), (3, "Ng", "", "")]


def sheet(rows, left=0):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        cells = book.add_worksheet()
        for number, row in enumerate(rows):
            cells.write_row(number, left, row)
    return file.getvalue()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("before", "after"), [("", ""), ("\ufeff", "\r\n"), ("", "\n  \n\n"), ("", "\r\n\x1a")])
@pytest.mark.parametrize("chunk_bytes", [3, 2**20])
def test_positions_are_characters_however_the_file_was_saved(read, end, before, after, chunk_bytes):
    found = read(before + end.join(LINES) + after, COLUMNS, format="fixed", chunk_bytes=chunk_bytes)
    assert (found.rows, found.records, found.rejects, found.info.others) == (ROWS, LINES, [], [])


def test_another_encoding_in_a_layer(read):
    found = read(gzip.compress(LINES[0].encode("cp1252")), COLUMNS, "a.txt.gz", format="fixed", encoding="cp1252")
    assert found.rows == ROWS[:1]


@given(st.lists(st.text("a é1", max_size=14), min_size=1), st.integers(1, 40))
def test_every_line_is_a_row_a_reject_or_blank(tmp_path_factory, lines, chunk_bytes):
    lines, path = [*lines, "x"], tmp_path_factory.getbasetemp() / "lines"
    path.write_text("\n".join(lines), encoding="utf-8")
    chunks = list(formats.read(path, "a", Reading(format="fixed"), layout_of(COLUMNS), FileInfo(), None, chunk_bytes))
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    assert [line for chunk in chunks for line in chunk.faults["line"]] == [
        n for n, line in filled if 6 < len(line) < 10
    ]
    assert [row for chunk in chunks for row in chunk.rows.rows()] == [
        (n, line[:6].strip(), line[6:10].strip(), line[10:].strip()) for n, line in filled if not 6 < len(line) < 10
    ]


def test_a_column_can_keep_its_padding(read):
    assert read(" a  b\n", {"v": {"at": "1-4", "trim": False}}, format="fixed").rows == [(1, " a  ")]


def test_text_past_the_last_column_is_an_undeclared_column(read):
    columns, text = {"id": {"at": "1-2"}}, "01  \nTRAILER\n"
    assert read(text, columns, format="fixed", control={"tail": "^T"}).info.others == []
    found = read(text + "02more\n", columns, format="fixed", control={"tail": "^T"}, keep=True)
    assert (found.info.others, found.rows) == (["characters_from_3"], [(1, "01", ""), (3, "02", "more")])


@pytest.mark.parametrize(
    ("text", "words"), [(" \n\n", "empty"), ("a\n" + "b" * 30 + "\n", "line 2.*record_size"), ("b" * 30, "record_size")]
)
def test_what_holds_a_fixed_width_file(read, text, words):
    with pytest.raises(Held, match=words):
        read(text, COLUMNS, format="fixed", limits={"record_size": 20})


def test_fields_by_position_beside_fields_by_name(read):
    columns = {"second": {"at": 3}, "id": "text", "first": {"at": 2}}
    assert read("A title\nid,n,n\n1,2,3\n", columns).rows == [(3, "3", "1", "2")]
    assert read(sheet([["id", "n", "n"], [1, 2, 3]]), columns, "a.xlsx").rows == [(2, "3", "1", "2")]


def test_without_a_header_a_column_follows_the_one_before(read):
    columns = {"a": "text", "c": {"at": 3}, "d": "text"}
    assert read("1;2;3;4;5\n6;7;8;9;0\n", columns, header=False).rows == [(1, "1", "3", "4"), (2, "6", "8", "9")]


@pytest.mark.parametrize("header", [True, False])
def test_a_sheets_positions_count_from_column_a(read, header):
    rows = [["x", "y"]] * header + [[1, 2]]
    found = read(sheet(rows, left=1), {"a": {"at": 1}, "c": {"at": 3}}, "a.xlsx", header=header)
    assert found.rows == [(len(rows), "", "2")]


def test_a_record_is_not_taken_for_the_header(read):
    columns = {"n": {"type": "integer", "at": 2}}
    assert read("H,7\nk,n\na,1\n", columns, control={"head": "^H"}).rows == [(3, "1")]
    assert read("k,2026\na,1\n", columns, header=True).rows == [(2, "1")]
    with pytest.raises(Held, match="line 1: the header looks like a record"):
        read("a,1\nb,2\n", columns)


def test_a_position_that_the_file_lacks(read):
    assert read("a,b\n1,2\n", {"a": "text", "z": {"at": 3, "default": None}}).rows == [(2, "1", "")]
    with pytest.raises(Held, match='"z" is at 3, and the rows end at 2'):
        read("a,b\n1,2\n", {"a": "text", "z": {"at": 3}})
    with pytest.raises(Held, match="json has no positions"):
        read('[{"z": 1}]', {"z": {"at": 1}}, "a.json")


@pytest.mark.parametrize(
    ("columns", "extract", "words"),
    [
        ("v: text", "format: fixed", 'v: a column of a fixed-width file needs "at"'),
        ("v: {at: 2-9}", "", 'needs "format: fixed"'),
        ("v: {at: 0-3}", "format: fixed", "count from 1"),
        ("v: {at: 9-2}", "format: fixed", "count from 1"),
        ("v: {at: 2, header: x}", "", "Keep one"),
        ("v: {at: 2}", "format: fixed, delimiter: ';'", "has no use here"),
    ],
)
def test_wrong_declarations(project, columns, extract, words):
    with pytest.raises(PipelineError, match=words):
        project.declare(columns, extract=extract).run()


@pytest.mark.parametrize("end", ["", "\r\n"])
@pytest.mark.parametrize("chunk_bytes", [3, 2**20])
def test_records_of_a_stated_length_need_no_line_ends(read, end, chunk_bytes):
    text = "".join(line.ljust(14) + end for line in LINES)
    assert read(text, COLUMNS, format="fixed", record_length=14, chunk_bytes=chunk_bytes).rows == ROWS


def test_records_without_line_ends_are_not_taken_for_one(read):
    with pytest.raises(Held, match="record_length"):
        read(LINES[0] * 2, COLUMNS, format="fixed")
    assert read(LINES[0], COLUMNS, format="fixed").rows == ROWS[:1]


def test_nl_ends_a_line_only_in_ebcdic(read):
    text, columns = "a\x85b", {"v": {"at": "1-3"}}
    assert read(text.encode("cp037"), columns, format="fixed", encoding="cp037").rows == [(1, "a"), (2, "b")]
    assert read(text, columns, format="fixed").rows == [(1, text)]


def test_a_value_that_does_not_convert_points_at_the_position(project):
    result = project.declare("n: {type: integer, at: 2-5}", extract="format: fixed").load("x   1\nxm  2\n")
    assert 'If characters 2-5 are not just this value, correct "at".' in result.rejects.read_text().replace('""', '"')
