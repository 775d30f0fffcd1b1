"""What `references` and `unique: table` cost."""

from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import polars as pl

import etl_assets
from benchmarks import orders
from benchmarks.measure import ETL_RUN, Entry, Settings, compare
from etl_assets_tests.postgres import PostgresServer

_BATCH = 10_000
_TABLES = {
    "SQLite": "sqlite:///w.db",
    "DuckDB": "duckdb:///w.duckdb",
    "Delta": "delta:///lake",
    "Iceberg": "iceberg:///lake",
}


def references(settings: Settings) -> None:
    """The target is a ratio of at most 1.30, against a million keys."""
    import duckdb

    scratch, keys = settings.scratch, settings.rows // 2
    frame, total = orders.generate(settings.rows)
    customers = pl.int_range(keys, eager=True).shuffle(7).alias("id").to_frame()
    frame.with_columns(customer=customers["id"].sample(settings.rows, with_replacement=True, seed=7)).write_csv(
        scratch / "1.csv"
    )
    customers.write_csv(scratch / "customers.csv")
    with duckdb.connect(scratch / "w.duckdb") as database:
        database.execute("create table customers as from read_csv(?)", [str(scratch / "customers.csv")])

    def entry(name: str, kind: str, source: object) -> Entry:
        folder = scratch / f"{kind}-{name.split()[-1]}"
        column = {"type": kind} | ({"references": "customers.id"} if source else {})
        inputs = {"customers": source} if source else {}
        orders.declare(folder, columns={"customer": column}, inputs=inputs, extract={"source": "../1.csv"})
        return Entry(name, ETL_RUN, folder, lambda: orders.in_parquet(folder) == total)

    query = {"source": "duckdb:///../w.duckdb", "query": "select id from customers"}
    sources = {"without": None, "in a file": "../customers.csv", "in DuckDB": query}
    for kind in ("integer", "text"):
        entries = [entry(name, kind, source) for name, source in sources.items()]
        compare(f"{settings.rows:,} rows, `references` to {keys:,} {kind} keys", entries, min(settings.rounds, 3))


def unique(settings: Settings) -> None:
    """The target is a ratio of at most 2. The rows have two columns, so nothing hides the cost of the check."""
    settings = replace(settings, rounds=min(settings.rounds, 3))
    with PostgresServer(durable=True) as server:
        for kind in ("Postgres", *_TABLES):
            sizes = (settings.rows // 40, settings.rows * 5 // 2)
            entries = [
                _table(settings.scratch / f"{kind}{size}", _TABLES.get(kind) or server.new_database(), size)
                for size in sizes
            ]
            compare(f"{_BATCH:,} new rows in {kind}, `unique: table`", entries, settings.rounds)


def _table(folder: Path, url: str, size: int) -> Entry:
    """Its ids are even. Those of each round are odd, and spread over the same range."""
    validate = {
        "columns": {"id": {"type": "integer", "unique": "table"}, "quantity": "integer"},
        "gate": {"unusual": "ignore"},
    }
    table = {"destination": url, "table": "public.orders"}
    orders.declare(folder, validate=validate, transform=[], enrich=[], load=table)
    (folder / "inbox").mkdir()
    deliver = partial(_deliver, folder / "inbox")
    deliver("all", pl.int_range(size) * 20)
    assert all(result.ok for result in etl_assets.run(folder / "orders.yaml"))
    (folder / "inbox/all.csv").unlink()
    step, rounds = 20 * max(size // _BATCH, 1), count(1, 2)

    def next_batch() -> None:
        deliver(f"new{(odd := next(rounds))}", pl.int_range(_BATCH) * step + odd)

    return Entry(f"in a table of {size:,} rows", ETL_RUN, folder, before=next_batch, fresh=False)


def _deliver(inbox: Path, name: str, ids: pl.Expr) -> None:
    pl.select(id=ids, quantity=1).write_csv(inbox / f"{name}.csv")
