"""History, deletes and restated groups, as a pipeline's user meets them."""

import datetime as dt
import json
from decimal import Decimal

import polars as pl
import pytest

from etl_assets import Feed, PipelineError

HISTORY = {"mode": "history", "key": "id", "newest_by": "day"}
FULL = HISTORY | {"full": True}
VERSIONS = "id, v, _valid_from, _valid_to"
NOON = dt.datetime(2026, 1, 1, 12, tzinfo=dt.UTC)


def declare(project, table, keys, columns="day: integer, id: integer, v: text", **parts):
    return project.declare(columns, load=json.dumps(table.declared(keys)), **parts)


def roster(day, *values):
    return "day,id,v\n" + "".join(f"{day},{key},{v}\n" for key, v in enumerate(values, 1) if v)


def test_a_late_roster_takes_its_place_and_an_undo_mends_both_sides(project, anywhere):
    feed = Feed(declare(project, anywhere, FULL, enrich="{timestamp: at}, {rename: {at: seen}}").file)
    project.load(roster(1, "gold", "gold"), "1.csv")
    assert "2 rows are unchanged" in project.load(roster(3, "gold", "gold"), "3.csv").message
    assert [found.fate.split(" in ")[0] for found in feed.trace({"id": "1"})] == ["loaded", "loaded, unchanged"]
    project.load(roster(2, "iron"), "2.csv")
    assert anywhere.rows(VERSIONS) == [
        *((1, "gold", 1, 2), (1, "gold", 3, None), (1, "iron", 2, 3)),
        *((2, "gold", 1, 2), (2, "gold", 3, None)),
    ]
    feed.undo("2.csv")
    feed.undo("1.csv")
    assert anywhere.rows("id, _valid_from, _valid_to, _batch, _line") == [
        (1, 3, None, "3.csv", 2),
        (2, 3, None, "3.csv", 3),
    ]


def test_an_ignored_column_starts_no_version_and_comes_back_with_its_own_record(project, sqlite):
    feed = Feed(declare(project, sqlite, HISTORY | {"ignore": "v"}).file)
    project.load(roster(1, "first"), "1.csv")
    project.load(roster(2, "second"), "2.csv")
    assert sqlite.rows(VERSIONS) == [(1, "first", 1, None)]
    feed.undo("1.csv")
    assert sqlite.rows(VERSIONS) == [(1, "second", 2, None)]


def test_a_column_that_is_no_longer_ignored_gives_the_same_as_if_it_never_was(project, sqlite):
    declare(project, sqlite, HISTORY | {"ignore": "v"})
    for day, value in enumerate("aabba", 1):
        project.load(roster(day, value), f"{day}.csv")
    declare(project, sqlite, HISTORY).run(stale=True)
    assert sqlite.rows(VERSIONS) == [(1, "a", 1, 3), (1, "a", 5, None), (1, "b", 3, 5)]


@pytest.mark.parametrize("keys", [HISTORY, FULL], ids=["changes", "full"])
@pytest.mark.parametrize(
    "times",
    [
        [Decimal("-2.00"), Decimal("9.50"), Decimal("10.00")],
        [NOON + dt.timedelta(microseconds=micros) for micros in (0, 1001, 10**6)],
        [dt.date(1999, 12, 31), dt.date(2026, 1, 2), dt.date(2026, 1, 10)],
        ["B", "a", "é"],
        [-1.5, 0.1, 1e22],
    ],
    ids=lambda times: type(times[0]).__name__,
)
def test_time_can_be_of_any_type_and_a_key_of_several_columns(database, keys, times):
    keys = keys | {"key": ["^a.*$", "*"]}
    for batch, at in zip("abc", (2, 0, 1), strict=True):
        rows = {"^a.*$": ["x", "x"], "*": [1, 2], "day": times[at], "v": [str(at), "same"], "j": b'{"b":1,  "a":2}'}
        database.load(batch, pl.DataFrame(rows), keys)
    listed = '"*", v, _batch, _valid_to is null'
    assert database.rows(listed) == [(1, "0", "b", 0), (1, "1", "c", 0), (1, "2", "a", 1), (2, "same", "b", 1)]
    database.withdraw("b", keys)
    assert database.rows(listed) == [(1, "1", "c", 0), (1, "2", "a", 1), (2, "same", "c", 1)]


