"""Changes a table whose mode chooses among the records of a key. Only keys that the batch has or had are looked at."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from etl_assets.core.names import BATCH, natural_key
from etl_assets.destinations.contract import Moved, Written
from etl_assets.destinations.tables.adapter import Where
from etl_assets.destinations.tables.aside import Taken, count_by_batch
from etl_assets.destinations.tables.buckets import BUCKET_BYTES, Buckets
from etl_assets.destinations.tables.modes.keyed import ARRIVING, DELETED, FATE, LIKE, SHOWN, WAS, Fate, KeyedMode, Reach
from etl_assets.destinations.tables.originals import Originals
from etl_assets.destinations.tables.repeats import check_repeats
from etl_assets.destinations.tables.segment import DELETES, OUTRANKED, UNCHANGED
from etl_assets.destinations.tables.values import as_one, conformed, regrouped
from etl_assets.destinations.tables.work import Work

_MANY = 50_000
"""Keys. With fewer, a join costs little."""


def change_by_key(work: Work, mode: KeyedMode, frames: Iterable[pl.DataFrame] | None) -> Written:
    """Make `frames` the batch's records. Without them, remove it."""
    return _Change(work, mode, frames).make()


class _Change:
    """Gathers the records that matter, has the mode judge them some keys at a time, and moves those whose fate changed.

    In between, a record has the columns of the table, WAS and DELETED. An unchanged one has its own columns,
    WAS and LIKE. A copy from `Originals` has none of these marks.
    """

    def __init__(self, work: Work, mode: KeyedMode, frames: Iterable[pl.DataFrame] | None) -> None:
        self.work, self.mode, self.adapter, self.aside = work, mode, work.adapter, work.aside
        self.key, self.batch, self.withdrawn = list(mode.key), work.receipt.batch, frames is None
        self.schema = mode.with_own_columns(self.aside.schema)
        self.identity = list(mode.identity or mode.key)
        # Rows that another mode loaded cannot be judged. It has no other batch, so they just go.
        self.same_mode = work.previous is None or work.previous.mode == mode
        self.fates: Counter[str] = Counter()
        self.lost: Counter[str] = Counter()
        """For each batch, its unchanged records whose values were in a row that the user has deleted."""
        self._keys = [self.schema.to_frame()[self.key]]
        self._vacated, self._batches_shown = list(self._keys), set[str]()
        self.records = Buckets(self.key, self.adapter.scratch)
        self.arriving = 0 if frames is None else self.records.fill(self._noting_keys(self._arriving(frames)))
        self.entering, self.leaving = self.adapter.spool(), [self.schema.to_frame()[self.identity]]

    def _arriving(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        schema = self.aside.schema | {DELETED: pl.Boolean()}
        for frame in self.work.received(self.adapter.as_stored(conformed(frame, schema) for frame in frames)):
            yield self._marked(frame, ARRIVING).with_columns(frame[DELETED].fill_null(False))

    def _marked(self, records: pl.DataFrame, was: str, like: str = "") -> pl.DataFrame:
        if was == UNCHANGED:
            return records.with_columns(pl.lit(was, Fate).alias(WAS), pl.lit(like).alias(LIKE))
        marks = pl.lit(was, Fate).alias(WAS), pl.lit(was == DELETES).alias(DELETED)
        return conformed(records, self.schema).with_columns(marks)

    def _taken(self, taken: Iterable[Taken]) -> Iterator[pl.DataFrame]:
        return (self._marked(records, segment.kind, segment.like_batch) for segment, records in taken)

    def _noting_keys(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in frames:
            self._keys += [] if self.mode.lists_everything else [frame[self.key]]
            self._vacated += [frame[self.key]] if frame.height and frame[WAS][0] in (SHOWN, DELETES) else []
            yield frame

    def make(self) -> Written:
        work, adapter, mode = self.work, self.adapter, self.mode
        earlier = self.records.fill(self._noting_keys(self._taken(self.aside.take_batch(self.batch))))
        removed = earlier + adapter.count(work.receipt.pipeline, self.batch)
        if self.same_mode and removed > earlier:
            shown = adapter.read(work.own_rows, pl.Schema({name: self.schema[name] for name in self.key}))
            self._keys.append(keys := pl.concat([self._keys[0], *shown]))
            self._vacated.append(keys)
        reach = self._reach(removed)
        originals = Originals(self.aside, mode, reach)
        if self.same_mode:
            self.records.fill(self._shown(reach))
            self.records.fill(self._taken(mode.due(self.aside, reach)))
            self.records.fill(originals.gathered(self._batches_shown))
        for frames in self.records:
            self._settle(*self._whole(frames, originals), reach, originals)
        originals.tidy()
        leaving = Where(work.receipt.pipeline, keys=pl.concat(self.leaving)) if self.same_mode else work.own_rows
        check_repeats(work, self.entering, leaving)
        entering = self.entering if self.entering.height else None
        moved = Moved(*adapter.replace(leaving, entering, self.schema.names(), mode.identity))
        fates, unchanged = self.fates, self.fates[UNCHANGED] if mode.word_for_unchanged == "unchanged" else 0
        outranked = fates[OUTRANKED] + fates[UNCHANGED] - unchanged
        written = Written(adapter.label, fates.total(), removed, outranked, unchanged, fates[DELETES], moved=moved)
        return replace(written, displaced=self._displaced(reach), damaged=sorted(+self.lost, key=natural_key))

    def _shown(self, reach: Reach) -> Iterator[pl.DataFrame]:
        """The rows that the change can affect. Where that is most of them, sifting all is quicker than a join."""
        pipeline, keys = self.work.receipt.pipeline, 0 if reach.keys is None else reach.keys.height
        sifts = keys > _MANY and 2 * keys > sum(one.rows - one.aside for one in self.adapter.entries(pipeline=pipeline))
        where = Where(pipeline, keys=None if sifts else reach.keys, null=self.mode.only_null(reach))
        found = self.adapter.read(where, self.schema)
        if sifts:
            found = (rows.filter(reach.has_key(rows)) for rows in regrouped(found, BUCKET_BYTES))
        for rows in found:
            self._batches_shown.update(rows[BATCH].drop_nulls().unique())
            yield self._marked(rows, SHOWN)

    def _reach(self, removed: int) -> Reach:
        work, previous = self.work, self.work.previous if self.same_mode else None
        # If the user deleted rows of this batch, their keys are unknown, and any record may be affected.
        known = removed == (previous.rows if previous else 0)
        times = [*work.times] * bool(self.arriving)
        times += [previous.oldest, previous.newest] if previous and previous.rows else []
        timed = self.mode.adds and (previous or known)
        return Reach(
            self.batch,
            is_new=known and not removed,
            keys=_distinct(self._keys) if known and not self.mode.lists_everything else None,
            vacated=_distinct(self._vacated) if known else None,
            times=work.typed(pl.Series(times, dtype=pl.String)) if timed else pl.Series(),
            batches=work.batches(with_own=self.arriving > 0) if self.mode.adds else pl.DataFrame(),
            ignored=self.aside.ignored,
        )

    def _whole(self, frames: list[pl.DataFrame], originals: Originals) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records with all their values, as the table has them and as they were delivered.

        Unchanged records that cannot be due go straight back.
        """
        blank = self._marked(self.schema.to_frame(), SHOWN)
        whole = pl.concat([blank, *(frame for frame in frames if DELETED in frame.schema)])
        delivered = originals.delivered(whole, [frame for frame in frames if WAS not in frame.schema])
        restored, earlier = list[pl.DataFrame](), list[pl.DataFrame]()
        unchanged: dict[tuple[str, ...], list[pl.DataFrame]] = {}
        for frame in (frame for frame in frames if LIKE in frame.schema):
            own = frame[BATCH] == self.batch
            earlier += [frame.filter(own)] if own.any() else []
            unchanged.setdefault(tuple(frame.columns), []).extend([] if own.all() else [frame.filter(~own)])
        for alike in map(pl.concat, filter(None, unchanged.values())):
            filled, *still = self.mode.restored(alike, earlier, delivered[whole.columns])
            restored.append(filled[whole.columns])
            self.lost.update(count_by_batch(alike))
            self.lost.subtract(count_by_batch(pl.concat([frame[[BATCH]] for frame in (filled, *still)])))
            for frame in still:
                self._add_unchanged(frame.drop(WAS))
        without_copies = (originals.delivered(records, []) for records in restored)
        return pl.concat([whole, *restored]), pl.concat([delivered, *without_copies])

    def _settle(self, records: pl.DataFrame, delivered: pl.DataFrame, reach: Reach, originals: Originals) -> None:
        """A row that stays in the table keeps the values that it has there. All else goes by the delivered ones."""
        mode, was = self.mode, pl.col(WAS)
        replaced = (pl.col(BATCH) == self.batch) & (was != ARRIVING)
        self.leaving.append(records.filter(replaced, was == SHOWN)[self.identity])
        records, delivered = (one if reach.is_new else one.filter(~replaced) for one in (records, delivered))
        if records.is_empty():
            return
        mode.refuse_ties(records.filter(was == ARRIVING), reach.ignored, self.adapter.name)
        judged = mode.judged(delivered[records.columns], reach)
        stays = (records[WAS] == SHOWN) & (judged[FATE] == SHOWN)
        for name in mode.adds:
            stays &= records[name].eq_missing(judged[name])
        self.fates.update(dict(judged[FATE].filter(records[WAS] == ARRIVING).value_counts().rows()))
        records, fate = records.with_columns(judged), judged[FATE]
        self.leaving.append(records[self.identity].filter((records[WAS] == SHOWN) & ~stays))
        self.entering.append(records[self.schema.names()].filter((fate == SHOWN) & ~stays))
        originals.keep(delivered, fate, of_all=self.adapter.has_triggers)
        for kind in (OUTRANKED, DELETES):
            self.aside.add(kind, delivered[self.aside.schema.names()].filter(fate == kind))
        own = mode.own_columns(self.aside.schema.names(), reach) + [LIKE] * (LIKE in judged.schema)
        self._add_unchanged(records[own].filter(fate == UNCHANGED))

    def _add_unchanged(self, unchanged: pl.DataFrame) -> None:
        if LIKE not in unchanged.schema:
            self.aside.add(UNCHANGED, unchanged)
            return
        for (like,), alike in unchanged.partition_by(LIKE, as_dict=True, include_key=False).items():
            self.aside.add(UNCHANGED, alike, like)

    def _displaced(self, reach: Reach) -> int:
        """For a list of everything, the length of the one that it follows, or of the next if that is shorter."""
        if not self.mode.lists_everything or self.withdrawn:
            return 0
        at, lengths = reach.batches[BATCH].to_list().index(self.batch), reach.batches["rows"].to_list()
        before, after = lengths[at - 1] if at else 0, lengths[at + 1 : at + 2]
        return int(min(before, *after) if after else max(before, self.work.previous.rows if self.work.previous else 0))


def _distinct(keys: list[pl.DataFrame]) -> pl.DataFrame:
    found = pl.concat(keys)
    return found.filter(as_one(found).is_first_distinct())
