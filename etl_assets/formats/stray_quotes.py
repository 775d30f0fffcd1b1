"""A stray quote that a later one happens to close is valid CSV, and would hide the rows between them in one field."""

import polars as pl

from etl_assets.columns.column import MOMENTS, NUMBERS
from etl_assets.core.names import LINE
from etl_assets.core.problems import problems
from etl_assets.formats.dialect import LINE_END, Dialect
from etl_assets.formats.grid import Grid

_LOOKS = dict.fromkeys(NUMBERS, r"^\PL*$") | dict.fromkeys(MOMENTS, r'^[\s"]*$|\d\d')
_NEARLY_ALL = 0.8


def joined_rows(records: pl.DataFrame, dialect: Dialect, grid: Grid, width: int) -> pl.DataFrame:
    """The records of which nearly each line is a row by itself, with numbers and dates where those belong."""
    text = pl.col("text")
    marks = text.str.count_matches(dialect.delimiter, literal=True)
    suspects = records.filter(pl.col("span") > 2).filter(marks >= 3 * (width - 1), width > 1)
    # Most multi-line values are prose. A row has its delimiters on one line, and nearly all lines must be rows.
    suspects = suspects.filter(marks >= (pl.col("span") - _blank_lines(text)) * _NEARLY_ALL * (width - 1))
    suspects = suspects.filter(dialect.is_sound(suspects["text"]))
    types = {at: grid.layout.columns[name].type for name, at in grid.places.declared.items() if at is not None}
    cells = text.str.split(dialect.delimiter)
    looks = [
        cells.list.get(at, null_on_oob=True).str.contains(_LOOKS[kind]) for at, kind in types.items() if kind in _LOOKS
    ]
    is_row = pl.all_horizontal(cells.list.len().is_between(width, len(grid.header)), *looks)
    lines = suspects.select(LINE, text.str.extract_all(r"[^\r\n]+")).explode("text")
    lines = lines.select(LINE, row=is_row, quotes=text.str.count_matches('"', literal=True))
    row = pl.col("row")
    # Two lines that look like rows can well be one address. With three, a whole row lies inside the field.
    enough = (row.sum() >= 3) & (pl.lit(bool(looks)) | (pl.col("quotes").sum() == 2))
    found = lines.group_by(LINE).agg(joined=enough & (row.mean() >= _NEARLY_ALL)).filter("joined")
    return suspects.join(found, on=LINE, how="semi", maintain_order="left")


def _blank_lines(text: pl.Expr) -> pl.Expr:
    """At least as many as there are."""
    return text.str.count_matches(r"\n[\r\n]|\r\r") * 2


def each_line(joined: pl.DataFrame) -> pl.DataFrame:
    """A reject for every line, so that the gate sees how many rows are at stake."""
    lines = joined.select(first=LINE, text=pl.col("text").str.replace_all(LINE_END, "\n").str.split("\n"))
    lines = lines.explode("text").with_columns((pl.col("first") + pl.int_range(pl.len()).over("first")).alias(LINE))
    message = pl.format("a stray quote on line {} joins rows into one field", "first")
    return problems(lines.filter(pl.col("text").str.strip_chars() != ""), "quote", message, record=pl.col("text"))
