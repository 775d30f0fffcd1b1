"""Steps that change the values of a column where they stand. A null stays null."""

from collections.abc import Iterable
from typing import Any, Self

import polars as pl
from pydantic import Field, NonNegativeInt, model_validator

from etl_assets.columns.column import Spelled
from etl_assets.columns.convert import values_like
from etl_assets.columns.rounding import rounded
from etl_assets.core.dtypes import type_name
from etl_assets.core.errors import PipelineError
from etl_assets.steps.base import Context, OnColumns, Step


def _text(frame: pl.DataFrame, name: str) -> pl.Series:
    if frame.schema[name] != pl.String:
        raise PipelineError(f'"{name}" is {type_name(frame.schema[name])}, and this step needs text.')
    return frame[name]


class Lower(OnColumns):
    """Text in lower case."""

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return frame.with_columns(_text(frame, name).str.to_lowercase() for name in self.columns)


class Upper(OnColumns):
    """Text in upper case."""

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return frame.with_columns(_text(frame, name).str.to_uppercase() for name in self.columns)


class Round(Step):
    """Numbers to so many places, half away from zero."""

    places: dict[str, NonNegativeInt] = Field(min_length=1)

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
    """Whole `values` by others, or each match of `pattern` by a text."""

    column: str
    values: dict[Spelled, Spelled | None] | None = None
    pattern: str | None = None
    replacement: str = Field(default="", alias="with")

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
