"""`mode: replace`: the table shows all of a key's records from the newest batch that has any."""

from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from etl_assets.destinations.tables.modes.keyed import FATE, SHOWN, Fate, Reach
from etl_assets.destinations.tables.modes.upsert import Upsert
from etl_assets.destinations.tables.segment import OUTRANKED


class Replace(Upsert):
    """Shows all of a key's rows from the newest batch that has any, such as the restated lines of an order.

    For a key, a batch is as new as the newest of its records.
    """

    allows: ClassVar[tuple[str, ...]] = ()
    keeps_unchanged: ClassVar[bool] = False

    @property
    def absence_deletes(self) -> bool:
        return True

    @property
    def identity(self) -> tuple[str, ...]:
        return ()

    def judged(self, records: pl.DataFrame, reach: Reach) -> pl.DataFrame:
        newest = pl.when(pl.col("key").is_first_distinct()).then("batch").forward_fill()
        fate = pl.when(pl.col("batch") == newest).then(pl.lit(SHOWN, Fate)).otherwise(pl.lit(OUTRANKED, Fate))
        ranked = self.outline(records, reach, digest=False).sort("key", "time", "batch", descending=True)
        return ranked.select("at", fate.alias(FATE)).sort("at").drop("at")

    def refuse_ties(self, arriving: pl.DataFrame, ignored: Sequence[str], table: str) -> None:
        """A key has as many rows as it likes."""
