import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations import parse_destination
from etl_assets.destinations.publisher import Publisher
from etl_assets_tests.destinations.sending import EVERY_TYPE, receipt_for
from etl_assets_tests.destinations.warehouse import BATCH, SNAPSHOT, UPSERT

every_mode = pytest.mark.parametrize("keys", [BATCH, UPSERT, SNAPSHOT], ids=["batch", "upsert", "snapshot"])
LONG_AGO = dt.datetime(2020, 1, 1, tzinfo=dt.UTC)


def test_a_correction_replaces_its_batch_only(warehouse):
    warehouse.load("a", [(1, "a"), (2, "a")])
    warehouse.load("b", [(1, "b")])
    written = warehouse.load("a", [(3, "z")], hash="v2")
    assert (written.rows, written.removed) == (1, 2)
    assert warehouse.rows("id, v, _pipeline, _batch, _line") == [(1, "b", "orders", "b", 2), (3, "z", "orders", "a", 2)]
    assert warehouse.withdraw("b").removed == 1
    assert warehouse.rows() == [(3, "z")]


def test_an_outranked_row_is_counted_and_comes_back(warehouse):
    warehouse.load("day10", [(1, "new"), (2, "new")], UPSERT)
    written = warehouse.load("day9", [(1, "old"), (2, "old"), (3, "old"), (3, "old")], UPSERT)
    assert (written.rows, written.outranked) == (4, 3)
    assert warehouse.rows() == [(1, "new"), (2, "new"), (3, "old")]
    warehouse.load("day10", [(2, "fixed")], UPSERT, hash="v2")
    assert warehouse.rows() == [(1, "old"), (2, "fixed"), (3, "old")]
    assert warehouse.withdraw("day9", UPSERT).removed == 4
    assert warehouse.rows() == [(2, "fixed")]


@pytest.mark.parametrize(
    "ascending",
    [
        [Decimal("-2.00"), Decimal("9.50"), Decimal("10" * 15 + ".01"), Decimal("10" * 15 + ".02")],
        [LONG_AGO + dt.timedelta(microseconds=micros) for micros in (0, 1000, 1001, 10**6)],
        ["B", "a", "z", "é"],
    ],
)
def test_newest_by_follows_the_column_s_order(warehouse, ascending):
    keys = UPSERT | {"newest_by": "at"}
    for batch, at in zip("dcba", ascending, strict=True):
        warehouse.load(batch, pl.DataFrame({"id": [1], "at": [at]}), keys)
    for batch in "abcd":
        assert warehouse.rows("_batch") == [(batch,)]
        warehouse.withdraw(batch, keys)


def test_differing_rows_that_tie_hold_the_batch(warehouse):
    warehouse.load("a", [(5, "z")], UPSERT)
    with pytest.raises(Held, match=r"Lines 2 and 4 differ.*dedupe"):
        warehouse.load("b", [(1, "a"), (2, "b"), (1, None), (1, "a")], UPSERT)
    assert warehouse.rows() == [(5, "z")]


def test_a_snapshot_shows_the_newest_batch(warehouse):
    warehouse.load("2", [(2, "b")], SNAPSHOT)
    assert warehouse.load("1", [(1, "a")], SNAPSHOT).outranked == 1
    warehouse.load("10", [], SNAPSHOT)
    assert warehouse.rows() == []
    assert warehouse.holds("1")
    warehouse.withdraw("10", SNAPSHOT)
    assert warehouse.rows() == [(2, "b")]


def test_a_snapshot_counts_the_rows_that_it_takes_the_place_of(warehouse):
    rows = [(n, "a") for n in range(20)]
    assert warehouse.load("2", rows, SNAPSHOT).displaced == 0
    assert warehouse.load("3", rows[:9], SNAPSHOT).displaced == 20
    assert warehouse.load("3", rows[:5], SNAPSHOT, hash="v2").displaced == 9
    assert warehouse.load("1", rows[:1], SNAPSHOT).displaced == 0


def test_a_batch_s_rows_can_be_read_back(warehouse):
    warehouse.load("2", EVERY_TYPE, SNAPSHOT)
    warehouse.load("1", EVERY_TYPE, SNAPSHOT)
    destination, expected = parse_destination(warehouse.declared(SNAPSHOT)), EVERY_TYPE.drop("json")
    schema = pl.Schema(expected.schema | {"absent": pl.String()})
    with Publisher(warehouse.folder) as publisher:
        for batch in "12":
            frames = destination.rows_of(receipt_for(batch), schema, publisher)
            assert pl.concat(frames).equals(expected)


@every_mode
def test_two_pipelines_leave_each_other_s_rows(warehouse, keys):
    warehouse.load("a", [(1, "ours")], keys)
    warehouse.load("a", [(1, "theirs")], keys, pipeline="other", hash="x")
    warehouse.load("b", [(1, "later")], keys, pipeline="other")
    warehouse.withdraw("a", keys, pipeline="other", hash="x")
    assert warehouse.rows() == [(1, "later"), (1, "ours")]


@every_mode
@pytest.mark.parametrize("damage", ["drop table t", "delete from t", "delete from t where _batch = 'b' and id = 1"])
def test_reruns_restore_what_the_user_deleted(warehouse, keys, damage):
    batches = {"a": [(1, "a")], "b": [(1, "b"), (2, "b")]}
    for batch, rows in batches.items():
        warehouse.load(batch, rows, keys)
    before = warehouse.rows()
    warehouse.sql(damage)
    assert not warehouse.holds("b")
    for batch, rows in batches.items():
        if not warehouse.holds(batch):
            warehouse.load(batch, rows, keys)
    assert warehouse.rows() == before
    warehouse.withdraw("b", keys)
    assert warehouse.rows() == [(1, "a")]


def test_other_settings_are_refused_while_other_batches_have_rows(warehouse):
    warehouse.load("a", [(1, "a"), (1, "a")])
    assert warehouse.load("a", [(1, "a"), (1, "a")], UPSERT).removed == 2
    assert warehouse.rows() == [(1, "a")]
    with pytest.raises(Failed, match=r"mode: upsert, key: \[id\], newest_by: _batch"):
        warehouse.load("b", [(1, "b")], UPSERT | {"key": "v"})
    warehouse.sql("delete from t")
    warehouse.load("b", [(1, "b")], UPSERT | {"key": "v"})
    assert warehouse.rows() == [(1, "b")]


def test_a_newer_format_is_refused(warehouse):
    warehouse.load("a", [(1, "a")])
    warehouse.sql("update _etl_t_deliveries set format = 3")
    with pytest.raises(Failed, match="newer etl_assets"):
        warehouse.load("b", [(1, "b")])
    with pytest.raises(Failed, match="newer etl_assets"):
        warehouse.holds("a")


def test_a_table_in_format_1_opens(sqlite):
    with closing(sqlite3.connect(sqlite.folder / "warehouse.db")) as database:
        database.executescript(Path(__file__).with_name("table_format_1.sql").read_text())
    assert sqlite.holds("day9.csv")
    sqlite.load("day8.csv", [(1, "oldest")], UPSERT)
    assert sqlite.rows() == [(1, "new"), (2, "old")]
    sqlite.withdraw("day10.csv", UPSERT)
    assert sqlite.rows() == [(1, "old"), (2, "old")]


def test_looking_makes_no_database(sqlite):
    assert not sqlite.holds("a")
    assert not (sqlite.folder / "warehouse.db").exists()
