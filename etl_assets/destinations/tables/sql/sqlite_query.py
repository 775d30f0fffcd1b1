"""A user's query in SQLite: one statement, on a file that is opened read-only."""

import re
import sqlite3

import polars as pl

from etl_assets.destinations.tables.sql.query import Reader
from etl_assets.destinations.tables.sql.sqlite import Sqlite


class SqliteReader(Reader, Sqlite):
    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(f"{self._path.as_uri()}?mode=ro", timeout=0, uri=True)
        return self._connection

    def _described(self, select: str) -> list[tuple[str, str]]:
        """Only a view tells the declared types. The driver refuses a second statement."""
        self.run(f"{select} limit 0")
        self.run(f"create temporary view _etl_described as {select}")
        return self.rows("select name, upper(type) from pragma_table_info('_etl_described', 'temp')")

    def dtype_of(self, kind: str, values: str) -> pl.DataType | None:
        """A user's own decimal column holds floats, which are read as they were written."""
        if re.match(r"DECIMAL\b|NUMERIC", kind) and not self.count(values, "value glob '*[^0-9.-]*'"):
            kind = self.own_type(pl.Decimal(38, 0))
        return super().dtype_of(kind, values)
