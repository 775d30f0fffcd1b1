"""What every mode has, and what one that chooses among the rows of a key adds."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import polars as pl

from etl_assets.core.model import Model
from etl_assets.core.names import BATCH
from etl_assets.destinations.tables.database import Database, quoted

BATCH_ORDER = "_etl_batch_order"
"""A text that sorts as the names of batches do."""
DIGEST = "_etl_digest"
"""A hash of the values of an arriving row. Null in any other."""


class Mode(Model):
    """Tables store these fields with each receipt, and refuse to mix rows that were loaded under different ones."""

    mode: str
    key: tuple[str, ...] = ()
    newest_by: str | None = None
    decimals: Mapping[str, int] = {}
    """The scale of each of those columns that is a decimal."""

    keeps_outranked: ClassVar[bool] = True
    """Some rows are not shown, and are kept aside in case the newer ones go."""
    lists_everything: ClassVar[bool] = False
    """Each batch is the whole of what the table should show."""

    def shown_batches(self, newest_first: list[str]) -> list[str]:
        """Those of a pipeline's batches of which the table can show rows."""
        return newest_first

    def check_keys(self) -> None:
        """Raise ValueError if the declared keys do not suit the mode."""
        if self.key:
            raise ValueError('"key" is for "mode: upsert".')

    @property
    def ranking(self) -> tuple[str, ...]:
        """The pipeline's columns that decide which rows are shown."""
        return tuple(dict.fromkeys(name for name in (*self.key, self.newest_by) if name and name != BATCH))

    def fitted(self, schema: pl.Schema, spellings: Mapping[str, str]) -> Self:
        """The mode as a table stores it, for rows of this schema and with the table's spelling of their names."""
        own = {name: spellings.get(name, name) for name in self.ranking}
        scales = {own[name]: dtype.scale for name in own if isinstance(dtype := schema[name], pl.Decimal)}
        key, newest_by = tuple(sorted(own[name] for name in self.key)), own.get(self.newest_by or "", self.newest_by)
        return self.model_copy(update={"key": key, "newest_by": newest_by, "decimals": scales})

    def __str__(self) -> str:
        keys = {"mode": self.mode, "key": self.key and f"[{', '.join(self.key)}]", "newest_by": self.newest_by}
        scales = [f"{name} with scale {scale}" for name, scale in self.decimals.items()]
        return ", ".join([f"{name}: {value}" for name, value in keys.items() if value] + scales)


class KeyedMode(Mode):
    """Chooses among the rows that share a `key`."""

    @abstractmethod
    def shows(self, newest_first: str) -> str:
        """An SQL condition for the rows that the table shows, among the rows of some keys. It can use windows."""

    def refuse_ties(self, database: Database, rows: str, table: str) -> None:
        """Raise Held if the mode cannot choose between arriving rows. It is asked when some are outranked."""

    def newest_first(self, database: Database, kinds: Mapping[str, str]) -> str:
        """An SQL order: by `newest_by`, and then by batch."""
        order = [database.ordered(BATCH_ORDER, "text")]
        if (name := self.newest_by) and name != BATCH:
            order.insert(0, database.ordered(quoted(name), kinds[name], decimal=name in self.decimals))
        return ", ".join(f"{term} desc nulls last" for term in order)

    def check_keys(self) -> None:
        if not self.key:
            raise ValueError(f'"mode: {self.mode}" needs "key": the columns that tell one record from another.')
        if not self.newest_by:
            raise ValueError(
                f'"mode: {self.mode}" needs "newest_by": a column, or _batch for the order of batch names.'
            )
        if len(set(self.key)) < len(self.key):
            raise ValueError('"key" names a column twice.')
