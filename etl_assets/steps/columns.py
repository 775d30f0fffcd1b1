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
    """Keeps only these columns, in this order.

    Example:
        - select: [id, email]
    """

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        names = [*place_columns(frame), *self.columns]
        return pl.DataFrame([frame[name] for name in dict.fromkeys(names)])


class Drop(OnColumns):
    """Removes these columns.

    Example:
        - drop: status
    """

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return pl.DataFrame([series for series in frame if series.name in PLACE or series.name not in self.columns])


class Rename(Step):
    """Gives columns new names.

    Example:
        - rename: {id: order_id}
    """

    names: dict[str, str] = Field(min_length=1)
    """Each column's old name, with its new one."""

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
    """Adds a column with the time of the run.

    It is one instant in UTC, the same for every row.

    Example:
        - timestamp: processed_at
    """

    into: str
    """The name of the new column."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"into": declared} if isinstance(declared, str) else declared

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return {self.into: ()}

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        return frame.with_columns(pl.lit(context.now, TIMESTAMP).alias(self.into))
