"""A workbook for people. A value that Excel would alter is written as text."""

import datetime as dt
from pathlib import Path
from typing import Any

import polars as pl

from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import Held
from etl_assets.core.notices import TOO_LARGE, Notice, header_of
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.files.base import File

MAX_ROWS = 1_048_575
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_DIGITS = 15
_DAY_ZERO = dt.date(1899, 12, 30)
_SOUND_DAYS = (dt.date(1900, 3, 1), dt.date(9999, 12, 31))  # Excel counts a 29 February 1900, which never was.
_TOO_MANY = Notice(f"We can take at most {MAX_ROWS:,} records in a file.", "Send them in several files.")


class WorkbookFile(File):
    """Writes an Excel workbook of one sheet, for people to read.

    A batch of more than 1,048,575 rows, or with a cell of more than 32,767 characters, is held.
    """

    def write(self, payload: Payload, path: Path) -> int:
        from xlsxwriter import Workbook
        from xlsxwriter.exceptions import FileCreateError

        # Cells are slow to write, so everything that can refuse the batch comes first.
        spool = Spool(path.parent)
        for frame in payload.rows:
            spool.append(frame)
            _check_limits(frame, spool.height)
        try:
            with Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
                return _fill(book, spool)
        except FileCreateError as error:
            raise error.args[0] from None


def _check_limits(frame: pl.DataFrame, rows: int) -> None:
    if rows > MAX_ROWS or frame.width > MAX_COLUMNS:
        raise _too_much(
            f"A sheet holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this batch has more",
            _TOO_MANY if rows > MAX_ROWS else TOO_LARGE,
        )
    for column in frame:
        text = _text(column)
        # Excel counts a character beyond U+FFFF as two.
        lengths = text.str.len_chars() + text.str.count_matches(r"[\x{10000}-\x{10FFFF}]")
        if (lengths > MAX_CHARACTERS).any():
            what = f"A value under {header_of(column.name)} has more than {MAX_CHARACTERS:,} characters."
            raise _too_much(
                f'A cell holds at most {MAX_CHARACTERS:,} characters, and "{column.name}" has more',
                Notice(what, "Shorten it, and send the file again."),
            )


def _too_much(cause: str, for_sender: Notice) -> Held:
    return Held(f"{cause}. Load into .csv or .parquet instead of .xlsx.", for_sender=for_sender)


def _fill(book: Any, spool: Spool) -> int:
    sheet = book.add_worksheet()
    first = next(iter(spool))
    for at, column in enumerate(first):
        longest = max(map(len, [column.name, *_text(column.head(100)).drop_nulls()]))
        sheet.set_column(at, at, min(longest + 3, 60))
        write_text(sheet, 0, at, column.name, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    styles = [book.add_format({"num_format": _number_format(dtype)}) for dtype in first.dtypes]
    row = 0
    for frame in spool:
        for values in zip(*map(_cells, frame), strict=True):
            row += 1
            for at, value in enumerate(values):
                if isinstance(value, str):
                    write_text(sheet, row, at, value, styles[at])
                elif value is not None:
                    sheet.write(row, at, value, styles[at])
    return row


def write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a string for its own markup, and would put it in the sheet unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)


def _number_format(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Decimal) and dtype.scale:
        return "0." + "0" * min(dtype.scale, 30)
    if dtype.is_float() or dtype == pl.Boolean:
        return "General"
    return "0" if dtype.is_numeric() else "yyyy-mm-dd" if dtype == pl.Date else "@"


def _cells(column: pl.Series) -> list[Any]:
    """Numbers where Excel holds the value, and text elsewhere."""
    if column.dtype == pl.Boolean:
        return column.to_list()
    column, text = column.alias("v"), _text(column)
    if column.dtype == pl.Date:
        numbers, fits = (column - _DAY_ZERO).dt.total_days(), column.is_between(*_SOUND_DAYS)
    elif column.dtype.is_float():
        numbers, fits = column, column.is_finite()
    elif column.dtype.is_numeric():
        digits = text.str.replace(r"\.(\d*?)0*$", "$1").str.strip_chars_start("-0")
        numbers, fits = text.cast(pl.Float64), digits.str.len_bytes() <= _DIGITS
    else:
        return text.to_list()
    return [number if fit else spelled for number, fit, spelled in zip(numbers, fits, text, strict=True)]


def _text(column: pl.Series) -> pl.Series:
    return column.to_frame().select(as_text(pl.first(), column.dtype).alias("v")).to_series()
