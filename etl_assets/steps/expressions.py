"""Steps made of SQL expressions. A row on which one fails is rejected."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
from pydantic import Field

from etl_assets.columns.expression import Expression, columns_of, evaluate, holds
from etl_assets.core.errors import PipelineError
from etl_assets.core.names import PLACE
from etl_assets.steps.base import Context, Step


def _without_faults(
    frame: pl.DataFrame, result: pl.DataFrame, step: Step, text: str, column: str | None, context: Context
) -> tuple[pl.DataFrame, pl.Series]:
    """Reject the rows on which an expression failed. Returns the others, and their values."""
    if result["fault"].null_count() == result.height:
        return frame, result["value"]
    bad = result["fault"].is_not_null()
    messages = result["fault"].drop_nulls() + f" in {text}"
    return context.reject(frame, bad, step.name, messages, column), result["value"].filter(~bad)


class _Assignments(Step):
    """Applied in order, so that each expression sees the results of those before it."""

    columns: dict[str, Expression] = Field(min_length=1)
    """Each column's name, with the expression that gives its value. They are computed in order, so each sees the
    results of those before it. A row on which one fails is a reject."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return cls.under("columns", declared)

    def _made_of(self) -> dict[str, list[str]]:
        """For each assigned column, the incoming columns that its value depends on."""
        made_of: dict[str, list[str]] = {}
        for name, text in self.columns.items():
            made_of[name] = [source for read in columns_of(text) for source in made_of.get(read, [read])]
        return made_of

    @property
    def reads(self) -> Iterable[str]:
        return [name for sources in self._made_of().values() for name in sources]

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        for name, text in self.columns.items():
            frame, values = _without_faults(frame, evaluate(text, frame, context.scope), self, text, name, context)
            frame = frame.with_columns(values.alias(name))
        return frame


class Derive(_Assignments):
    """Adds new columns, computed by SQL expressions.

    Each needs a new name. To change a column that exists, use `update`.

    Example:
        - derive: {net: amount / 1.2, tax: amount - net}
    """

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return self._made_of()


class Update(_Assignments):
    """Gives existing columns new values, computed by SQL expressions.

    Example:
        - update: {amount: amount * 100}
    """

    @property
    def reads(self) -> Iterable[str]:
        return [*self.columns, *super().reads]

    @property
    def changes(self) -> Mapping[str, Iterable[str]]:
        if fixed := self.columns.keys() & set(PLACE):
            raise PipelineError(f'"{min(fixed)}" cannot be changed.')
        return self._made_of()


class Filter(Step):
    """Keeps only the rows for which a condition is true.

    The others are counted as filtered, and not as rejects.

    Example:
        - filter: amount > 0 and status <> 'void'
    """

    drops = True
    where: Expression
    """The condition. If it is unknown because of a null, the row is left out."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"where": declared}

    @property
    def reads(self) -> Iterable[str]:
        return columns_of(self.where)

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        result = holds(self.where, frame, context.scope)
        frame, keep = _without_faults(frame, result, self, self.where, None, context)
        return frame.filter(keep)
