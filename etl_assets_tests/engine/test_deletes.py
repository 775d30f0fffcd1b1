"""The blanks in a change feed's deletes are no cause for a warning, and other blanks still are."""

import json

import pytest

COLUMNS = "op: text, id: integer, email: text, amount: integer"


def table(delete_when="op = 'D'"):
    keys = f'mode: upsert, key: id, newest_by: _batch, delete_when: "{delete_when}"'
    return f"{{destination: 'sqlite:///w.db', table: t, {keys}}}"


def changes(first, *, whole=0, bare=0, op="D"):
    """So many whole inserts, and so many records with nothing but `op` and the key."""
    records = [{"op": "I", "email": "a@b", "amount": -5}] * whole + [{"op": op}] * bare
    return "".join(json.dumps({"id": first + at, **one}) + "\n" for at, one in enumerate(records))


def with_history(project, **sections):
    project.declare(COLUMNS, **{"load": table(), **sections})
    for number in range(1, 7):
        project.load(changes(100 * number, whole=20), f"{number}.jsonl")
    return project


def test_deletes_are_neither_drift_nor_unusual(project):
    with_history(project, gate="unusual: hold", transform="{lower: email}")
    files = {
        "7.jsonl": changes(700, bare=20),
        "8.jsonl": changes(800, whole=1, bare=19),
        "9.csv": "op,id,email,amount\n" + "".join(f"D,{900 + at},,\n" for at in range(20)),
    }
    for name, content in files.items():
        result = project.load(content, name)
        assert (result.status, result.warnings) == ("loaded", [])
        assert "No record has" not in result.report.read_text()


def test_blanks_in_other_records_are_still_warned_of(project):
    with_history(project).load(changes(700, bare=20), "7.jsonl")
    drift, unusual = project.load(changes(800, bare=10) + changes(850, bare=10, op="U"), "8.jsonl").warnings
    assert drift == "Column drift: no record has email, amount."
    assert "email is blank in 100% of the rows that are not deletes, where the last 6 had 0%" in unusual


def test_a_lost_column_that_makes_every_record_a_delete_is_warned_of(project):
    result = with_history(project, load=table("email is null")).load(changes(700, bare=20, op="U"), "7.jsonl")
    assert result.warnings == [
        "Column drift: no record has email.",
        "Unusual: email is blank in 100% of the rows, where the last 6 had 0%.",
    ]


@pytest.mark.parametrize(
    "sections",
    [
        {"transform": "{lower: op}"},
        {"load": table() + ", {destination: 'sqlite:///w.db', table: u, mode: upsert, key: id, newest_by: _batch}"},
    ],
)
def test_what_a_table_will_not_take_for_a_delete_is_warned_of(project, sections):
    project.declare(COLUMNS, **{"load": table(), **sections})
    assert project.load(changes(1, bare=2), "1.jsonl").warnings == ["Column drift: no record has email, amount."]
