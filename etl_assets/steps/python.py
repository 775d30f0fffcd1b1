"""A user's own function as a step."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, Self

import polars as pl
from pydantic import model_validator

from etl_assets.columns.attempts import patch
from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.convert import convert
from etl_assets.columns.moments import for_typed
from etl_assets.core.dtypes import texts_of
from etl_assets.core.errors import Held, PipelineError
from etl_assets.core.frames import FrameKind, annotated_kind, for_users, from_users, from_values, kind_of, to_values
from etl_assets.core.model import OneOrMore
from etl_assets.core.names import LINE, PART, PLACE
from etl_assets.core.one_schema import with_one_schema
from etl_assets.core.places import Places, place_columns
from etl_assets.core.references import Reference
from etl_assets.steps.base import Context, Frames, Step
from etl_assets.steps.whole_batch import in_chunks


class Python(Step):
    """Calls [a Python function of your own](steps.md#python).

    With `column`, the function is called for each value that is not null. Without it, the function gets the whole batch
    as a frame and returns a frame, which must keep `_line` and any `_part`.

    Example:
        - python: {function: 'cleaning:domain', column: email, into: domain}
        - python: {email: 'str.title'}
        - python: 'cleaning:with_share'
    """

    drops = True
    function: Reference
    """The function to call. Its module lies beside the pipeline file, or is installed."""
    column: OneOrMore[str] = ()
    """The columns whose values the function is called for. Each result takes its value's place, unless `into` is set.
    """
    into: str | None = None
    """For a function of one column, the new column that takes the results."""
    type: Column | None = None
    """For a function of a column, the type or the column keys of its results. Without it, each batch's results tell the
    type, so set it if they go to a table."""
    on_failure: Literal["reject", "keep"] = "reject"
    """For a function of a column, what to do when it raises an error. `reject` makes the row a reject. `keep` makes the
    value null, and puts the error in `<column>_error`."""
    frame: FrameKind | None = None
    """For a function of a frame, the kind of frame that it gets. By default that is pandas, unless its parameter is
    annotated `pl.DataFrame`."""
    chunked: bool = False
    """Calls a function of a frame for each chunk of rows, so that the batch need not fit in memory."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        if not isinstance(declared, dict):
            return {"function": declared}
        columns = [key for key in declared if key not in cls.model_fields]
        if "function" in declared or len(columns) != 1:
            return declared
        options = {key: value for key, value in declared.items() if key in cls.model_fields}
        return {"column": columns, "function": declared[columns[0]], **options}

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        unfit = self.model_fields_set & ({"frame", "chunked"} if self.column else {"into", "type", "on_failure"})
        if unfit:
            raise ValueError(f'"{unfit.pop()}" is for a function of {"a frame" if self.column else "a column"}.')
        if self.changes.keys() & set(PLACE) or (self.into and len(self.column) > 1):
            raise ValueError(f'give one "column" for "into", and do not change "{LINE}" or "{PART}".')
        return self

    @property
    def reads(self) -> Iterable[str]:
        return self.column

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        errors = {f"{self.into or name}_error": [name] for name in self.column if self.on_failure == "keep"}
        return ({self.into: self.column} if self.into else {}) | errors

    @property
    def changes(self) -> Mapping[str, Iterable[str]]:
        return {} if self.into else {name: [name] for name in self.column}

    @property
    def external(self) -> bool:
        return True

    @property
    def opaque(self) -> bool:
        return not self.column

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        if self.column:
            results = (self._on_values(frame, context) for frame in frames)
        else:
            results = (self._on_frame(frame, context) for frame in (frames if self.chunked else [pl.concat(frames)]))
        for frame in with_one_schema(results, context.scratch) if self.column or self.chunked else results:
            yield from in_chunks(frame)

    def _on_values(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        for name in self.column:
            target = self.into or name
            results, errors = _call_each(self.function, to_values(frame[name]), context)
            values = from_values(target, results)
            reasons = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
            if errors:
                reasons = reasons.scatter(list(errors), list(errors.values()))
            if self.type:
                column = for_typed(self.type) if values.dtype.is_temporal() else self.type
                typed = convert(texts_of(values), column, Spelling())
                values, reasons = (
                    typed.values.alias(target),
                    patch(reasons, typed.failed, "the result is " + typed.reasons()),
                )
            if self.on_failure == "keep":
                frame = frame.with_columns(values, reasons.alias(f"{target}_error"))
            else:
                frame = context.reject(frame, reasons.is_not_null(), self.name, reasons.drop_nulls(), name)
                frame = frame.with_columns(values.filter(reasons.is_null()))
        return frame

    def _on_frame(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        kind = self.frame or annotated_kind(self.function) or "pandas"
        result = from_users(self.call(for_users(frame, kind), context))
        result = _json_again(result, frame) if kind == "polars" else result
        if context.in_preprocess:
            context.count(added=max(0, result.height - frame.height))
            if PART in frame.schema and PART not in result.schema:  # A line alone leads to no one record.
                result = result.drop(LINE, strict=False)
        else:
            result = self._with_places(result, frame)
            context.count(added=_added(frame[place_columns(frame)], result[place_columns(frame)]))
        return result

    def call(self, frame: Any, context: Context) -> Any:
        """The function's result for a pandas or Polars frame, as it returned it."""
        try:
            result = self.function(frame)
        except Held:
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[1:2]
            where = f" ({place[0].filename}, line {place[0].lineno})" if place else ""
            raise context.failure(f"The function {self._label}", error, where) from (
                None if context.hide_values else error
            )
        result = result.collect() if isinstance(result, pl.LazyFrame) else result
        if kind_of(result) is None:
            raise PipelineError(f"{self._label} returned {type(result).__name__}, and must return a frame.")
        return result

    @property
    def _label(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def _with_places(self, result: pl.DataFrame, given: pl.DataFrame) -> pl.DataFrame:
        names = place_columns(given)
        if place_columns(result) == names:
            result = result.cast({name: given.schema[name] for name in names}, strict=False)
            if not result[LINE].has_nulls() and Places([given]).has(result).all():
                return result
        if PART in result.schema and PART not in names:
            raise PipelineError(f'{self._label} made a column "{PART}", and that name is reserved. Choose another.')
        kept = " and ".join(f'the column "{name}"' for name in names)
        raise PipelineError(f"{self._label} must keep {kept} as it is, which leads each row to its record.")


def _call_each(function: Callable[[Any], Any], values: list[Any], context: Context) -> tuple[list[Any], dict[int, str]]:
    errors: dict[int, str] = {}
    for at, value in enumerate(values):
        if value is not None:
            try:
                values[at] = function(value)
            except Held:
                raise
            except Exception as error:
                values[at], errors[at] = None, context.describe(error)
    return values, errors


def _json_again(result: pl.DataFrame, given: pl.DataFrame) -> pl.DataFrame:
    """Turn columns back into JSON that went to the function as JSON text, and still have those values."""
    return result.with_columns(
        back
        for series in given.select(pl.col(pl.Binary))
        if result.schema.get(series.name) == pl.String
        and (back := result[series.name].cast(pl.Binary)).is_in(series.implode()).all()
    )


def _added(before: pl.DataFrame, after: pl.DataFrame) -> int:
    """How many more rows each record has than it had before, in all."""
    if after.n_unique() == after.height:
        return 0
    now, then = (rows.group_by(rows.columns).agg(count=pl.len().cast(pl.Int64)) for rows in (after, before))
    both = now.join(then, on=after.columns, nulls_equal=True)
    return int((both["count"] - both["count_right"]).clip(lower_bound=0).sum())
