"""What a cell means beyond its stored value, however the writer spelled the XML."""

import datetime as dt
import io
import re
import zipfile
from functools import partial

import pytest
import xlsxwriter

from etl_assets.core.errors import Held
from etl_assets.formats import sheet_xml
from etl_assets_tests.formats.test_draft import loaded

PERCENT = {"type": "decimal", "unit": "%"}


def written(rows, change=None, **options):
    """A cell is a value, or a tuple of a value, its number format and, for a formula, its result."""
    with xlsxwriter.Workbook(out := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        for y, row in enumerate(rows):
            for x, cell in enumerate(row):
                value, shown, *result = cell if isinstance(cell, tuple) else (cell, None)
                sheet.write(y, x, value, book.add_format({"num_format": shown}) if shown else None, *result)
        if change:
            change(book, sheet)
    return out.getvalue()


def edited(content, edit, rename=str):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(rename(name), edit(source.read(name).decode()))
    return out.getvalue()


def replaced(old, new):
    return lambda content: edited(content, lambda xml: xml.replace(old, new), lambda name: name.replace(old, new))


def in_xml(pattern, new):
    return lambda content: edited(content, lambda xml: re.sub(pattern, new, xml))


def in_encoding(name, content):
    return edited(content, lambda xml: xml.replace('"UTF-8"', '"UTF-16"').encode(name))


SPELLINGS = {
    "usual": lambda content: content,
    "workbook's name": replaced("workbook.xml", "book2.xml"),
    "folder": replaced("xl/", "book/"),
    "strings' name": replaced("sharedStrings.xml", "texts.xml"),
    "styles' name": replaced("styles.xml", "looks.xml"),
    "sheet's name": replaced("worksheets/sheet1.xml", "data.xml"),
    "target with dots": in_xml('"worksheets/', '"../xl/worksheets/'),
    "absolute target": in_xml('"worksheets/', '"/xl/worksheets/'),
    "backslashes": lambda content: edited(content, str, lambda name: name.replace("/", "\\")),
    "leading slash": lambda content: edited(content, str, lambda name: f"/{name}"),
    "capitals": lambda content: edited(content, str, str.upper),
    "prefix": lambda content: in_xml("xmlns=", "xmlns:x=")(in_xml(r"<(/?)(?=\w+[ />])", r"<\1x:")(content)),
    "strict": in_xml(r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006", r"purl.oclc.org/ooxml/\1"),
    "no places": in_xml(r' r="\w+"', ""),
    "some places": in_xml(r' r="(B\d+|2)"', ""),
    "place last": in_xml(r'<c (r="\w+")([^>/]*)', r"<c\2 \1"),
    "single quotes": in_xml(r'\b([rst])="(\w+)"', r"\1='\2'"),
    **{name: partial(in_encoding, name) for name in ("utf-16", "utf-16-le", "utf-16-be")},
    "indented": in_xml(r"(<(?:c|row)\b[^>]*>|</[cfv]>)", "\\1\n  "),
}


@pytest.fixture(params=SPELLINGS)
def spelled(request, monkeypatch):
    monkeypatch.setattr(sheet_xml, "BLOCK_BYTES", 300)
    return SPELLINGS[request.param]


def test_any_valid_spelling_gives_the_same_cells(read, spelled):
    rows = [[(n, "000"), (n / 100, "0%"), (dt.date(2026, 3, n), "d/m/yy"), "a"] for n in range(1, 9)]
    content = spelled(written([["code", "rate", "day", "v"], *rows]))
    result = read(content, {"code": "text", "rate": PERCENT, "day": "date", "v": "text"}, "a.xlsx", chunk_bytes=400)
    assert result.rows == [(n + 1, f"00{n}", str(n), f"2026-03-0{n}", "a") for n in range(1, 9)]


@pytest.mark.parametrize(("cells", "last"), [("B3:B12", "North"), ("B3:C12", "North"), ("B3:C3", "")])
def test_a_cell_that_is_merged_down_is_found_in_any_spelling(read, spelled, cells, last):
    def merge(book, sheet):
        sheet.merge_range("A1:C1", "Orders")
        sheet.merge_range(cells, "North")

    result = read(spelled(written([[], ["id", "v"], *[[1]] * 10], merge)), name="a.xlsx")
    assert [row[2] for row in result.rows] == ["North", *[last] * 9]


@pytest.mark.parametrize("result", [0, ""])
def test_an_uncalculated_formula_is_found_in_any_spelling(read, spelled, result):
    content = spelled(written([["id", "v", "w"], *[[1, 2, 3]] * 6, [1, ("=A2*2", None, result), 3]]))
    assert len(read(content, "id w", "a.xlsx").rows) == 7
    with pytest.raises(Held, match=r"line 8: a formula .* never calculated"):
        read(content, name="a.xlsx")


def calculated(cell):
    """A workbook that does not ask to be calculated again, with this as its cell B2."""
    content = in_xml(' fullCalcOnLoad="1"', "")(written([["id", "v"], [1, 2]]))
    return in_xml('<c r="B2">.*?</c>', f'<c r="B2"{cell}</c>')(content)


@pytest.mark.parametrize(
    "cell", ["><f>A2</f>", "><f>A2</f><v />", '><f t="shared" si="0"/>', ' t="str"><f>A2</f>', "><f>A2</f><v></v>"]
)
def test_other_writers_leave_no_result(read, spelled, cell):
    with pytest.raises(Held, match="line 2: a formula"):
        read(spelled(calculated(cell)), name="a.xlsx")


@pytest.mark.parametrize(("cell", "text"), [("><f>A2-1</f><v>0</v>", "0"), (' t="str"><f>""</f><v/>', "")])
def test_a_calculated_zero_or_empty_text_is_a_value(read, spelled, cell, text):
    assert read(spelled(calculated(cell)), name="a.xlsx").rows == [(2, "1", text)]


def test_a_zero_among_results_that_the_writer_gave_is_a_value(read):
    content = written([["id", "v"], [1, ("=A2-1", None, 0)], [3, ("=A3-1", None, 2)]])
    assert read(content, name="a.xlsx").rows == [(2, "1", "0"), (3, "3", "2")]


@pytest.mark.parametrize(
    "change",
    [
        lambda book, sheet: sheet.write_array_formula("A2:B2", "{=C2:D2}"),
        lambda book, sheet: (book.set_calc_mode("manual"), sheet.write("B2", "=A2")),
    ],
    ids=["array", "manual"],
)
def test_other_placeholders(read, change):
    with pytest.raises(Held, match="line 2: a formula"):
        read(written([["id", "v"]], change), "v", "a.xlsx")


def test_a_formula_in_a_title_or_a_skipped_footer_holds_nothing(read):
    content = written([[None, "=TODAY()"], ["id", "v", "w"], ["a", 2, 3], ["Total", "=SUM(B3:B3)"]])
    assert read(content, "id v w", "a.xlsx", skip_footer=1).rows == [(3, "a", "2", "3")]


@pytest.mark.parametrize(
    ("value", "shown", "column", "text"),
    [
        (501, "00000", "text", "00501"),
        (1234567, "00000", "text", "1234567"),
        (501, "00000", "integer", "501"),
        (1012026, "00000000", "date", "01012026"),
        (5011234, "00000\\-0000", "text", "00501-1234"),
        (501, "[<=99999]00000;00000-0000", "text", "00501"),
        (5011234, "[<=99999]00000;00000-0000", "text", "00501-1234"),
        (7, '[Blue]"ID;0-"000_)', "text", "ID;0-007"),
        (7, "#00;@", "text", "07"),
        (3.1, "000.00", "text", "003.10"),
        (3.125, "000.00", "text", "3.125"),
        (-7, "000;000", "text", "-7"),
        (0, '000;-000;"none"', "text", "0"),
        (612345678, '0#" "##" "##" "##" "##', "text", "06 12 34 56 78"),
        (501, '"00"0', "text", "00501"),
        (501, "\\0#", "text", "0501"),
        (501, '"Q10 "0', "text", "501"),
        (0.07, "0%", {"type": "decimal", "unit": " %"}, "7"),
        ("7", "000", "text", "7"),
        *[(1234.5, shown, "text", "1234.5") for shown in ("#,##0.00", "0.00", "00,000.0", "00.0E+00", '0.0" 00"')],
        *[(0.07, shown, PERCENT, "7") for shown in ("0%", "0.00%", "0.0 %", "0%;[Red]-0%", '[>1]0;0.0%" a year"')],
        (-0.0725, "0.0%;(0.0%)", PERCENT, "-7.25"),
        (-7, "0%;0", PERCENT, "-7"),
        *[(7, shown, PERCENT, "7") for shown in ('0"%"', "0\\%", "0_%", "[$%]0", None)],
        (0.07, "0%", "decimal", "0.07"),
        (0.07, "00%", "text", "0.07"),
    ],
)
def test_number_formats(read, value, shown, column, text):
    content = written([[], [None, "v", "w"], [None, (value, shown), (1, shown)]])
    assert read(content, {"v": column, "w": "text"}, "a.xlsx").rows[0][:2] == (3, text)


def test_two_columns_under_one_header_each_get_their_own_meaning(read):
    columns = {"shown": {**PERCENT, "header": "v"}, "share": {"type": "decimal", "header": "v"}}
    assert read(written([["v"], [], [(0.05, "0%")]]), columns, "a.xlsx").rows == [(3, "5", "0.05")]


def test_a_kept_or_merged_code_is_padded_too(read):
    def merge(book, sheet):
        sheet.merge_range("B2:B3", 7, book.add_format({"num_format": "000"}))

    content = in_xml(r'<c r="B3"[^>]*/>', "")(written([["id", "v"], [1], [2]], merge))
    assert read(content, "id", "a.xlsx", keep=True).rows == [(2, "1", "007"), (3, "2", "007")]


def test_empty_cells_that_only_have_a_style_take_no_memory(read):
    def paint(book, sheet):
        sheet.write_blank(1_000_000, 16_000, None, book.add_format({"bold": True}))

    assert read(written([["id", "v"], [1, "a"]], paint), name="a.xlsx").rows == [(2, "1", "a")]


def test_a_far_cell_is_refused_in_any_spelling(read, spelled):
    content = written([["id", "v"]], lambda _, sheet: sheet.write_row(1, 0, [1] * 3000))
    content = in_xml("</sheetData>", '<row r="1000000"><c><v>1</v></c></row></sheetData>')(content)
    content = in_xml("<c><v>", '<c r="A1000000"><v>')(content)
    with pytest.raises(Held, match='raise "unpacked_size"'):
        read(spelled(content), name="a.xlsx", limits={"unpacked_size": 1_500_000})


@pytest.mark.parametrize(("from_1904", "serial"), [(False, 46085), (True, 44623)])
def test_only_text_and_numbers_go_through_format(project, from_1904, serial):
    days = [(dt.date(2026, 3, 4), "yyyy-mm-dd"), None, "2026-04-03", serial, "never"]
    result = project.declare("d: {type: date, format: ['%Y-%d-%m', excel]}").load(
        written([["d"], *([day] for day in days)], date_1904=from_1904), "a.xlsx"
    )
    assert (project.rows(), result.counts.rejected) == ([["2026-03-04"]] * 3, 1)


@pytest.mark.parametrize("keys", [{"skip_footer": 1}, {"control": {"total": "^Total"}}])
def test_a_row_that_is_not_loaded_neither_holds_nor_vouches(read, keys):
    for result in (0, ""):
        content = written([["id", "v"], ["a", 2], ["Total", ("=SUM(B2:B2)", None, result)]])
        assert read(content, name="a.xlsx", **keys).rows == [(2, "a", "2")]
    content = written([[None, ("=1", None, 1)], ["id", "v", "w"], [1, "=A3*2"], ["Total", ("=SUM(B3:B3)", None, 2)]])
    with pytest.raises(Held, match="line 3: a formula"):
        read(content, "id v w", "a.xlsx", **keys)


def test_a_zero_in_a_control_row_above_the_footer_holds_nothing(read):
    content = written([["id", "v"], ["a", 2], ["Note: b", "=B2"], ["Total", "=B2"]])
    assert read(content, name="a.xlsx", skip_footer=1, control={"total": "^Total"}).rows == [(2, "a", "2")]


def test_nulls_match_the_stored_number_and_the_shown_one(project):
    rows = [[1, (-999, "0%"), (0, "000"), (-999, "d/m/yy")], [2, (0.05, "0%"), (99, "000")]]
    project.declare(
        "id: integer, a: {type: decimal, unit: '%'}, b: text, d: date", validate="nulls: ['-999', '0', '099']"
    )
    project.load(written([["id", "a", "b", "d"], *rows]), "a.xlsx")
    assert project.rows() == [["1", "", "", ""], ["2", "5.00", "", ""]]


@pytest.mark.parametrize("header", ["01", "1"])
def test_a_padded_header_matches_as_shown_or_as_stored(read, header):
    content = written([["id", (1, "00")], [7, 8]])
    assert read(content, {"id": "integer", "v": {"type": "integer", "header": header}}, "a.xlsx").rows == [
        (2, "7", "8")
    ]


def test_a_negative_date_is_its_number(read, spelled):
    rows = [[(-3, "yyyy-mm-dd"), (-0.25, 20)], [(0, "h:mm"), (-0.25, "[h]:mm")], [("=-2", 14, -2), -1]]
    result = read(spelled(written([["id", "v"], *rows])), name="a.xlsx")
    assert result.rows == [(2, "-3", "-0.25"), (3, "00:00:00", "-6:00:00"), (4, "-2", "-1")]


def test_a_duration_past_all_bounds_holds_the_batch(read):
    with pytest.raises(Held, match="too large") as held:
        read(written([["v"], [(1e12, "[h]:mm")]]), "v", "a.xlsx")
    assert "formatted as a duration" in held.value.for_sender[0].what


@pytest.mark.parametrize("result", [0, ""])
def test_a_draft_passes_over_an_uncalculated_total(project, result):
    content = written([["item", "qty"], ["nut", 1], ["tap", 4], ["Total", ("=SUM(B2:B3)", None, result)]])
    assert loaded(project, content, "a.xlsx").rows() == [("nut", 1), ("tap", 4)]
