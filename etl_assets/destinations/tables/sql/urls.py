"""The destinations that are SQL databases. A driver is imported only when a batch needs it."""

import re
from abc import abstractmethod
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote

import polars as pl
from pydantic import field_validator

from etl_assets.core.errors import Failed
from etl_assets.core.secrets import SECRET_NAME, remember
from etl_assets.destinations.failures import failing
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables.base import RENAME, Table, refuse_twins
from etl_assets.destinations.tables.sql.adapter import SqlAdapter
from etl_assets.destinations.tables.sql.database import Database
from etl_assets.destinations.tables.sql.query import Reader

_POSTGRES_URL = re.compile(
    r"\w+://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?(?P<place>[^@?\s]*)(?:\?(?P<query>[^@]*))?"
)
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_LONGEST_NAME = 63


class SqlTable(Table):
    """A kind of database is a subclass that names a `Database`."""

    @abstractmethod
    def connection(self, publisher: Publisher) -> Database: ...

    @abstractmethod
    def reader(self, publisher: Publisher) -> Reader:
        """A connection beside the run's own, for the query of an input."""

    def adapter(self, publisher: Publisher) -> SqlAdapter:
        return SqlAdapter(self.connection(publisher), self.table, self.label(publisher.root, ""), publisher)

    def allows_head_start(self, schema: pl.Schema, publisher: Publisher) -> bool:
        """Not where a trigger could do what a rollback does not undo, or a change of columns locks readers out."""
        if self._mode.keeps_aside:
            return False
        database = self.connection(publisher)
        with failing(self.label(publisher.root, ""), Failed), self.adapter(publisher) as table:
            place = table.schema, table.name
            if not (database.suits_head_start(*place) and table.has_room_for(schema)):
                return False
            constraints = database.constraints(*place)
        return not (constraints.refuses or constraints.intercepts)


class PostgresTable(SqlTable):
    """Loads a table in Postgres, at `postgresql://user:password@host:port/database`.

    Any libpq options can follow a `?`. In a password, write `/` as `%2F` and `?` as `%3F`. `table` can be
    `schema.table`.
    """

    @field_validator("destination")
    @classmethod
    def _well_formed(cls, url: str) -> str:
        # Checked here because the driver's complaints quote the URL, password and all.
        parts = _POSTGRES_URL.fullmatch(url.strip())
        if not parts or not re.fullmatch(r"((\[.*\]|[^:,/]*)(:\d*)?,?)(,[^/]*)?(/.*)?", parts["place"]):
            raise ValueError(
                "expected postgresql://user:password@host:port/database. "
                "In a password or an option, write / as %2F, ? as %3F and @ as %40."
            )
        remember(parts["password"] or "")
        for name, value in parse_qsl(parts["query"] or ""):
            if SECRET_NAME.search(name):
                remember(value)
        return url.strip()

    @field_validator("table")
    @classmethod
    def _fits(cls, table: str) -> str:
        parts = table.split(".")
        if len(parts) > 2 or not all(0 < len(part.encode()) <= _LONGEST_NAME for part in parts):
            raise ValueError(f"expected a table or schema.table, each of at most {_LONGEST_NAME} bytes.")
        return table

    @property
    def kind(self) -> str:
        return "postgres"

    @property
    def _parts(self) -> dict[str, str]:
        parts = _POSTGRES_URL.fullmatch(self.destination)
        return parts.groupdict("") if parts else {}

    def place(self, root: Path) -> str:
        return f"postgresql://{self._parts['place']}"

    def connection(self, publisher: Publisher) -> Database:
        from etl_assets.destinations.tables.sql.postgres import Postgres

        return publisher.connection(self._url, lambda: Postgres(self.place(publisher.root), self._url))

    def reader(self, publisher: Publisher) -> Reader:
        from etl_assets.destinations.tables.sql.postgres_query import PostgresReader

        return PostgresReader(self.place(publisher.root), self._url)

    @property
    def _url(self) -> str:
        parts = self._parts
        user, password = (quote(unquote(parts[name]), safe="") for name in ("user", "password"))
        return f"postgresql://{user}:{password}@{parts['place']}?{parts['query']}"

    def check_names(self, names: list[str]) -> None:
        for name in names:
            if len(name.encode()) > _LONGEST_NAME:
                raise ValueError(f'Postgres cuts names at {_LONGEST_NAME} bytes, and "{name}" is longer. {RENAME}')
            if name in _SYSTEM_COLUMNS:
                raise ValueError(f'Postgres keeps the column name "{name}" for itself. {RENAME}')


class _InAFile(SqlTable):
    @field_validator("destination")
    @classmethod
    def _names_a_file(cls, url: str) -> str:
        if not re.fullmatch(r"\w+:///(?!:memory:)[^?]*[^?/]", url):
            scheme = url.partition(":")[0].lower()
            raise ValueError(f"expected {scheme}:///relative/file.db or {scheme}:////absolute/file.db.")
        if re.search(r"\{(batch|stem)\}", url):
            raise ValueError("a database takes all batches, so its path cannot have {batch} or {stem}.")
        return url

    def _path(self, root: Path) -> Path:
        return (root / self.destination.partition(":///")[2]).resolve()

    def place(self, root: Path) -> str:
        return str(self._path(root))

    def _existing(self, root: Path) -> Path:
        if not self._path(root).exists():
            raise Failed("there is no such file")
        return self._path(root)


class SqliteTable(_InAFile):
    """Loads a table in an SQLite file, at `sqlite:///relative.db` or `sqlite:////absolute.db`."""

    @property
    def kind(self) -> str:
        return "sqlite"

    def connection(self, publisher: Publisher) -> Database:
        from etl_assets.destinations.tables.sql.sqlite import Sqlite

        path = self._path(publisher.root)
        return publisher.connection(f"sqlite {path}", lambda: Sqlite(str(path), path, dry_run=publisher.dry_run))

    def reader(self, publisher: Publisher) -> Reader:
        from etl_assets.destinations.tables.sql.sqlite_query import SqliteReader

        return SqliteReader(self.place(publisher.root), self._existing(publisher.root), dry_run=True)

    def check_names(self, names: list[str]) -> None:
        refuse_twins(names, "SQLite", "_rowid_")


class DuckDbTable(_InAFile):
    """Loads a table in a DuckDB file, at `duckdb:///relative.duckdb` or `duckdb:////absolute.duckdb`.

    Choose this if you have no server. `table` can be `schema.table`.
    """

    @field_validator("table")
    @classmethod
    def _fits(cls, table: str) -> str:
        if not re.fullmatch(r"[^.]+(\.[^.]+)?", table):
            raise ValueError("expected a table or schema.table.")
        return table

    @property
    def kind(self) -> str:
        return "duckdb"

    def connection(self, publisher: Publisher) -> Database:
        from etl_assets.destinations.tables.sql.duckdb import DuckDb

        path = self._path(publisher.root)
        return publisher.connection(
            f"duckdb {path}", lambda: DuckDb(str(path), path, dry_run=publisher.dry_run, waits=publisher.waits)
        )

    def reader(self, publisher: Publisher) -> Reader:
        from etl_assets.destinations.tables.sql.duckdb_query import DuckDbReader

        if (own := self.connection(publisher)).in_transaction:
            raise Failed("this run is writing to it")
        own.close()  # It would keep the file a while longer.
        return DuckDbReader(self.place(publisher.root), self._existing(publisher.root), dry_run=True)

    def check_names(self, names: list[str]) -> None:
        refuse_twins(names, "DuckDB")
