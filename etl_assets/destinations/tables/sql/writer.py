"""Writes rows unaltered, makes sure that the table took each change, and finds the line of a row that it refuses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from uuid import uuid4

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import LINE
from etl_assets.destinations.tables.refusal import Refusal
from etl_assets.destinations.tables.sql.bookkeeping import Bookkeeping
from etl_assets.destinations.tables.sql.database import Constraints, listing, quoted
from etl_assets.destinations.tables.values import peeked

Conversions = Mapping[str, tuple[str, str | None]]
"""For a column, the SQL that gives its value, and a condition for a value that this would alter."""


class Writer:
    """Serves one batch's change to one table."""

    def __init__(self, books: Bookkeeping, constraints: Constraints) -> None:
        self.books, self.database, self.table, self.constraints = books, books.database, books.table, constraints
        self.filled: list[str] = []
        """The columns that the pipeline has filled, as against the user's own."""
        self._temporaries: list[str] = []

    @property
    def kinds(self) -> Mapping[str, str]:
        return self.books.kinds[self.table]

    def temporary(self, schema: pl.Schema) -> str:
        """A new temporary table for such rows, with the table's types where it has the column."""
        own = self.database.own_type
        return self._temporary({name: self.kinds.get(name) or own(dtype) for name, dtype in schema.items()})

    def _temporary(self, columns: Mapping[str, str]) -> str:
        self._temporaries.append(self.database.create_temporary(f"_etl_{uuid4().hex}", columns))
        return self._temporaries[-1]

    def drop_temporaries(self) -> None:
        while self._temporaries:
            self.database.run(f"drop table {self._temporaries.pop()}")

    def among(self, keys: pl.DataFrame) -> str:
        """A condition that a row equals one of `keys`, in the columns of those."""
        temporary, names = self.temporary(keys.schema), listing(keys.columns)
        self.load(temporary, [keys], as_stored=True)
        self.database.prepare_for_joins(temporary, keys.columns)
        return f"({names}) in (select {names} from {temporary})"

    def load(self, target: str, frames: Iterable[pl.DataFrame], *, as_stored: bool = False) -> int:
        """Add rows to the table or to one with its types, and return how many the database was given.

        Values that are `as_stored` have come out of the table, and need no check.
        """
        first, frames = peeked(frames)
        conversions = self._conversions(first.schema)
        if not (conversions or (target == self.table and self.constraints.refuses)):
            return self.database.copy(target, frames)
        typed = {name: self.database.own_type(dtype) for name, dtype in first.schema.items() if dtype != pl.Null}
        raw = self._temporary(typed)
        rows = self.database.copy(raw, (pl.DataFrame([frame[name] for name in typed]) for frame in frames))
        conversions = {name: (value, None if as_stored else altered) for name, (value, altered) in conversions.items()}
        self.insert(raw, target, first.columns, conversions=conversions)
        return rows

    def may_alter(self, schema: pl.Schema) -> bool:
        """Whether the table may refuse such values, or spell them in its own way."""
        respelled = any(self.kinds.get(name) in self.database.respelling for name in schema)
        return respelled or bool(self._conversions(schema))

    def _conversions(self, schema: pl.Schema) -> Conversions:
        found: dict[str, tuple[str, str | None]] = {}
        for name, dtype in schema.items():
            if dtype == pl.Null:
                found[name] = "null", None
            elif name in self.kinds and (kind := self.kinds[name]) != self.database.own_type(dtype):
                # What arrives has passed `fit`. Without a conversion, this is the column's own text coming back.
                found[name] = self.database.conversion(quoted(name), dtype, kind) or (
                    self.database.from_text(quoted(name), kind),
                    None,
                )
        return found

    def insert(
        self,
        source: str,
        target: str,
        names: Sequence[str],
        condition: str = "true",
        conversions: Conversions | None = None,
    ) -> int:
        """Copy those columns of rows of `source`. Return how many the database says it took."""
        values = {name: quoted(name) for name in names}
        checks = {}
        for name, (value, altered) in (conversions or {}).items():
            values[name] = value
            checks[f'"{name}" does not fit the column\'s type, {self.kinds[name]}'] = altered
        if to_table := target == self.table:
            checks |= self.blank_keys(values)
        statement = f"{self.database.insert} into {target} ({listing(values)}) select {', '.join(values.values())}"

        def add(rows: str) -> int:
            self.check(source, rows, checks)
            return self.database.run(f"{statement} from {source} where {rows}")

        refusable = (checks or (to_table and self.constraints.refuses)) and LINE in names
        return self.naming_the_line(source, condition, add) if refusable else add(condition)

    def blank_keys(self, values: Mapping[str, str]) -> dict[str, str | None]:
        names = [name for name in self.constraints.unenforced if name in values]
        return {f'"{name}" is blank, and is in the primary key': f"{values[name]} is null" for name in names}

    def check(self, source: str, rows: str, faults: Mapping[str, str | None]) -> None:
        """Refuse the rows if one meets a condition in `faults`, whose keys are the reasons."""
        for reason, fault in faults.items():
            first = f"select _line, _batch from {source} where {rows} and {fault} order by _line limit 1"
            try:
                found = self.database.rows(first) if fault else []
            except Refusal:
                raise Refusal(reason) from None
            for line, batch in found:
                raise Refusal(reason, line, batch)

    def delete(self, condition: str) -> int:
        deleted = self.database.run(f"delete from {self.table} where {condition}")
        if self.constraints.intercepts and (left := self.database.count(self.table, condition)):
            raise Ignored(f"it kept {left:,} of the rows that had to be deleted")
        return deleted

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
                    raise Refusal(narrower.reason, low, " or ".join(b for (b,) in batches)) from None
                high = middle
        raise refusal


class Ignored(Failed):
    """The table passed over a change without an error."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}. Look for a trigger, a rule or a row security policy that stops the change")
