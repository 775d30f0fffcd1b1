"""Steps that choose and name columns. `_part` and `_line` always stay."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
from pydantic import Field

from etl_assets.core.dtypes import TIMESTAMP
from etl_assets.core.errors import PipelineError
from etl_assets.core.names import PLACE, RESERVED
from etl_assets.core.places import place_columns
from etl_assets.steps.base import Context, OnColumns, Step


class Select(OnColumns):
    """Only these columns, in this order."""

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        names = [*place_columns(frame), *self.columns]
        return pl.DataFrame([frame[name] for name in dict.fromkeys(names)])


class Drop(OnColumns):
    """All but these columns."""

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return pl.DataFrame([series for series in frame if series.name in PLACE or series.name not in self.columns])


class Rename(Step):
    """Old names to new ones."""

    names: dict[str, str] = Field(min_length=1)

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return cls.under("names", declared)

    @property
    def reads(self) -> Iterable[str]:
        return self.names

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return {new: [old] for old, new in self.names.items() if new not in self.names}

    @property
    def changes(self) -> Mapping[str, Iterable[str]]:
        return {new: [old] for old, new in self.names.items() if new in self.names}

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        if reserved := self.names.keys() & set(RESERVED):
            raise PipelineError(f'"{reserved.pop()}" cannot be renamed. Copy it with "derive".')
        return frame.rename(self.names)


class Timestamp(Step):
    """A new column that holds one UTC instant per run."""

    into: str

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"into": declared} if isinstance(declared, str) else declared

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return {self.into: ()}

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return frame.with_columns(pl.lit(context.now, TIMESTAMP).alias(self.into))
