"""What a table says that it holds, in this format and in the first."""

import datetime as dt
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from etl_assets.core.errors import Failed
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Holding
from etl_assets.destinations.publisher import Publisher
from etl_assets_tests.destinations.sending import receipt_for
from etl_assets_tests.destinations.warehouse import SNAPSHOT, UPSERT, every_mode

STORED = Path(__file__).parents[1] / "stored/format1"
NOON = dt.datetime(2026, 1, 1, 12, tzinfo=dt.UTC)


def batches(receipts):
    return [receipt.batch for receipt in receipts]


@every_mode
def test_the_whole_receipt_comes_back(anywhere, keys):
    fields = {"arrived": NOON, "content": "c", "origin": "it's.gz", "source": "s", "version": "v"}
    fields |= {"past": ("x", "y"), "past_at": NOON + dt.timedelta(1)}
    anywhere.load("a", [(1, "a"), (2, "a")], keys, **fields)
    anywhere.sql("delete from t where id = 2")
    assert anywhere.holding("a") == Holding(receipt_for("a", **fields), rows=2, remaining=1)
    assert anywhere.holding("a", pipeline="other") is None


def test_receipts_are_searched_and_come_oldest_first(anywhere):
    anywhere.load("a", [(1, "a")], content="x", source="s")
    anywhere.load("b", [(1, "a")], content="x", source="t", pipeline="other", arrived=NOON)
    assert batches(anywhere.receipts(content="x")) == ["b", "a"]
    assert batches(anywhere.receipts(content="x", source="s")) == ["a"]
    assert batches(anywhere.receipts(pipeline="other")) == ["b"]
    anywhere.sql("delete from t where _pipeline = 'other'")
    assert batches(anywhere.receipts(content="x")) == ["a"]


@every_mode
@pytest.mark.parametrize(
    "damage", [["drop table t"], ["delete from t"], ["drop table t", "create table t (id bigint)"]]
)
def test_a_table_that_was_dropped_or_emptied_starts_afresh(database, keys, damage):
    for batch in "ab":
        database.load(batch, [(1, batch)], keys)
    for statement in damage:
        database.sql(statement)
    assert (database.holding("a"), database.receipts()) == (None, [])
    assert database.withdraw("b", keys).removed == 0
    database.load("0", [(1, "anew")], keys)
    assert (database.rows(), database.holding("a")) == ([(1, "anew")], None)


def test_a_withdrawn_batch_keeps_a_receipt_that_counts_for_nothing(anywhere):
    anywhere.load("1", [(1, "a")], SNAPSHOT)
    anywhere.load("3", [(3, "c")], SNAPSHOT)
    for batch in "34":  # The second was never there.
        anywhere.withdraw(batch, SNAPSHOT, past=("x",), arrived=NOON)
        assert anywhere.holding(batch) == Holding(receipt_for(batch, hash="", past=("x",), arrived=NOON))
    anywhere.load("2", [(2, "b")], SNAPSHOT)
    assert anywhere.rows() == [(2, "b")]
    anywhere.withdraw("1", SNAPSHOT)
    anywhere.load("2", [(2, "other rule")], UPSERT)
    assert anywhere.rows() == [(2, "other rule")]


def test_a_newer_format_is_refused(database):
    database.load("a", [(1, "a")])
    database.sql("update _etl_t_deliveries set format = 4")
    with pytest.raises(Failed, match="newer etl_assets"):
        database.load("b", [(1, "b")], pipeline="other")
    with pytest.raises(Failed, match="newer etl_assets"):
        database.holds("a")


def test_looking_makes_no_database(sqlite):
    assert (sqlite.holding("a"), sqlite.receipts()) == (None, [])
    assert not (sqlite.folder / "warehouse.db").exists()


@pytest.fixture
def format_1(warehouse):
    if warehouse.is_sqlite:
        shutil.copyfile(STORED / "w.db", warehouse.folder / "warehouse.db")
    else:
        warehouse.sql((STORED / "postgres.sql").read_text())
        warehouse.sql("create publication everything for all tables")
    return warehouse


def is_migrated(warehouse):
    return len(warehouse.sql("select * from _etl_t_deliveries")[0]) > 8


def test_format_1_answers_every_question_as_it_is(format_1):
    found = format_1.holding("1.csv", "p")
    assert (found.rows, found.remaining, found.receipt.source) == (2, 2, "")
    assert found.receipt.content == found.receipt.hash
    assert format_1.receipts(content=found.receipt.hash) == [found.receipt]
    assert (batches(format_1.receipts(pipeline="p")), format_1.receipts(source="s")) == (["1.csv", "2.csv"], [])
    destination = parse_destination(format_1.declared(UPSERT))
    with Publisher(format_1.folder) as publisher:
        assert destination.not_shown("p", "1.csv", pl.DataFrame({"_line": [2, 3]}), publisher) == ["", "outranked"]
        rows = destination.rows_of(found.receipt, pl.Schema({"v": pl.String}), publisher)
        assert pl.concat(rows)["v"].to_list() == ["A", "B"]
    assert not is_migrated(format_1)


def test_format_1_is_migrated_with_the_first_write(format_1):
    before, rows = format_1.receipts(), pl.DataFrame({"id": [3], "v": ["new"], "amount": [Decimal("1.00")]})
    format_1.load("3.csv", rows, UPSERT, pipeline="p", dry_run=True)
    assert not is_migrated(format_1)
    format_1.load("3.csv", rows, UPSERT, pipeline="p", source="s")
    assert is_migrated(format_1)
    assert format_1.receipts(content=before[0].hash) == before[:1]
    assert (format_1.receipts(source=""), batches(format_1.receipts(source="s"))) == (before, ["3.csv"])
    format_1.withdraw("2.csv", UPSERT, pipeline="p")
    assert format_1.rows() == [(1, "A"), (2, "B"), (3, "new")]


def test_format_1_follows_a_renamed_column_once_a_load_has_shown_it(format_1):
    format_1.sql("alter table t rename v to w")
    with pytest.raises(Failed, match='"v" is gone and "w" is new'):
        format_1.withdraw("2.csv", UPSERT, pipeline="p")
    format_1.load("3.csv", pl.DataFrame({"id": [3], "w": ["new"], "amount": [Decimal("1.00")]}), UPSERT, pipeline="p")
    format_1.withdraw("2.csv", UPSERT, pipeline="p")
    assert format_1.rows("id, w") == [(1, "A"), (2, "B"), (3, "new")]


def test_format_1_ranks_old_and_new_batches_alike(sqlite):
    with closing(sqlite3.connect(sqlite.folder / "warehouse.db")) as database:
        database.executescript(Path(__file__).with_name("table_format_1.sql").read_text())
    sqlite.load("day8.csv", [(1, "oldest")], UPSERT)
    assert sqlite.rows() == [(1, "new"), (2, "old")]
    sqlite.withdraw("day10.csv", UPSERT)
    assert sqlite.rows() == [(1, "old"), (2, "old")]


@every_mode
@pytest.mark.parametrize("made_by_user", [False, True])
def test_a_publication_of_all_tables_stops_no_write(postgres, keys, made_by_user):
    postgres.sql("create publication everything for all tables")
    if made_by_user:
        postgres.sql("create table t (id bigint)")
    for batch in "aab":
        postgres.load(batch, [(1, batch)], keys)
    postgres.withdraw("b", keys)
    assert postgres.rows() == [(1, "a")]


def test_the_user_can_delete_from_a_published_table_that_we_made(postgres):
    postgres.load("a", [(1, "a")])
    postgres.sql("create publication everything for all tables")
    postgres.sql("delete from t")
    assert postgres.rows() == []
