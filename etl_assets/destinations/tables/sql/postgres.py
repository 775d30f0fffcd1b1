"""Postgres, through psycopg."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import psycopg
from psycopg.conninfo import conninfo_to_dict

from etl_assets.core.dtypes import JSON, TIMESTAMP, type_name
from etl_assets.core.errors import Failed
from etl_assets.destinations.tables.sql import postgres_index
from etl_assets.destinations.tables.sql.database import Constraints, Database, Row, listing, quoted
from etl_assets.destinations.tables.sql.postgres_errors import translated

_LOCK = 0x65746C5F61737365
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "fallback_application_name": "etl_assets"}
_REST_AFTER_TIMEOUT = 30
_SPELLING = "set local timezone = 'UTC'; set local datestyle = 'ISO'; set local extra_float_digits = 3"
# With less memory, a join with a million keys takes several passes, and a delete writes each page several times.
_BEGIN = f"""begin isolation level read committed; {_SPELLING}; set local jit = off; set local random_page_cost = 1.1;
select set_config('work_mem', '64MB', true) where pg_size_bytes(current_setting('work_mem')) < pg_size_bytes('64MB')"""
# The planner does not trust a BRIN index unless the names are in order, and may expect a batch in the first few rows.
_BY_INDEX = "set local enable_seqscan = off"
# The server's limits are not for the wait. Nor is a transaction idle while its run waits for another database.
_TURN = f"""set local statement_timeout = 0; set local idle_in_transaction_session_timeout = 0;
set local lock_timeout = '30min'; select pg_advisory_xact_lock({_LOCK});
set local lock_timeout = '2min'; set local statement_timeout to default"""

_OWN_TYPES = {
    "text": "text",
    "integer": "bigint",
    "float": "double precision",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp with time zone",
    "json": "jsonb",
}
_FRACTIONS = ("numeric", "real", "double precision")
_MOMENTS = ("timestamp with time zone", "timestamp without time zone")
_EXACT = ("integer", "bigint", "boolean", "date", *_MOMENTS)
_DTYPES: dict[str, pl.DataType] = {"boolean": pl.Boolean(), "date": pl.Date(), "json": JSON, "jsonb": JSON}
_DTYPES |= dict.fromkeys(("smallint", "integer", "bigint"), pl.Int64()) | dict.fromkeys(_MOMENTS, TIMESTAMP)
_DTYPES |= dict.fromkeys(_FRACTIONS[1:], pl.Float64())
_ACCEPTED = {
    "integer": ("smallint", "integer", "bigint", *_FRACTIONS),
    "decimal": _FRACTIONS,
    "float": _FRACTIONS,
    "boolean": ("boolean",),
    "date": ("date", *_MOMENTS),
    "timestamp": _MOMENTS,
    "json": ("json", "jsonb"),
}


class Postgres(Database):
    blob_type = "bytea"
    respelling = ("jsonb",)

    def __init__(self, label: str, url: str) -> None:
        super().__init__(label)
        self._url = url
        self._connection: psycopg.Connection[Row] | None = None
        self._unreachable_until = 0.0
        self._located: dict[str, tuple[str, str]] = {}

    def _connected(self) -> psycopg.Connection[Row]:
        if self._connection is None:
            # Otherwise each of a thousand batches would wait for the same silent host.
            if time.monotonic() < self._unreachable_until:
                raise Failed("connection timeout expired")
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(self._url) | {"client_encoding": "UTF8"}
            try:
                self._connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
            except psycopg.errors.ConnectionTimeout:
                self._unreachable_until = time.monotonic() + _REST_AFTER_TIMEOUT
                raise
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _execute(self, sql: str, *parameters: bytes) -> tuple[int, list[Row]]:
        with translated():
            try:
                cursor = self._connected().execute(sql)
            except psycopg.Error:
                if self.in_transaction or not (self._connection and self._connection.closed):
                    raise
                self.close()  # It was dropped while idle, and nothing is lost with it.
                cursor = self._connected().execute(sql)
            return cursor.rowcount, cursor.fetchall() if cursor.description else []

    def _start(self) -> None:
        self.run(_BEGIN)

    def _wait_for_turn(self, tables: int) -> None:
        self.run(_TURN)

    def prepare(self, *, dry_run: bool) -> None:
        if self.staged:
            self.run("set constraints all immediate")

    def server(self) -> str:
        return str(self.value("select extract(epoch from pg_postmaster_start_time()) || '/' || current_database()"))

    def read(self, table: str, schema: pl.Schema, condition: str) -> Iterator[pl.DataFrame]:
        from etl_assets.destinations.tables.sql.postgres_copy import read

        with translated(), self._connected().transaction():
            self.run(_SPELLING)
            yield from read(self._connected(), table, schema.names(), condition)

    def blob(self, sql: str) -> bytes:
        with translated():
            return bytes(self._connected().execute(sql, binary=True).fetchall()[0][0])

    def insert_blob(self, table: str, values: Mapping[str, str], name: str, content: bytes) -> None:
        statement = f"insert into {table} ({listing([*values, name])}) values ({', '.join(values.values())}, "
        with translated():
            self._connected().execute(statement.replace("%", "%%") + "%b)", [content])

    def copy(self, table: str, frames: Iterable[pl.DataFrame]) -> int:
        from etl_assets.destinations.tables.sql.postgres_copy import copy

        with translated():
            return copy(self._connected(), table, frames)

    def literal(self, text: str) -> str:
        return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"

    def folded(self, name: str) -> str:
        return name  # Letter case counts in a quoted name.

    def locate(self, name: str) -> tuple[str, str]:
        schema, _, bare = name.rpartition(".")
        if name not in self._located:
            found = f"""select nspname from pg_class join pg_namespace on pg_namespace.oid = relnamespace
                where pg_class.oid = to_regclass({self.literal(quoted(bare))})"""
            self._located[name] = schema or self.value(f"select coalesce(({found}), current_schema(), 'public')"), bare
        return self._located[name]

    def create_schema(self, schema: str) -> None:
        # "if not exists" would ask for the right to create it even when it is there.
        if self.value(f"select to_regnamespace({self.literal(quoted(schema))}) is null"):
            self.run(f"create schema {quoted(schema)}")

    def _oid(self, table: str) -> str:
        return f"to_regclass({self.literal(table)})"

    def create(self, table: str, columns: Mapping[str, str], primary_key: Sequence[str] = ()) -> None:
        super().create(table, columns, primary_key)
        if not primary_key:
            self._identify_by_all_columns(table)

    def allow_changes(self, tables: Sequence[str]) -> None:
        for (table,) in self.rows(f"""select oid::regclass::text from pg_class
            where oid in ({", ".join(map(self._oid, tables))}) and relreplident = 'd' and pg_has_role(relowner, 'usage')
            and not exists (select from pg_index where indrelid = pg_class.oid and indisprimary)
            and exists (select from pg_publication, pg_get_publication_tables(pubname::text)
                where (pubupdate or pubdelete) and relid = pg_class.oid)"""):
            self._identify_by_all_columns(table)

    def _identify_by_all_columns(self, table: str) -> None:
        """A table in a publication refuses deletes and updates until it has a way to name the row."""
        self.run(f"alter table {table} replica identity full")

    def columns(self, schema: str, names: Sequence[str]) -> dict[str, dict[str, str]]:
        tables = ", ".join(f"({self.literal(name)}, {self._oid(quoted(schema, name))})" for name in names)
        return dict(
            self.rows(f"""select name, (
                select coalesce(json_object_agg(attname, format_type(atttypid, atttypmod) order by attnum), '{{}}')
                from pg_attribute where attrelid = id and attnum > 0 and not attisdropped)
            from (values {tables}) as tables (name, id) where id is not null""")
        )

    def constraints(self, schema: str, name: str) -> Constraints:
        found = self.rows(f"""select relchecks > 0 or relhastriggers
                or exists (select from pg_index where indrelid = t.oid and (indisunique or indisexclusion))
                or exists (select from pg_attribute where attrelid = t.oid and attnum > 0 and attnotnull),
            relkind <> 'r' or relhassubclass or relhasrules or relrowsecurity
                or exists (select from pg_trigger where tgrelid = t.oid and not tgisinternal),
            row_security_active(t.oid),
            array(select conrelid = t.oid from pg_constraint where relhastriggers and confrelid = t.oid),
            array(select (select json_agg(attname) from pg_attribute
                    where attrelid = t.oid and attnum = any(indkey[0:indnkeyatts - 1]))
                from pg_index where indrelid = t.oid and indisunique and indisvalid and indpred is null
                and indexprs is null order by indisprimary desc, indexrelid)
            from pg_class as t where oid = {self._oid(quoted(schema, name))}""")
        if not found:
            return Constraints()
        [(checks, intercepts, hides, referrers, keys)] = found
        return Constraints(checks or intercepts, intercepts, hides, bool(referrers), any(referrers), keys)

    def suits_head_start(self, schema: str, name: str) -> bool:
        return not self.rows(f"""select 1 from pg_attrdef where adrelid = {self._oid(quoted(schema, name))} union all
            select 1 from unnest(array['statement_timeout', 'transaction_timeout']) as setting
            where current_setting(setting, true) <> '0'""")

    def owns(self, table: str) -> bool:
        return bool(self.value(f"select pg_has_role(relowner, 'usage') from pg_class where oid = {self._oid(table)}"))

    def indexes(self, table: str, columns: Sequence[str]) -> dict[str, int]:
        """For each kind of index that covers all rows and starts with those columns, the oid of one."""
        found = self.rows(f"""select amname::text, indexrelid, array(select attname::text from pg_attribute
                where attrelid = indrelid and attnum = any(indkey[0:{len(columns) - 1}]))
            from pg_index join pg_class on pg_class.oid = indexrelid join pg_am on pg_am.oid = relam
            where indrelid = {self._oid(table)} and indisvalid and indpred is null""")
        return {kind: index for kind, index, leading in found if set(leading) == set(columns)}

    def ensure_index(self, schema: str, name: str, columns: Sequence[str]) -> None:
        table = quoted(schema, name)
        if self.indexes(table, columns).keys() <= {"brin"} and self.owns(table):
            self.run(f"create index on {table} ({listing(columns)})")

    def index_batches(self, schema: str, name: str, sizes: Mapping[str, int]) -> None:
        postgres_index.index_batches(self, schema, name, sizes)

    @contextmanager
    def by_index(self) -> Iterator[None]:
        if self.in_transaction:
            self.run(_BY_INDEX)
            yield
            self.run("set local enable_seqscan to default")
            return
        self.run(f"begin; set local jit = off; {_BY_INDEX}")
        try:
            yield
        finally:
            self.run("rollback")

    def prepare_for_joins(self, temporary: str, columns: Sequence[str]) -> None:
        self.run(f"analyze {temporary} ({listing(columns)})")

    def ensure_statistics(self, schema: str, name: str, columns: Sequence[str]) -> None:
        first = ", ".join(map(self.literal, (schema, name, columns[0])))
        if not self.rows(f"select 1 from pg_stats where (schemaname, tablename, attname) = ({first})"):
            self.run(f"analyze (skip_locked) {quoted(schema, name)} ({listing(columns)})")

    def describe(self, schema: str, name: str, descriptions: Mapping[str, str]) -> None:
        table = quoted(schema, name)
        for column, comment in self.rows(f"""select attname::text, col_description(attrelid, attnum) from pg_attribute
            join pg_class on pg_class.oid = attrelid
            where attrelid = {self._oid(table)} and pg_has_role(relowner, 'usage')"""):
            if descriptions.get(column, comment) != comment:
                self.run(f"comment on column {table}.{quoted(column)} is {self.literal(descriptions[column])}")

    def widen(self, schema: str, name: str, column: str, dtype: pl.Decimal) -> None:
        with translated(), self._connected().transaction():
            self._connected().execute(
                f"alter table {quoted(schema, name)} alter {quoted(column)} type {self.own_type(dtype)}"
            )

    def dtype_of(self, kind: str, values: str) -> pl.DataType | None:
        if kind.startswith("numeric"):
            stated = re.search(r",(\d+)", kind)
            scale = int(stated[1]) if stated else self.value(f"select max(scale(value)) from {values}")
            return None if scale is None else pl.Decimal(38, scale)
        return _DTYPES.get(re.sub(r"\(\d+\)", "", kind))

    def own_type(self, dtype: pl.DataType) -> str:
        return f"numeric(38,{dtype.scale})" if isinstance(dtype, pl.Decimal) else _OWN_TYPES[type_name(dtype)]

    def conversion(self, column: str, dtype: pl.DataType, kind: str) -> tuple[str, str | None] | None:
        base, category = self.rows(f"""select format_type(coalesce(nullif(typbasetype, 0), oid), null), typcategory
            from pg_type where oid = {self.literal(kind)}::regtype""")[0]
        if dtype == pl.String:
            if category not in "SEI" and base != "uuid":
                return None
        elif base not in _ACCEPTED[type_name(dtype)]:
            return None
        # By way of text, since a cast from a float keeps only 15 digits.
        converted = f"{column}::text::{kind}"
        if category in "UI":
            return converted, None
        exact = "numeric" if dtype.is_numeric() else self.own_type(dtype)
        return converted, f"{converted}::text::{exact} <> {column}::text::{exact}"

    def differ(self, one: str, other: str, kind: str) -> str:
        if kind in _EXACT or kind.startswith("numeric("):
            return f"{one} is distinct from {other}"
        return f'{one}::text collate "C" is distinct from {other}::text'  # Some types have a loose "=", or none.
