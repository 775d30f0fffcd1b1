"""A database or a lake as its user sees it, beside the product's own connection."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest

from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.publisher import Publisher
from etl_assets_tests.destinations.sending import publish

BATCH = {}
UPSERT = {"mode": "upsert", "key": "id", "newest_by": "_batch"}
SNAPSHOT = {"mode": "snapshot", "newest_by": "_batch"}
every_mode = pytest.mark.parametrize("keys", [BATCH, UPSERT, SNAPSHOT], ids=["batch", "upsert", "snapshot"])
KINDS = ["sqlite", "postgres", "duckdb", "delta", "iceberg"]


def warehouse_in(folder, kind, request):
    if kind in ("delta", "iceberg"):
        return {"delta": Delta, "iceberg": Iceberg}[kind](folder, f"{kind}:///{folder}/lake")
    urls = {"sqlite": f"sqlite:///{folder}/warehouse.db", "duckdb": f"duckdb:///{folder}/warehouse.duckdb"}
    return Warehouse(folder, urls.get(kind) or request.getfixturevalue("postgres_url"))


class Warehouse:
    def __init__(self, folder, url="sqlite:///warehouse.db"):
        self.folder, self.url = folder, url
        self.kind = re.match("postgres|[a-z]+", url)[0]
        self.is_sqlite = self.kind == "sqlite"

    def sql(self, statement):
        if self.is_sqlite:
            connection = sqlite3.connect(self.folder / "warehouse.db", isolation_level=None, timeout=60)
        elif self.kind == "duckdb":
            connection = duckdb.connect(self.folder / "warehouse.duckdb")
        else:
            connection = psycopg.connect(self.url, autocommit=True)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def has(self, table="t"):
        listed = "name from sqlite_master" if self.is_sqlite else "table_name from information_schema.tables"
        return (table,) in self.sql(f"select {listed}")

    def name_of(self, table):
        return table

    def strays(self, table="t"):
        """Files that no version of the table names."""
        return []

    def rows(self, columns="id, v", table="t"):
        return sorted(self.sql(f"select {columns} from {table}"))

    def trigger(self, event, in_postgres, in_sqlite=None):
        """Run a statement for each row of that event on the table."""
        if self.is_sqlite:
            self.sql(f"create trigger mine {event} on t begin {in_sqlite}; end")
        else:
            self.sql(f"""create function mine() returns trigger language plpgsql as $$ begin {in_postgres}; end $$;
                create trigger mine {event} on t for each row execute function mine()""")

    def as_another_user(self):
        """The same Postgres database, for a user who may use its present tables and owns none."""
        name = f"user_of_{self.url.rpartition('/')[2]}"
        self.sql(f"create role {name} login password 'for tests'; grant all on all tables in schema public to public")
        return Warehouse(self.folder, f"postgresql://{name}:for%20tests@{self.url.partition('@')[2]}")

    def declared(self, keys=BATCH):
        return {"destination": self.url} | keys | {"table": self.name_of(keys.get("table", "t"))}

    def load(self, batch, rows, keys=BATCH, **fields):
        [written] = publish(self.folder, [self.declared(keys)], payload(rows), batch=batch, **fields)
        return written

    def withdraw(self, batch, keys=BATCH, **fields):
        return publish(self.folder, [self.declared(keys)], None, batch=batch, **fields)[0]

    def holding(self, batch, pipeline="orders"):
        with Publisher(self.folder) as publisher:
            return parse_destination(self.declared()).holding(pipeline, batch, publisher)

    def holds(self, batch):
        found = self.holding(batch)
        return bool(found and found.receipt.hash and found.rows == found.remaining)

    def receipts(self, **wanted):
        with Publisher(self.folder) as publisher:
            return parse_destination(self.declared()).receipts(publisher, **wanted)


class Lake(Warehouse):
    """Its tables are read and changed with the format's own library."""

    def sql(self, statement):
        if found := re.fullmatch(r"delete from (\w+)(?: where (.*))?", statement):
            return self.delete(found[1], found[2] or "true")
        if found := re.fullmatch(r"drop table (\w+)", statement):
            return self.drop(found[1])
        with duckdb.connect() as connection:
            table = re.search(r"from (\w+)", statement)[1]
            return connection.register(table, self.arrow(table)).execute(statement).fetchall()

    def strays(self, table="t"):
        folder, log = self.folder_and_log(table)
        books = max(folder.glob("_etl/*.json"), key=lambda path: int(path.stem) == self.mark(table))
        named = log + books.name + books.read_text()
        return [path for path in folder.rglob("*") if path.is_file() and self.is_ours(path) and path.name not in named]


