import datetime as dt
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.core.errors import Failed
from etl_assets.destinations import parse_destination
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables import turns
from etl_assets.destinations.tables.sql.duckdb import DuckDb
from etl_assets_tests.destinations.sending import EVERY_TYPE
from etl_assets_tests.destinations.warehouse import BATCH, SNAPSHOT, UPSERT, every_mode, warehouse_in

NOON = dt.datetime(2026, 1, 31, 12, 0, 0, 500, dt.UTC)


@contextmanager
def held_open(duck):
    """By another program, until the block ends or its input is closed."""
    code = "import duckdb; c = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], cwd=duck.folder, **pipes) as other:
        other.stdout.readline()
        yield other


def test_it_holds_every_type_and_compares_decimals_as_numbers(duck):
    duck.load("a", EVERY_TYPE)
    [row] = duck.sql(
        """select * replace ("timestamp" at time zone 'UTC' as "timestamp") from t where "decimal" > 100"""
    )
    assert row[:8] == (*EVERY_TYPE.row(0)[:6], dt.datetime(2026, 1, 31, 1, 2, 3, 4), '{"a":\n [1, "x\\ny"]}')  # noqa: DTZ001


def test_a_schema_may_be_named_like_the_file(duck):
    for batch in "ab":
        duck.load(batch, [(1, batch)], UPSERT | {"table": "Warehouse.T"})
    assert duck.rows(table="warehouse.warehouse.t") == [(1, "b")]


def test_a_file_that_another_program_has_open_is_waited_for_and_then_named(duck, monkeypatch):
    duck.load("a", [(1, "a")])
    with held_open(duck) as other:
        with monkeypatch.context() as patched:
            patched.setattr(turns, "PATIENCE", 0.1)
            with pytest.raises(Failed, match=rf"another program has it open.*PID {other.pid}.*Close it"):
                duck.load("b", [(2, "b")])
        with Publisher(duck.folder) as publisher:
            for patience in (0.1, 3600):  # A run waits only once.
                with monkeypatch.context() as patched, pytest.raises(Failed, match="another program"):  # noqa: PT012
                    patched.setattr(turns, "PATIENCE", patience)
                    parse_destination(duck.declared()).holding("orders", "a", publisher)
        threading.Timer(0.3, other.stdin.close).start()
        duck.load("b", [(2, "b")])
    assert duck.rows() == [(1, "a"), (2, "b")]


def test_a_run_that_is_busy_elsewhere_lets_go_of_the_file(duck):
    duck.load("a", [(1, "a")])
    with Publisher(duck.folder) as publisher:
        assert parse_destination(duck.declared()).holding("orders", "a", publisher)
        duck.load("b", [(2, "b")])
    assert duck.rows() == [(1, "a"), (2, "b")]


def test_a_file_of_another_kind_is_refused_and_left_alone(duck):
    (file := duck.folder / "warehouse.duckdb").write_text("id,v\n" * 5000)
    with pytest.raises(Failed, match="not a valid DuckDB"):
        duck.load("a", [(1, "a")])
    assert file.read_text() == "id,v\n" * 5000


@every_mode
def test_a_table_of_the_user_s_own_keeps_its_rows_and_their_own_columns(duck, keys):
    duck.sql("create table t (id int primary key, note text default 'new', V varchar, amount decimal(5,1), r float)")
    frame = pl.DataFrame({"id": [1], "v": ["a"], "amount": [Decimal("1.50")], "r": [0.1]})
    duck.load("a", frame, keys)
    duck.sql("update t set note = 'mine'")
    duck.load("a", pl.concat([frame.with_columns(v=pl.lit("b")), frame.with_columns(pl.col("id") + 1)]), keys)
    assert duck.rows("id, note, v, amount") == [(1, "mine", "b", Decimal("1.5")), (2, "new", "a", Decimal("1.5"))]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("int", 1, 2**31 + 777),
        ("decimal(5,1)", Decimal("1.500"), Decimal("1.777")),
        ("float", 0.5, 0.777777777777),
        ("double", 2**53, 2**53 + 1),
        ("timestamp_s", NOON.replace(microsecond=0), NOON),
        ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "777"),
        ("enum('a', 'b')", "a", "777"),
    ],
)
@pytest.mark.parametrize("keys", [BATCH, UPSERT])
def test_it_never_rounds_or_cuts(duck, keys, kind, good, bad):
    duck.sql(f"create table t (v {kind})")
    with pytest.raises(Failed, match="refuses line 5") as raised:
        duck.load("a", pl.DataFrame({"id": range(5), "v": [good, good, good, bad, good]}), keys)
    assert "777" not in str(raised.value).partition("(table t)")[2]
    assert duck.sql("select * from t") == []


