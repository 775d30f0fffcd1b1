"""What keeps a control row from hiding a record, and the messages that lead to `control`."""

import pytest

from etl_assets.core.errors import Held

COLUMNS = {"payee": "text", "amount": "decimal"}


@pytest.fixture(params=[2**20, 5])
def lines(read, request):
    def run(rows, **row):
        text = "payee,amount\n" + rows.replace(";", "\n")
        found = read(text, COLUMNS, control={"t": {"matches": "^Total", **row}}, chunk_bytes=request.param)
        return [row[0] for row in found.rows]

    return run


@pytest.mark.parametrize("rows", ["A,1;Total Energies,2;Total,3", "A,1;Total Energies,2", "A,1;Totally Ltd,0;B,1"])
def test_a_pattern_that_takes_a_record_is_held(lines, rows):
    with pytest.raises(Held, match="line 3: the row looks like a record"):
        lines(rows)


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("A,1;Total,9", [2]),
        ("A,1;Total amount,9", [2]),
        ("A,1;Total unknown,", [2]),
        ("A,1.10;B,2.20;Total North,3.30;C,4;Total South,4;Total West,0;Total of all,7.30", [2, 3, 5]),
        ("Total North,3;A,1;B,2;Total South,4;C,4", [3, 4, 6]),
    ],
)
def test_a_label_a_gap_or_a_sum_shows_a_control_row(lines, rows, kept):
    assert lines(rows) == kept


def test_either_cure_settles_it(lines):
    rows = "A,1;Total Energies,2;Total,3"
    assert (lines(rows, matches="^Total,"), lines(rows, matches="^Total.*")) == ([2, 3], [2])


@pytest.mark.parametrize(
    ("position", "sound", "says"),
    [
        ("first", "Total,1;A,1", "line 2: a record stands above"),
        ("last", "A,1;Total,1", "line 4: a record stands below"),
    ],
)
def test_a_record_on_the_wrong_side_is_held(lines, position, sound, says):
    assert len(lines(sound, position=position)) == 1
    with pytest.raises(Held, match=says):
        lines("A,1;Total,1;B,too,wide", position=position)


def test_messages_name_the_cure(read):
    with pytest.raises(Held, match="quotes are part of the text"):
        read('"Account","001"\n"payee","amount"\n"a","1"\n', COLUMNS, control={"a": "^Account,"})
    assert '"control"' in read("id,v\n1,a\nid,v\n").faults["message"][0]


def test_a_trace_of_its_line_says_that_a_control_row_is_no_record(project):
    project.declare(extract="control: {t: '^T,'}").load("id,v\n1,a\nT,1\n")
    assert "control row is no record" in project.etl("trace", "p.yaml", "_batch=a.csv", "_line=3").stderr


@pytest.mark.parametrize(
    "rows",
    [
        "A,1;B,2;Total Energies,3;Total,6",
        "A,1;B,2;Total Energies,3;C,4;Total,10",
        "A,1;B,2;Total Energies,3;C,4",
        "A,1;B,2;Total Energies,3;C,4;Total,99",
        "A,1;B,2;Total Energies,4;C,4",
        "A,1;Total,1;B,2;Total Energies,2;Total,4",
        "A,1;B,2;Total Energies,3;C,4;Total Energies,4;Total,14",
    ],
)
def test_a_record_that_equals_a_sum_by_chance_is_held(lines, rows):
    with pytest.raises(Held, match=r"line [45]: the row looks like a record"):
        lines(rows)


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("A,1;B,2;Total North,3", [2, 3]),
        ("A,1;B,2;Total North,3;Total,3", [2, 3]),
        ("A,1;Total sales,1;B,2;Total costs,2;C,4", [2, 4, 6]),
        ("A,1;Total North,1;C,4;Total,5", [2, 4]),
    ],
)
def test_a_lone_subtotal_that_the_file_bears_out_is_passed_over(lines, rows, kept):
    assert lines(rows) == kept


def test_a_row_with_numbers_of_its_own_is_held_if_a_total_counts_it_as_a_record(lines):
    columns = {"total": {"type": "decimal", "at": 2}}
    assert lines("A,1;Total North,9;Total,1", columns=columns) == [2]
    with pytest.raises(Held, match="line 3: the row looks like a record"):
        lines("A,1;Total Energies,9;Total,10", columns=columns)
