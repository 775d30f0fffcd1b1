"""Expressions: Polars SQL over one row."""

import datetime as dt
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import AfterValidator

from etl_assets.columns.column import Spelled, Spelling
from etl_assets.columns.guarded import Guarded, tree
from etl_assets.core.dtypes import TIMESTAMP, widened
from etl_assets.core.errors import PipelineError, first_line
from etl_assets.core.names import BATCH

_NOW, _TODAY = "_now", "_today"
# Polars would read the host's clock and time zone. Here the clock is the run's instant.
_CLOCK = re.compile(
    r"""'[^']*'|"[^"]*"|\b(?:(?P<_today>current_date)|(?P<_now>current_timestamp|now(?=\s*\()))\b(?:\s*\(\s*\))?""",
    re.IGNORECASE,
)


@lru_cache(1024)
def parse(text: str) -> pl.Expr:
    try:
        expression = pl.sql_expr(_CLOCK.sub(lambda found: found.lastgroup or found[0], text))
    except pl.exceptions.PolarsError as error:
        cut = (
            " Within {...}, put an expression that holds a comma in quotes."
            if text.count("(") > text.count(")")
            else ""
        )
        raise ValueError(f'"{text}" is not a SQL expression: {first_line(error)}.{cut}') from None
    if tree(expression).keys() & {"Alias", "Explode", "Selector"}:
        raise ValueError(f'"{text}" is not one value. Write a name that has spaces in double quotes.')
    return expression


def _parsed(text: str) -> str:
    parse(text)
    return text


Expression = Annotated[Spelled, AfterValidator(_parsed)]


def columns_of(text: str) -> list[str]:
    return [name for name in dict.fromkeys(parse(text).meta.root_names()) if name not in (BATCH, _NOW, _TODAY)]


@dataclass(frozen=True)
class Scope:
    """What an expression sees besides its row."""

    batch: str
    now: dt.datetime
    spelling: Spelling

    def extend(self, frame: pl.DataFrame, text: str) -> pl.DataFrame:
        """The columns of `frame` that the expression reads, and those of the scope that it names."""
        today = self.now.astimezone(ZoneInfo(self.spelling.timezone) if _TODAY in _names(text) else dt.UTC).date()
        given = {BATCH: pl.lit(self.batch), _NOW: pl.lit(self.now, TIMESTAMP), _TODAY: pl.lit(today)}
        missing = {name: value for name, value in given.items() if name in _names(text) and name not in frame.schema}
        frame = frame.with_columns(**missing) if missing else frame
        return pl.DataFrame([frame[name] for name in _names(text) or frame.columns[:1]])


@lru_cache(1024)
def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(parse(text).meta.root_names()))


def evaluate(text: str, frame: pl.DataFrame, scope: Scope) -> pl.DataFrame:
    """For each row its `value`, and as `fault` the reason why it has none."""
    operands = scope.extend(frame, text)
    try:
        outputs = _compile(text, tuple(operands.schema.items()), scope.spelling)
        nothing = _select(operands.clear(), outputs)
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise PipelineError(f'"{text}" cannot be computed: {first_line(error)}') from None
    return _bisect(operands, outputs, nothing)


def holds(text: str, frame: pl.DataFrame, scope: Scope) -> pl.DataFrame:
    """`evaluate`, for a condition."""
    result = evaluate(text, frame, scope)
    if result.schema["value"] not in (pl.Boolean, pl.Null):
        raise PipelineError(f'"{text}" is not a condition. Compare it with something, as in "amount > 0".')
    return result.cast({"value": pl.Boolean})


@lru_cache(1024)
def _compile(text: str, fields: tuple[tuple[str, pl.DataType], ...], spelling: Spelling) -> dict[str, pl.Expr]:
    schema = pl.Schema(fields)
    guarded = Guarded(parse(text), schema, spelling)
    if not guarded.value.meta.is_row_separable(schema=schema):
        raise ValueError("it depends on other rows. Window and aggregate functions cannot be used here.")
    dtype = schema.to_frame().lazy().select(guarded.value).collect_schema().dtypes()[0]
    reasons = (pl.when(failing).then(pl.lit(reason)) for failing, reason in guarded.faults)
    return {"value": guarded.value.cast(widened(dtype)), "fault": pl.coalesce(*reasons, pl.lit(None, pl.String))}


def _select(operands: pl.DataFrame, outputs: dict[str, pl.Expr]) -> pl.DataFrame:
    return operands.with_columns(**outputs).select(*outputs)


def _bisect(operands: pl.DataFrame, outputs: dict[str, pl.Expr], nothing: pl.DataFrame) -> pl.DataFrame:
    """The few failures that no guard foresees, such as a decimal past 38 digits, fail a frame. Find their rows."""
    try:
        return _select(operands, outputs)
    except pl.exceptions.PolarsError:
        if operands.n_unique() == 1:
            return nothing.clear(operands.height).with_columns(fault=pl.lit("the result overflows or is undefined"))
    half = operands.height // 2
    return pl.concat(_bisect(part, outputs, nothing) for part in (operands[:half], operands[half:]))
