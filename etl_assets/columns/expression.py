"""SQL expressions, over one row or over groups of rows.

The `sql` package does the work. It is imported on first use, so that only a pipeline with expressions loads sqlglot.
"""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import AfterValidator

from etl_assets.columns.column import Spelling
from etl_assets.columns.scalars import Spelled
from etl_assets.columns.sql import NOW, TODAY
from etl_assets.core.dtypes import TIMESTAMP
from etl_assets.core.errors import PipelineError, first_line
from etl_assets.core.names import BATCH


def _names(text: str) -> tuple[str, ...]:
    from etl_assets.columns.sql.compiler import names_in

    return names_in(text)


def _parsed(text: str) -> str:
    _names(text)
    return text


Expression = Annotated[Spelled, AfterValidator(_parsed)]


def columns_of(text: str) -> list[str]:
    """The columns that a row must have for this expression."""
    return [name for name in _names(text) if name not in (BATCH, NOW, TODAY)]


def needs_scope(text: str) -> bool:
    """Whether the expression reads the batch's name or the time, and not its row alone."""
    return len(columns_of(text)) < len(_names(text))


@dataclass(frozen=True)
class Scope:
    """What an expression sees besides its row."""

    batch: str
    now: dt.datetime
    spelling: Spelling

    def values(self, names: Iterable[str]) -> dict[str, pl.Expr]:
        """The value of each of these names that the scope knows."""
        today = self.now.astimezone(ZoneInfo(self.spelling.timezone)).date()
        known = {BATCH: pl.lit(self.batch), NOW: pl.lit(self.now, TIMESTAMP), TODAY: pl.lit(today)}
        return {name: known[name] for name in names if name in known}


@contextmanager
def computing(text: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise PipelineError(f'"{text}" cannot be computed: {first_line(error)}') from None


def evaluate(text: str, frame: pl.DataFrame, scope: Scope) -> pl.DataFrame:
    """For each row its `value`, and as `fault` the reason why it has none."""
    from etl_assets.columns.sql.compiler import for_rows

    names = _names(text)
    rows = frame.with_columns(**scope.values(name for name in names if name not in frame.schema))
    with computing(text):
        program, outputs = for_rows(text, tuple((name, rows[name].dtype) for name in names), scope.spelling.timezone)
        return program.run(rows.lazy()).select(**outputs).collect(engine="in-memory")


def holds(text: str, frame: pl.DataFrame, scope: Scope) -> pl.DataFrame:
    """`evaluate`, for a condition."""
    result = evaluate(text, frame, scope)
    if result.schema["value"] not in (pl.Boolean, pl.Null):
        raise PipelineError(f'"{text}" is not a condition. Compare it with something, as in "amount > 0".')
    return result.cast({"value": pl.Boolean})


def evaluate_groups(
    texts: Mapping[str, str], rows: pl.LazyFrame, by: Sequence[str], scope: Scope
) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """Expressions over aggregates, in one pass: the groups' keys, and for each expression what `evaluate` gives.

    Groups come in order of first appearance. Without `by` there is one, even of no rows.
    """
    from etl_assets.columns.sql.compiler import Grouping, parse

    given = scope.values(name for text in texts.values() for name in _names(text))
    rows = rows.with_columns(**scope.values(by))
    grouping = Grouping(rows.collect_schema(), by, given, scope.spelling.timezone)
    outputs = {}
    for name, text in texts.items():
        with computing(text):
            outputs[name] = grouping.add(parse(text))
    groups = grouping.run(rows)
    return groups.select(**grouping.keys), {name: groups.select(**output) for name, output in outputs.items()}
