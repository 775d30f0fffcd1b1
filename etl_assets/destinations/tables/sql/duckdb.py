"""DuckDB, which takes and gives rows as Arrow."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self

import polars as pl

from etl_assets.core.background import ahead
from etl_assets.core.dtypes import JSON, TIMESTAMP, type_name
from etl_assets.core.errors import Failed
from etl_assets.destinations.tables.sql.database import Constraints, Database, Row, listing, quoted
from etl_assets.destinations.tables.sql.duckdb_errors import translated
from etl_assets.destinations.tables.sql.duckdb_file import DuckDbFile
from etl_assets.destinations.tables.sql.duckdb_space import ROW_GROUP
from etl_assets.destinations.tables.values import regrouped

_INSERT_BYTES = 12 * 2**20
_OWN_TYPES = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP WITH TIME ZONE",
    "json": "JSON",
}
_INTEGERS, _FRACTIONS = r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER", r"DECIMAL.*|FLOAT|DOUBLE"
_ACCEPTED = {
    "text": r"VARCHAR|UUID|ENUM\(.*\)",
    "integer": f"{_INTEGERS}|{_FRACTIONS}",
    "decimal": _FRACTIONS,
    "float": _FRACTIONS,
    "boolean": "BOOLEAN",
    "date": r"DATE|TIMESTAMP[\w ]*",
    "timestamp": r"TIMESTAMP[\w ]*",
    "json": "JSON|VARCHAR",
}
_DTYPES: dict[str, pl.DataType] = {_INTEGERS: pl.Int64(), "FLOAT|DOUBLE": pl.Float64(), "BOOLEAN": pl.Boolean()}
_DTYPES |= {"DATE": pl.Date(), r"TIMESTAMP[\w ]*": TIMESTAMP, "JSON": JSON}


class DuckDb(Database):
    has_savepoints = False
    bytes_in_a_row = 8192
    """A checkpoint writes a table of under 2,048 rows again in full, however large their blobs are."""

    def __init__(self, label: str, path: Path, *, dry_run: bool, waits: bool = True) -> None:
        super().__init__(label)
        self._path, self._file = path, DuckDbFile(path, dry_run=dry_run, waits=waits)
        self._movable: dict[str, int] = {}

    def hold(self) -> None:
        self._file.hold()

    def let_go(self) -> None:
        self._file.let_go()

    def close(self) -> None:
        self._file.close()

    def begin(self, tables: int) -> Self:
        self.hold()
        try:
            return super().begin(tables)
        except BaseException:
            self.let_go()
            raise

    def _start(self) -> None:
        self._movable.clear()
        with translated():
            self._file.connection(to_write=True).execute("begin")

    def commit(self) -> None:
        super().commit()
        self._file.movable |= self._movable
        self.let_go()

    def reclaim_later(self, written: Mapping[str, int]) -> None:
        self._movable |= written

    def discard(self) -> None:
        was_open = self.in_transaction
        super().discard()
        if was_open:
            self.let_go()

    def _execute(self, sql: str, *parameters: bytes) -> tuple[int, list[Row]]:
        with translated():
            cursor = self._file.connection().execute(sql, parameters)
            return cursor.rowcount, cursor.fetchall()

    def server(self) -> str:
        return str(self._path)

    def any_listed(self, table: str, condition: str, listing: str, listed: str) -> bool:
        batches = f"select batch from {listing} where {listed} and row_count > 0"
        return bool(self.rows(f"select 1 from {table} where {condition} and _batch in ({batches}) limit 1"))

    def read(self, table: str, schema: pl.Schema, condition: str) -> Iterator[pl.DataFrame]:
        kinds = {name: kind for name, kind, *_ in self.rows(f"describe from {table}")}
        values = (
            quoted(name) if kinds[name] == self.own_type(dtype) and dtype != JSON else f"{quoted(name)}::varchar"
            for name, dtype in schema.items()
        )
        with translated():
            found = self._file.connection().sql(f"select {', '.join(values)} from {table} where {condition}")
            for piece in found.to_arrow_reader(ROW_GROUP) or ():
                yield pl.DataFrame(
                    [pl.Series(name, column) for name, column in zip(schema, piece.columns, strict=True)]
                )

    def copy(self, table: str, frames: Iterable[pl.DataFrame]) -> int:
        taken, stream = 0, _Stream()
        with closing(ahead(regrouped(frames, _INSERT_BYTES, ROW_GROUP))) as groups:
            for frame in groups:
                stream.frame = frame.cast({JSON: pl.String})
                stream.frame.columns = [f"c{at}" for at in range(frame.width)]
                with translated():
                    self._file.connection().register("_etl_rows", stream)
                taken += self.run(f"insert into {table} ({listing(frame.columns)}) from _etl_rows")
        stream.frame = pl.DataFrame()
        return taken

    def locate(self, name: str) -> tuple[str, str]:
        schema, _, bare = name.rpartition(".")
        return schema or "main", bare

    def create_schema(self, schema: str) -> None:
        self.run(f"create schema if not exists {quoted('_etl', schema)}")

    def _listed(self, catalogue: str, schema: str, name: str) -> str:
        wanted = (
            f"lower(schema_name) = lower({self.literal(schema)}) and lower(table_name) = lower({self.literal(name)})"
        )
        return f"duckdb_{catalogue}() where database_name = '_etl' and {wanted}"

    def columns(self, schema: str, names: Sequence[str]) -> dict[str, dict[str, str]]:
        if not self._file.exists:
            return {}
        found = self.rows(f"""select lower(table_name), list((column_name, data_type) order by column_index)
            from duckdb_columns() where database_name = '_etl' and lower(schema_name) = lower({self.literal(schema)})
            and lower(table_name) in ({", ".join(f"lower({self.literal(name)})" for name in names)}) group by all""")
        return {name: dict(columns) for name in names for table, columns in found if table == name.lower()}

    def constraints(self, schema: str, name: str) -> Constraints:
        listed = self._listed("constraints", schema, name)
        own = self.rows(f"select constraint_type, constraint_column_names from {listed} order by 1, constraint_index")
        referrers = self.rows(f"""select lower(table_name) = lower(referenced_table) from duckdb_constraints()
            where database_name = '_etl' and lower(referenced_table) = lower({self.literal(name)})""")
        return Constraints(
            refuses=bool(own),
            intercepts=bool(self.rows(f"select 1 from {self._listed('triggers', schema, name)}")),
            referenced=bool(referrers),
            refers_to_itself=(True,) in referrers,
            keys=[columns for kind, columns in own if kind in ("PRIMARY KEY", "UNIQUE")],
        )

    def suits_head_start(self, schema: str, name: str) -> bool:
        return not self.rows(f"select 1 from {self._listed('columns', schema, name)} and column_default is not null")

    def ensure_index(self, schema: str, name: str, columns: Sequence[str]) -> None:
        """A column is scanned more quickly than an index is kept up."""

    def prepare_for_joins(self, temporary: str, columns: Sequence[str]) -> None:
        """It keeps its own statistics."""

    def describe(self, schema: str, name: str, descriptions: Mapping[str, str]) -> None:
        for column, comment in self.rows(f"select column_name, comment from {self._listed('columns', schema, name)}"):
            if descriptions.get(column, comment) != comment:
                self.run(f"comment on column {quoted(schema, name, column)} is {self.literal(descriptions[column])}")

    def widen(self, schema: str, name: str, column: str, dtype: pl.Decimal) -> None:
        # A failed statement would end the transaction, so what could stop this one is looked for first.
        table, kind = quoted(schema, name), self.own_type(dtype)
        bound = (
            f"from {self._listed('constraints', schema, name)} and {self.literal(column)} in constraint_column_names"
        )
        if (
            self.rows(f"select 1 {bound} and constraint_type <> 'NOT NULL'")
            or self.rows(f"select 1 from {self._listed('indexes', schema, name)}")
            or self.count(table, f"{quoted(column)} is not null and try_cast({quoted(column)} as {kind}) is null")
        ):
            raise Failed("a constraint, an index or a value keeps the column as it is")
        self.run(f"alter table {table} alter {quoted(column)} type {kind}")

    def dtype_of(self, kind: str, values: str) -> pl.DataType | None:
        if scale := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", kind):
            return pl.Decimal(38, int(scale[1]))
        return next((dtype for pattern, dtype in _DTYPES.items() if re.fullmatch(pattern, kind)), None)

    def own_type(self, dtype: pl.DataType) -> str:
        return f"DECIMAL(38,{dtype.scale})" if isinstance(dtype, pl.Decimal) else _OWN_TYPES[type_name(dtype)]

    def conversion(self, column: str, dtype: pl.DataType, kind: str) -> tuple[str, str | None] | None:
        if not re.fullmatch(_ACCEPTED[type_name(dtype)], kind, re.DOTALL):
            return None
        # Numbers go by way of text, which has a float's shortest digits.
        value = f"{column}::varchar" if dtype.is_numeric() else column
        converted = f"try_cast({value} as {kind})"
        back = f"try_cast({converted}::varchar as {self.own_type(dtype)})"
        return (
            converted,
            f"{column} is not null and {converted} is null" if kind == "UUID" else f"{back} is distinct from {column}",
        )

    def differ(self, one: str, other: str, kind: str) -> str:
        return (
            f"encode({one}) is distinct from encode({other})"
            if kind == "VARCHAR"
            else f"{one} is distinct from {other}"
        )


class _Stream:
    """Offers a frame through Arrow's C interface alone, so that DuckDB takes it without a copy.

    A transaction keeps each object that was ever registered in it, so one object offers all frames in turn.
    """

    frame: pl.DataFrame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)
