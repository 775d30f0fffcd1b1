import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import DUPLICATE, SHRINKING_SNAPSHOT
from etl_assets.destinations.publisher import Publisher
from etl_assets_tests.destinations.sending import EVERY_TYPE, parcel_for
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
    assert warehouse.holds("1", SNAPSHOT)
    warehouse.withdraw("10", SNAPSHOT)
    assert warehouse.rows() == [(2, "b")]


def test_a_snapshot_that_more_than_halves_the_table_is_held(warehouse):
    rows = [(n, "a") for n in range(20)]
    warehouse.load("1", rows, SNAPSHOT)
    with pytest.raises(Held, match="from 20 rows to 9") as raised:
        warehouse.load("2", rows[:9], SNAPSHOT)
    assert (raised.value.cause, warehouse.rows()) == (SHRINKING_SNAPSHOT, rows)
    warehouse.load("2", rows[:9], SNAPSHOT, waived={SHRINKING_SNAPSHOT})
    assert warehouse.rows() == rows[:9]


def test_an_undo_may_shrink_a_snapshot(warehouse):
    warehouse.load("1", [(n, "b") for n in range(20)], SNAPSHOT, hash="v2")
    warehouse.load("1", [(1, "a")], SNAPSHOT, arrived=LONG_AGO, known={"v2"})
    assert warehouse.rows() == [(1, "a")]


def test_the_table_itself_knows_a_repeat(warehouse):
    warehouse.load("a", [(1, "a")])
    with pytest.raises(Held, match="same bytes, as a") as raised:
        warehouse.load("b", [(1, "a")], hash="a")
    assert raised.value.cause == DUPLICATE
    with pytest.raises(Held, match='pipeline "orders"') as raised:
        warehouse.load("a", [(1, "a")], pipeline="renamed", waived={DUPLICATE})
    assert raised.value.cause is None
    warehouse.load("b", [(1, "a")], hash="a", waived={DUPLICATE})
    warehouse.load("a", [(1, "a")])
    assert warehouse.rows("_batch") == [("a",), ("b",)]


def test_an_earlier_arrival_replaces_only_what_its_ledger_knows(warehouse):
    warehouse.load("a", [(1, "new")], hash="v2")
    assert warehouse.holds("a", hash="v1", arrived=LONG_AGO)
    assert not warehouse.holds("a", hash="v3")
    with pytest.raises(Held, match="later delivery"):
        warehouse.load("a", [(1, "old")], hash="v1", arrived=LONG_AGO)
    with pytest.raises(Held, match="later delivery"):
        warehouse.withdraw("a", hash="v1", arrived=LONG_AGO)
    warehouse.load("a", [(1, "old")], hash="v1", arrived=LONG_AGO, known={"v2"})
    assert warehouse.rows() == [(1, "old")]


def test_rows_of_another_state_folder_can_be_read_back(warehouse):
    warehouse.load("2", EVERY_TYPE, SNAPSHOT)
    warehouse.load("1", EVERY_TYPE, SNAPSHOT)
    destination, expected = parse_destination(warehouse.declared(SNAPSHOT)), EVERY_TYPE.drop("json")
    schema = pl.Schema(expected.schema | {"absent": pl.String()})
    with Publisher() as publisher:
        for batch in "12":
            frames = destination.foreign_rows(parcel_for(warehouse.folder, batch, hash="v2"), schema, publisher)
            assert pl.concat(frames).equals(expected)
        assert destination.foreign_rows(parcel_for(warehouse.folder, "1"), schema, publisher) is None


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
    assert not warehouse.holds("b", keys)
    for batch, rows in batches.items():
        if not warehouse.holds(batch, keys):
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
    warehouse.sql("update _etl_t_deliveries set format = 2")
    with pytest.raises(Failed, match="newer etl_assets"):
        warehouse.load("b", [(1, "b")])
    with pytest.raises(Failed, match="newer etl_assets"):
        warehouse.holds("a")


def test_a_table_in_format_1_opens(sqlite):
    with closing(sqlite3.connect(sqlite.folder / "warehouse.db")) as database:
        database.executescript(Path(__file__).with_name("table_format_1.sql").read_text())
    assert sqlite.holds("day9.csv", UPSERT)
    sqlite.load("day8.csv", [(1, "oldest")], UPSERT)
    assert sqlite.rows() == [(1, "new"), (2, "old")]
    sqlite.withdraw("day10.csv", UPSERT)
    assert sqlite.rows() == [(1, "old"), (2, "old")]


def test_looking_makes_no_database(sqlite):
    assert not sqlite.holds("a")
    assert not (sqlite.folder / "warehouse.db").exists()
