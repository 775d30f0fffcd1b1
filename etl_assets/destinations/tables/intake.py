"""Gets rows into the database unaltered, and finds the line of one that it refuses."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from etl_assets.core.dtypes import type_name
from etl_assets.core.errors import Failed
from etl_assets.destinations.tables.database import Database, Refusal, listing, quoted
from etl_assets.destinations.tables.layout import create


class Intake:
    """Serves one change to one table, whose columns and their types are `kinds`."""

    def __init__(self, database: Database, kinds: Mapping[str, str]) -> None:
        self.database = database
        self.kinds = kinds
        self._temporaries: list[str] = []

    def temporary(self, name: str, columns: Mapping[str, str]) -> str:
        table = quoted(self.database.temporary, name)
        create(self.database, table, columns)
        self._temporaries.append(table)
        return table

    def clean_up(self) -> None:
        while self._temporaries:
            self.database.run(f"drop table {self._temporaries.pop()}")

    def add(self, table: str, schema: pl.Schema, frames: Iterable[pl.DataFrame]) -> int:
        """Add rows to a table that may refuse some, and return how many it took."""
        if not self._conversions(schema) and self.database.takes_any_row(table):
            return self.database.copy(table, frames)
        return self._add_checked(table, schema, frames)

    def fill(self, temporary: str, schema: pl.Schema, frames: Iterable[pl.DataFrame]) -> int:
        """Add rows to a temporary table, whose types alone can refuse them."""
        if self._conversions(schema):
            return self._add_checked(temporary, schema, frames)
        return self.database.copy(temporary, frames)

    def _conversions(self, schema: pl.Schema) -> dict[str, tuple[str, str | None]]:
        found = {}
        for name, dtype in schema.items():
            if name in self.kinds and (kind := self.kinds[name]) != self.database.own_type(dtype):
                if not (conversion := self.database.conversion(quoted(name), dtype, kind)):
                    raise Failed(
                        f'its column "{name}" is {kind}, and the pipeline\'s is {type_name(dtype)}. '
                        "Change one of them; a kept column or a function's result can be given a type in the pipeline"
                    )
                found[name] = conversion
        return found

    def _add_checked(self, table: str, schema: pl.Schema, frames: Iterable[pl.DataFrame]) -> int:
        database, conversions = self.database, self._conversions(schema)
        raw = self.temporary("_etl_raw", {name: database.own_type(dtype) for name, dtype in schema.items()})
        database.copy(raw, frames)
        values = ", ".join(conversions[name][0] if name in conversions else quoted(name) for name in schema)

        def add(lines: str) -> int:
            for name, (_, altered) in conversions.items():
                self._check(name, altered and f"select 1 from {raw} where {lines} and {altered} limit 1")
            return database.run(
                f"{database.insert} into {table} ({listing(schema)}) select {values} from {raw} where {lines}"
            )

        return self.naming_the_line(raw, add)

    def _check(self, name: str, altered_rows: str | None) -> None:
        try:
            fits = not (altered_rows and self.database.rows(altered_rows))
        except Refusal:
            fits = False
        if not fits:
            raise Refusal(f'"{name}" does not fit the column\'s type, {self.kinds[name]}')

    def move(self, source: str, target: str, names: Sequence[str], condition: str) -> int:
        columns = listing(names)
        self.database.run(
            f"{self.database.insert} into {target} ({columns}) select {columns} from {source} where {condition}"
        )
        return self.database.run(f"delete from {source} where {condition}")

    def naming_the_line(self, source: str, change: Callable[[str], int]) -> int:
        """Apply a change that takes a condition on the rows of `source`. If it is refused, say for which line.

        A database does not say which row a statement failed on, so the lines are halved until one is left.
        """
        try:
            with self.database.savepoint():
                return change("true")
        except Refusal as first:
            refusal = first
        low, high = self.database.rows(f"select min(_line), max(_line) from {source}")[0]
        while low is not None and low <= high:
            middle = (low + high) // 2
            lines = f"{source}._line between {low} and {middle}"
            try:
                with self.database.savepoint():
                    change(lines)
                low = middle + 1
            except Refusal as narrower:
                if low == middle:
                    batches = self.database.rows(f"select distinct _batch from {source} where {lines} order by 1")
                    raise Refusal(narrower.reason, f"line {low} of {' or '.join(b for (b,) in batches)}") from None
                high = middle
        raise refusal
