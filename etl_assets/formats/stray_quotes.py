"""A stray quote that a later one happens to close is valid CSV, and would hide the rows between them in one field."""

import polars as pl

from etl_assets.columns.column import MOMENTS, NUMBERS
from etl_assets.core.names import LINE
from etl_assets.core.problems import problems
from etl_assets.formats.dialect import LINE_END, Dialect, Width
from etl_assets.formats.grid import Grid

_LOOKS = dict.fromkeys(NUMBERS, r"^\PL*$") | dict.fromkeys(MOMENTS, r'^[\s"]*$|\d\d')
_NEARLY_ALL = 0.8
_CURE = """If quotes are plain text here, set quote: none. If this is one value on several lines, set quote: '"'."""


def joined_rows(records: pl.DataFrame, dialect: Dialect, grid: Grid, width: Width) -> pl.DataFrame:
    """The records that are better read as a row on each line."""
    text, span = pl.col("text"), pl.col("span")
    marks, per_row = text.str.count_matches(dialect.delimiter, literal=True), width.columns - 1
    suspects = records.filter(span > 1).filter(marks >= 2 * per_row)
    # Most multi-line values are prose. A row has its delimiters on one line, and nearly all lines must be rows.
    suspects = suspects.filter(marks >= (span - _blank_lines(text)) * _NEARLY_ALL * per_row)
    # This spares most two-line addresses the look at each line.
    quotes = text.str.count_matches(dialect.quote, literal=True)
    in_first_line = text.str.extract(r"^[^\r\n]*", 0).str.count_matches(dialect.delimiter, literal=True)
    suspects = suspects.filter((span > 2) | (quotes > 2) | in_first_line.is_between(per_row, width.most - 1))
    suspects = suspects.filter(dialect.is_sound(suspects["text"]))
    if suspects.is_empty() or not per_row:
        return suspects.clear()
    cells, fits, row = pl.col("cells"), pl.col("fits"), pl.col("row")
    looks = _looks(cells, grid)
    lines = suspects.select(LINE, text.str.extract_all(r"[^\r\n]+")).explode("text")
    lines = lines.with_columns(cells=dialect.loose_fields(pl.when(marks < dialect.most_fields).then(text)))
    lines = lines.with_columns(fits=cells.list.len().is_between(width.columns, width.most).fill_null(False))
    lines = lines.select(
        LINE,
        row=pl.all_horizontal(fits, *looks),
        ditto=fits & cells.list.eval(pl.element().str.strip_chars() == dialect.quote).list.any(),
        quotes=quotes,
        prose=text.str.contains(f"{dialect.delimiter} ", literal=True),
        tight=marks > text.str.count_matches(f"{dialect.delimiter} ", literal=True),
    )
    dittos = (pl.len() > 1) & pl.col("ditto").first() & pl.col("ditto").last()
    # With three lines that look like rows, a whole row lies inside the field.
    many = (row.sum() >= 3) & (row.mean() >= _NEARLY_ALL) & (pl.lit(bool(looks)) | (pl.col("quotes").sum() == 2))
    if not looks:  # The inner lines of an address have a space after each comma, which the row around it has not.
        many &= pl.col("tight").slice(1, pl.len().cast(pl.Int64).sub(2).clip(0)).any() | ~pl.col("tight").any()
    # Two can well be one address, so they need more: several numbers or dates, or delimiters unlike prose's commas.
    tight = pl.lit(bool(looks) or per_row > 1) & ~pl.col("prose").any()
    two = (pl.len() == 2) & row.all() & (pl.lit(len(looks) > 1) | tight)
    found = lines.group_by(LINE).agg(joined=dittos | many | two).filter("joined")
    return suspects.join(found, on=LINE, how="semi", maintain_order="left")


def _looks(cells: pl.Expr, grid: Grid) -> list[pl.Expr]:
    """For each number or date column, whether its cell could be one."""
    types = {at: grid.layout.columns[name].type for name, at in grid.places.declared.items() if at is not None}
    return [
        cells.list.get(at, null_on_oob=True).str.contains(_LOOKS[kind]) for at, kind in types.items() if kind in _LOOKS
    ]


def _blank_lines(text: pl.Expr) -> pl.Expr:
    """At least as many as there are."""
    return text.str.count_matches(r"\n[\r\n]|\r\r") * 2


def each_line(joined: pl.DataFrame) -> pl.DataFrame:
    """A reject for every line, so that the gate sees how many rows are at stake."""
    lines = joined.select(first=LINE, text=pl.col("text").str.replace_all(LINE_END, "\n").str.split("\n"))
    lines = lines.explode("text").with_columns((pl.col("first") + pl.int_range(pl.len()).over("first")).alias(LINE))
    message = pl.format(f"a stray quote on line {{}} joins rows into one field. {_CURE}", "first")
    return problems(lines.filter(pl.col("text").str.strip_chars() != ""), "quote", message, record=pl.col("text"))
