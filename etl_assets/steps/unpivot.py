"""Turns columns into rows, as for a table with a column for each month."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Self

import polars as pl
from pydantic import BeforeValidator, Field, field_validator, model_validator

from etl_assets.columns.checks import Checks, Finding, passing, problems_of
from etl_assets.columns.column import Column, Known
from etl_assets.columns.convert import convert
from etl_assets.columns.unique import Unique
from etl_assets.core.dtypes import JSON, as_json, as_text
from etl_assets.core.errors import PipelineError, as_pipeline_error
from etl_assets.core.model import OneOrMore
from etl_assets.core.names import RESERVED
from etl_assets.formats.contract import Layout
from etl_assets.formats.typed import float_text, with_mark
from etl_assets.steps.base import Context, Frames, Step

NewColumn = Annotated[
    dict[str, Column],
    BeforeValidator(
        lambda one: {one: "text"} if isinstance(one, str) else one, json_schema_input_type=str | dict[str, Column]
    ),
]


class Unpivot(Step):
    """Turns columns into rows, as for a table that has a column for each month.

    Each cell outside `keep` that is not blank gives a row, and a record without such a cell is filtered. See
    [unpivot](steps.md#unpivot) for headers and cells that do not fit.

    Example:
        - unpivot: {keep: [id, email], name: field, value: content}
    """

    drops = True
    keep: OneOrMore[str] = ()
    """The columns that each new row repeats. All others are unpivoted, declared or not."""
    headers: NewColumn = Field(alias="name")
    """The new column that takes each cell's header. A bare name is a text column. For another type, give the name with
    its type or keys, as in `{month: {type: date, format: '%b-%y'}}`."""
    value: NewColumn
    """The new column that takes each cell's value. It is declared like `name`, as in `{sales: decimal}`."""

    @field_validator("headers", "value")
    @classmethod
    def _one_column(cls, columns: dict[str, Column]) -> dict[str, Column]:
        if len(columns) != 1:
            raise ValueError("one new column with its type, such as {sales: decimal}.")
        return columns

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if self.headers.keys() == self.value.keys():
            raise ValueError('"name" and "value" are two columns, so name them differently.')
        return self

    @property
    def reads(self) -> Iterable[str]:
        return self.keep

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        return dict.fromkeys(self.headers | self.value, ())

    @property
    def sensitive(self) -> Iterable[str]:
        return [name for name, column in (self.headers | self.value).items() if column.sensitive]

    @property
    def reads_others_as(self) -> Column:
        (column,) = self.value.values()
        return column

    def writes(self, columns: Iterable[str]) -> Mapping[str, Iterable[str]]:
        if not (others := self._others(columns)):
            raise PipelineError('no column is left beside "keep". Set "other_columns: keep" under validate.')
        return {**self.creates, **dict.fromkeys(self.value, others)}

    def _others(self, columns: Iterable[str]) -> list[str]:
        return [name for name in columns if not self._stays(name)]

    def _stays(self, column: str) -> bool:
        return column in self.keep or column in RESERVED

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        with as_pipeline_error():
            checks = Checks(self.headers, context.spelling), Checks(self.value, context.spelling)
        unique = Unique(self.headers | self.value)
        for frame in frames:
            yield self._rows(frame, *checks, unique, context)

    def _rows(
        self, frame: pl.DataFrame, of_header: Checks, of_value: Checks, unique: Unique, context: Context
    ) -> pl.DataFrame:
        (name,), (value,) = self.headers, self.value
        headers = pl.Series(name, self._others(frame.columns), pl.String)
        row, column_at, cells = self._cells([frame[header] for header in headers], context)
        context.count(added=len(row) - row.n_unique())
        names, in_headers = of_header.apply(headers.to_frame())
        values, findings = of_value.apply(cells.to_frame(value))
        kept = [series.gather(row) for series in frame if self._stays(series.name)]
        rows = pl.DataFrame([*kept, names[name].gather(column_at), values[value]])
        if not context.hide_values:
            findings = [_saying_where(finding, headers, column_at) for finding in findings]
        findings += [_for_cells(finding, len(headers), column_at) for finding in in_headers]
        findings += unique.apply(rows, findings)
        if not findings:
            return rows
        valid = rows.filter(passing(rows.height, findings))
        text = rows.with_columns(headers.gather(column_at), cells.alias(value))
        context.set_aside(problems_of(findings, text), rows.height - valid.height)
        return valid

    def _cells(self, columns: list[pl.Series], context: Context) -> tuple[pl.Series, pl.Series, pl.Series]:
        """Each cell's row, its position among `columns` and its text, row by row."""
        column, layout = self.reads_others_as, Layout({}, spelling=context.spelling)
        cells = pl.concat([pl.Series(dtype=pl.String), *(_text(each, column, layout) for each in columns)])
        width, height = max(len(columns), 1), len(columns[0]) if columns else 0
        order = pl.int_range(len(cells), dtype=pl.get_index_type(), eager=True)
        row, column_at = order // width, order % width
        cells = cells.gather(column_at * height + row)
        if column.required or column.default is not None:
            return row, column_at, cells
        filled = convert(cells, Column(), context.spelling, Known(nul_free=True)).values.is_not_null()
        return row.filter(filled), column_at.filter(filled), cells.filter(filled)


def _text(values: pl.Series, column: Column, layout: Layout) -> pl.Series:
    """Values of any type, as the text that a reader would give `column`."""
    if values.dtype == pl.String:
        return values
    if values.dtype.is_numeric():
        return with_mark(float_text(values) if values.dtype.is_float() else values.cast(pl.String), column, layout)
    text = pl.select((as_json if column.type == "json" else as_text)(pl.lit(values), values.dtype)).to_series()
    if values.dtype != JSON or column.type == "json":
        return text
    quoted = text.str.starts_with('"').fill_null(False)
    return text.set(~quoted, None).str.json_decode(pl.String).fill_null(with_mark(text, column, layout))


def _saying_where(finding: Finding, headers: pl.Series, column_at: pl.Series) -> Finding:
    """The finding with each cell's header in its message, since one line has many cells."""
    under = ' It stands under "' + headers.gather(column_at.gather(finding.at)) + '".'
    return Finding(finding.at, finding.rule, finding.message + under, finding.column)


def _for_cells(finding: Finding, width: int, column_at: pl.Series) -> Finding:
    """Turn a finding about headers into one about each cell below them."""
    cure = ' If this header is not one to unpivot, list it under "keep", or drop it first.'
    by_column = pl.repeat(None, width, dtype=pl.String, eager=True).scatter(finding.at, finding.message + cure)
    messages = by_column.gather(column_at)
    return Finding(messages.is_not_null().arg_true(), finding.rule, messages.drop_nulls(), finding.column)
