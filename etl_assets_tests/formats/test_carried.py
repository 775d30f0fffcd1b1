"""`file_name`, the columns of control rows, and the column key `from`."""

import pytest

from etl_assets import Column, PipelineError
from etl_assets.core.errors import Held
from etl_assets_tests.formats.test_fixed_width import sheet

HEAD = {"head": {"matches": "^H", "columns": {"account": {"at": 2}}}}
COLUMNS = {"account": {"from": "head.account"}, "id": "text", "v": "text"}


@pytest.mark.parametrize("chunk_bytes", [1, 9, 2**20])
def test_a_record_takes_the_nearest_row_above(read, chunk_bytes):
    text = 'H,"a,1"\nid,v\n1,x\n2,x\nH,b\nH,c,more\n3,x\nH,\n4,x\nTotal,\nH,last\n'
    found = read(text, COLUMNS, control=HEAD, chunk_bytes=chunk_bytes, skip_footer=1)
    assert [row[:3] for row in found.rows] == [(3, "a,1", "1"), (4, "a,1", "2"), (7, "c", "3"), (9, "", "4")]


def test_in_a_sheet_and_in_json(read):
    control = {"head": {"matches": "^H", "columns": {"account": {"at": 3}}}}
    book = sheet([["H", 42], ["id", "v"], [1, "x"]], left=1)
    assert read(book, COLUMNS, "a.xlsx", control=control).rows == [(3, "42", "1", "x")]
    control = {"head": {"matches": r'"head": *"(?P<account>\w+)"', "columns": {"account": "text"}}}
    assert read('{"head": "42"}\n{"id": 1, "v": "x"}\n', COLUMNS, "a.jsonl", control=control).rows == [
        (2, "42", "1", "x")
    ]


def test_a_number_cell_is_read_whatever_the_decimal_mark(read):
    control = {"head": {"matches": "^H", "columns": {"n": {"type": "decimal", "at": 2}}}}
    columns = {"n": {"from": "head.n"}, "id": "text", "v": "text"}

    def carried(cell):
        return read(sheet([["H", cell], ["id", "v"], [1, "x"]]), columns, "a.xlsx", mark=",", control=control).rows[0][
            1
        ]

    assert [carried(1234.5), carried("1.234,5")] == ["1234.50", "1234.50"]
    with pytest.raises(Held, match="decimal_mark"):
        carried(1.234)


def test_a_files_own_column_of_that_name_is_another_column(read):
    found = read("H,a\nid,v,account\n1,x,own\n", COLUMNS, control=HEAD, keep=True)
    assert found.frame.rows(named=True) == [{"_line": 3, "account": "a", "id": "1", "v": "x", "account_2": "own"}]


def test_a_row_below_every_record_cannot_be_carried(read):
    assert read("id,v\n1,x\nH,a\n2,x\n", COLUMNS, control=HEAD).frame["account"].to_list() == [None, "a"]
    with pytest.raises(Held, match="stands below them all"):
        read("id,v\n1,x\nH,a\n", COLUMNS, control=HEAD)


def test_values_from_the_name(read):
    columns = {"file": Column(from_="_file"), "day": {"from": "file_name.day"}, "id": "text"}
    found = read("id\n1\n", columns, "s_00/s_07.csv", file_name=r"s_(?P<day>\d+)")
    assert found.rows == [(2, "s_00/s_07.csv", "07", "1")]
    assert read("id\n1\n", columns, "07/a.csv", file_name=r"(?P<day>\d+)/").rows == [(2, "07/a.csv", "07", "1")]
    assert read("id\n1\n", columns, "S_07.CSV", file_name=r"s_(?P<day>\d+)").rows == [(2, "S_07.CSV", "07", "1")]
    with pytest.raises(Held, match="file_name"):
        read("id\n1\n", columns, file_name=r"(?P<day>\d+)")


@pytest.mark.parametrize(
    ("own", "carried", "text", "value"),
    [
        ("type: decimal, implied_point: true, minus: DR", "type: decimal", "1250DR", "-12.50"),
        ("type: decimal, implied_point: true", "type: decimal, implied_point: true", "1250", "12.50"),
        ("type: text", "type: decimal, implied_point: true", "1250", "12.50"),
        ("type: date, format: '%d%m%y'", "type: date", "020326", "2026-03-02"),
        ("type: timestamp", "type: timestamp", "2026-03-02 10:00", "2026-03-02T09:00"),
    ],
)
def test_a_value_is_read_once(project, own, carried, text, value):
    project.declare(
        f"v: {{{carried}, from: head.v}}, id: integer",
        extract=f"control: {{head: {{matches: '^H', columns: {{v: {{{own}, at: 2}}}}}}}}",
        validate="decimal_mark: ',', timezone: Europe/Oslo",
    ).load(f"H;{text}\nid;\n1;\n")
    assert project.rows()[0][0].startswith(value)


@pytest.mark.parametrize(
    ("head", "words"), [("Hxxxx", r"line 1, head\.n: type"), ("H12", "ends inside characters 2-5")]
)
def test_a_control_row_with_a_bad_value_holds_the_batch(read, head, words):
    control = {"head": {"matches": "^H", "columns": {"n": {"type": "integer", "at": "2-5"}}}}
    with pytest.raises(Held, match=words):
        read(f"{head}\nD1\n", {"v": {"at": 2}}, format="fixed", control=control)


@pytest.mark.parametrize(("own", "carried"), [("true", "false"), ("false", "true")])
def test_a_sensitive_value_stays_out_of_the_report(project, own, carried):
    project.declare(
        f"a: {{type: integer, from: head.a, sensitive: {carried}}}, b: {{type: integer, from: head.part}}, "
        "pin: {at: 2-5, sensitive: true}, end: {type: integer, at: 3-5}",
        extract=f"format: fixed, control: {{head: {{matches: ^H, columns: {{a: {{at: 2-8, sensitive: {own}}}, "
        "part: {at: 4-8}}}}",
    )
    result = project.load("HQQzyxwv\nDkjqz\n")
    assert result.counts.rejected == 1
    written = result.rejects.read_text() + result.report.read_text() + str(dict(result.previews))
    assert [secret for secret in ("zyxwv", "jqz") if secret in written] == []


@pytest.mark.parametrize(
    ("column", "extract", "words"),
    [
        ("from: file_name.dya", "file_name: '(?P<day>.)'", 'Did you mean "file_name.day"'),
        ("from: _file", "file_name: '('", "not a regular expression"),
        ("type: text", "control: {h: {matches: ^H, columns: {n: text}}}", 'needs "at", or a group'),
        ("type: text", "control: {h: {matches: ^H, columns: {n: {at: 1, type: integer, min: x}}}}", r"h\.columns: n"),
        ("type: text", "control: {a.b: {matches: ^H, columns: {n: {at: 1}}}}", "without a dot"),
        (
            "from: h.n, type: decimal, minus: DR",
            "control: {h: {matches: ^H, columns: {n: {at: 2, type: decimal, implied_point: true}}}}",
            'Remove "minus"',
        ),
    ],
)
def test_wrong_declarations(project, column, extract, words):
    with pytest.raises(PipelineError, match=words):
        project.declare(f"v: {{{column}}}", extract=extract).run()
