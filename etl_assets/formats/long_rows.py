"""Blank fields after a CSV row's last column: a sender's habit, or the sign of a delimiter inside an unquoted value.

Under `id,amount,note`, the row `2,1,200.50,` may be an amount with a comma, which has pushed the blank note out.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from etl_assets.columns.column import NUMBERS, Column
from etl_assets.columns.convert import convert
from etl_assets.core import notices
from etl_assets.formats.contract import Layout, Unsettled
from etl_assets.formats.dialect import Dialect, Width
from etl_assets.formats.headers import ColumnPositions, Row

QUOTE_IT = "A value that holds the delimiter needs quotes around it."
OR_TRIM = 'If the sender only ends rows with spare delimiters, set "long_rows: trim" under extract.'
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class LongRows:
    dialect: Dialect
    places: ColumnPositions
    layout: Layout
    trusted: bool
    """The pipeline says that no value has shifted."""

    def width(self, sample: Sequence[Row], columns: int, in_header: int) -> Width:
        """How many fields the sender writes, going by the first records."""
        rows = [row for row in sample if row.width <= columns <= len(row.cells) <= self.dialect.most_fields]
        counts = Counter(len(row.cells) for row in rows)
        ending_blank = sum(row.width < len(row.cells) != in_header for row in rows)
        if not rows or counts[in_header] > ending_blank:
            return Width(columns, in_header)
        usual, records = counts.most_common(1)[0]
        most = usual if records >= _NEARLY_ALL * counts.total() else min(counts)
        long = [row for row in rows if len(row.cells) > in_header]
        if most <= in_header:
            return Width(columns, most)
        cells = pl.DataFrame([row.cells[:columns] for row in long], orient="row")
        # One long row in which nothing can have shifted shows the habit.
        if not self.may_have_shifted(cells, pl.Series([row.text for row in long])).all():
            return Width(columns, most)
        if len(long) < len(rows):
            return Width(columns, in_header)
        raise Unsettled(
            f"the first records all have more than {in_header} fields, so their values may have shifted into "
            f"a blank last column. {QUOTE_IT} {OR_TRIM}",
            "long_rows",
            ["trim"],
            for_sender=notices.SHIFTED,
        )

    def may_have_shifted(self, cells: pl.DataFrame, texts: pl.Series) -> pl.Series:
        """For each long row, whether two of its neighbouring `cells` may be the halves of one value."""
        shifted = pl.repeat(False, cells.height, eager=True)
        if self.trusted or cells.is_empty():
            return shifted
        declared = {at: self.layout.columns[name] for name, at in self.places.declared.items()}
        columns = [declared.get(at, Column()) for at in range(cells.width)]
        values = [each.fill_null("") for each in cells]
        filled = [each.str.strip_chars() != "" for each in values]
        words = sum(each.cast(pl.Int32) for each, column in zip(filled, columns, strict=True) if column.type == "text")
        unquoted = texts.str.count_matches(self.dialect.quote or "\n", literal=True) < 2 * words
        # A value that converts is in its own column, so no text before it was split. A date clears numbers too.
        typed_later = dated_later = shifted.clone()
        for at in reversed(range(cells.width)):
            column = columns[at]
            if at + 1 < cells.width:
                if column.type == "text":
                    telling = filled[-1] | values[at + 1].str.contains(r"^ \S")
                    shifted |= filled[at] & filled[at + 1] & telling & unquoted & ~typed_later
                if column.type in ("text", *NUMBERS) and (at or column.type != "integer"):
                    shifted |= self._are_one_number(values[at], values[at + 1]) & ~dated_later
            if column.type != "text":
                converted = convert(values[at], column, self.layout.spelling)
                shifted = shifted.scatter(converted.failed, True)
                typed_later = typed_later | converted.values.is_not_null()
                if column.type not in NUMBERS:
                    dated_later = dated_later | converted.values.is_not_null()
        return shifted

    def _are_one_number(self, left: pl.Series, right: pl.Series) -> pl.Series:
        halves = r"^\D{0,4}\d{1,3},\d{3}(?:\.\d+)?\D{0,4}$" if self.layout.decimal_mark == "." else r"\d,\d+\D{0,4}$"
        return (left + self.dialect.delimiter + right).str.contains(halves)
