"""One batch's change to one table, as the code for its mode gets it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from etl_assets.core.errors import Failed, Held
from etl_assets.core.names import BATCH, natural_key
from etl_assets.destinations.contract import Receipt, UniqueColumns
from etl_assets.destinations.tables import text_order
from etl_assets.destinations.tables.adapter import Adapter, Where
from etl_assets.destinations.tables.aside import Aside
from etl_assets.destinations.tables.entry import Entry
from etl_assets.destinations.tables.modes import Mode
from etl_assets.destinations.tables.values import span, typed


@dataclass
class Work:
    adapter: Adapter
    receipt: Receipt
    mode: Mode
    previous: Entry | None
    """The delivery that this one replaces."""
    ignored: Sequence[str] = ()
    """Columns in which two records may differ and still say the same."""
    times: tuple[str, str] = ("", "")
    """The least and the greatest `newest_by` of the records that `received` has seen."""
    unique: UniqueColumns | None = None
    _texts: list[pl.Series] = field(default_factory=list)
    """Samples of a `newest_by` that is text."""

    @property
    def own_rows(self) -> Where:
        return Where(self.receipt.pipeline, self.receipt.batch)

    @cached_property
    def aside(self) -> Aside:
        return Aside(self.adapter, self.receipt.pipeline, self.mode.time)

    def received(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The arriving records, checked for what the mode needs of them."""
        mode, ends = self.mode, []
        for frame in frames:
            if blank := next((name for name in mode.ranking if frame[name].has_nulls()), None):
                raise Failed(
                    f'"{blank}" is blank in a row that its preprocess made, and "{mode.mode}" needs a value there'
                )
            ends += [frame[mode.time].bottom_k(1), frame[mode.time].top_k(1)] if mode.time else []
            if mode.time and frame.schema[mode.time] == pl.String:
                self._texts.append(text_order.samples(frame[mode.time]))
            yield frame
        self.times = span(pl.concat(ends)) if ends else self.times
        if mode.time and mode.lists_everything and (not any(map(len, ends)) or self.times[0] != self.times[1]):
            found = "more than one" if self.times[0] != self.times[1] else "no rows, and so no"
            raise Held(
                f'Table "{self.adapter.name}" takes each batch as all there is at one "{mode.time}", and this one has '
                f'{found} "{mode.time}". Have it sent again, or choose another column as "newest_by".',
                for_sender="The file must list everything as of one date or time, and "
                + ("it has several." if self.times[0] != self.times[1] else "it has no records."),
            )

    def batches(self, *, with_own: bool) -> pl.DataFrame:
        """The pipeline's other batches, and this one if so wished, oldest first: `_batch`, `time` and `rows`."""
        pipeline, batch = self.receipt.pipeline, self.receipt.batch
        loaded = [one for one in self.adapter.entries(pipeline=pipeline) if one.receipt.hash]
        loaded = [one for one in loaded if one.rows or not self.mode.time]
        found = [(one.receipt.batch, one.newest, one.rows) for one in loaded if one.receipt.batch != batch]
        found += [(batch, self.times[1], 0)] if with_own else []
        found.sort(key=lambda one: natural_key(one[0]))
        listed = pl.DataFrame(found, {BATCH: pl.String, "time": pl.String, "rows": pl.Int64}, orient="row")
        if not self.mode.time:
            return listed
        return listed.with_columns(self.typed(listed["time"])).sort("time", maintain_order=True)

    def tied(self) -> dict[str, int]:
        """The other batches that list everything at the time of the records received, with their rows."""
        if not (self.mode.lists_everything and self.mode.time):
            return {}
        batches = self.batches(with_own=True)
        is_own = pl.col(BATCH) == self.receipt.batch
        return dict(batches.filter(is_own.any().over("time"), ~is_own).select(BATCH, "rows").rows())

    def unsortable(self) -> str:
        """Why the `newest_by` of the records received does not sort by time, beside that of the other batches."""
        if not any(map(len, self._texts)):
            return ""
        others = [one for one in self.adapter.entries(pipeline=self.receipt.pipeline) if one.receipt.hash]
        ends = [one.newest for one in others if one.receipt.batch != self.receipt.batch]
        return text_order.fault(pl.concat([*self._texts, pl.Series(ends, dtype=pl.String)]))

    def typed(self, times: pl.Series) -> pl.Series:
        return typed(times, self.aside.schema[str(self.mode.time)])