@pytest.mark.parametrize("kind", ["postgres", "duckdb"])
def test_a_key_counts_as_the_table_spells_it(request, tmp_path, kind):
    table = warehouse_in(tmp_path, kind, request)
    table.sql("create table t (id uuid)")
    for batch, spell in {"a": str.lower, "b": str.upper}.items():
        table.load(batch, pl.DataFrame({"id": [spell("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11")], "v": batch}), UPSERT)
    assert table.rows("v") == [("b",)]
    table.withdraw("b", UPSERT)
    assert table.rows("v") == [("a",)]


def blocks(duck):
    """How many the file has, and how many of those are used."""
    [(size, used)] = duck.sql("select block_size, used_blocks from pragma_database_size()")
    return (duck.folder / "warehouse.duckdb").stat().st_size // size, used


def noise(rows, **constants):
    """Rows that cannot be compressed."""
    ids = pl.int_range(rows, eager=True)
    return pl.DataFrame(
        {"id": ids, **{f"v{at}": ids.hash(at).reinterpret(signed=True) for at in range(4)}, **constants}
    )


ROSTERS = {"mode": "history", "key": "id", "newest_by": "day", "full": True}


def test_the_room_that_a_change_leaves_free_is_given_back(duck):
    duck.load("1", noise(130_000, day=1), ROSTERS)
    duck.load("2", noise(100_000, day=2).filter(pl.col("id") % 3 == 0), ROSTERS)
    duck.load("3", noise(130_000, day=3).filter(pl.col("id") % 3 == 0), ROSTERS)
    size, used = blocks(duck)
    assert size <= used + 10
    assert duck.sql("select count(*), count(distinct id) from t where day = 1") == [(130_000, 130_000)]


@pytest.mark.parametrize(
    "layout", ["id bigint", "rowid int default 1", "id bigint not null", "id bigint, twice as (2 * id)"]
)
def test_that_loses_and_doubles_no_row(duck, layout):
    duck.sql(f"create table t ({layout})")
    duck.sql("create table room as select hash(range) from range(2000000)")
    duck.load("a", first := noise(130_000), UPSERT)
    duck.sql("drop table room")
    duck.load("b", first.head(1), UPSERT)
    assert duck.rows("id, v0, v1, v2, v3") == first.rows()
    size, used = blocks(duck)
    assert (size <= used + 10) == (layout == "id bigint")
    duck.withdraw("b", UPSERT)
    assert duck.holds("a")


def test_a_small_change_does_not_write_all_that_is_kept_aside_again(duck):
    query = "select block_id, additional_block_ids from pragma_storage_info('_etl_t_aside') where row_group_id = 0"
    duck.load("z", [(-1, "newest")], SNAPSHOT)
    duck.load("a", noise(600_000), SNAPSHOT)
    before = duck.sql(query)
    duck.load("b", noise(1), SNAPSHOT)
    assert duck.sql(query) == before


def interrupt(*_):
    raise KeyboardInterrupt


def test_ctrl_c_during_a_statement_is_no_error_of_the_table(tmp_path):
    database = DuckDb("w", tmp_path / "w.duckdb", dry_run=False)
    former = signal.signal(signal.SIGUSR1, interrupt)
    try:
        database.rows("select 1")
        threading.Timer(0.5, signal.raise_signal, [signal.SIGUSR1]).start()
        with pytest.raises(KeyboardInterrupt):
            database.rows("select max(hash(range)) from range(100_000_000_000)")
    finally:
        signal.signal(signal.SIGUSR1, former)
        database.close()


def test_nor_is_one_while_duckdb_asks_for_the_rows(duck, monkeypatch):
    monkeypatch.setattr("etl_assets.destinations.tables.sql.duckdb._Stream.__arrow_c_stream__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        duck.load("a", [(1, "a")])
