"""Writes rows unaltered, makes sure that the table took each change, and finds the line of a row that it refuses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from uuid import uuid4

import polars as pl

from etl_assets.core.dtypes import type_name
from etl_assets.core.errors import Failed
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.tables.bookkeeping import Bookkeeping, Entry
from etl_assets.destinations.tables.database import Constraints, Refusal, listing, quoted

Conversions = Mapping[str, tuple[str, str | None]]
"""For a column, the SQL that gives its value, and a condition for a value that this would alter."""


class Writer:
    """Serves one batch's change to one table."""

    def __init__(
        self,
        books: Bookkeeping,
        constraints: Constraints,
        receipt: Receipt,
        previous: Entry | None,
        rival: Entry | None,
    ) -> None:
        self.books, self.database, self.constraints, self.receipt = books, books.database, constraints, receipt
        self.previous = previous
        """The delivery that this one replaces."""
        self.rival = rival
        """The newest of the pipeline's other batches."""
        self.of_pipeline = books.of_pipeline(receipt.pipeline)
        self.of_batch = books.of_batch(receipt.pipeline, receipt.batch)
        self.loaded: list[str] = []
        """The columns that the pipeline has filled, as against the user's own."""
        self._temporaries: list[str] = []

    @property
    def kinds(self) -> Mapping[str, str]:
        return self.books.columns[self.books.table]

    def temporary(self, names: Iterable[str], *integers: str) -> str:
        """A new temporary table with those columns of the table, and further ones for integers."""
        whole = self.database.own_type(pl.Int64())
        return self._temporary({name: self.kinds[name] for name in names} | dict.fromkeys(integers, whole))

    def _temporary(self, columns: Mapping[str, str]) -> str:
        self._temporaries.append(self.database.create_temporary(f"_etl_{uuid4().hex}", columns))
        return self._temporaries[-1]

    def drop_temporaries(self) -> None:
        while self._temporaries:
            self.database.run(f"drop table {self._temporaries.pop()}")

    def load(self, target: str, frames: Iterable[pl.DataFrame]) -> int:
        """Add rows to the table or to one with its types, and return how many the database was given."""
        rest = iter(frames)
        first = next(rest)
        frames, conversions = chain([first], rest), self._conversions(first.schema)
        if not (conversions or (target == self.books.table and self.constraints.refuses)):
            return self.database.copy(target, frames)
        typed = {name: self.database.own_type(dtype) for name, dtype in first.schema.items() if dtype != pl.Null}
        raw = self._temporary(typed)
        rows = self.database.copy(raw, (pl.DataFrame([frame[name] for name in typed]) for frame in frames))
        self.insert(raw, target, names=first.columns, conversions=conversions)
        return rows

    def _conversions(self, schema: pl.Schema) -> Conversions:
        found: dict[str, tuple[str, str | None]] = {}
        for name, dtype in schema.items():
            if dtype == pl.Null:
                found[name] = "null", None
            elif name in self.kinds and (kind := self.kinds[name]) != self.database.own_type(dtype):
                if not (conversion := self.database.conversion(quoted(name), dtype, kind)):
                    raise Failed(
                        f'its column "{name}" is {kind}, and the pipeline\'s is {type_name(dtype)}. '
                        "Change one of them; a kept column or a function's result can be given a type in the pipeline"
                    )
                found[name] = conversion
        return found

    def insert(
        self,
        source: str,
        target: str,
        condition: str = "true",
        names: Sequence[str] = (),
        conversions: Conversions | None = None,
    ) -> int:
        """Copy rows of `source`, by default with all loaded columns. Return how many the database says it took."""
        values = {name: quoted(name) for name in names or self.loaded}
        checks = {}
        for name, (value, altered) in (conversions or {}).items():
            values[name] = value
            checks[f'"{name}" does not fit the column\'s type, {self.kinds[name]}'] = altered
        if to_table := target == self.books.table:
            checks |= self.blank_keys(values)
        statement = f"{self.database.insert} into {target} ({listing(values)}) select {', '.join(values.values())}"

        def add(rows: str) -> int:
            self.check(source, rows, checks)
            return self.database.run(f"{statement} from {source} where {rows}")

        refusable = checks or (to_table and self.constraints.refuses)
        return self.naming_the_line(source, condition, add) if refusable else add(condition)

    def blank_keys(self, values: Mapping[str, str]) -> dict[str, str | None]:
        names = [name for name in self.constraints.unenforced if name in values]
        return {f'"{name}" is blank, and is in the primary key': f"{values[name]} is null" for name in names}

    def check(self, source: str, rows: str, faults: Mapping[str, str | None]) -> None:
        """Refuse the rows if one meets a condition in `faults`, whose keys are the reasons."""
        for reason, fault in faults.items():
            try:
                found = bool(fault and self.database.rows(f"select 1 from {source} where {rows} and {fault} limit 1"))
            except Refusal:
                found = True
            if found:
                raise Refusal(reason)

    def move(self, source: str, target: str, condition: str) -> int:
        self.insert(source, target, condition)
        return self.delete(source, condition)

    def delete(self, store: str, condition: str) -> int:
        deleted = self.database.run(f"delete from {store} where {condition}")
        in_doubt = self.constraints.intercepts if store == self.books.table else store == self.books.outranked
        if in_doubt and (left := self.database.count(store, condition)):
            raise Ignored(f"it kept {left:,} of the rows that had to be deleted")
        return deleted

    def expect(self, condition: str, rows: int) -> None:
        """Fail unless the table has that many such rows. What a statement reports can be a trigger's invention."""
        if (found := self.database.count(self.books.table, condition)) != rows:
            raise Ignored(f"it has {found:,} rows where {rows:,} were written")

    def naming_the_line(self, source: str, condition: str, change: Callable[[str], int]) -> int:
        """Apply a change that takes a condition on the rows of `source`. If it is refused, say for which line.

        A database does not say which row a statement failed on, so the lines are halved until one is left.
        """
        try:
            with self.database.savepoint():
                return change(condition)
        except Refusal as first:
            refusal = first
        low, high = self.database.rows(f"select min(_line), max(_line) from {source} where {condition}")[0]
        while low is not None and low <= high:
            middle = (low + high) // 2
            lines = f"{condition} and {source}._line between {low} and {middle}"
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


class Ignored(Failed):
    """The table passed over a change without an error."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}. Look for a trigger, a rule or a row security policy that stops the change")
