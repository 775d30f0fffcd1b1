"""Why a text is not a number of its column, and which changes of the pipeline might read it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import product

import polars as pl

from etl_assets.columns import numbers, signs
from etl_assets.columns.attempts import reads, said, where
from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.cure import Cure

_WORD = r"[\p{Sc}\pL%]+"
_CODE = "[A-Z]{3}"
_MARKS = ("DR", "DB", "DEBIT", "DBIT", "CR", "CREDIT", "CRDT")
_SHORT_MARKS = ("D", "C", "S", "H")
_NO_UNITS = ("O", "I", "E", "K", "M", "B", "MM", "MN", "BN", "MIO", "MRD", "TSD")
"""Typos of a digit, and words that multiply the number."""
_UNITS_TRIED = 3
_WIDER_SCALES = (9, 18, 28, 37)


def explain(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    with_other = spelling.with_other_mark

    def cured(text: pl.Series = text, spelling: Spelling = spelling, **keys: object) -> pl.Series:
        return reads(numbers.attempts(column.model_copy(update=keys), spelling), text)

    signed = signs.signed(text, column)
    number = numbers.canonical(signed, column, spelling)
    is_number = number.is_not_null()
    numeric, rest = where(is_number, text), where(~is_number & text.str.contains("[0-9]"), text)

    reasons: list[pl.Expr] = []
    if column.type != "float":
        lost = "a long number that a spreadsheet has shortened, so its last digits are lost."
        reasons.append(pl.when(text.str.contains(numbers.SHORTENED)).then(pl.lit(lost)))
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
    if column.unit:
        has_another = rest.str.contains(rf"\p{{Sc}}|{_CODE}") & ~rest.str.contains(
            f"(?i){pl.escape_regex(column.unit)}"
        )
        reasons.append(pl.when(has_another).then(pl.lit(f"not a number. Its unit is not {column.unit}.")))
    last = (
        pl.when(is_number)
        .then(pl.lit(f"too large for {column.type}."))
        .when(cured(rest, with_other))
        .then(pl.lit(f'not a number where the decimal mark is "{spelling.decimal_mark}".'))
        .otherwise(pl.lit("not a number."))
    )
    return pl.select(pl.coalesce(*reasons, last)).to_series()


def cures(text: pl.Series, column: Column, spelling: Spelling) -> Iterator[Cure]:
    """For these rejected texts: another decimal mark, a unit, marks of the sign, or several of them. Simplest first."""
    digits = text.str.replace_all(_WORD, "")
    # 1.234 with a decimal too many is no sign of another decimal mark.
    no_numbers = digits.filter(numbers.canonical(digits, column, spelling).is_null())
    other = spelling.with_other_mark
    spellings = [spelling, other] if numbers.canonical(no_numbers, column, other).count() else [spelling]
    words = Counter(word for found in text.str.extract_all(_WORD).to_list() for word in dict.fromkeys(found))
    shared = [word for word, count in words.items() if count * 2 > len(text) and count > 1]
    marks = [word for word in words if word.upper() in _MARKS]
    if sum(count for word, count in words.items() if word.upper() in _SHORT_MARKS) > max(len(text) / 2, 1):
        marks += [word for word in words if word.upper() in _SHORT_MARKS]
    known = [word for word, _ in words.most_common() if _is_a_currency(word)]
    units = [*known[:_UNITS_TRIED], *(word for word in shared if word not in known + marks)]
    units = [] if column.unit else [word for word in units if word.upper() not in _NO_UNITS]
    new = [word for word in dict.fromkeys(map(str.upper, marks)) if word not in map(str.upper, column.marks)]
    for unit, signed, then in product([None, *units], [[], *filter(None, [new])], spellings):
        keys: dict[str, object] = {}
        advice = ""
        if then is not spelling:
            advice += f" If \"{then.decimal_mark}\" is its decimal mark, set decimal_mark: '{then.decimal_mark}'."
        if unit:
            keys["unit"] = unit
            advice += ' If it has a currency sign or a unit, name that in "unit".'
        if signed:
            keys |= {"minus": (*column.minus, signed[0]), "plus": (*column.plus, *signed[1:])}
            advice += ' A mark such as DR goes in "minus" or "plus".'
        if advice:
            kind = "unit" if unit else "minus" if signed else "decimal_mark"
            is_a_guess = bool(unit and unit not in known) or any(mark in _SHORT_MARKS for mark in signed)
            yield Cure(kind, column.model_copy(update=keys), then, f"not a number here.{advice}", is_a_guess=is_a_guess)


def _is_a_currency(word: str) -> bool:
    if re.fullmatch(_CODE, word):
        from babel.numbers import is_currency

        return is_currency(word)
    return any(unicodedata.category(letter) == "Sc" for letter in word)
