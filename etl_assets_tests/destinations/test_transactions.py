import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables import sqlite as sqlite_dialect
from etl_assets_tests.destinations.sending import begin, begun, publish, receipt_for
from etl_assets_tests.destinations.warehouse import UPSERT, payload

ROW = payload([(1, "a")])


def test_tables_of_one_database_change_together(warehouse):
    warehouse.load("a", [(1, "a")])
    with pytest.raises(Held):
        publish(
            warehouse.folder,
            [{"destination": "a.csv"}, warehouse.declared(), warehouse.declared(UPSERT | {"table": "u"})],
            payload([(2, "b"), (2, "c")]),
        )
    assert warehouse.rows() == [(1, "a")]
    assert not (warehouse.folder / "a.csv").exists()


def test_a_bad_folder_is_found_before_a_table_commits(sqlite):
    sqlite.load("a", [(1, "a")])
    (sqlite.folder / "a.csv").mkdir()
    with pytest.raises(Failed, match="a folder has that name"):
        publish(sqlite.folder, [sqlite.declared(), {"destination": "a.csv"}], ROW)
    assert sqlite.rows() == [(1, "a")]


def test_a_late_failure_names_what_was_written(sqlite, postgres):
    postgres.sql("create table t (v text unique deferrable initially deferred)")
    with pytest.raises(Failed, match=r"unique violation.*Already written: \S*warehouse.db \(table t\)"):
        publish(sqlite.folder, [sqlite.declared(), postgres.declared()], payload([(1, "a"), (2, "a")]))


@pytest.mark.parametrize("error", [Held("late"), Failed("of the source"), OSError("of the source")])
def test_an_error_of_the_rows_comes_out_unchanged_and_the_next_batch_loads(warehouse, error):
    def rows():
        yield from ROW.rows
        raise error

    destination = parse_destination(warehouse.declared())
    with begun(warehouse.folder, destination) as publisher:
        with pytest.raises(type(error)) as raised:
            destination.stage(receipt_for("a"), Payload(rows()), publisher)
        publisher.discard()
        begin(publisher, destination)
        destination.stage(receipt_for("b"), ROW, publisher)
        publisher.commit()
    assert raised.value is error
    assert warehouse.rows("_batch") == [("b",)]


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
    monkeypatch.setattr(sqlite_dialect, "PATIENCE", 0.05)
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
