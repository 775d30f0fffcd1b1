"""Adds columns from a table of keys."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, Self

import polars as pl
from pydantic import Field, field_validator, model_validator

from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.convert import declared_values, values_like
from etl_assets.columns.key_types import as_type, comparable
from etl_assets.columns.scalars import Spelled
from etl_assets.core.errors import PipelineError, as_pipeline_error
from etl_assets.core.frames import from_values
from etl_assets.core.model import OneOrMore, listed
from etl_assets.core.names import LINE, PLACE, fold, unknown
from etl_assets.core.places import place_in_words, places_in
from etl_assets.steps.base import Context, Frames, Step

_ROW = "_row"
_FEW = 1_000

_Find = Callable[[pl.DataFrame], pl.Series]
"""From keys to their rows in the table, with null for a miss."""


class Lookup(Step):
    """Adds columns by [looking up](steps.md#lookup) each row's key in a table.

    The table is either written in the step, as `values`, or is one of the pipeline's inputs. A table with a repeated
    key is refused.

    Example:
        - lookup: {key: status, into: label, values: {open: Unpaid}, default: Other}
        - lookup: {key: sku, input: products, take: {product: name}, missing: reject}
    """

    key: OneOrMore[str] = Field(min_length=1)
    """The row's column whose value is looked up. With `input`, it can be several columns. A blank key is a miss."""
    into: str | None = None
    """The name of the new column, which `values` needs. With `input`, it gets the one column under `take`, or else the
    input's column of the same name."""
    values: dict[Spelled, Any] | None = None
    """The table itself: each key with its value. Give either this or `input`."""
    type: Column | None = None
    """The type, or the column keys, of what `values` gives. Without it, the values are text."""
    input: str | None = None
    """The name of the table among the pipeline's `inputs`."""
    match: OneOrMore[str] = ()
    """The input's key columns, one for each of `key`, if they are named otherwise."""
    take: dict[str, str] = {}  # noqa: RUF012  pydantic copies a default.
    """The input's columns to add. Give a list of their names, or each new name with the input's name for it."""
    default: Spelled | None = None
    """The value that a row gets if its key is not in the table. Without it, the row gets null."""
    missing: Literal["default", "reject"] = "default"
    """What to do with a row whose key is not in the table. With `default` it goes on, with the value of the key
    `default`. With `reject` it is a reject."""

    @field_validator("take", mode="before", json_schema_input_type=OneOrMore[str] | dict[str, str])
    @classmethod
    def _same_names(cls, take: Any) -> Any:
        return take if isinstance(take, dict) else {name: name for name in listed(take)}

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if (self.values is None) == (self.input is None):
            raise ValueError('give either "values" or "input".')
        if self.input is None and (not self.into or len(self.key) > 1 or self.take or self.match):
            raise ValueError('with "values", give one "key" and "into", and neither "take" nor "match".')
        if not self._taken or (self.into and len(self.take) > 1):
            raise ValueError('name the columns to "take", or one column to go "into".')
        if self.match and len(self.match) != len(self.key):
            raise ValueError('"match" needs one column of the input for each "key".')
        return self

    @property
    def _taken(self) -> dict[str, str]:
        """New names, each with its column in the table."""
        return {self.into: next(iter(self.take.values()), self.into)} if self.into else self.take

    @property
    def reads(self) -> Iterable[str]:
        return self.key

    @property
    def must_match(self) -> Iterable[str]:
        return self.key if self.missing == "reject" else ()

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return dict.fromkeys(self._taken, self.key)

    @property
    def inputs(self) -> Iterable[str]:
        return [self.input] if self.input else []

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        find: _Find | None = None
        for frame in frames:
            keys = pl.DataFrame([comparable(frame[name]).alias(str(at)) for at, name in enumerate(self.key)])
            if find is None:
                find, answers = self._table_for(keys.schema, context)
            rows = find(keys)
            misses = rows.null_count()
            context.tally.notes[f"lookup misses: {', '.join(self._taken)}"] += misses
            frame = frame.hstack(answers[rows.fill_null(answers.height - 1)])
            if misses and self.missing == "reject":
                frame = context.reject(frame, rows.is_null(), self.name, "not in the lookup table.", self.key[0])
            yield frame

    @cached_property
    def _inline_tables(self) -> dict[object, tuple[_Find, pl.DataFrame]]:
        return {}

    def _table_for(self, schema: pl.Schema, context: Context) -> tuple[_Find, pl.DataFrame]:
        """That of `values` is the same for every batch, so it is made once."""
        known, key = {} if self.input else self._inline_tables, (*schema.dtypes(), context.spelling)
        if key not in known:
            known[key] = self._table(schema, context)
        return known[key]

    def _table(self, schema: pl.Schema, context: Context) -> tuple[_Find, pl.DataFrame]:
        """The way to find keys, and the answers, whose last row is the one for a miss."""
        keys, answers = self._from_input(context) if self.input else self._inline(context.spelling)
        typed = [
            as_type(key, dtype, context.spelling).alias(name)
            for key, (name, dtype) in zip(keys, schema.items(), strict=True)
        ]
        index = pl.DataFrame(typed).with_row_index(_ROW).drop_nulls()
        if index.n_unique(schema.names()) < index.height:
            raise PipelineError(self._repeated(index.filter(~pl.struct(schema.names()).is_first_distinct()), context))
        defaults = [
            series.clear(1) if self.default is None else values_like(series.dtype, [self.default], context.spelling)
            for series in answers
        ]
        miss = pl.DataFrame(dict(zip(answers.columns, defaults, strict=True)))
        return _finder(index), pl.concat([answers, miss], rechunk=True)  # Rows are taken far quicker from one piece.

    def _inline(self, spelling: Spelling) -> tuple[list[pl.Series], pl.DataFrame]:
        values = self.values or {}
        answers = from_values(self.into or "", list(values.values()))
        if self.type or answers.dtype == pl.Null:
            texts = [None if value is None else str(value) for value in values.values()]
            with as_pipeline_error():
                answers = declared_values("values", texts, self.type or Column(), spelling).alias(answers.name)
        return [pl.Series(list(values), dtype=pl.String)], answers.to_frame()

    def _from_input(self, context: Context) -> tuple[list[pl.Series], pl.DataFrame]:
        table = context.input(self.input or "")
        loosely = {fold(name): name for name in table.columns}

        def column(name: str) -> pl.Series:
            if fold(name) not in loosely:
                others = [each for each in table.columns if each not in PLACE]
                raise PipelineError(f'in the input "{self.input}": {unknown("column", name, others)}')
            return table[name if name in table.schema else loosely[fold(name)]]

        return list(map(column, self.match or self.key)), pl.DataFrame(
            {new: column(old) for new, old in self._taken.items()}
        )

    def _repeated(self, repeats: pl.DataFrame, context: Context) -> str:
        row = repeats[_ROW][0]
        if self.input is None:
            return (
                f'"values" has the key "{list(self.values or {})[row]}" twice, once it is read as its column\'s type.'
            )
        table = context.input(self.input)
        place = f" on {place_in_words(places_in(table).row(row, named=True))}" if LINE in table.schema else ""
        return (
            f'the input "{self.input}" has a repeated key{place}, which would multiply rows. '
            'Remove it, or add "dedupe" to the input\'s preprocess.'
        )


def _finder(index: pl.DataFrame) -> _Find:
    """`index` has the table's keys with their row numbers. Among a few texts, a cast finds in half a join's time."""
    known = index.drop(_ROW)
    if known.dtypes == [pl.String] and known.height <= _FEW:
        texts = pl.Enum(known.to_series())
        return lambda keys: index[_ROW].gather(keys.to_series().cast(texts, strict=False).to_physical())
    return lambda keys: keys.join(index, on=keys.columns, how="left", maintain_order="left")[_ROW]
