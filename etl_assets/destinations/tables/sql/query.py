"""Reads a user's query, through a connection of its own that cannot write."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.destinations.tables.sql.database import Database, quoted
from etl_assets.destinations.tables.values import conformed

_LAST_SEMICOLON = re.compile(r";(\s|--[^\n'\"]*(\n|$))*$")
_MOST_LISTED = 20_000
"""A longer list of values takes a database longer to parse than its table takes to read."""


class Reader(Database, ABC):
    """A database that is only read. `open` comes first, and `close` last."""

    _kinds: dict[str, str]

    def open(self, query: str, limit: int | None = None) -> None:
        # As a subquery it can only be a select. The line ends keep a last comment from swallowing the bracket.
        self._rows = f"(\n{_LAST_SEMICOLON.sub('', query)}\n) as _etl_query"
        described = self._described(f"select * from {self._rows}")
        if limit is not None:
            self._rows = f"(select * from {self._rows} limit {limit}) as _etl_query"
        self._kinds = dict(described)
        if len(self._kinds) < len(described):
            raise Failed('two of its columns have one name. Rename one with "as"')

    @abstractmethod
    def _described(self, select: str) -> list[tuple[str, str]]:
        """The name and type of each column. Raises Failed for more than one statement."""

    @property
    def names(self) -> list[str]:
        return list(self._kinds)

    def dtypes(self, names: Sequence[str]) -> pl.Schema:
        """A type that the product lacks, such as uuid, is text."""
        values = {name: f"(select {quoted(name)} as value from {self._rows}) as every" for name in names}
        return pl.Schema({name: self.dtype_of(self._kinds[name], values[name]) or pl.String() for name in names})

    def frames(self, schema: pl.Schema, wanted: pl.Series | None = None) -> Iterator[pl.DataFrame]:
        """At least one. With `wanted`, rows whose first column has none of those values may be left out."""
        values = ", ".join(f"{self._value(name, dtype)} as {quoted(name)}" for name, dtype in schema.items())
        condition = "true" if wanted is None else self._among(*next(iter(schema.items())), wanted)
        yield schema.to_frame()
        rows = f"(select {values} from {self._rows} where {condition}) as _etl_rows"
        yield from (conformed(frame, schema) for frame in self.read(rows, schema, "true"))

    def _value(self, name: str, dtype: pl.DataType) -> str:
        """The cast also takes the padding off a char(n). It would keep SQLite from using an index on plain text."""
        is_plain = dtype != pl.String or re.search("text|var", self._kinds[name], re.IGNORECASE)
        return quoted(name) if is_plain else f"cast({quoted(name)} as text)"

    def _among(self, name: str, dtype: pl.DataType, wanted: pl.Series) -> str:
        """Only integers and text are spelled alike in every database."""
        if len(wanted) > _MOST_LISTED or not (dtype == pl.Int64 or dtype == wanted.dtype == pl.String):
            return "true"
        values = wanted.cast(dtype, strict=False).drop_nulls()
        listed = [self.literal(one) if isinstance(one, str) else str(one) for one in values]
        return f"{self._value(name, dtype)} in ({', '.join(listed)})" if listed else "false"
