"""The `cells` files are one workbook as LibreOffice saved it, in each date system. xlwt wrote `uncalculated.xls`."""

import io
import random
import struct
import zipfile
from pathlib import Path

import pytest

from etl_assets.core.errors import Held
from etl_assets_tests.formats.test_draft import loaded
from etl_assets_tests.formats.test_workbook_meaning import PERCENT

NAMES = ["cells.xls", "cells_1904.xls", "cells.ods", "cells_1904.ods"]
SHOWN = [
    *["00501", "00501-1234", "06 12 34 56 78", "ID-007", "003.10", "1234.5", "TRUE", "a  b\nc\td"],
    *["#DIV/0!", "#N/A", "0", "", "x1", "2026-01-31 09:30:00", "09:30:00", "30:00:00", "-6:00:00"],
    *["0.3", "12.5", "6:00:00", "007"],
]


def saved(name):
    return (Path(__file__).with_name("workbooks") / name).read_bytes()


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
@pytest.mark.parametrize("name", NAMES)
def test_cells_mean_what_they_do_in_xlsx(read, name, chunk_bytes):
    columns = {"v": "text", "rate": PERCENT, "group": "text", "n": {"type": "integer", "header": "01"}}
    rows = read(saved(name), columns, name, chunk_bytes=chunk_bytes).rows
    lines, _, rates, groups, numbers = zip(*rows, strict=True)
    assert (lines[0], rates[:5]) == (4, ("5", "-7.25", "7", "-7", "5%"))
    assert (groups[:4], numbers[:2]) == (("007", "007", "007", ""), ("5", ""))
    shown = list(SHOWN)
    if name.endswith(".ods"):  # LibreOffice saved these two otherwise.
        shown[2], shown[7] = "612345678", "a  b\ncd"
    assert [row[1] for row in read(saved(name), "v", name, sheet="data").rows] == shown


@pytest.mark.parametrize("name", NAMES)
def test_dates_in_either_system(project, name):
    project.declare("day: {type: date, format: ['%Y-%d-%m', excel]}").load(saved(name), name)
    assert project.rows()[:3] == [["2026-03-04"]] * 3


@pytest.mark.parametrize("name", ["cells.xls", "cells.ods"])
def test_a_hidden_sheet_a_wrong_name_and_the_limits(read, name):
    assert read(saved(name), name=name, sheet="old").rows == [(2, "9", "9")]
    assert len(read(saved(name), name="a.xls").rows) == len(SHOWN)
    with pytest.raises(Held, match=f"Name it .{name[-3:]},"):
        read(saved(name), name="a.xlsx")
    for key, limit in (("unpacked_size", 50_000), ("columns", 3)):
        with pytest.raises(Held, match=f'raise "{key}"'):
            read(saved(name), name=name, limits={key: limit})


@pytest.mark.parametrize("name", ["cells.xls", "cells.ods"])
def test_a_draft_loads_its_sample(project, name):
    assert loaded(project, saved(name), name)["id"].to_list() == list(range(1, len(SHOWN) + 1))


@pytest.mark.parametrize("name", ["cells.xls", "cells.ods"])
def test_a_cut_off_workbook_is_held(read, name):
    content, rng = saved(name), random.Random(1)
    for _ in range(20):
        with pytest.raises(Held, match="cut off"):
            read(content[: rng.randrange(100, len(content) - 512)], name=name)


@pytest.mark.parametrize(
    ("result", "flags", "text"), [(None, 0, None), (0, 2, None), (0, 0, "0"), (2, 2, "2")], ids=str
)
def test_an_xls_formula_without_a_result(read, result, flags, text):
    content = saved("uncalculated.xls")
    if result is not None:
        content = content.replace(b"\3\0\0\0\0\0\xff\xff\0\0", struct.pack("<dH", result, flags))
    assert read(content, "id", "a.xls").rows == [(2, "1")]
    if text:
        assert read(content, name="a.xls").rows == [(2, "1", text)]
    else:
        with pytest.raises(Held, match="line 2: a formula"):
            read(content, name="a.xls")


def test_an_xls_file_with_a_password(read):
    locked = saved("uncalculated.xls").replace(b"\xe1\0\2\0\xb0\4", b"\x2f\0\2\0\0\0")
    with pytest.raises(Held, match="password"):
        read(locked, name="a.xls")