@pytest.mark.parametrize("keys", [FULL, {"mode": "upsert", "key": "id", "newest_by": "day"}], ids=["history", "upsert"])
def test_a_row_that_has_not_changed_is_not_stored_again(sqlite, keys):
    rows = pl.select(id=pl.int_range(20_000)).with_columns(v=pl.col("id").hash().cast(pl.String))
    for day in range(3):
        sqlite.load(str(day), rows.with_columns(day=day), keys)
    assert sqlite.sql("select sum(length(content)) from _etl_t_aside where kind <> 'originals'")[0][0] < rows.height
    copies = sqlite.sql("select content from _etl_t_aside where kind = 'originals'")
    assert sum(pl.read_parquet(content).height for (content,) in copies) == rows.height
    sqlite.withdraw("0", keys)
    sqlite.withdraw("2", keys)
    assert sqlite.rows("id, v, _batch") == rows.with_columns(_batch=pl.lit("1")).rows()


@pytest.mark.parametrize("keys", [FULL, HISTORY, {"mode": "upsert", "key": "id", "newest_by": "day"}])
def test_runs_restore_a_deleted_row_and_the_records_that_equal_it(project, sqlite, keys):
    declare(project, sqlite, keys)
    for day in (1, 2, 3):
        project.load(roster(day, "same", day), f"{day}.csv")
    before = sqlite.rows("*")
    sqlite.sql("delete from t where id = 1")
    project.run()
    assert sqlite.rows("*") == before
    project.run(force=True)
    assert all(sqlite.holding(f"{day}.csv", "p").remaining == 2 for day in (1, 2, 3))


def test_a_delete_ends_a_version_and_is_traced(project, sqlite):
    feed = Feed(declare(project, sqlite, HISTORY | {"delete_when": "v = 'D'"}).file)
    assert "1 row is a delete" in project.load("day,id,v\n1,1,a\n2,1,D\n3,1,a\n3,2,\n").message
    assert sqlite.rows(VERSIONS) == [(1, "a", 1, 2), (1, "a", 3, None), (2, None, 3, None)]
    assert next(iter(feed.trace({"v": "D"}))).fate.startswith("loaded, a delete in")


def test_a_table_that_deletes_have_emptied_is_not_taken_for_one_that_the_user_emptied(project, sqlite):
    declare(project, sqlite, HISTORY | {"mode": "upsert", "delete_when": "v = 'D'"})
    project.load(roster(2, "D"), "2.csv")
    project.load(roster(1, "late"), "1.csv")
    assert (sqlite.rows(), [result.status for result in project.run()]) == ([], ["unchanged"] * 2)


def test_a_delete_when_that_cannot_be_computed_holds_the_batch(project, sqlite):
    result = declare(project, sqlite, HISTORY | {"delete_when": "1 / id > 1"}).load("day,id,v\n1,1,a\n1,0,a\n")
    assert (result.status, "for line 3" in result.message) == ("held", True)


@pytest.mark.parametrize("keys", [FULL, {"mode": "snapshot", "newest_by": "day"}], ids=["history", "snapshot"])
def test_a_list_of_everything_has_one_time_and_does_not_shrink(project, sqlite, keys):
    declare(project, sqlite, keys, gate="min_rows: 0")
    assert project.etl("check", "p.yaml").returncode == 0
    assert 'more than one "day"' in project.load("day,id,v\n1,1,a\n2,2,a\n", "two.csv").message
    assert "no rows" in project.load("day,id,v\n", "none.csv").message
    assert project.load(roster(5, *"a" * 30), "5.csv").ok
    assert project.load(roster(4, "a"), "4.csv").ok
    assert "from 30 rows to 1" in project.load(roster(6, "a"), "6.csv").message


