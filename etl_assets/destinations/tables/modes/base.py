"""What every mode has. Each says once, for every kind of table, what is shown of a pipeline's records."""

from collections.abc import Mapping
from typing import ClassVar, Self

import polars as pl

from etl_assets.core.model import Model
from etl_assets.core.names import BATCH


class Mode(Model):
    """Tables store these fields with each receipt, and refuse to mix rows that were loaded under different ones."""

    mode: str
    key: tuple[str, ...] = ()
    newest_by: str | None = None
    full: bool = False
    decimals: Mapping[str, int] = {}
    """The scale of each of those columns that is a decimal."""

    needs: ClassVar[tuple[str, ...]] = ()
    allows: ClassVar[tuple[str, ...]] = ()
    """The keys of `load` that it must have, and those that it may have besides."""
    keeps_aside: ClassVar[bool] = True
    """Some records are not shown, and are kept in case the newer ones go."""
    adds: ClassVar[tuple[str, ...]] = ()
    """Columns of its own, which have the type of `newest_by`."""
    word_for_unchanged: ClassVar[str] = "outranked"
    """What people are told of a record that is kept aside and has the values of another."""

    @property
    def lists_everything(self) -> bool:
        """Each batch is the whole of what is current, at one value of `newest_by`."""
        return False

    @property
    def absence_deletes(self) -> bool:
        return self.lists_everything

    @property
    def time(self) -> str | None:
        """The column by which records are newer or older, unless their batches' names decide."""
        return None if self.newest_by == BATCH else self.newest_by

    @property
    def ranking(self) -> tuple[str, ...]:
        """The pipeline's columns that decide which rows are shown."""
        return tuple(dict.fromkeys(filter(None, (*self.key, self.time))))

    def with_own_columns(self, schema: pl.Schema) -> pl.Schema:
        return pl.Schema(schema | {name: schema[str(self.time)] for name in self.adds})

    def check(self) -> None:
        """Raise ValueError if the keys' values do not suit the mode."""
        if len(set(self.key)) < len(self.key):
            raise ValueError('"key" names a column twice.')

    def fitted(self, schema: pl.Schema, spellings: Mapping[str, str]) -> Self:
        """The mode as a table stores it, for rows of this schema and with the table's spelling of their names."""
        own = {name: spellings.get(name, name) for name in self.ranking}
        scales = {own[name]: dtype.scale for name in own if isinstance(dtype := schema[name], pl.Decimal)}
        key, newest_by = tuple(sorted(own[name] for name in self.key)), own.get(self.newest_by or "", self.newest_by)
        return self.model_copy(update={"key": key, "newest_by": newest_by, "decimals": scales})

    def __str__(self) -> str:
        keys = {"mode": self.mode, "key": self.key and f"[{', '.join(self.key)}]", "newest_by": self.newest_by}
        scales = [f"{name} with scale {scale}" for name, scale in self.decimals.items()]
        return ", ".join([f"{name}: {value}" for name, value in keys.items() if value] + ["full"] * self.full + scales)
