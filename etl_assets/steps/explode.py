"""Turns a nested list into rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from etl_assets import formats
from etl_assets.columns.checks import Checks, passing, problems_of
from etl_assets.columns.column import Column
from etl_assets.columns.unique import Unique
from etl_assets.core.dtypes import JSON
from etl_assets.core.errors import PipelineError, as_pipeline_error
from etl_assets.core.limits import Limits
from etl_assets.core.one_schema import with_one_schema
from etl_assets.core.places import place_columns
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.steps.base import Context, Frames, Step


class Explode(Step):
    """Makes a row for each element of a list.

    A row whose list is null or empty is filtered, and one whose value is no list is a reject.

    Example:
        - explode: {column: items, columns: {part: text, count: integer}}
    """

    drops = True
    column: str
    """The column that holds the lists. Its type must be `json`."""
    columns: dict[str, Column] = {}  # noqa: RUF012  pydantic copies a default.
    """Declares the fields of each element, as under `validate`. They take the place of `column`. Without them, `column`
    holds the element itself."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"column": declared} if isinstance(declared, str) else declared

    @property
    def reads(self) -> Iterable[str]:
        return [self.column]

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return dict.fromkeys(self.columns, self.reads)

    @property
    def sensitive(self) -> Iterable[str]:
        hidden = [name for name, column in self.columns.items() if column.sensitive]
        return [self.column, *hidden] if hidden else []

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        elements = (self._elements(frame, context) for frame in frames)
        if not self.columns:
            yield from with_one_schema(elements, context.scratch, narrow=lambda name: name == self.column)
            return
        with as_pipeline_error():
            checks = Checks(self.columns, context.spelling)
        unique = Unique(self.columns)
        for frame in elements:
            yield self._fields(frame, checks, unique, context)

    def _elements(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        if frame.schema[self.column] != JSON:
            raise PipelineError(f'"{self.column}" holds no lists. Declare it with type: json.')
        lists = formats.json_elements(frame[self.column])
        no_list = lists.is_null() & frame[self.column].is_not_null()
        frame = context.reject(frame, no_list, self.name, "not a list.", self.column)
        lists = lists.filter(~no_list)
        filled = frame.with_columns(lists.alias(self.column)).filter(lists.list.len() > 0)
        result = filled.explode(self.column)
        context.count(added=result.height - filled.height)
        return result

    def _fields(self, frame: pl.DataFrame, checks: Checks, unique: Unique, context: Context) -> pl.DataFrame:
        layout = Layout(self.columns, spelling=context.spelling)
        fields = formats.json_objects(frame[self.column], layout, FileInfo(), Limits())
        frame = context.reject(frame, ~fields[formats.OBJECT], self.name, "an element is not an object.", self.column)
        text = fields.filter(formats.OBJECT)[list(self.columns)].hstack([frame[name] for name in place_columns(frame)])
        typed, findings = checks.apply(text)
        findings += unique.apply(typed, findings)
        valid = passing(text.height, findings)
        if findings:
            context.set_aside(problems_of(findings, text), text.height - int(valid.sum()))
        return frame.drop(self.column).hstack(typed[list(self.columns)]).filter(valid)
