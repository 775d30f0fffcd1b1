"""What a user does to a table by hand never gives a record values that were not its own."""

import random

import polars as pl
import pytest

from etl_assets.core.errors import Failed
from etl_assets_tests.destinations.test_any_history import BATCHES, some_rows
from etl_assets_tests.histories.model import MODES

UPSERT = {"mode": "upsert", "key": "id", "newest_by": "day"}
HISTORY = UPSERT | {"mode": "history"}
SHARING = {"upsert": UPSERT, "history": HISTORY, "full": HISTORY | {"full": True}}
ASIDE = SHARING | {"replace": UPSERT | {"mode": "replace"}, "snapshot": {"mode": "snapshot", "newest_by": "day"}}


def load(table, keys, day, **values):
    table.load(str(day), pl.DataFrame({"id": [1], "day": day, **values}), keys)


@pytest.mark.parametrize("keys", SHARING.values(), ids=SHARING)
def test_an_updated_value_does_not_show_in_an_equal_record(database, keys):
    for day in (1, 2, 3):
        load(database, keys, day, v="same")
    for day in (3, 2) if keys is UPSERT else (1, 2):
        database.sql("update t set v = 'by hand'")
        database.withdraw(str(day), keys)
        assert database.rows() == [(1, "same")]


def test_nor_does_it_if_the_time_was_updated_too(sqlite):
    for day in (1, 2):
        load(sqlite, UPSERT, day, v="same")
    sqlite.sql("update t set v = 'by hand', day = 9")
    sqlite.withdraw("2", UPSERT)
    assert sqlite.rows("day, v") == [(1, "same")]


def test_a_version_keeps_an_updated_value_when_it_ends(sqlite):
    for day in (1, 2):
        load(sqlite, HISTORY, day, v="old")
    sqlite.sql("update t set v = 'by hand'")
    load(sqlite, HISTORY, 3, v="new")
    assert sqlite.rows("day, v, _valid_to") == [(1, "by hand", 3), (3, "new", None)]


@pytest.mark.parametrize("mode", [name for name, keys in MODES.items() if keys.get("mode") in ("upsert", "history")])
def test_in_any_history_a_row_has_its_delivered_value_or_the_one_that_it_was_given(sqlite, mode):
    """The value that rows are given by hand is also one that deliveries have."""
    chance, keys, allowed = random.Random(mode), MODES[mode], set()
    for _ in range(60):
        batch, rows = chance.choice(BATCHES), some_rows(chance, keys)
        allowed = {one for one in allowed if one[0] != batch}
        if allowed and chance.random() < 0.3:
            sqlite.withdraw(batch, keys)
        else:
            sqlite.load(batch, pl.DataFrame(rows, {"id": pl.Int64, "at": pl.Int64, "v": pl.String}, orient="row"), keys)
            allowed |= {(batch, line, v) for line, (_, _, v) in enumerate(rows, 2)}
        assert set(sqlite.rows("_batch, _line, v")) <= allowed
        sqlite.sql(f"update t set v = 'b' where id = {chance.randrange(4)}")
        allowed |= set(sqlite.rows("_batch, _line, v"))


def test_a_value_that_a_trigger_changes_starts_no_version(warehouse):
    load(warehouse, HISTORY, 1, v="OLD")
    warehouse.trigger(
        "after insert" if warehouse.is_sqlite else "before insert",
        "new.v = upper(new.v); return new",
        "update t set v = upper(v)",
    )
    for day in (2, 3):
        load(warehouse, HISTORY, day, v="new")
    assert warehouse.rows("day, v") == [(1, "OLD"), (2, "NEW")]


def test_only_the_rows_that_are_shown_have_copies(sqlite):
    for day in range(1, 5):
        load(sqlite, UPSERT, day, v="same")
    assert sqlite.sql("select first_batch, last_batch from _etl_t_aside where kind = 'originals'") == [("4", "4")]


@pytest.mark.parametrize("keys", ASIDE.values(), ids=ASIDE)
@pytest.mark.parametrize("second", ["first", "second"])
def test_records_that_come_back_follow_a_renamed_column(warehouse, keys, second):
    load(warehouse, keys, 1, v="first")
    load(warehouse, keys, 2, v=second)
    warehouse.sql("alter table t rename v to w")
    undone, left = ("1", second) if keys["mode"] == "history" else ("2", "first")
    warehouse.withdraw(undone, keys)
    assert warehouse.rows("w") == [(left,)]


def test_they_follow_it_in_a_lake(iceberg):
    load(iceberg, UPSERT, 1, v="first")
    load(iceberg, UPSERT, 2, v="second")
    iceberg.open().update_schema().rename_column("v", "w").commit()
    iceberg.withdraw("2", UPSERT)
    assert iceberg.rows("w") == [("first",)]


def test_an_undo_asks_for_a_renamed_key(sqlite):
    load(sqlite, UPSERT, 1, v="first")
    sqlite.sql("alter table t rename id to number")
    with pytest.raises(Failed, match='"id", which is gone'):
        sqlite.withdraw("1", UPSERT)


@pytest.fixture
def added_last(sqlite):
    """Its last column is `late`, and it has a record aside."""
    load(sqlite, UPSERT, 1, v="x")
    load(sqlite, UPSERT, 1, v="x", late="first")
    load(sqlite, UPSERT, 2, v="x", late="second")
    return sqlite


def test_an_undo_waits_for_a_load_to_tell_that_the_last_column_was_renamed(added_last):
    added_last.sql("alter table t rename late to w")
    with pytest.raises(Failed, match='"late" is gone and "w" is new'):
        added_last.withdraw("2", UPSERT)
    load(added_last, UPSERT, 2, v="x", w="second")
    added_last.withdraw("2", UPSERT)
    assert added_last.rows("w") == [("first",)]


@pytest.mark.parametrize(("default", "values"), [("null", {"w": "new"}), ("'mine'", {})])
def test_a_column_that_is_added_does_not_get_the_values_of_one_that_was_dropped(added_last, default, values):
    added_last.sql("alter table t drop late")
    added_last.sql(f"alter table t add w text default {default}")
    load(added_last, UPSERT, 2, v="x", **values)
    added_last.withdraw("2", UPSERT)
    assert added_last.rows("day, w") == [(1, None if values else "mine")]
