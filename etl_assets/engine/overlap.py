"""How many of an earlier delivery's records a new one still has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl

from etl_assets.core.counts import Counts
from etl_assets.core.errors import EtlError
from etl_assets.core.names import LINE, PLACE
from etl_assets.core.spool import Spool
from etl_assets.engine import stored
from etl_assets.engine.facts import Facts
from etl_assets.engine.holdings import Holdings
from etl_assets.steps.base import Frames
from etl_assets.store.batch import Batch

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Overlap:
    """The rows of an earlier delivery and of a new one, to be compared."""

    old: Callable[[], Frames]
    new: Callable[[], Frames]
    before: int
    after: int
    schema: pl.Schema
    key: Sequence[str]
    """The columns by which a table tells records apart."""
    unique: Sequence[str]

    def kept(self) -> int:
        """How many of the earlier records the new delivery still has.

        They are matched by the key if there is one, and otherwise by the first set of columns that finds at least half.
        """
        try:
            if self.key and set(self.key) <= set(self.schema):
                return self._found(self.key)[0]
            kept = self._found(self.schema)[0]
            return kept if kept * 2 >= self.before else next(self._restated(), kept)
        except EtlError:  # A changed pipeline may not read the earlier delivery any more. Counts must do then.
            return min(self.before, self.after)

    def _restated(self) -> Iterator[int]:
        """The matches by all but the amounts, since a correction may change every amount."""
        words = [name for name, dtype in self.schema.items() if not dtype.is_numeric()]
        for name in [name for name in self.unique if name in self.schema]:
            if (kept := self._found(dict.fromkeys([name, *words]))[0]) * 2 >= self.before:
                yield kept
        whole = [name for name, dtype in self.schema.items() if dtype.is_integer() and name != LINE]
        for columns in dict.fromkeys(((*words, *whole), (*words, *whole[:1]), tuple(words))):
            kept, distinct = self._found(columns) if columns else (0, 0)
            if kept >= self.before * _NEARLY_ALL and distinct * 2 >= self.before:
                yield kept

    def has_grown(self) -> bool:
        """Whether the new delivery is longer and has the earlier one's records. Their first chunk stands for them."""
        try:
            if not 0 < self.before < self.after:
                return False
            old = _hashes(islice(self.old(), 1), self.schema)
            return len(old) > 0 and old.is_in(_hashes(self.new(), self.schema).implode()).all()
        except EtlError:
            return False

    def _found(self, columns: Iterable[str]) -> tuple[int, int]:
        """How many earlier rows are there again by these columns, and how many different ones there were."""
        old, new = _hashes(self.old(), columns), _hashes(self.new(), columns)
        return min(int(old.is_in(new.implode()).sum()), len(new)), old.n_unique()


def overlaps(facts: Facts, earlier: Batch) -> Iterator[Overlap]:
    """Compare the delivery with what is loaded of `earlier`.

    That is read from its kept copy or, once the run has the tables' locks, from rows that only a table has.
    """
    session, plan, live = facts.session, facts.pipeline.plan, earlier.manifest.live
    key = next((destination.identity for destination in session.destinations if destination.identity), ())
    declared, sources = facts.pipeline.validation.columns, plan.shapes["enrich"].sources
    unique = [name for name, column in declared.items() if column.unique]
    if "load" not in facts.counts and live and not live.undone:
        old, new = (
            partial(stored.replay, session, *each, "validate")
            for each in ((earlier, live), (facts.batch, facts.delivery))
        )
        before = sum((record.counts for stage, record in live.stages.items() if stage in facts.counts), Counts())
        key = tuple(name for name in declared if name in sources(key))
        sizes = before.remaining or live.loaded, facts.total.remaining
        yield Overlap(old, new, *sizes, plan.schema("validate"), key, unique)
    if facts.rows is None:
        return
    rows, holdings = facts.rows, facts.holdings
    if earlier is not facts.batch:
        (holdings := Holdings(session, earlier.manifest)).ask()
    from_file = {name: dtype for name, dtype in next(iter(rows)).schema.items() if sources([name]) & declared.keys()}
    for state, receipt in holdings.foreign():
        takes_all = any(load.target is state.destination and load.takes_all for load in facts.pipeline.load)
        found = state.destination.rows_of(receipt, pl.Schema(from_file), session.publisher) if takes_all else None
        if found is not None and (there := Spool(facts.batch.scratch).fill(found)).height:
            schema = next(iter(there)).schema
            yield Overlap(there.__iter__, rows.__iter__, there.height, rows.height, schema, key, unique)


def _hashes(frames: Frames, columns: Iterable[str]) -> pl.Series:
    return pl.concat(frame[[name for name in columns if name not in PLACE] or [LINE]].hash_rows() for frame in frames)
