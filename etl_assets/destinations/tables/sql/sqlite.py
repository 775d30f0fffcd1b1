"""SQLite, through the standard library. Decimals are stored as text, which alone keeps them exact."""

import re
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import polars as pl

from etl_assets.core.dtypes import JSON, TIMESTAMP, as_text, type_name
from etl_assets.core.errors import Failed
from etl_assets.destinations.failures import check_folder
from etl_assets.destinations.tables import turns
from etl_assets.destinations.tables.refusal import Refusal
from etl_assets.destinations.tables.sql.database import Constraints, Database, Row, listing, quoted

_FOREIGN_KEY = "FOREIGN KEY constraint failed"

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
_DTYPES: dict[str, pl.DataType] = {"TEXT": pl.String(), "INTEGER": pl.Int64(), "REAL": pl.Float64(), "DATE": pl.Date()}
_DTYPES |= {"BOOLEAN": pl.Boolean(), "TIMESTAMP": TIMESTAMP, "JSON_TEXT": JSON}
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
    # A table's own "on conflict" clause could otherwise drop rows without a word.
    insert = "insert or abort"
    update = "update or abort"

    def __init__(self, label: str, path: Path, *, dry_run: bool) -> None:
        super().__init__(label)
        self._path, self._dry_run = path, dry_run
        self._connection: sqlite3.Connection | None = None
        self._orphans_before, self._defers_all = 0, False

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            # An empty name gives a private database that ends with the connection.
            file = "" if self._dry_run and not self._path.exists() else self._path
            if not self._path.exists():
                check_folder(self._path)
            if file:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False)
            self._connection.create_function("etl_fits_float", 1, _fits_float)
            self._connection.execute("pragma foreign_keys = on")
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _cursor(self, sql: str, *parameters: bytes) -> sqlite3.Cursor:
        # SQLite's own waiting cannot be interrupted by Ctrl-C.
        deadline = time.monotonic() + turns.PATIENCE
        while True:
            try:
                return self._connected().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                if time.monotonic() > deadline:
                    raise Failed("another program keeps it locked. Close that, or let it finish") from None
                time.sleep(0.02)

    def _execute(self, sql: str, *parameters: bytes) -> tuple[int, list[Row]]:
        with self._translated(sql):
            cursor = self._cursor(sql, *parameters)
            return cursor.rowcount, cursor.fetchall()

    @contextmanager
    def _translated(self, sql: str) -> Iterator[None]:
        """A trigger or a function can put a row's value in an error, so only SQLite's fixed texts are passed on."""
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
            if code == "SQLITE_CONSTRAINT_TRIGGER" and str(error) != _FOREIGN_KEY:
                raise Refusal("a trigger raised an error") from None
            if isinstance(error, sqlite3.IntegrityError):
                # A check without a name is quoted, with the values that it compares with.
                raise Refusal(re.sub(r"(?s)^(CHECK constraint failed): .*\W.*", r"\1", str(error))) from None
            if code == "SQLITE_ERROR" and self._compiles(sql):
                raise Refusal("a trigger or function failed on it") from None
            raise Failed(str(error)) from None

    def _compiles(self, sql: str) -> bool:
        try:
            self._connected().execute(f"explain {sql}")
        except sqlite3.Error as error:
            return not isinstance(error, sqlite3.OperationalError)  # The others are for want of parameters.
        return True

    def _start(self) -> None:
        self.run("begin immediate")

    def _wait_for_turn(self, tables: int) -> None:
        # Of a parent and its child, either would break a foreign key while only one of them has been changed.
        self._defers_all = tables > 1
        self.run(f"pragma defer_foreign_keys = {self._defers_all}")
        self._orphans_before = self._orphans()

    def prepare(self, *, dry_run: bool) -> None:
        if dry_run:  # It made no file and no folder, so it has not met what would stop that.
            check_folder(self._path)
        if self._orphans() > self._orphans_before:
            raise Refusal(_FOREIGN_KEY)

    def _orphans(self) -> int:
        """The rows that break a deferred foreign key. Only a commit checks those, so a dry run has to count them."""
        deferring = f"type = 'table' and sql like '%{'references' if self._defers_all else 'deferred'}%'"
        checks = f"(select name from sqlite_master where {deferring}) as t, pragma_foreign_key_check(t.name)"
        return self.count(checks) if self._dry_run else 0

    def server(self) -> str:
        return str(self._path)

    def read(self, table: str, schema: pl.Schema, condition: str) -> Iterator[pl.DataFrame]:
        # SQLite's own text of a float has only 15 digits.
        plain = {name: dtype if dtype == pl.Float64 else pl.String for name, dtype in schema.items()}
        values = (f"cast({quoted(name)} as {'text' if plain[name] == pl.String else 'real'})" for name in schema)
        with self._translated(sql := f"select {', '.join(values)} from {table} where {condition}"):
            cursor = self._cursor(sql)
            while rows := cursor.fetchmany(50_000):
                yield pl.DataFrame(rows, plain, orient="row")

    def copy(self, table: str, frames: Iterable[pl.DataFrame]) -> int:
        taken = 0
        for frame in frames:
            sql = f"insert into {table} ({listing(frame.columns)}) values ({', '.join('?' * frame.width)})"
            plain = frame.select(
                pl.nth(at) if dtype in (pl.Int64, pl.Float64) else _storable(pl.nth(at), dtype).alias(name)
                for at, (name, dtype) in enumerate(frame.schema.items())
            )
            with self._translated(sql):
                for piece in plain.iter_slices(10_000):
                    rows = zip(*(column.to_list() for column in piece), strict=True)
                    taken += self._connected().executemany(sql, rows).rowcount
        return taken

    def locate(self, name: str) -> tuple[str, str]:
        return "main", name

    def columns(self, schema: str, names: Sequence[str]) -> dict[str, dict[str, str]]:
        if self._connection is None and not self._path.exists():
            return {}  # Looking must not make the file.
        found = {name: self.rows(f"select name, upper(type) from {self._table_info(name)}") for name in names}
        return {name: dict(columns) for name, columns in found.items() if columns}

    def _table_info(self, name: str) -> str:
        return f"pragma_table_info({self.literal(name)}, 'main')"

    def constraints(self, schema: str, name: str) -> Constraints:
        table = f"{self.literal(name)} collate nocase"
        columns = self.rows(f"select name, pk, coalesce(dflt_value, 'null') from {self._table_info(name)}")
        primary = [column for column, place, _ in columns if place]
        referrers = self.rows(f"""select t.name = {table} from sqlite_master as t, pragma_foreign_key_list(t.name) as f
            where t.type = 'table' and f."table" = {table}""")
        return Constraints(
            refuses=bool(columns),  # Its checks show only in the text that made it.
            intercepts=self.count("sqlite_master", f"type = 'trigger' and tbl_name = {table}") > 0,
            referenced=bool(referrers),
            refers_to_itself=(1,) in referrers,
            keys=list(filter(None, [primary, *self._indexes(schema, name, '"unique"')])),
            unenforced=primary,  # In an INTEGER PRIMARY KEY, a null even becomes a new number.
            defaults={column: f"({default})" for column, _, default in columns},
        )

    def _indexes(self, schema: str, name: str, condition: str = "true") -> list[list[str]]:
        """The columns of each index that covers all rows."""
        found: dict[str, list[str]] = {}
        for index, column in self.rows(f"""select list.name, info.name
            from pragma_index_list({self.literal(name)}, '{schema}') list, pragma_index_info(list.name, '{schema}') info
            where not partial and {condition} order by seq desc, seqno"""):
            found.setdefault(index, []).append(column)
        return list(found.values())

    def ensure_index(self, schema: str, name: str, columns: Sequence[str]) -> None:
        if all(set(index[: len(columns)]) != set(columns) for index in self._indexes(schema, name)):
            # A renamed table takes its indexes along, so a fixed name could be in use.
            self.run(
                f"create index {quoted(schema, f'_etl_{uuid.uuid4().hex}')} on {quoted(name)} ({listing(columns)})"
            )

    def prepare_for_joins(self, temporary: str, columns: Sequence[str]) -> None:
        self.ensure_index("temp", temporary.strip('"'), columns)
        self.run(f"analyze temp.{temporary}")

    def widen(self, schema: str, name: str, column: str, dtype: pl.Decimal) -> None:
        """A column's type cannot be changed, so a new last column takes its place."""
        table, old = quoted(schema, name), quoted(column)
        zeros = self.literal("." + "0" * dtype.scale if dtype.scale else "")
        with self.savepoint():
            try:
                self.run(f"alter table {table} add column _etl_wider {self.own_type(dtype)}")
                self.run(f"update {table} set _etl_wider = {old} || {zeros}")
                self.run(f"alter table {table} drop column {old}")
                self.run(f"alter table {table} rename column _etl_wider to {old}")
            except Failed:
                raise Refusal("a view or an index has the column") from None

    def dtype_of(self, kind: str, values: str) -> pl.DataType | None:
        if kind == _OWN_TYPES["decimal"]:
            places = "case instr(value, '.') when 0 then 0 else length(value) - instr(value, '.') end"
            scale = self.value(f"select max({places}) from {values}")
            return None if scale is None else pl.Decimal(38, scale)
        if kind in _DTYPES:
            return _DTYPES[kind]
        found = {stored for (stored,) in self.rows(f"select distinct typeof(value) from {values}")} - {"null"}
        return pl.Int64() if found == {"integer"} else pl.Float64() if found and found <= {"integer", "real"} else None

    def from_text(self, column: str, kind: str) -> str:
        return column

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

    def differ(self, one: str, other: str, kind: str) -> str:
        return f"{one} collate binary is not {other}"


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