def test_an_xls_file_whose_sectors_form_a_loop(read):
    content = bytearray(saved("cells.xls"))
    struct.pack_into("<I", content, 56, 2**20)  # Every stream now counts as short.
    struct.pack_into("<i", content, 512 * (1 + struct.unpack_from("<I", content, 60)[0]), 0)
    with pytest.raises(Held, match="damaged"):
        read(bytes(content), name="a.xls")


def ods(rows, columns="", styles="", start="", **parts):
    spaces = {"o": "office", "t": "table", "x": "text", "s": "style", "n": "datastyle"}
    declared = " ".join(f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in spaces.items())
    header = row(*(f"<t:table-cell><x:p>{name}</x:p></t:table-cell>" for name in ("id", "v")))
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr(
            "content.xml",
            f"{start}<o:document-content {declared}><o:automatic-styles>{styles}</o:automatic-styles><o:body>"
            f'<o:spreadsheet><t:table t:name="a">{columns}{header}{rows}</t:table></o:spreadsheet>'
            "</o:body></o:document-content>",
        )
        for name, text in parts.items():
            archive.writestr(name, text)
    return out.getvalue()


def row(*cells, times=1):
    return f'<t:table-row t:number-rows-repeated="{times}">{"".join(cells)}</t:table-row>'


def seven(times=1):
    return f'<t:table-cell o:value-type="float" o:value="7" t:number-columns-repeated="{times}"/>'


def test_repeated_cells_take_their_columns_inherited_style(read):
    styles = (
        '<n:number-style s:name="N"><n:number n:min-integer-digits="3"/></n:number-style>'
        '<s:style s:name="code" s:family="table-cell" s:data-style-name="N"/>'
        '<s:style s:name="bold" s:family="table-cell" s:parent-style-name="code"/>'
    )
    columns = '<t:table-column/><t:table-column t:default-cell-style-name="bold"/>'
    empty = row('<t:table-cell t:number-columns-repeated="16384"/>', times=10**9)
    content = ods(row(times=2) + row(seven(2), times=2) + empty, columns, styles)
    assert read(content, name="a.ods").rows == [(4, "7", "007"), (5, "7", "007")]


def test_spaces_and_spans_in_ods_text(read):
    cell = '<t:table-cell><x:p>a<x:s x:c="2"/><x:span>b<x:tab/></x:span>c</x:p></t:table-cell>'
    assert read(ods(row(seven(), cell)), name="a.ods").rows == [(2, "7", "a  b\tc")]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (ods(row(seven(), '<t:table-cell t:formula="of:=1"/>')), "line 2: a formula"),
        (ods(row(seven(), '<t:table-cell t:formula="of:=1" o:value-type="float"/>')), "line 2: a formula"),
        (ods(row(seven(), '<t:table-cell t:formula="of:=1" o:value-type="float" o:value="0"/>')), "line 2: a formula"),
        (ods(row(seven(2), times=10**12)), 'raise "unpacked_size"'),
        (ods(row(seven(10**12))), 'raise "columns"'),
        (ods(row('<t:table-cell><x:p><x:s x:c="99999999999"/></x:p></t:table-cell>')), 'raise "unpacked_size"'),
        (ods("", start='<!DOCTYPE a [<!ENTITY b "c">]>'), "damaged"),
        (ods("", **{"META-INF/manifest.xml": "<encryption-data/>"}), "password"),
        (ods("<"), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ods_refusals_name_their_cause(read, content, says):
    with pytest.raises(Held, match=says):
        read(content, name="a.ods")


def test_a_comparison_in_ods_is_a_truth_value(read):
    cell = '<t:table-cell t:formula="of:={}" o:value-type="float" o:value="1"><x:p>{}</x:p></t:table-cell>'
    assert read(ods(row(cell.format("2-1", 1), cell.format("1=1", "WAHR"))), name="a.ods").rows == [(2, "1", "TRUE")]


def test_a_web_page_named_xls_is_not_said_to_be_other_than_csv(read):
    with pytest.raises(Held, match="not what the name says: it is a web page"):
        read("<html><table></table></html>", name="a.xls")
