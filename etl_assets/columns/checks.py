"""Converts a chunk of text rows to the declared types, and checks each column's rules."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from etl_assets.columns import moments
from etl_assets.columns.attempts import patch
from etl_assets.columns.column import NOTHING_KNOWN, Column, Known, Spelling
from etl_assets.columns.convert import Converted, bare, convert, convert_partly_typed, declared_values
from etl_assets.core.names import LINE
from etl_assets.core.places import place_columns
from etl_assets.core.problems import problems


@dataclass(frozen=True)
class Finding:
    """Rows that break one rule, by their positions in the chunk."""

    at: pl.Series
    rule: str
    message: str | pl.Series
    column: str | None = None


Test = Callable[[pl.Series, pl.Series], pl.Series]
"""From a column's values and its text to whether each row passes. Blanks are left to `required`."""


class ColumnChecks:
    """The conversion and the rules of one column. Raises ValueError if its declaration cannot be used."""

    def __init__(self, name: str, column: Column, spelling: Spelling) -> None:
        self.name, self.column, self.spelling = name, column, spelling
        moments.check_formats(column)
        self._default = None if column.default is None else self._declared("default", column.default)
        self._tests = list(self._declared_tests())

    def _declared(self, key: str, *texts: str) -> pl.Series:
        return declared_values(key, texts, self.column, self.spelling)

    def _declared_tests(self) -> Iterator[tuple[str, str, Test]]:
        column = self.column
        if column.min is not None:
            lowest = self._declared("min", column.min)
            yield "min", f"below {column.min}.", lambda values, _: values >= lowest
        if column.max is not None:
            highest = self._declared("max", column.max)
            yield "max", f"above {column.max}.", lambda values, _: values <= highest
        if column.one_of is not None:
            allowed = self._declared("one_of", *column.one_of).implode()
            shown = ", ".join(column.one_of[:10]) + (", …" if len(column.one_of) > 10 else "")
            yield "one_of", f"not one of {shown}.", lambda values, _: values.is_in(allowed)
        if column.matches is not None:
            yield "matches", f"does not match {column.matches}", _matcher(column.matches, column.type == "text")

    def _convert(self, rows: pl.DataFrame, known: Known) -> Converted:
        text, column = rows[self.name], moments.from_1904(self.column) if known.from_1904 else self.column
        if column.format and self.name in known.typed:
            return convert_partly_typed(text, rows[LINE].is_in(known.typed[self.name].implode()), column, self.spelling)
        return convert(text, column, self.spelling, known)

    def apply(self, rows: pl.DataFrame, known: Known, findings: list[Finding]) -> pl.Series:
        """The column's typed values. What is wrong with them is added to `findings`."""
        text, converted = rows[self.name], self._convert(rows, known)
        values, failed = converted.values, converted.failed
        if len(failed):
            findings.append(Finding(failed, "type", converted.reasons(), self.name))
        if values.null_count() > len(failed) and (self.column.required or self._default is not None):
            blank = values.is_null().scatter(failed, False).arg_true() if len(failed) else values.is_null().arg_true()
            if self._default is None:
                findings.append(Finding(blank, "required", "a value is missing.", self.name))
            else:
                values = patch(values, blank, self._default.new_from_index(0, len(blank))).alias(self.name)
        for rule, message, passes in self._tests:
            if len(at := (~passes(values, text)).arg_true()):
                findings.append(Finding(at, rule, message, self.name))
        return values


def _matcher(pattern: str, on_values: bool) -> Test:
    whole = f"^(?:{pattern})$"
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        reason = next((line for line in str(error).splitlines() if line.startswith("error")), "error")
        raise ValueError(f'"matches" is not a regular expression that can be used ({reason}).') from None
    if on_values:
        return lambda values, _: values.str.contains(whole)
    return lambda values, text: values.is_null() | bare(text).str.contains(whole)


class Checks:
    """The conversions and the rules of all declared columns."""

    def __init__(self, columns: Mapping[str, Column], spelling: Spelling) -> None:
        self._columns = []
        for name, column in columns.items():
            try:
                self._columns.append(ColumnChecks(name, column, spelling))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None

    def apply(self, text: pl.DataFrame, known: Known = NOTHING_KNOWN) -> tuple[pl.DataFrame, list[Finding]]:
        """The same rows with typed values, and what is wrong with them."""
        findings: list[Finding] = []
        typed = {checks.name: checks.apply(text, known, findings) for checks in self._columns}
        return pl.DataFrame([typed.get(series.name, series) for series in text]), findings


def passing(height: int, findings: list[Finding]) -> pl.Series:
    """Whether each row is free of findings."""
    passes = pl.repeat(True, height, eager=True)
    return passes.scatter(pl.concat([finding.at for finding in findings]), False) if findings else passes


def problems_of(findings: list[Finding], text: pl.DataFrame) -> pl.DataFrame:
    """The findings as problems, in line order. `text` is the chunk as read, since a reject keeps its original value."""
    lines = text[place_columns(text)] if LINE in text.schema else pl.DataFrame(height=text.height)

    def of_each(part: Callable[[Finding], str | pl.Series | None]) -> pl.Series:
        return pl.concat(_one_for_each_row(part(finding), len(finding.at)) for finding in findings)

    return problems(
        lines[pl.concat(finding.at for finding in findings)],
        of_each(lambda finding: finding.rule),
        of_each(lambda finding: finding.message),
        column=of_each(lambda finding: finding.column),
        value=of_each(lambda finding: text[finding.column].gather(finding.at) if finding.column else None),
    ).sort("line", maintain_order=True)


def _one_for_each_row(text: str | pl.Series | None, rows: int) -> pl.Series:
    if isinstance(text, pl.Series):
        return text.cast(pl.String)
    return pl.Series([text], dtype=pl.String).new_from_index(0, rows)
