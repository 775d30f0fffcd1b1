"""The adapter of a table in any SQL database."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from typing import Self

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH, PIPELINE
from etl_assets.destinations.tables.adapter import Where
from etl_assets.destinations.tables.aside import Aside
from etl_assets.destinations.tables.segment import OUTRANKED
from etl_assets.destinations.tables.sql.bookkeeping import USER, Bookkeeping
from etl_assets.destinations.tables.sql.database import listing, quoted
from etl_assets.destinations.tables.sql.in_place import replace_rows
from etl_assets.destinations.tables.sql.writer import Writer
from etl_assets.destinations.tables.values import conformed, misplaced, peeked


class SqlAdapter(Bookkeeping):
    _writer: Writer
    _written = 0

    def __enter__(self) -> Self:
        self.database.hold()
        try:
            self.look()
        except BaseException:
            self.database.let_go()
            raise
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if hasattr(self, "_writer") and not error:
                self._writer.drop_temporaries()
                self._reclaim_later()
        finally:
            self.database.let_go()

    def _reclaim_later(self) -> None:
        """Only a mode that keeps records aside replaces rows as a matter of course."""
        if self.aside in self.kinds:
            self.database.reclaim_later({self.deliveries: 0, self.aside: 0})
            # A column of that name would hide the ids by which rows are moved.
            if not (self._writer.constraints.refuses or self.has_triggers or "rowid" in map(str.lower, self.columns())):
                self.database.reclaim_later({self.table: self._written})

    def count(self, pipeline: str, batch: str) -> int:
        if not self.has_provenance():
            return 0
        with self.database.by_index():
            return self.database.count(self.table, self._condition(Where(pipeline, batch)))

    def shows_any(self, pipeline: str) -> bool:
        if not self.has_provenance() or self.deliveries not in self.kinds:
            return False
        ours = f"pipeline = {self.database.literal(pipeline)}"
        return self.database.any_listed(self.table, self._condition(Where(pipeline)), self.deliveries, ours)

    def _condition(self, where: Where) -> str:
        literal = self.database.literal
        # Postgres has no estimate for this form. For a name that its statistics lack it would expect one row,
        # and choose a join that takes hours for a million.
        terms = [f"coalesce(_pipeline = {literal(where.pipeline)}, false)"]
        terms += [f"_batch = {literal(where.batch)}"] if where.batch is not None else []
        terms += [f"_batch <> {literal(where.besides)}"] if where.besides is not None else []
        terms += [f"{quoted(where.null)} is null"] if where.null else []
        if where.keys is not None:
            terms.append(self._writer.among(where.keys) if where.keys.height else "false")
        return " and ".join(terms)

    def read(self, where: Where, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        if where.keys is not None:
            if not self.database.rows(f"select 1 from {self.table} limit 1"):
                return iter(())  # That spares sending the keys.
            self.database.ensure_statistics(self.schema, self.name, where.keys.columns)
        return self._read(self.table, where, schema)

    def _read(self, table: str, where: Where, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        present = pl.Schema(
            {name: dtype for name, dtype in (schema | {BATCH: pl.String()}).items() if name in self.kinds[table]}
        )
        condition = self._condition(where)
        with self._finding(where):
            yield from (conformed(frame, schema) for frame in self.database.read(table, present, condition))

    def _finding(self, where: Where) -> AbstractContextManager[None]:
        return nullcontext() if where.batch is None else self.database.by_index()

    def unpacked_aside(self, where: Where, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        return self._read(self.outranked, where, schema) if self.outranked in self.kinds else iter(())

    def dtype_of(self, column: str) -> pl.DataType | None:
        tables = [table for table in (self.table, self.outranked) if column in self.kinds.get(table, ())]
        values = " union all ".join(f"select {quoted(column)} as value from {table}" for table in tables)
        return self.database.dtype_of(self.kinds[tables[0]][column], f"({values}) as every")

    def open_for_writing(self) -> None:
        super().open_for_writing()
        constraints = self.database.constraints(self.schema, self.name)
        self._writer, self.hides_rows = Writer(self, constraints), constraints.hides
        self.has_triggers = constraints.intercepts
        if self.outranked in self.kinds:
            self._pack_outranked()

    def _pack_outranked(self) -> None:
        """Earlier formats kept outranked rows in a table like the one that they belong to."""
        database, names = self.database, list(self.kinds[self.outranked])
        schema = pl.Schema({name: self.dtype_of(name) or pl.String() for name in names})
        pipelines = {one.receipt.pipeline for one in self.entries() if one.mode.keeps_aside}
        for pipeline in pipelines if {PIPELINE, BATCH} <= schema.keys() else ():
            (aside := Aside(self, pipeline)).retype(schema, (), [])
            for records in self.spool(self._read(self.outranked, Where(pipeline), schema)):
                aside.add(OUTRANKED, records)
            aside.close(besides="")
        database.run(f"drop table {self.outranked}")
        del self.kinds[self.outranked]

    def has_room_for(self, schema: pl.Schema) -> bool:
        """Whether `fit` would alter no table that is there."""
        kinds = self.kinds.get(self.table)
        return kinds is None or all(
            name in kinds and not self._is_narrower(kinds[name], dtype) for name, dtype in schema.items()
        )

    def _is_narrower(self, kind: str, dtype: pl.DataType) -> bool:
        if not isinstance(dtype, pl.Decimal):
            return False
        return kind in map(self.database.own_type, (pl.Int64(), *(pl.Decimal(38, at) for at in range(dtype.scale))))

    def fit(self, schema: pl.Schema, descriptions: Mapping[str, str]) -> None:
        database, typed = self.database, {name: dtype for name, dtype in schema.items() if dtype != pl.Null}
        self.extend(self.table, {name: database.own_type(dtype) for name, dtype in typed.items()})
        kinds = self.kinds[self.table]
        for name, dtype in typed.items():
            if kinds[name] != database.own_type(dtype):
                self._widen(name, dtype)
            if kinds[name] != database.own_type(dtype) and not database.conversion(quoted(name), dtype, kinds[name]):
                raise misplaced(name, kinds[name], dtype)
        if described := {name: text for name, text in descriptions.items() if name in kinds}:
            database.describe(self.schema, self.name, described)

    def _widen(self, name: str, dtype: pl.DataType) -> None:
        """Where that cannot be done, as under a view in Postgres, the values have to fit the column as it is."""
        database, kinds = self.database, self.kinds[self.table]
        if self.made_by != USER and isinstance(dtype, pl.Decimal) and self._is_narrower(kinds[name], dtype):
            with suppress(Failed):
                database.widen(self.schema, self.name, name, dtype)
                kinds[name] = database.own_type(dtype)

    def as_stored(self, frames: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
        first, frames = peeked(frames)
        if not self._writer.may_alter(first.schema):
            return frames
        temporary = self._writer.temporary(first.schema)
        self._writer.load(temporary, frames)
        stored = (conformed(frame, first.schema) for frame in self.database.read(temporary, first.schema, "true"))
        return chain([first.clear()], self.spool(stored))

    def replace(
        self, leaving: Where, frames: Iterable[pl.DataFrame] | None, filled: Sequence[str], identity: Sequence[str] = ()
    ) -> tuple[int, int]:
        if constrained := self._writer.constraints.refuses:
            self.index([BATCH])  # Now, since Postgres builds no index while a deferred constraint waits.
        # The joins of a change in place, and the user's triggers, are left to the planner.
        with nullcontext() if identity or constrained else self._finding(leaving):
            gone, self._written = self._replace(leaving, frames, filled, identity)
        return gone, self._written

    def _replace(
        self, leaving: Where, frames: Iterable[pl.DataFrame] | None, filled: Sequence[str], identity: Sequence[str]
    ) -> tuple[int, int]:
        writer, condition = self._writer, self._condition(leaving)
        if frames is None:
            return writer.delete(condition), 0
        # Format 1 does not say which columns it filled, so any but a key may be one.
        keys = {name for key in writer.constraints.keys for name in key}
        writer.filled = [name for name in self.columns() if (name in filled if filled else name not in keys)]
        if identity and leaving.keys is None:  # Rows that share a new key cannot be changed in place.
            key = listing(identity)
            shared = f"select {key} from {self.table} where {condition} group by {key} having count(*) > 1"
            writer.delete(f"{condition} and ({key}) in ({shared})")
        by = identity if leaving.keys is None else leaving.keys.columns
        return replace_rows(writer, condition, self._condition(Where(leaving.pipeline)), frames, identity, by)

    def check_may_add(self) -> None:
        self.database.run(f"explain insert into {self.table} (_batch) select null where false")

    def index(self, columns: Sequence[str]) -> None:
        self.database.ensure_index(self.schema, self.name, columns)

    def index_batches(self, sizes: Mapping[str, int]) -> None:
        self.database.index_batches(self.schema, self.name, sizes)
