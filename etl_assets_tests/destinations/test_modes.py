import datetime as dt
import random
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations import parse_destination
from etl_assets.destinations.publisher import Publisher
from etl_assets_tests.destinations.sending import EVERY_TYPE, receipt_for
from etl_assets_tests.destinations.warehouse import BATCH, SNAPSHOT, UPSERT, every_mode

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


def test_a_new_key_leaves_one_row_of_each(warehouse):
    warehouse.load("a", [(1, "a"), (2, "a")], UPSERT)
    assert warehouse.load("a", [(1, "a")], UPSERT | {"key": "v"}).removed == 2
    assert warehouse.rows() == [(1, "a")]


def test_equal_rows_without_lines_are_each_kept_once(warehouse):
    twins = pl.DataFrame({"id": [1, 1], "v": "a", "_line": None})
    warehouse.load("a", twins, UPSERT)
    warehouse.load("b", [(1, "b")], UPSERT)
    warehouse.withdraw("b", UPSERT)
    assert (warehouse.rows(), warehouse.holding("a").remaining) == ([(1, "a")], 2)


@every_mode
@pytest.mark.parametrize("layout", ["id bigint", "id int, primary key (id, _batch)", "id int primary key"])
def test_any_history_ends_with_what_the_mode_says(warehouse, keys, layout):
    warehouse.sql(f"create table t (_batch text, {layout})")
    chance, current = random.Random(layout), {}
    for step in range(25):
        batch = chance.choice("abcd")
        if chance.random() < 0.3:
            assert warehouse.withdraw(batch, keys).removed == len(current.pop(batch, []))
        else:
            apart = ord(batch) * 10 if keys is BATCH else 0
            rows = [(apart + n, str(step)) for n in chance.sample(range(5), chance.randrange(5))]
            written = warehouse.load(batch, rows, keys)
            assert (written.rows, written.removed) == (len(rows), len(current.get(batch, [])))
            current[batch] = rows
        shown = sorted(current)[-1:] if keys is SNAPSHOT else sorted(current)
        expected = dict(row for name in shown for row in current[name])
        assert not current or warehouse.rows() == sorted(expected.items())
        assert all(map(warehouse.holds, current))
