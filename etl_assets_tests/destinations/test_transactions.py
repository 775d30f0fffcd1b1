import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables import turns
from etl_assets_tests.destinations.sending import begin, begun, publish, receipt_for
from etl_assets_tests.destinations.warehouse import UPSERT, payload

ROW = payload([(1, "a")])


def test_tables_of_one_database_change_together(database):
    database.load("a", [(1, "a")])
    with pytest.raises(Held):
        publish(
            database.folder,
            [{"destination": "a.csv"}, database.declared(), database.declared(UPSERT | {"table": "u"})],
            payload([(2, "b"), (2, "c")]),
        )
    assert database.rows() == [(1, "a")]
    assert not (database.folder / "a.csv").exists()


def test_a_bad_folder_is_found_before_a_table_commits(sqlite):
    sqlite.load("a", [(1, "a")])
    (sqlite.folder / "a.csv").mkdir()
    with pytest.raises(Failed, match="a folder has that name"):
        publish(sqlite.folder, [sqlite.declared(), {"destination": "a.csv"}], ROW)
    assert sqlite.rows() == [(1, "a")]


def test_a_late_failure_names_what_was_written(sqlite):
    sqlite.sql("create table parents (id integer primary key)")
    sqlite.sql("create table t (id integer references parents deferrable initially deferred)")
    with pytest.raises(Failed, match=r"FOREIGN KEY.*Already written: \S*a.db \(table t\)"):
        publish(sqlite.folder, [sqlite.declared(), {"destination": "sqlite:///a.db", "table": "t"}], ROW)


def test_postgres_checks_deferred_constraints_before_any_commit(sqlite, postgres):
    postgres.sql("create table t (v text unique deferrable initially deferred)")
    with pytest.raises(Failed, match="unique violation"):
        publish(sqlite.folder, [sqlite.declared(), postgres.declared()], payload([(1, "a"), (2, "a")]))
    assert not sqlite.holding("jan.csv")


def test_a_dry_run_stages_for_real_and_changes_nothing(anywhere):
    anywhere.load("a", [(1, "a")], UPSERT)
    assert anywhere.load("a", [(1, "b"), (1, "b")], UPSERT, hash="v2", dry_run=True).outranked == 1
    assert anywhere.withdraw("a", UPSERT, dry_run=True).removed == 1
    assert (anywhere.rows(), anywhere.holding("a").receipt.hash) == ([(1, "a")], "a")


