"""SQLite, through the standard library. Decimals are stored as text, which alone keeps them exact."""

import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import polars as pl

from etl_assets.core.dtypes import as_text, type_name
from etl_assets.core.errors import Failed
from etl_assets.destinations.failures import check_folder
from etl_assets.destinations.tables.database import Database, Refusal, Row, listing, quoted

PATIENCE = 120
"""Seconds to wait for a lock that another program holds."""

# A type whose name contains TEXT stops SQLite from turning what looks like a number into one.
_OWN_TYPES = {
    "text": "TEXT",
    "integer": "INTEGER",
    "decimal": "DECIMAL_TEXT",
    "float": "REAL",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "json": "JSON_TEXT",
}
_AFFINITIES = {"INT": "integer", "CHAR": "text", "CLOB": "text", "TEXT": "text", "BLOB": "any"}
_AFFINITIES |= dict.fromkeys(("REAL", "FLOA", "DOUB"), "real")
_ONLY_FOR: dict[str, tuple[str, ...]] = {_OWN_TYPES[name]: (name,) for name in ("decimal", "boolean", "date", "json")}
_ONLY_FOR["TIMESTAMP"] = ("timestamp", "date")
_ACCEPTED = {
    "text": ("text",),
    "integer": ("integer", "numeric", "real"),
    "decimal": ("text", "numeric", "real"),
    "float": ("real", "numeric"),
    "boolean": ("integer", "numeric"),
    "date": ("text", "numeric"),
    "timestamp": ("text", "numeric"),
    "json": ("text", "numeric"),
}


class Sqlite(Database):
    row_id = "_rowid_"
    row_id_type = "integer"
    temporary = "temp"
    # A table's own "on conflict" clause could otherwise drop rows without a word.
    insert = "insert or abort"
    update = "update or abort"

    def __init__(self, label: str, path: Path, *, dry_run: bool) -> None:
        super().__init__(label)
        self._path, self._dry_run = path, dry_run
        self._connection: sqlite3.Connection | None = None

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            # An empty name gives a private database that ends with the connection.
            file = "" if self._dry_run and not self._path.exists() else self._path
            if file:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False)
            self._connection.create_collation("etl_decimal", lambda a, b: int(Decimal(a).compare(Decimal(b))))
            self._connection.create_function("etl_fits_float", 1, _fits_float)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _cursor(self, sql: str) -> sqlite3.Cursor:
        # SQLite's own waiting cannot be interrupted by Ctrl-C.
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self._connected().execute(sql)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                if time.monotonic() > deadline:
                    raise Failed("another program keeps it locked. Close that, or let it finish") from None
                time.sleep(0.02)

    def _execute(self, sql: str) -> tuple[int, list[Row]]:
        with _translated():
            cursor = self._cursor(sql)
            return cursor.rowcount, cursor.fetchall()

    def _start(self) -> None:
        self.run("begin immediate")

    def prepare(self, *, dry_run: bool) -> None:
        if dry_run:  # It made no file and no folder, so it has not met what would stop that.
            check_folder(self._path)

    def server(self) -> str:
        return str(self._path)

    def stream(self, sql: str) -> Iterator[list[Row]]:
        with _translated():
            cursor = self._cursor(sql)
            while rows := cursor.fetchmany(50_000):
                yield rows

    def copy(self, table: str, frames: Iterable[pl.DataFrame]) -> int:
        taken = 0
        for frame in frames:
            sql = f"insert into {table} ({listing(frame.columns)}) values ({', '.join('?' * frame.width)})"
            plain = frame.select(
                pl.nth(at) if dtype in (pl.Int64, pl.Float64) else _storable(pl.nth(at), dtype).alias(name)
                for at, (name, dtype) in enumerate(frame.schema.items())
            )
            with _translated():
                for piece in plain.iter_slices(10_000):
                    rows = zip(*(column.to_list() for column in piece), strict=True)
                    taken += self._connected().executemany(sql, rows).rowcount
        return taken

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def locate(self, name: str) -> tuple[str, str]:
        return "main", name

    def folded(self, name: str) -> str:
        return name.encode().lower().decode()

    def existing(self, schema: str, names: Sequence[str]) -> set[str]:
        if self._connection is None and not self._path.exists():
            return set()  # Looking must not make the file.
        found = (f"exists (select 1 from sqlite_master where name = {self.literal(n)} collate nocase)" for n in names)
        return {name for name, there in zip(names, self.rows("select " + ", ".join(found))[0], strict=True) if there}

    def columns(self, schema: str, name: str) -> dict[str, str]:
        return dict(self.rows(f"select name, upper(type) from pragma_table_info({self.literal(name)}, '{schema}')"))

    def ensure_index(self, schema: str, name: str, columns: Sequence[str]) -> None:
        leading: dict[str, set[str]] = {}
        for index, column in self.rows(f"""select list.name, info.name
            from pragma_index_list({self.literal(name)}, '{schema}') list, pragma_index_info(list.name, '{schema}') info
            where not partial and seqno < {len(columns)}"""):
            leading.setdefault(index, set()).add(column)
        if set(columns) not in leading.values():
            # A renamed table takes its indexes along, so a fixed name could be in use.
            self.run(
                f"create index {quoted(schema, f'_etl_{uuid.uuid4().hex}')} on {quoted(name)} ({listing(columns)})"
            )

    def prepare_for_joins(self, temporary: str, columns: Sequence[str]) -> None:
        self.ensure_index(self.temporary, temporary, columns)
        self.run(f"analyze {quoted(self.temporary, temporary)}")

    def own_type(self, dtype: pl.DataType) -> str:
        return _OWN_TYPES[type_name(dtype)]

    def conversion(self, column: str, dtype: pl.DataType, kind: str) -> tuple[str, str | None] | None:
        name, affinity = type_name(dtype), _affinity(kind)
        if affinity == "any":
            return column, None
        if affinity not in _ACCEPTED[name] or name not in _ONLY_FOR.get(kind, (name,)):
            return None
        if (name, affinity) in (("integer", "real"), ("decimal", "real"), ("decimal", "numeric"), ("json", "numeric")):
            return column, f"not etl_fits_float({column})"
        return column, None

    def ordered(self, column: str, kind: str, *, decimal: bool = False) -> str:
        return f"{column} collate {'etl_decimal' if decimal else 'binary'}"


def _affinity(kind: str) -> str:
    """How SQLite treats a column of that declared type."""
    otherwise = "numeric" if kind else "any"
    return next((affinity for part, affinity in _AFFINITIES.items() if part in kind), otherwise)


def _fits_float(value: str | int | None) -> bool:
    try:
        return value is None or Decimal(f"{float(value):.15g}") == Decimal(value)
    except ValueError:
        return True  # JSON other than a bare number stays text.


def _storable(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return value.cast(pl.Int64) if dtype == pl.Boolean else as_text(value, dtype)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except sqlite3.IntegrityError as error:
        raise Refusal(str(error)) from None
    except sqlite3.Error as error:
        raise Failed(str(error)) from None
