"""Why a text is not a number of its column. A key is advised only after the text has been read with it."""

import polars as pl

from etl_assets.columns import numbers, signs
from etl_assets.columns.attempts import reads, said, where
from etl_assets.columns.column import Column, Spelling

_WORD = r"[\p{Sc}\pL%]+"
_ANY_WORD = "¤"
"""Stands in for each text's own word, so that one try serves all of them."""
_WIDER_SCALES = (9, 18, 28, 37)


def explain(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    other = "," if spelling.decimal_mark == "." else "."
    with_other = spelling.model_copy(update={"decimal_mark": other})

    def cured(text: pl.Series = text, spelling: Spelling = spelling, **keys: object) -> pl.Series:
        return reads(numbers.attempts(column.model_copy(update=keys), spelling), text)

    signed = signs.signed(text, column)
    number = numbers.canonical(signed, column, spelling)
    is_number = number.is_not_null()
    numeric, rest = where(is_number, text), where(~is_number & text.str.contains("[0-9]"), text)
    worded = where(rest.str.count_matches(_WORD) == 1, rest).str.replace(_WORD, _ANY_WORD)

    reasons: list[pl.Expr] = []
    if column.marks:
        unmarked = numbers.canonical(signs.without_marks(text, column), column, spelling).is_not_null()
        is_bare = cured(rest, plus=(*column.plus, "")) & ("" not in column.marks)
        advice = said(is_bare, ' If such numbers are positive, add \'\' to "plus", or else to "minus".')
        reasons.append(pl.when(~is_number & unmarked).then(signs.doubt(text, column) + advice))
    if column.implied_point:
        either = is_number | numbers.canonical(signed, column, with_other).is_not_null()
        parted = either & signed.str.contains(rf"{numbers.PARTED}|[.,][0-9]|[0-9][.,]")
        words = 'has a decimal mark or a separator, and "implied_point" takes digits alone.'
        reasons.append(pl.when(parted).then(pl.lit(words)))
    elif column.type == "integer":
        reasons.append(pl.when(cured(numeric, round=True)).then(pl.lit("not a whole number.")))
    elif column.type == "decimal":
        fits = pl.any_horizontal(cured(numeric, scale=scale) for scale in _WIDER_SCALES)
        cure = pl.when(fits).then(pl.lit('Raise "scale", or set')).otherwise(pl.lit("Set"))
        too_fine = pl.format(f'more than {column.scale} decimal places. {{}} "round: true".', cure)
        reasons.append(pl.when(cured(numeric, round=True)).then(too_fine))
    as_unit = cured(worded, unit=_ANY_WORD)
    unit = (
        f" Its unit is not {column.unit}."
        if column.unit
        else ' If it has a currency sign or a unit, name that in "unit".'
    )
    as_mark = cured(where(rest.str.contains(r"\pL"), worded), minus=(*column.minus, _ANY_WORD))
    last = (
        pl.when(is_number)
        .then(pl.lit(f"too large for {column.type}."))
        .when(cured(rest, with_other))
        .then(pl.lit(f"not a number here. If \"{other}\" is its decimal mark, set decimal_mark: '{other}'."))
        .otherwise(
            "not a number." + said(as_unit, unit) + said(as_mark, ' A mark such as DR goes in "minus" or "plus".')
        )
    )
    return pl.select(pl.coalesce(*reasons, last)).to_series()
