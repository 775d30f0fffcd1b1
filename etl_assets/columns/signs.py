"""Marks that give a number its sign, such as DR and CR."""

from collections.abc import Iterable, Sequence

import polars as pl

from etl_assets.columns.attempts import where
from etl_assets.columns.column import Column

_DIGITS = r"[0-9.,'\u2019\s]+"
_SIGN = r"^[^0-9]*[-+(\u2212]|-\s*$"


def signed(text: pl.Series, column: Column) -> pl.Series:
    """Each number with a sign in place of its mark, and null where its sign is in doubt. Other texts stay."""
    if not column.marks:
        return text
    negative = _has_mark(text, column.minus, column)
    marked = negative | _has_mark(text, column.plus, column)
    number = without_marks(text, column)
    is_zero = ~text.str.contains("[1-9]")
    if (negative := negative & ~is_zero).any():
        number = ("-" + number).zip_with(negative, number)
    if marked.all():
        return number
    if "" in column.minus:  # A minus before a debit may repeat its sign, or reverse it.
        text = where(is_zero, text)
    elif column.plus and "" not in column.plus:
        text = where(is_zero | text.str.contains(_SIGN), text)
    return number.zip_with(marked, text)


def without_marks(text: pl.Series, column: Column) -> pl.Series:
    """The texts without their marks, and without the unit, which may hold a mark as USD holds D."""
    return text.str.replace_all(_any_of(filter(None, (*column.marks, column.unit))), "").str.strip_chars()


def doubt(text: pl.Series, column: Column) -> pl.Expr:
    """Why each of these numbers has no clear sign."""
    unmarked = "has no mark to give its sign."
    both = 'has a sign where "minus" and "plus" give it one, so it could be positive or negative.'
    return (
        pl.when(without_marks(text, column).str.contains(_SIGN))
        .then(pl.lit(both))
        .when(_has_mark(text, [""], column))
        .then(pl.lit(unmarked))
        .otherwise(pl.lit('not a number with one mark of "minus" or "plus" before or after it.'))
    )


def _has_mark(text: pl.Series, marks: Sequence[str], column: Column) -> pl.Series:
    """Whether the text is a number without a sign, that has one of `marks`."""
    if not marks:
        return pl.repeat(False, len(text), eager=True)
    mark, unit = _any_of(marks), rf"\s*{_any_of([column.unit])}?\s*" if column.unit else r"\s*"
    return text.str.contains(rf"^{unit}(?:{mark}{unit}{_DIGITS}|{_DIGITS}{unit}{mark}){unit}$").fill_null(False)


def _any_of(words: Iterable[str]) -> str:
    return f"(?i:{'|'.join(map(pl.escape_regex, sorted(words, key=len, reverse=True)))})"
