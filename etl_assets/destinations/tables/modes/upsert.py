"""`mode: upsert`: the table shows the newest record of each key, unless that is a delete."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import polars as pl

from etl_assets.core.names import BATCH, LINE, PART, natural_key
from etl_assets.destinations.tables.modes.keyed import (
    ARRIVING,
    DELETED,
    FATE,
    LIKE,
    SHOWN,
    WAS,
    Fate,
    KeyedMode,
    Reach,
    everything,
)
from etl_assets.destinations.tables.segment import DELETES, OUTRANKED, UNCHANGED
from etl_assets.destinations.tables.values import among, as_one, positions

if TYPE_CHECKING:
    from etl_assets.destinations.tables.aside import Aside, Taken


class Upsert(KeyedMode):
    """Shows the newest record of each key, whatever the order in which the batches came.

    A record that is outranked by an equal one is unchanged. That one is the newest of its key in its own batch.
    """

    allows: ClassVar[tuple[str, ...]] = ("delete_when",)

    def judged(self, records: pl.DataFrame, reach: Reach) -> pl.DataFrame:
        newest = pl.col("key").is_first_distinct()
        digest, batch, deleted = (
            pl.when(newest).then(pl.col(name)).forward_fill() for name in ("digest", "batch", "deleted")
        )
        unchanged = (pl.col("digest") == digest) & (pl.col("batch") != batch) & ~deleted
        first = pl.when("deleted").then(pl.lit(DELETES, Fate)).when(newest).then(pl.lit(SHOWN, Fate))
        fate = first.when(unchanged).then(pl.lit(UNCHANGED, Fate)).otherwise(pl.lit(OUTRANKED, Fate))
        order = {"key": False, "time": True, "batch": True, "part": False, "line": False, "was": False}
        ranked = self.outline(records, reach).sort(list(order), descending=list(order.values()))
        return ranked.select("at", fate.alias(FATE), batch.alias(LIKE)).sort("at").drop("at")

    def due(self, aside: "Aside", reach: Reach) -> Iterator["Taken"]:
        """Deletes, which outrank what is late; what has the values of leaving records; and what is next in line."""
        yield from aside.take(aside.segments(DELETES), self.key, reach.has_key)
        repeating = [segment for segment in aside.segments(UNCHANGED) if segment.like_batch == reach.batch]
        yield from aside.take(repeating, [BATCH], everything)
        if reach.vacated is None or reach.vacated.height:
            best = self._next_in_line(aside, reach.vacated)
            yield from aside.take(aside.segments(OUTRANKED), best.columns, lambda records: among(records, best))

    def _next_in_line(self, aside: "Aside", keys: pl.DataFrame | None) -> pl.DataFrame:
        """For each key, the batch that has its newest outranked record."""
        names = [*self.ranking, BATCH]
        best = aside.schema.to_frame()[names]
        for segment in aside.segments(OUTRANKED):
            found = aside.read(segment, names)
            found = found if keys is None else found.filter(among(found, keys))
            best = self._newest(pl.concat([best, found])) if found.height else best
        return best[[*self.key, BATCH]]

    def _newest(self, records: pl.DataFrame) -> pl.DataFrame:
        order = records[BATCH].cast(pl.Enum(sorted(records[BATCH].unique(), key=natural_key)))
        rank = pl.DataFrame({"time": records[self.time] if self.time else order, "batch": order})
        ranked = records[rank.select(pl.arg_sort_by("time", "batch", descending=True, maintain_order=True)).to_series()]
        return ranked.filter(as_one(ranked[list(self.key)]).is_first_distinct())

    def restored(self, unchanged: pl.DataFrame, earlier: list[pl.DataFrame], whole: pl.DataFrame) -> list[pl.DataFrame]:
        leaving = whole.filter(pl.col(BATCH) == unchanged[LIKE][0], pl.col(WAS) != ARRIVING)
        sources = pl.concat([leaving, *earlier], how="diagonal")
        sources = self._newest(sources.sort([name for name in (PART, LINE) if name in sources.schema]))
        at = positions(unchanged[list(self.key)], sources)
        unchanged, found = unchanged.filter(at.is_not_null()), sources[at.drop_nulls()]
        still = found[WAS] == UNCHANGED
        values = [found[name] for name in whole.columns if name not in unchanged.schema and name != DELETED]
        filled = unchanged.drop(LIKE).with_columns(*values, pl.lit(False).alias(DELETED))[whole.columns].filter(~still)
        return [filled, unchanged.with_columns(found[LIKE]).filter(still)] if earlier else [filled]
