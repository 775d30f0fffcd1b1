"""The column key `at`: which formats take it, and the field that it names in a row of CSV or a sheet."""

from collections.abc import Callable, Mapping

import polars as pl

from etl_assets.columns.column import Column
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Cut


def check_positions(columns: Mapping[str, Column], *, fixed: bool) -> None:
    """Raises ValueError unless these columns can be found in a fixed-width line, or else in a row of fields."""
    for name, column in columns.items():
        if fixed and not (column.at or column.from_ or column.optional):
            raise ValueError(f'{name}: a column of a fixed-width file needs "at", as in "at: 2-9".')
        if not fixed and column.at and len(column.span) > 1:
            raise ValueError(
                f'{name}: "at: {column.at}" names characters, which needs "format: fixed". '
                "The position of a field is one number."
            )


def places_of(columns: Mapping[str, Column], width: int, left: int) -> dict[str, int | None]:
    """Where each column stands among `width` cells, after `left` empty ones that a sheet's rows leave out.

    A column without `at` follows the one before it.
    """
    places: dict[str, int | None] = {}
    place = -1
    for name, column in columns.items():
        place = column.span.start - left if column.at else place + 1
        if place >= width and column.at and not column.optional:
            raise Held(
                f'the column "{name}" is at {column.at}, and the rows end at {width + left}. '
                'Correct its "at", or give it a "default" if it may be absent.',
                for_sender=notices.too_few_columns(column.span.stop, width + left),
            )
        places[name] = place if 0 <= place < width else None
    return places


def by_field(fields: Callable[[pl.Series], pl.Series], left: int = 0) -> Cut:
    """For a format in which `fields` splits each row's text into a list."""

    def cut(lines: pl.DataFrame, column: Column) -> pl.Series:
        place = column.span.start - left
        return fields(lines["text"]).list.slice(max(place, 0), int(place >= 0)).list.first()

    return cut


def by_cell(left: int, decimal_mark: str) -> Cut:
    """For a sheet, whose row is its cells joined by tabs. Outside a declared column, a number cell has a point."""

    def cut(lines: pl.DataFrame, column: Column) -> pl.Series:
        text = by_field(lambda rows: rows.str.split("\t"), left)(lines, column)
        if decimal_mark == "." or column.type not in ("decimal", "float"):
            return text
        if len(doubtful := lines[LINE].filter(text.str.contains(r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"))):
            raise Held(
                f"line {doubtful[0]}: in the cell at {column.at}, the point may be a decimal mark or group thousands. "
                'If the sheet has number cells and not texts, remove "decimal_mark".',
                for_sender=notices.Notice(
                    f"We cannot tell if the point in column {column.at} marks decimals or thousands.",
                    "Write that number with a comma before its decimals and no point, and send the file again.",
                ).at(doubtful[0]),
            )
        return text.str.replace(r"^(-?[0-9]+)\.([0-9]+)$", f"${{1}}{decimal_mark}${{2}}")

    return cut