class Delta(Lake):
    def folder_and_log(self, table):
        folder = self.folder / "lake" / table
        return folder, "".join(path.read_text() for path in folder.glob("_delta_log/*.json"))

    def mark(self, table):
        return self.open(table).transaction_version("etl_assets")

    def is_ours(self, path):
        return path.parent.name != "_delta_log"

    def open(self, table="t"):
        from deltalake import DeltaTable

        return DeltaTable(self.folder / "lake" / table)

    def has(self, table="t"):
        return any((self.folder / "lake" / table).glob("_delta_log/*.json"))

    def arrow(self, table="t"):
        import pyarrow

        return pyarrow.table(self.open(table).scan())

    def delete(self, table, condition):
        self.open(table).delete(condition)

    def drop(self, table):
        shutil.rmtree(self.folder / "lake" / table)

    def maintain(self, table="t"):
        found = self.open(table)
        found.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        found.optimize.compact()
        found.create_checkpoint()
        found.cleanup_metadata()
        found.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


class Iceberg(Lake):
    def folder_and_log(self, table):
        found = self.open(table)
        manifests = {manifest for one in found.snapshots() for manifest in one.manifests(found.io)}
        data = [entry.data_file.file_path for one in manifests for entry in one.fetch_manifest_entry(found.io)]
        named = [*(one.manifest_list for one in found.snapshots()), *(one.manifest_path for one in manifests), *data]
        return Path(found.location().removeprefix("file://")), " ".join(named)

    def mark(self, table):
        return int(self.open(table).properties["etl_assets.mark"])

    def is_ours(self, path):
        """The catalog writes and names the others."""
        return not path.name.endswith(".metadata.json")

    def catalog(self):
        from pyiceberg.catalog.sql import SqlCatalog

        (self.folder / "lake").mkdir(exist_ok=True)
        return SqlCatalog(
            "default", uri=f"sqlite:///{self.folder}/lake/catalog.db", warehouse=f"file://{self.folder}/lake"
        )

    def name_of(self, table):
        return f"s.{table}"

    def open(self, table="t"):
        with self.catalog() as catalog:
            return catalog.load_table(self.name_of(table))

    def has(self, table="t"):
        with self.catalog() as catalog:
            return catalog.table_exists(self.name_of(table))

    def arrow(self, table="t"):
        return self.open(table).scan().to_arrow()

    def delete(self, table, condition):
        self.open(table).delete(condition)

    def drop(self, table):
        with self.catalog() as catalog:
            catalog.drop_table(self.name_of(table))

    def maintain(self, table="t"):
        found = self.open(table)
        found.overwrite(found.scan().to_arrow())
        earlier = [one.snapshot_id for one in found.snapshots() if one != found.current_snapshot()]
        found.maintenance.expire_snapshots().by_ids(earlier).commit()


def payload(rows):
    """From a frame, or from pairs of id and v. The first row is on line 2."""
    if not isinstance(rows, pl.DataFrame):
        rows = pl.DataFrame(rows, {"id": pl.Int64, "v": pl.String}, orient="row")
    if "_line" not in rows.columns:
        rows = rows.with_columns(_line=pl.int_range(2, pl.len() + 2))
    return Payload([rows.head(1), rows.slice(1)])
