"""Keeps the delivered values of the shown rows that unchanged records take theirs from.

Anyone can update a row of the table. Without this copy, the update would show in every record that once equalled it.
"""

from collections.abc import Collection, Iterator

import polars as pl

from etl_assets.core.names import BATCH
from etl_assets.destinations.tables.aside import Aside
from etl_assets.destinations.tables.modes.keyed import SHOWN, WAS, KeyedMode, Reach
from etl_assets.destinations.tables.segment import ORIGINALS, OUTRANKED, UNCHANGED, Segment
from etl_assets.destinations.tables.values import among, positions

COPIED = "_etl_copied"
"""Whether a record has a copy."""
_FEW = 0.05


class Originals:
    """Serves one change: `gathered`, then `delivered` and `keep` for some keys at a time, and last `tidy`."""

    def __init__(self, aside: Aside, mode: KeyedMode, reach: Reach) -> None:
        self._aside, self._mode, self._reach = aside, mode, reach
        self._naming = [*mode.identity, BATCH]
        self._consulted: dict[Segment, int] = {}
        """With the number of copies in each."""
        self._spent: list[pl.DataFrame] = []

    def gathered(self, batches: Collection[str]) -> Iterator[pl.DataFrame]:
        """The copies that the change may need of these batches' rows. Those of its own batch go for good."""
        aside = self._aside
        yield from (self._named(copies) for _, copies in aside.take_batch(self._reach.batch, [ORIGINALS]))
        for segment in aside.segments(ORIGINALS):
            if not any(map(segment.may_have, batches)):
                continue
            if (wanted := self._reach.has_key(aside.read(segment, self._mode.key))).any():
                self._consulted[segment] = len(wanted)
                yield self._named(aside.read(segment).filter(wanted))

    def _named(self, copies: pl.DataFrame) -> pl.DataFrame:
        """A version starts at the time of the record that it shows."""
        starts = [name for name in self._mode.adds if name in self._naming]
        return copies.with_columns(copies[str(self._mode.time)].alias(name) for name in starts)

    def delivered(self, records: pl.DataFrame, copies: list[pl.DataFrame]) -> pl.DataFrame:
        """The records with the values of their copies, and with COPIED."""
        if not copies:
            return records.with_columns(pl.lit(False).alias(COPIED))
        found = pl.concat(copies)
        at = positions(records[self._naming], found)
        copied = at.is_not_null() & (records[WAS] == SHOWN)
        own = self._mode.own_columns(records.columns, self._reach)
        # Without its name, since Polars would take one such as "^a.*$" for a pattern.
        values = {name: found[name].alias("").gather(at) for name in self._aside.schema if name not in own}
        restored = (one.zip_with(copied, records[name].alias("")).alias(name) for name, one in values.items())
        return records.with_columns(*restored, copied.alias(COPIED))

    def keep(self, delivered: pl.DataFrame, fate: pl.Series, *, of_all: bool) -> None:
        """Copy each row that is to be shown and may lend its values, as any record that comes back may.

        Where a trigger may change a row as it is written, a copy is needed `of_all`.
        """
        if not self._mode.keeps_unchanged:
            return
        keys = delivered[list(self._mode.key)]
        lends = among(keys, keys.filter(fate == UNCHANGED)) | delivered[WAS].is_in([OUTRANKED, UNCHANGED])
        new = (fate == SHOWN) & (lends | of_all) & ~delivered[COPIED]
        self._aside.add(ORIGINALS, delivered[self._aside.schema.names()].filter(new))
        self._spent.append(delivered[self._naming].filter(delivered[COPIED] & (fate != SHOWN)))

    def tidy(self) -> None:
        """Drop the copies of rows that are no longer shown. A few do no harm, and are not worth a rewrite."""
        if sum(map(len, self._spent)) > _FEW * sum(self._consulted.values()):
            spent, by = pl.concat(self._spent), [*self._mode.ranking, BATCH]
            for _ in self._aside.take(self._consulted, by, lambda copies: among(self._named(copies), spent)):
                pass
