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


def test_a_correction_replaces_its_batch_only(anywhere):
    anywhere.load("a", [(1, "a"), (2, "a")])
    anywhere.load("b", [(1, "b")])
    written = anywhere.load("a", [(3, "z")], hash="v2")
    assert (written.rows, written.removed) == (1, 2)
    assert anywhere.rows("id, v, _pipeline, _batch, _line") == [(1, "b", "orders", "b", 2), (3, "z", "orders", "a", 2)]
    assert anywhere.withdraw("b").removed == 1
    assert anywhere.rows() == [(3, "z")]


def test_an_outranked_row_is_counted_and_comes_back(anywhere):
    anywhere.load("day10", [(1, "new"), (2, "new")], UPSERT)
    written = anywhere.load("day9", [(1, "old"), (2, "old"), (3, "old"), (3, "old")], UPSERT)
    assert (written.rows, written.outranked) == (4, 3)
    assert anywhere.rows() == [(1, "new"), (2, "new"), (3, "old")]
    anywhere.load("day10", [(2, "fixed")], UPSERT, hash="v2")
    assert anywhere.rows() == [(1, "old"), (2, "fixed"), (3, "old")]
    assert anywhere.withdraw("day9", UPSERT).removed == 4
    assert anywhere.rows() == [(2, "fixed")]


@pytest.mark.parametrize(
    "ascending",
    [
        [Decimal("-2.00"), Decimal("9.50"), Decimal("10" * 15 + ".01"), Decimal("10" * 15 + ".02")],
        [LONG_AGO + dt.timedelta(microseconds=micros) for micros in (0, 1000, 1001, 10**6)],
        ["B", "a", "z", "é"],
    ],
)
def test_newest_by_follows_the_column_s_order(anywhere, ascending):
    keys = UPSERT | {"newest_by": "at"}
    for batch, at in zip("dcba", ascending, strict=True):
        anywhere.load(batch, pl.DataFrame({"id": [1], "at": [at]}), keys)
    for batch in "abcd":
        assert anywhere.rows("_batch") == [(batch,)]
        anywhere.withdraw(batch, keys)


def test_differing_rows_that_tie_hold_the_batch(anywhere):
    anywhere.load("a", [(5, "z")], UPSERT)
    with pytest.raises(Held, match=r"Lines 2 and 4 differ.*dedupe"):
        anywhere.load("b", [(1, "a"), (2, "b"), (1, None), (1, "a")], UPSERT)
    assert anywhere.rows() == [(5, "z")]


def test_a_snapshot_shows_the_newest_batch(anywhere):
    anywhere.load("2", [(2, "b")], SNAPSHOT)
    assert anywhere.load("1", [(1, "a")], SNAPSHOT).outranked == 1
    anywhere.load("10", [], SNAPSHOT)
    assert anywhere.rows() == []
    assert anywhere.holds("1")
    anywhere.withdraw("10", SNAPSHOT)
    assert anywhere.rows() == [(2, "b")]


def test_a_snapshot_counts_the_rows_that_it_takes_the_place_of(anywhere):
    rows = [(n, "a") for n in range(20)]
    assert anywhere.load("2", rows, SNAPSHOT).displaced == 0
    assert anywhere.load("3", rows[:9], SNAPSHOT).displaced == 20
    assert anywhere.load("3", rows[:5], SNAPSHOT, hash="v2").displaced == 9
    assert anywhere.load("1", rows[:1], SNAPSHOT).displaced == 0


def test_a_batch_s_rows_can_be_read_back(anywhere):
    anywhere.load("2", EVERY_TYPE, SNAPSHOT)
    anywhere.load("1", EVERY_TYPE, SNAPSHOT)
    destination, expected = parse_destination(anywhere.declared(SNAPSHOT)), EVERY_TYPE.drop("json")
    schema = pl.Schema(expected.schema | {"absent": pl.String()})
    with Publisher(anywhere.folder) as publisher:
        for batch in "12":
            frames = destination.rows_of(receipt_for(batch), schema, publisher)
            assert pl.concat(frames).equals(expected)


@every_mode
def test_two_pipelines_leave_each_other_s_rows(anywhere, keys):
    anywhere.load("a", [(1, "ours")], keys)
    anywhere.load("a", [(1, "theirs")], keys, pipeline="other", hash="x")
    anywhere.load("b", [(1, "later")], keys, pipeline="other")
    anywhere.withdraw("a", keys, pipeline="other", hash="x")
    assert anywhere.rows() == [(1, "later"), (1, "ours")]


@every_mode
@pytest.mark.parametrize("damage", ["drop table t", "delete from t", "delete from t where _batch = 'b' and id = 1"])
def test_reruns_restore_what_the_user_deleted(anywhere, keys, damage):
    batches = {"a": [(1, "a")], "b": [(1, "b"), (2, "b")]}
    for batch, rows in batches.items():
        anywhere.load(batch, rows, keys)
    before = anywhere.rows()
    anywhere.sql(damage)
    assert not anywhere.holds("b")
    for batch, rows in batches.items():
        if not anywhere.holds(batch):
            anywhere.load(batch, rows, keys)
    assert anywhere.rows() == before
    anywhere.withdraw("b", keys)
    assert anywhere.rows() == [(1, "a")]


def test_other_settings_are_refused_while_other_batches_have_rows(anywhere):
    anywhere.load("a", [(1, "a"), (1, "a")])
    assert anywhere.load("a", [(1, "a"), (1, "a")], UPSERT).removed == 2
    assert anywhere.rows() == [(1, "a")]
    with pytest.raises(Failed, match=r"mode: upsert, key: \[id\], newest_by: _batch"):
        anywhere.load("b", [(1, "b")], UPSERT | {"key": "v"})
    anywhere.sql("delete from t")
    anywhere.load("b", [(1, "b")], UPSERT | {"key": "v"})
    assert anywhere.rows() == [(1, "b")]


def test_a_new_key_leaves_one_row_of_each(anywhere):
    anywhere.load("a", [(1, "a"), (2, "a")], UPSERT)
    assert anywhere.load("a", [(1, "a")], UPSERT | {"key": "v"}).removed == 2
    assert anywhere.rows() == [(1, "a")]


def test_equal_rows_without_lines_are_each_kept_once(anywhere):
    twins = pl.DataFrame({"id": [1, 1], "v": "a", "_line": None})
    anywhere.load("a", twins, UPSERT)
    anywhere.load("b", [(1, "b")], UPSERT)
    anywhere.withdraw("b", UPSERT)
    assert (anywhere.rows(), anywhere.holding("a").remaining) == ([(1, "a")], 2)


@every_mode
@pytest.mark.parametrize("layout", ["id bigint", "id int, primary key (id, _batch)", "id int primary key"])
def test_any_history_ends_with_what_the_mode_says(database, keys, layout):
    database.sql(f"create table t (_batch text, {layout})")
    chance, current = random.Random(layout), {}
    for step in range(25):
        batch = chance.choice("abcd")
        if chance.random() < 0.3:
            assert database.withdraw(batch, keys).removed == len(current.pop(batch, []))
        else:
            apart = ord(batch) * 10 if keys is BATCH else 0
            rows = [(apart + n, str(step)) for n in chance.sample(range(5), chance.randrange(5))]
            written = database.load(batch, rows, keys)
            assert (written.rows, written.removed) == (len(rows), len(current.get(batch, [])))
            current[batch] = rows
        shown = sorted(current)[-1:] if keys is SNAPSHOT else sorted(current)
        expected = dict(row for name in shown for row in current[name])
        assert not current or database.rows() == sorted(expected.items())
        assert all(map(database.holds, current))
