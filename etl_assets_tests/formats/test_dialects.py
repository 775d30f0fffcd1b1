"""CSV as senders bend it: rows that are too long or too short, long delimiters and escapes."""

import csv
import io
import random

import pytest

from etl_assets.core.errors import Held, PipelineError

NOTES = {"id": "integer", "amount": "decimal", "note": "text"}
NAMES = {"id": "integer", "name": "text", "note": "text"}
SALES = {"id": "integer", "name": "text", "amount": "decimal"}


def table(columns, rows):
    return ",".join(columns) + "\n" + rows


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (NOTES, "2,1,200.50,\n"),
        (NAMES, "1,Lee, Ann,\n2,Ray,Bob,\n"),
        (NOTES, "1,1,200.50,\n" * 55 + "2,5.00,\n" * 5),
    ],
)
def test_records_that_may_all_have_shifted_hold(read, columns, rows):
    with pytest.raises(Held, match="long_rows: trim"):
        read(table(columns, rows), columns)
    assert len(read(table(columns, rows), columns, long_rows="trim").rows) == rows.count("\n")


def test_shifted_records_do_not_outvote_a_sound_one(read):
    result = read(table(NOTES, "1,1,200.50,\n" * 30 + "2,5.00,\n"), NOTES)
    assert (result.rows, len(result.rejects)) == ([(32, "2", "5.00", "")], 30)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (NOTES, "1,5,a,\n2,6,b,\n3,7,c,\n4,8,d\n"),
        (NOTES, "1,5,a\n" * 15 + "2,4.00,x,,\n" * 16 + "1,5,a\n" * 15),
        (NOTES, "1,5,a\n" * 60 + "2,6,b,\n" * 60),
        (NOTES, "1,5,a,\n" * 60 + "2,6,\n"),
        (SALES, "1,Ann,5\n2,Bob,200,\n"),
        (NAMES, "1,Ann,x\n2,Bob,,\n"),
        (NAMES, "1,Ann,x,\n2,Bob,,\n"),
        (NAMES, '1,"Ann","x",\n2,"Bob","y",\n'),
        ({"id": "integer", "n": "integer"}, "1,5\n2,200,\n"),
    ],
)
def test_spare_delimiters_are_ignored_where_nothing_can_have_shifted(read, columns, rows):
    result = read(table(columns, rows), columns)
    assert (len(result.rows), result.rejects) == (rows.count("\n"), [])


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        (NAMES, "2,Lee,Ann,"),
        (SALES, "2,Lee, Ann,"),
        (NAMES | {"more": "text"}, "2,Lee, Ann,,"),
        ({"id": "integer", "amount": "decimal", "fee": "decimal"}, "2,1,200.50,"),
    ],
)
def test_a_long_row_that_may_have_shifted_is_a_reject_until_the_key_is_set(read, columns, row):
    content = table(columns, "1" + "," * (len(columns) - 1) + f"\n{row}\n")
    result = read(content, columns)
    assert result.rejects == [(3, "fields")]
    assert "long_rows: trim" in result.faults["message"][0]
    assert read(content, columns, long_rows="trim").rejects == []


def test_trimming_drops_no_value(read):
    assert read("id,v\n1,a,,\n2,b,c\n", long_rows="trim").rejects == [(3, "fields")]


def test_short_rows_are_padded(read):
    content = 'id,v,w\n1\n2,"a,b"\n\n3,c,d\n4,e,f,g\n'
    assert "short_rows: pad" in read(content).faults["message"][0]
    result = read(content, "id v w", short_rows="pad")
    assert (result.rows, result.rejects) == (
        [(2, "1", "", ""), (3, "2", "a,b", ""), (5, "3", "c", "d")],
        [(6, "fields")],
    )


def test_short_rows_without_a_header(read):
    assert read("1;a\n2\n3;c\n", "id v w", header=False, short_rows="pad").frame["v"].to_list() == ["a", None, "c"]


@pytest.mark.parametrize("delimiter", ["~|~", "||", ", ", "¦¦", "\x01\x02"])
@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
def test_a_delimiter_of_several_characters(read, delimiter, chunk_bytes):
    content = 'A@title@\nid@v\n1@a|b,c\n2@"x@y"\n3@\x01\n4@d@e\nT@4\n'.replace("@", delimiter)
    result = read(content, delimiter=delimiter, chunk_bytes=chunk_bytes, control={"tail": "^T..+4$", "head": "^A"})
    assert result.rows == [(3, "1", "a|b,c"), (4, "2", f"x{delimiter}y"), (5, "3", "\x01")]
    assert (result.records[0], result.faults["record"][0]) == (f"1{delimiter}a|b,c", f"4{delimiter}d{delimiter}e")
    assert result.info.skipped[1].text == f"id{delimiter}v"


@pytest.mark.parametrize("seed", range(30))
def test_what_python_writes_with_an_escape_reads_back(read, seed):
    rng = random.Random(seed)
    rows = [[str(at), "".join(rng.choices(['"', "\\", ",", ";", "a", "é", "\n"], k=4))] for at in range(20)]
    quoting, out = rng.choice([csv.QUOTE_NONE, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), io.StringIO()
    csv.writer(out, escapechar="\\", doublequote=False, quoting=quoting).writerows([["id", 'v "x"'], *rows])
    columns = {"id": "text", "v": {"header": 'v "x"'}}
    result = read(out.getvalue(), columns, escape="\\", quote='"', chunk_bytes=rng.choice([3, 2**20]))
    lines = [2 + at + sum(value.count("\n") for _, value in rows[:at]) for at in range(20)]
    assert (result.rows, result.rejects) == ([(line, *row) for line, row in zip(lines, rows, strict=True)], [])
    assert all(record in out.getvalue() for record in result.records)


def test_an_escape_before_a_letter_stays(read):
    assert read("id,v\n\\N,C:\\data\n", escape="\\").rows == [(2, "\\N", "C:\\data")]


def test_an_escaped_line_break_is_trimmed_like_any_other(project):
    project.declare(extract="escape: '\\'").load("id,v\n1,a\\\n\n")
    assert project.rows() == [["1", "a"]]


def test_a_code_that_could_be_mistaken_for_a_stand_in_holds(read):
    with pytest.raises(Held, match="no character"):
        read("id,v\n1,\ufdd0\n", escape="\\")


def test_an_endless_line_is_refused_with_a_long_delimiter_too(read):
    with pytest.raises(Held, match="the size of a line"):
        read("id||v\n" + "a" * 5_000, delimiter="||", limits={"record_size": 1_000}, chunk_bytes=100)


@pytest.mark.parametrize(
    "keys", ["escape: ab", "escape: '\"'", "escape: '|', delimiter: '~|'", "delimiter: comma", "short_rows: fill"]
)
def test_an_impossible_dialect_is_refused(project, keys):
    with pytest.raises(PipelineError, match=keys.partition(":")[0]):
        project.declare(extract=keys).run()
