"""A user's query in Postgres: one statement, in a read-only transaction that is never committed."""

import polars as pl

from etl_assets.destinations.tables.sql.postgres import Postgres
from etl_assets.destinations.tables.sql.postgres_errors import translated
from etl_assets.destinations.tables.sql.query import Reader


class PostgresReader(Reader, Postgres):
    def _described(self, select: str) -> list[tuple[str, str]]:
        self.run("begin isolation level repeatable read read only")
        self.in_transaction = True  # So a lost connection is not made anew, outside the transaction.
        with translated():
            # Binary results take the protocol in which the server refuses a second statement.
            cursor = self._connected().execute(f"{select} limit 0", binary=True)
        result, columns = cursor.pgresult, cursor.description or ()
        assert result is not None
        return [
            (column.name, self.value(f"select format_type({result.ftype(at)}, nullif({result.fmod(at)}, -1))"))
            for at, column in enumerate(columns)
        ]

    def dtype_of(self, kind: str, values: str) -> pl.DataType | None:
        return None if kind.endswith("[]") else super().dtype_of(kind, values)
