"""Steps whose result for a row depends on other rows. Each sees the whole batch, never a chunk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import polars as pl
from pydantic import Field, model_validator

from etl_assets.columns.expression import Expression, columns_of, evaluate_groups
from etl_assets.columns.sql import named
from etl_assets.core.model import OneOrMore
from etl_assets.core.names import BATCH, LINE, PART, PLACE
from etl_assets.core.spool import Spool
from etl_assets.steps.base import Context, Frames, OnColumns, Step

_CHUNK_ROWS = 100_000


def in_chunks(frame: pl.DataFrame) -> Iterable[pl.DataFrame]:
    return frame.iter_slices(_CHUNK_ROWS) if frame.height else [frame]


def _with_part(key: Sequence[str], rows: Spool) -> Sequence[str]:
    """The key, with `_part` if it has `_line`: each part has its own line 2, so a line alone is no one record."""
    return [PART, *key] if LINE in key and PART not in key and PART in rows.frame(0).schema else key


class Dedupe(Step):
    """Keeps one row for each key in the batch.

    The others are counted as filtered. The keys are held in memory.

    Example:
        - dedupe: {key: [id], keep: last}
    """

    drops = True
    key: OneOrMore[str] = ()
    """The columns that make two rows duplicates. Nulls equal each other. Without a key, whole rows are compared."""
    keep: Literal["first", "last"] = "first"
    """Which of the rows with one key stays."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"key": declared or ()}

    @property
    def reads(self) -> Iterable[str]:
        return self.key

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        spool = Spool(context.scratch).fill(frames)
        key = pl.struct(list(map(named, _with_part(self.key, spool))) or pl.exclude(PLACE))
        stays = spool.scan().select(key.is_first_distinct() if self.keep == "first" else key.is_last_distinct())
        flags, start = stays.collect().to_series(), 0
        for frame in spool:
            yield frame.filter(flags.slice(start, frame.height))
            start += frame.height


class Sort(Step):
    """Sorts the batch's rows.

    Ties keep their order, and nulls come last. The whole batch is held in memory.

    Example:
        - sort: {by: [amount, id], descending: true}
    """

    by: OneOrMore[str]
    """The columns to sort by. A later one settles the ties of those before it."""
    descending: OneOrMore[bool] = (False,)
    """Puts the greatest values first. Give one value for all the columns of `by`, or a list with one for each."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"by": declared}

    @model_validator(mode="after")
    def _one_direction_for_each_column(self) -> Self:
        if len(self.descending) not in (1, len(self.by)):
            raise ValueError('"descending" takes one value for all the columns of "by", or one for each.')
        return self

    @property
    def reads(self) -> Iterable[str]:
        return self.by

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        spool = Spool(context.scratch).fill(frames)
        descending = self.descending * len(self.by) if len(self.descending) == 1 else self.descending
        ordered = spool.scan().sort(map(named, self.by), descending=descending, nulls_last=True, maintain_order=True)
        yield from in_chunks(ordered.collect())


class FillDown(OnColumns):
    """Fills each blank with the nearest value above it.

    If that value was in a rejected or [dropped](amending.md) record, the row is rejected too. It starts afresh in each
    sheet or zip member.

    Example:
        - fill_down: status
    """

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        spool = Spool(context.scratch).fill(frames)
        gaps = {name: context.rejected_with(name) for name in self.columns}
        above: dict[str, pl.DataFrame] = {}
        for frame in spool:
            for name in self.columns:
                lines = frame[LINE] if LINE in frame.schema else pl.repeat(0, frame.height, dtype=pl.Int64, eager=True)
                part = {PART: frame[PART]} if PART in frame.schema else {}
                known = pl.DataFrame({**part, "value": frame[name], "line": lines}).with_columns(
                    line=pl.when(pl.col("value").is_not_null()).then("line")
                )
                fill = pl.col("value", "line").forward_fill()
                fill = fill.over(pl.col(PART).rle_id()) if part else fill
                filled = pl.concat([above.get(name, known.clear(1)), known]).with_columns(fill)
                above[name], filled = filled.tail(1), filled[1:].with_columns(pl.col("line").fill_null(0))
                frame = frame.with_columns(filled["value"].alias(name))
                if len(gaps[name]):
                    between = gaps[name].rank(known.with_columns(line=lines)) > gaps[name].rank(filled)
                    message = "the record above that holds its value was rejected or dropped."
                    frame = frame.with_columns(pl.when(~between).then(pl.lit(frame[name])).alias(name))
                    frame = context.reject(frame, between, self.name, message, name)
            yield frame


class Aggregate(Step):
    """Makes one row for each group of the batch's rows, as SQL's `group by` does.

    It can stand only in a `preprocess`. The groups are held in memory, and come in the order of their first rows.

    Example:
        - aggregate: {by: status, columns: {orders: count(*), total: sum(amount)}}
    """

    drops = True
    only_in_preprocess = True
    by: OneOrMore[str] = ()
    """The columns whose values make a group. Without them, the whole batch gives one row."""
    columns: dict[str, Expression] = Field(min_length=1)
    """Each new column's name, with an expression of [aggregate functions](expressions.md#aggregate-functions)."""

    @property
    def reads(self) -> Iterable[str]:
        names = [*self.by, *(name for text in self.columns.values() for name in columns_of(text))]
        return [name for name in names if name != BATCH]

    @property
    def changes(self) -> Mapping[str, Iterable[str]]:
        return {name: columns_of(text) for name, text in self.columns.items()}

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        spool = Spool(context.scratch).fill(frames)
        groups, results = evaluate_groups(self.columns, spool.scan(), _with_part(self.by, spool), context.scope)
        context.count(added=max(0, max(map(len, results.values())) - spool.height))
        for name, result in results.items():
            reasons = result["fault"].drop_nulls()
            context.reject(result, result["fault"].is_not_null(), f"{self.name}: " + reasons, reasons, name)
        yield from in_chunks(
            pl.DataFrame([*groups, *(result["value"].alias(name) for name, result in results.items())])
        )