def test_a_dry_run_makes_no_file_or_folder(tmp_path):
    declared = [{"destination": "sqlite:///new/a.db", "table": "t"}, {"destination": "out/a.csv"}]
    assert [written.rows for written in publish(tmp_path, declared, ROW, dry_run=True)] == [1, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["scratch"]


@pytest.mark.parametrize(
    "declared", [{"destination": "sqlite:///taken/a.db", "table": "t"}, {"destination": "taken/a.csv"}]
)
def test_a_dry_run_meets_a_bad_folder(tmp_path, declared):
    (tmp_path / "taken").touch()
    with pytest.raises(Failed, match="Not a directory"):
        publish(tmp_path, [declared], ROW, dry_run=True)


def test_a_dry_run_meets_a_deferred_constraint(warehouse):
    warehouse.sql("create table parents (id bigint primary key)")
    warehouse.sql("create table t (id bigint references parents deferrable initially deferred)")
    with pytest.raises(Failed, match=r"(?i)foreign key"):
        warehouse.load("a", [(1, "a")], dry_run=True)
    warehouse.sql("insert into parents values (1)")
    if warehouse.is_sqlite:
        warehouse.sql("insert into t values (9)")  # An orphan that was there before stops no commit.
    assert warehouse.load("a", [(1, "a")], dry_run=True).rows == 1


def test_a_question_does_not_wait_for_the_turn(warehouse):
    warehouse.load("a", [(1, "a")])
    destination = parse_destination(warehouse.declared())
    with begun(warehouse.folder, destination) as publisher:
        destination.stage(receipt_for("b"), ROW, publisher)
        assert [receipt.batch for receipt in warehouse.receipts()] == ["a"]


def test_nothing_is_staged_without_the_turn(sqlite):
    with begun(sqlite.folder) as publisher, pytest.raises(RuntimeError, match="begin"):
        parse_destination(sqlite.declared()).stage(receipt_for(), ROW, publisher)


@pytest.mark.parametrize("limit", ["statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"])
def test_a_server_s_limits_do_not_cut_the_wait_for_a_turn(postgres, limit):
    postgres.sql(f"alter database {postgres.url.rpartition('/')[2]} set {limit} = 700")
    destination = parse_destination(postgres.declared())
    waited = "select 1 from pg_stat_activity where wait_event = 'advisory' and now() - query_start > '1s'"
    with ThreadPoolExecutor(1) as pool, begun(postgres.folder, destination) as publisher:
        waiting = pool.submit(postgres.load, "b", [(2, "b")])
        while not (waiting.done() or postgres.sql(waited)):
            wait([waiting], 0.1)
        destination.stage(receipt_for("a"), ROW, publisher)
        publisher.commit()
        waiting.result()
    assert postgres.rows() == [(1, "a"), (2, "b")]


def test_a_server_s_limit_still_applies_to_the_work(postgres):
    postgres.load("a", [(1, "a")])
    postgres.trigger("before insert", "perform pg_sleep(5); return new")
    postgres.sql(f"alter database {postgres.url.rpartition('/')[2]} set statement_timeout = 500")
    with pytest.raises(Failed, match="statement timeout"):
        postgres.load("b", [(2, "b")])


def test_a_database_without_savepoints_loads_and_refuses(duck):
    duck.sql("create table t (id integer primary key, v text not null)")
    duck.load("a", [(1, "a"), (2, "a")])
    duck.load("a", [(1, "b")])
    with pytest.raises(Failed, match='refuses a row: not null violation on "v"'):
        duck.load("a", [(1, None)])
    with pytest.raises(Failed, match="refuses a row: unique violation") as raised:
        duck.load("b", [(777, "x"), (777, "y")])
    assert "777" not in str(raised.value).partition("(table t)")[2]
    assert duck.rows() == [(1, "b")]


@pytest.mark.parametrize("error", [Held("late"), Failed("of the source"), OSError("of the source")])
def test_an_error_of_the_rows_comes_out_unchanged_and_the_next_batch_loads(anywhere, error):
    def rows():
        yield from ROW.rows
        raise error

    destination = parse_destination(anywhere.declared())
    with begun(anywhere.folder, destination) as publisher:
        with pytest.raises(type(error)) as raised:
            destination.stage(receipt_for("a"), Payload(rows()), publisher)
        publisher.discard()
        begin(publisher, destination)
        destination.stage(receipt_for("b"), ROW, publisher)
        publisher.commit()
    assert raised.value is error
    assert anywhere.rows("_batch") == [("b",)]


def test_a_dropped_connection_is_made_anew(postgres):
    drop = """select pg_terminate_backend(pid, 5000) from pg_stat_activity
        where datname = current_database() and pid <> pg_backend_pid()"""
    destination = parse_destination(postgres.declared())
    with begun(postgres.folder, destination) as publisher:
        destination.stage(receipt_for("a"), ROW, publisher)
        postgres.sql(drop)
        with pytest.raises(Failed):
            publisher.commit()
        publisher.discard()
        for batch in "bc":
            begin(publisher, destination)
            destination.stage(receipt_for(batch), ROW, publisher)
            publisher.commit()
            postgres.sql(drop)
    assert postgres.rows("_batch") == [("b",), ("c",)]


def test_a_wrong_password_fails_without_showing_it(postgres, postgres_server):
    postgres.url = postgres.url.replace(postgres_server.password, "50%@wrong")
    with pytest.raises(Failed, match="password authentication failed") as raised:
        postgres.load("a", [])
    assert "wrong" not in str(raised.value)


def test_the_same_table_twice_is_refused(warehouse):
    twin = warehouse.declared({"table": "T" if warehouse.is_sqlite else "public.t"})
    with pytest.raises(Failed, match="twice"):
        publish(warehouse.folder, [warehouse.declared(), twin], ROW)


def test_two_urls_of_one_database_do_not_wait_for_each_other(postgres):
    twin = {"destination": postgres.url + "?application_name=twin", "table": "u"}
    with pytest.raises(Failed, match="the same URL"):
        publish(postgres.folder, [postgres.declared(), twin], ROW)


def test_a_locked_file_fails_in_the_end(sqlite, monkeypatch):
    monkeypatch.setattr(turns, "PATIENCE", 0.05)
    with closing(sqlite3.connect(sqlite.folder / "warehouse.db")) as other:
        other.execute("begin exclusive")
        with pytest.raises(Failed, match="keeps it locked"):
            sqlite.load("a", [])


def test_parallel_batches_in_opposite_orders_lose_nothing(sqlite, postgres):
    tables = [(house, {"table": name} | UPSERT) for house in (sqlite, postgres) for name in "tu"]
    destinations = [parse_destination(house.declared(keys)) for house, keys in tables]

    def run(n):
        receipt, ordered = receipt_for(str(n)), destinations[:: 1 if n % 2 else -1]
        with Publisher(sqlite.folder) as publisher:
            assert not any(destination.holding("orders", str(n), publisher) for destination in ordered)
            begin(publisher, *ordered)
            for destination in ordered:
                destination.stage(receipt, payload([(-1, str(n)), (n, "own")]), publisher)
            publisher.commit()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(6)))
    for house, keys in tables:
        assert house.rows(table=keys["table"]) == [(-1, "5"), *((n, "own") for n in range(6))]
