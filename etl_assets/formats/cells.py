"""What a spreadsheet's cells mean, whichever kind of file they came from."""

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from python_calamine import CellError

from etl_assets.columns.column import MOMENTS, NUMBERS, Column, Spelling
from etl_assets.formats.number_formats import NumberFormat
from etl_assets.formats.typed import float_text

POSITIONS = pl.Schema({"line": pl.Int64, "column": pl.Int64})
"""A cell's row from 1, and its column from 0."""
FORMULAS = pl.Schema({**POSITIONS, "missing": pl.Boolean(), "placeholder": pl.Boolean()})
"""A formula's result is missing, or is what a writer that cannot calculate would leave, or else is real."""

_DIGITS = 15


@dataclass(frozen=True)
class SheetFacts:
    """What a file says of a sheet's cells besides their values."""

    formulas: pl.DataFrame
    """Where no result can be a placeholder, those with a real one may be left out."""
    formatted: pl.DataFrame
    """The position and `style` of each cell that has one of `formats`."""
    formats: Mapping[int, NumberFormat]
    """By style, the number formats that can change a value."""
    from_1904: bool

    def by_column(self, cells: pl.DataFrame, first: int) -> dict[int, list[tuple[NumberFormat, Sequence[int]]]]:
        """Group some of `formatted`: each column's number formats, with their rows counted from the line `first`."""
        found: dict[int, list[tuple[NumberFormat, Sequence[int]]]] = defaultdict(list)
        for column, style, positions in cells.group_by("column", "style").agg(pl.col("line") - first).iter_rows():
            found[column].append((self.formats[style], positions))
        return found


def first_uncalculated(formulas: pl.DataFrame) -> int | None:
    """The line of the first formula without a result.

    What looks like a placeholder is a result, if another formula in its column has a real one.
    """
    doubtful = pl.col("missing") | pl.col("placeholder")
    line: int | None = formulas.filter(pl.col("missing") | doubtful.all().over("column")).select(pl.min("line")).item()
    return line


def column_texts(
    cells: Sequence[Any], column: Column, spelling: Spelling, formats: Sequence[tuple[NumberFormat, Sequence[int]]]
) -> pl.Series:
    """One column's cells as the text that it reads. `formats` has each number format with the cells that have it."""
    mark = spelling.decimal_mark if column.type in NUMBERS else "."
    changed = list(cells) if formats else []
    for number_format, places in formats:
        if not changes_values(number_format, column):
            continue
        numbers = {at: cells[at] for at in places if type(cells[at]) in (float, int)}
        meant: dict[float, Any] = {number: _meant(number, number_format, column) for number in set(numbers.values())}
        if spelling.nulls:
            meant |= {n: text for n in meant for text in (cell_text(n), cell_text(n, mark)) if text in spelling.nulls}
        for at, number in numbers.items():
            changed[at] = meant[number]
    return _texts(changed or cells, mark)


def changes_values(number_format: NumberFormat, column: Column) -> bool:
    if column.type in NUMBERS:
        return number_format.has_percent and "%" in (column.unit or "")
    return number_format.pads and column.type in ("text", *MOMENTS)


def _meant(number: float, number_format: NumberFormat, column: Column) -> float | str:
    if column.type not in NUMBERS:
        return number_format.padded(float(_number(number))) or number
    return float(f"{number * 100:.{_DIGITS}g}") if number_format.is_percent(number) else number


def are_moments(cells: Sequence[Any]) -> pl.Series:
    """Whether each cell is a date, with or without a time of day."""
    return pl.Series([isinstance(cell, dt.date) for cell in cells], dtype=pl.Boolean)


def _texts(cells: Sequence[Any], mark: str) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String)
    if kinds == {dt.date}:
        return pl.Series(cells, dtype=pl.Date).cast(pl.String)
    if kinds == {float}:
        texts = float_text(pl.Series(cells, dtype=pl.Float64))
        if len(long := (texts.str.len_bytes() > _DIGITS).arg_true()):
            texts.scatter(long, [_number(cells[at]) for at in long])
        return texts if mark == "." else texts.str.replace(".", mark, literal=True)
    return pl.Series([cell_text(cell, mark) for cell in cells], dtype=pl.String)


def cell_text(cell: Any, mark: str = ".") -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return _number(cell).replace(".", mark)
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, dt.timedelta):
        minutes, rest = divmod(abs(cell), dt.timedelta(minutes=1))
        fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{rest.seconds:02}{fraction}"
    return str(cell).upper()


def _number(value: float) -> str:
    """Excel shows 15 digits, so 0.1 + 0.2 is 0.3. A whole number that a float holds exactly keeps them all."""
    return str(int(value)) if value % 1 == 0 and abs(value) <= 2**53 else f"{value:.{_DIGITS}g}"
