"""Steps that change the values of a column where they stand. A null stays null."""

from collections.abc import Iterable
from typing import Any, Self

import polars as pl
from pydantic import Field, NonNegativeInt, model_validator

from etl_assets.columns.convert import values_like
from etl_assets.columns.rounding import rounded
from etl_assets.columns.scalars import Spelled
from etl_assets.core.dtypes import type_name
from etl_assets.core.errors import PipelineError
from etl_assets.steps.base import Context, OnColumns, Step


def _text(frame: pl.DataFrame, name: str) -> pl.Series:
    if frame.schema[name] != pl.String:
        raise PipelineError(f'"{name}" is {type_name(frame.schema[name])}, and this step needs text.')
    return frame[name]


class Lower(OnColumns):
    """Puts text in lower case.

    Example:
        - lower: email
    """

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return frame.with_columns(_text(frame, name).str.to_lowercase() for name in self.columns)


class Upper(OnColumns):
    """Puts text in upper case.

    Example:
        - upper: [status, sku]
    """

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return frame.with_columns(_text(frame, name).str.to_uppercase() for name in self.columns)


class Round(Step):
    """Rounds numbers, half away from zero.

    Example:
        - round: {amount: 1}
    """

    places: dict[str, NonNegativeInt] = Field(min_length=1)
    """Each column's name, with the number of decimal places to keep."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        match declared:
            case {"places": dict()}:
                return declared
            case {"column": str(name), "places": places} if len(declared) == 2:
                return {"places": {name: places}}
            case str() | list():
                raise ValueError("name each column with its places, as in round: {amount: 2}.")
        return {"places": declared}

    @property
    def reads(self) -> Iterable[str]:
        return self.places

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return frame.with_columns(_round(frame[name], places) for name, places in self.places.items())


def _round(values: pl.Series, places: int) -> pl.Expr:
    dtype = values.dtype
    if not dtype.is_numeric():
        raise PipelineError(f'"{values.name}" is {type_name(dtype)}, and this step needs a number.')
    result = rounded(pl.lit(values), dtype, places).alias(values.name)
    return result.cast(pl.Decimal(38, min(places, dtype.scale))) if isinstance(dtype, pl.Decimal) else result


class Replace(Step):
    """Replaces whole values by others, or each match of a regular expression by a text.

    Give either `values` or `pattern`. A null stays null.

    Example:
        - replace: {status: {open: unpaid}}
        - replace: {column: sku, pattern: '[ -]', with: ''}
    """

    column: str
    """The column whose values are replaced."""
    values: dict[Spelled, Spelled | None] | None = None
    """Each old value with its new one, both written like values of the column. Other values stay as they are."""
    pattern: str | None = None
    """A regular expression, each match of which is replaced. The column must be text."""
    replacement: str = Field(default="", alias="with")
    """The text that replaces each match of `pattern`, in which `$1` is the match's first group. Without it, the matches
    are removed."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        if isinstance(declared, dict) and len(declared) == 1 and "column" not in declared:
            return dict(zip(("column", "values"), *declared.items(), strict=True))
        return declared

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.values is None) == (self.pattern is None):
            raise ValueError('give either "values" or "pattern".')
        return self

    @property
    def reads(self) -> Iterable[str]:
        return [self.column]

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        if self.values is None:
            pl.Series([""]).str.contains(self.pattern or "")
            return frame.with_columns(_text(frame, self.column).str.replace_all(self.pattern or "", self.replacement))
        dtype = frame.schema[self.column]
        old, new = (values_like(dtype, side, context.spelling) for side in (self.values, self.values.values()))
        return frame.with_columns(frame[self.column].replace(old, new))