@pytest.mark.parametrize(("keys", "loads"), [(FULL, False), (HISTORY | {"mode": "replace"}, False), (HISTORY, True)])
def test_where_absence_deletes_one_reject_closes_the_gate(project, sqlite, keys, loads):
    assert declare(project, sqlite, keys, gate="").load(roster(1, *"a" * 50) + "1,x,a\n").ok == loads


@pytest.mark.parametrize(
    ("keys", "columns", "says"),
    [
        ({"ignore": "w"}, "", 'unknown column "w"'),
        ({"delete_when": "w = 1"}, "", 'unknown column "w"'),
        ({"delete_when": "v"}, "", "not a condition"),
        ({}, ", _valid_to: text", "_valid_to"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(project, sqlite, keys, columns, says):
    declare(project, sqlite, HISTORY | keys, f"day: integer, id: integer, v: text{columns}")
    with pytest.raises(PipelineError, match=says):
        project.run()


def test_the_parts_of_a_batch_are_told_apart(sqlite):
    keys = HISTORY | {"mode": "upsert"}
    rows = pl.DataFrame({"id": 1, "day": 1, "v": ["a", "b"], "_part": ["Jan", "Feb"], "_line": 2})
    with pytest.raises(Exception, match="Lines 2 of Feb and 2 of Jan differ"):
        sqlite.load("a", rows, keys)
    sqlite.load("a", rows.with_columns(day=pl.Series([1, 2])), keys)
    assert sqlite.rows("v, _part, _line") == [("b", "Feb", 2)]


def test_a_correction_does_not_lend_its_values_to_a_record_that_equalled_the_old_one(sqlite):
    keys = HISTORY | {"mode": "upsert"}
    for batch, day, value in (("a", 1, "x"), ("b", 2, "x"), ("b", 2, "wrong")):
        sqlite.load(batch, pl.DataFrame({"id": [1], "day": day, "v": value}), keys)
    sqlite.withdraw("b", keys)
    assert sqlite.rows() == [(1, "x")]


def test_an_undo_knows_which_columns_do_not_count(project, sqlite):
    feed = Feed(declare(project, sqlite, FULL, enrich="{timestamp: at}").file)
    for name, day, value in (("1", 1, "x"), ("2", 2, "x"), ("2_again", 2, "y")):
        project.load(roster(day, value), f"{name}.csv")
    feed.undo("2_again.csv")
    assert sqlite.rows(VERSIONS) == [(1, "x", 1, None)]


def test_a_late_roster_that_is_much_shorter_than_both_neighbours_is_held(project, sqlite):
    declare(project, sqlite, FULL)
    for day in (1, 3):
        project.load(roster(day, *"a" * 30), f"{day}.csv")
    assert project.load(roster(2, "a"), "2.csv").status == "held"


@pytest.mark.parametrize("keys", [FULL, HISTORY | {"mode": "upsert"}], ids=["history", "upsert"])
def test_a_forced_run_takes_back_a_change_by_hand(project, sqlite, keys):
    feed = Feed(declare(project, sqlite, keys).file)
    for day in (1, 2, 3):
        project.load(roster(day, "same"), f"{day}.csv")
    sqlite.sql("update t set v = 'by hand'")
    project.run(force=True)
    for batch in ("3.csv", "1.csv"):
        feed.undo(batch)
        assert sqlite.rows() == [(1, "same")]


def test_a_run_names_the_batches_that_lost_records_with_a_deleted_row(project, sqlite):
    declare(project, sqlite, FULL)
    for day in (1, 2):
        project.load(roster(day, "same", day), f"{day}.csv")
    sqlite.sql("delete from t where id = 1")
    assert "records of 2.csv" in project.run("1.csv")[0].message
