"""Tables beside dlt: DuckDB and the lakes, daily rosters, and what thirty of those take to store."""

import datetime as dt
import shutil
from collections.abc import Iterator
from pathlib import Path

import duckdb
import polars as pl
import psycopg

import etl_assets
from benchmarks import orders
from benchmarks.against_peers import PEERS, workload
from benchmarks.measure import ETL_RUN, Entry, Settings, compare
from etl_assets_tests.postgres import PostgresServer

_DUCKDB = "duckdb:///out/w.duckdb"
_MODES = {"history": {"mode": "history", "full": True}, "upsert": {"mode": "upsert"}}
_TOTAL = "select count(*), (100 * sum(amount))::bigint from public.orders"


def _in_duckdb(folder: Path, condition: str = "true") -> orders.Total:
    with duckdb.connect(folder / "out/w.duckdb", read_only=True) as database:
        return orders.Total(*database.execute(f"{_TOTAL} where {condition}").fetchall()[0])


def _dlt(settings: Settings, target: str, mode: str, file: str) -> tuple[object, ...]:
    return settings.peers, PEERS / "with_dlt_tables.py", target, mode, file


def lakes(settings: Settings) -> None:
    folder = settings.scratch
    total = workload(folder, settings.rows)
    for kind, url in {"duckdb": _DUCKDB, "delta": "delta:///out", "iceberg": "iceberg:///out"}.items():
        orders.declare(folder, load={"destination": url, "table": "orders" if kind == "delta" else "public.orders"})
        found = _in_duckdb if kind == "duckdb" else orders.in_parquet
        commands = {"`etl run`": ETL_RUN, "dlt, fed by Polars": _dlt(settings, kind, "batch", "orders.csv")}
        entries = [Entry(*one, folder, lambda found=found: found(folder) == total) for one in commands.items()]
        compare(f"{settings.rows:,} rows into {kind}", entries, settings.rounds)


def _rosters(folder: Path, rows: int, days: int) -> Iterator[tuple[str, orders.Total]]:
    """Writes the same keys for each day. From one day to the next, 2% of them get another quantity."""
    frame, total = orders.generate(rows)
    (folder / "inbox").mkdir(parents=True, exist_ok=True)
    for number in range(days):
        day, changed = dt.date(2027, 1, 1) + dt.timedelta(number), pl.col("id").hash(number) % 50 == 0
        frame = frame.with_columns(quantity=pl.when(changed).then(pl.lit(str(20 + number))).otherwise("quantity"))
        frame.with_columns(day=day).write_csv(folder / f"inbox/{day}.csv")
        yield f"{day}.csv", total


def _declare(folder: Path, url: str, mode: str) -> None:
    table = {"destination": url, "table": "public.orders", "key": "id", "newest_by": "day", **_MODES[mode]}
    orders.declare(folder, columns={"day": "date"}, validate={"gate": {"max_error_rate": 0.05}}, load=table)


def rosters(settings: Settings) -> None:
    folder, rows = settings.scratch, settings.rows // 2
    (first, total), (second, _) = _rosters(folder, rows, 2)
    with PostgresServer(durable=True) as server:
        postgres = server.url()

        def execute(statement: str) -> psycopg.Cursor:
            with psycopg.connect(postgres, autocommit=True) as database:
                return database.execute(statement)

        def entry(name: str, url: str, mode: str, file: str, *, peer: bool = False) -> Entry:
            def command(file: str) -> tuple[object, ...]:
                return _dlt(settings, "duckdb" if url == _DUCKDB else url, mode, file) if peer else (*ETL_RUN, file)

            def before() -> None:
                execute("drop schema if exists public, public_staging cascade; create schema public")
                _declare(folder, url, mode)
                if file == second:
                    Entry(name, command(first), folder).run()
                execute("analyze; checkpoint")

            current = f"{'_dlt' if peer else ''}_valid_to is null" if mode == "history" else "true"

            def is_right() -> bool:
                if url == _DUCKDB:
                    return _in_duckdb(folder, current) == total
                return orders.Total(*execute(f"{_TOTAL} where {current}").fetchall()[0]) == total

            return Entry(name, command(file), folder, is_right, before)

        for title, url, mode in (
            ("`history` in DuckDB", _DUCKDB, "history"),
            ("`upsert` in Postgres", postgres, "upsert"),
        ):
            entries = [entry("`etl run`", url, mode, second), entry("dlt, fed by Polars", url, mode, second, peer=True)]
            compare(f"a second roster of {rows:,} rows, {title}", entries, settings.rounds)
        entries = [
            entry(f"the {name} roster", postgres, "history", file)
            for name, file in (("first", first), ("second", second))
        ]
        compare(f"{rows:,} rows, `history` in Postgres", entries, settings.rounds)


def storage(settings: Settings) -> None:
    """Postgres is vacuumed after each roster, as autovacuum would do between one day and the next."""
    rows = settings.rows // 8
    print(f"\n| rosters of {rows:,} rows | one | thirty | ratio |\n|---|--:|--:|--:|")
    with PostgresServer() as server:
        for kind, mode in ((kind, mode) for mode in _MODES for kind in ("DuckDB", "Postgres")):
            folder, url, sizes = (
                settings.scratch / "rosters",
                server.new_database() if kind == "Postgres" else _DUCKDB,
                [],
            )
            _declare(folder, url, mode)
            for file, _ in _rosters(folder, rows, 30):
                assert all(result.ok for result in etl_assets.run(folder / "orders.yaml", file))
                sizes.append(
                    (_stored_in_postgres(url) if kind == "Postgres" else (folder / "out/w.duckdb").stat().st_size)
                    / 2**20
                )
            print(
                f"| `{mode}` in {kind} | {sizes[0]:,.0f} MB | {sizes[-1]:,.0f} MB | {sizes[-1] / sizes[0]:.2f} |",
                flush=True,
            )
            shutil.rmtree(folder)


def _stored_in_postgres(url: str) -> int:
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("vacuum")
        return int(
            database.execute("select sum(pg_total_relation_size(relid)) from pg_stat_user_tables").fetchall()[0][0]
        )
