"""A database as its user sees it, beside the product's own connection."""

import sqlite3
from contextlib import closing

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


class Warehouse:
    def __init__(self, folder, url="sqlite:///warehouse.db"):
        self.folder, self.url = folder, url
        self.is_sqlite = url.startswith("sqlite")

    def sql(self, statement):
        if self.is_sqlite:
            connection = sqlite3.connect(self.folder / "warehouse.db", isolation_level=None, timeout=60)
        else:
            connection = psycopg.connect(self.url, autocommit=True)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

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
        return {"destination": self.url, "table": "t"} | keys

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


def payload(rows):
    """From a frame, or from pairs of id and v. The first row is on line 2."""
    if not isinstance(rows, pl.DataFrame):
        rows = pl.DataFrame(rows, {"id": pl.Int64, "v": pl.String}, orient="row")
    if "_line" not in rows.columns:
        rows = rows.with_columns(_line=pl.int_range(2, pl.len() + 2))
    return Payload([rows.head(1), rows.slice(1)])
