"""Chooses a column's declaration from its values. The real converter judges each choice, so a draft always runs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, get_args

import polars as pl

from etl_assets.columns.column import MOMENTS, NUMBERS, Column, Spelling, TypeName
from etl_assets.columns.convert import convert
from etl_assets.columns.languages import names_of
from etl_assets.core.dtypes import type_name, widened
from etl_assets.pipeline.yaml_text import QUESTION

MARKERS = ("NULL", "null", "\\N", "#N/A", "N/A", "n/a", "NA", "NaN", "nan", "None", "-")
_UNIT = r"[A-Z]{0,2}\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|CNY|kr)\b"
_CODE = r"^[-+]?0[0-9]|^\+[0-9 ]{8,}$|^[0-9]+[eE][0-9]+$|^[0-9]{19,}$"
_SHORTENED = r"^[1-9](?:[.,][0-9]{1,5})?E\+(?:1[1-9]|2[0-9])$"
"""How Excel saves a number of twelve digits or more in a CSV file."""
_PADDED_AMOUNT = r"^[-+]?[0-9]{4,}[.,][0-9]+(?:-| ?[CD]R?)?$"
_SIGN_MARK = r"(?i)^(DR|CR) *[^\pL]*[.,][0-9]{2}$|^[^\pL]*[0-9] *(DR|CR)$|^[^\pL]*[.,][0-9]{2} *([DC]|(?-i:[SH]))$"
_TIME_WORD = r"(?i)time|stamp|epoch|date|created|updated|modified|(?:^|[\W_])(?:at|ts|on|day|dt|tag|datum)$"
_PACKED_MOMENTS = {
    r"^(?:19|20)[0-9]{6}$": {"type": "date", "format": "%Y%m%d"},
    r"^1[0-8][0-9]{8}$|^19[0-6][0-9]{7}$": {"type": "timestamp", "format": "unix"},
    r"^1[0-9]{12}$": {"type": "timestamp", "format": "unix_ms"},
}
"""Ten digits from 197 on may be a year, a month, a day and an hour."""
LANGUAGES = ("de", "fr", "es", "it", "nl", "pt", "sv", "da", "nb", "pl")
_FIRST_LOOK = 200
_EITHER_CENTURY = r"^([0-9]{1,2}[-/. ](?:[0-9]{1,2}|\pL{3})[-/. ])[4-6][0-9]($|[ T,])"


@dataclass(frozen=True)
class Guess:
    """The keys that the draft gives a column, and the comment beside them."""

    keys: dict[str, Any] = field(default_factory=lambda: {"type": "text"})
    note: str = ""
    is_digits: bool = False
    """Text of digits with leading zeros: a code, or an amount with an implied point."""

    @property
    def asks(self) -> bool:
        return QUESTION in str(self.keys)

    @property
    def is_text(self) -> bool:
        return bool(self.keys["type"] == "text")

    @property
    def is_exact(self) -> bool:
        """It is a number whose sums can be compared."""
        return self.keys["type"] in ("integer", "decimal") and not self.asks

    @property
    def is_number(self) -> bool:
        return self.keys["type"] in NUMBERS


def from_type(dtype: pl.DataType, values: pl.Series) -> Guess:
    """The declaration of a column that the file itself has typed."""
    if dtype.is_integer() and not _misses(values, {"type": "integer"}, Spelling()):
        return Guess({"type": "integer"})
    dtype = widened(dtype)
    keys: dict[str, Any] = {"type": type_name(dtype)}
    keys |= {"scale": dtype.scale} if isinstance(dtype, pl.Decimal) and dtype.scale != 2 else {}
    if keys["type"] not in get_args(TypeName) or keys.get("scale", 0) > 37:
        return Guess()
    return Guess(keys)


def as_moment(header: str | None, values: pl.Series) -> Guess | None:
    """The declaration of whole numbers that are packed dates or Unix times, if they are.

    That takes a header that says so. In a file without headers, packed dates are taken as such.
    """
    if header is None or re.search(_TIME_WORD, header):
        for shape, keys in _PACKED_MOMENTS.items():
            if values.str.contains(shape).all() and not _misses(values, keys, Spelling()):
                return Guess(dict(keys)) if header or keys["type"] == "date" else None
    return None


@cache
def names_a_month(word: str) -> bool:
    return any(word.lower() in names_of("months", language).english for language in ("en", *LANGUAGES))


def guess(values: pl.Series, mark: str, language: str | None = None) -> Guess:
    """Choose a column's type and format.

    `values` are the column's distinct texts, trimmed, without blanks and null markers.
    """
    spelling = Spelling.model_validate({"decimal_mark": mark, "language": language})
    if not values.str.contains(_EITHER_CENTURY).any():
        return _guess(values, spelling)
    # Such years convert only once the question is answered, so the format is judged on a year that always does.
    found = _guess(values.str.replace(_EITHER_CENTURY, "${1}00${2}"), spelling)
    question = f"{QUESTION} Which is the first of the hundred years that two digits can mean, such as 1930 or 2000?"
    return Guess(found.keys | {"from_year": question}) if "format" in found.keys else found


def _guess(values: pl.Series, spelling: Spelling) -> Guess:
    if values.is_empty():
        return Guess(note="blank in the sample")
    if values.str.contains(_SHORTENED).any() and values.str.contains(f"{_SHORTENED}|^[0-9]+$").all():
        question = (
            f"{QUESTION} Has Excel shortened long codes, as in 1.23457E+12, and so lost their digits? To reject those, "
            r"write \d+ here. If they are amounts, make the column a float."
        )
        return Guess({"type": "text", "matches": question})
    near = Guess()
    for candidates in (_booleans(values), _numbers(values, spelling.decimal_mark), _moments(values)):
        fitting = []
        for keys in candidates:
            if not (misses := _misses(values, keys, spelling)):
                fitting.append(keys)
                if "format" not in keys:
                    break
            elif misses <= 3 < len(values) // 5 and not near.note:
                near = Guess(note=f"would be {keys['type']}, but for {misses} of its distinct values")
        if fitting:
            return _guess_among([keys for keys in fitting if keys["type"] == fitting[0]["type"]])
    if values.str.contains("^[-+]?0[0-9]+$").any():
        return Guess(
            note="codes: the leading zeros are kept", is_digits=values.str.contains("^[-+]?[0-9]{2,18}$").all()
        )
    return near


def _misses(values: pl.Series, keys: dict[str, Any], spelling: Spelling) -> int:
    column = Column.model_validate(keys)
    early = len(convert(values.head(_FIRST_LOOK), column, spelling).failed)
    return early if early > 3 or len(values) <= _FIRST_LOOK else len(convert(values, column, spelling).failed)


def _booleans(values: pl.Series) -> Iterator[dict[str, Any]]:
    """The boolean type, if it is worth trying. 0 and 1 may be counts, and a lone letter may be a code."""
    if len(values) < 10 and values.str.contains(r"\pL").all() and (len(values) > 1 or len(values[0]) > 2):
        yield {"type": "boolean"}


def _numbers(values: pl.Series, mark: str) -> Iterator[dict[str, Any]]:
    is_code = values.str.contains(_CODE).any() and not values.str.contains(_PADDED_AMOUNT).all()
    if is_code or not values.head(_FIRST_LOOK).str.contains("[0-9]").any():
        return
    units = values.str.extract(_UNIT, 0).drop_nulls().unique()
    unit = ({"unit": units[0]} if len(units) == 1 else {}) | _sign_marks(values)
    places = max(values.str.extract(rf"[{mark}]([0-9]+)").str.len_bytes().drop_nulls().unique(), default=0)
    digits = max(values.str.count_matches("[0-9]").unique())
    if places < 2 and not unit:
        yield {"type": "integer"}
    if places <= 2:
        yield {"type": "decimal", **unit}
    elif places <= 8 or (digits > 20 and places <= 30):
        yield {"type": "decimal", "scale": places, **unit}
    yield {"type": "float", **unit}


def _sign_marks(values: pl.Series) -> dict[str, Any]:
    """The keys `minus` and `plus` for marks such as DR and CR.

    As on a bank statement, a debit (German S) is negative. Beside credits alone, bare numbers may be either.
    """
    marks = values.str.extract_groups(_SIGN_MARK).struct.unnest().select(pl.coalesce(pl.all())).to_series()
    debit, credit = (
        sorted({mark.upper() for mark in marks.drop_nulls().unique() if mark[0] in c}) for c in ("DdS", "CcH")
    )
    has_bare = values.filter(marks.is_null()).str.contains("[1-9]").any()
    if not (debit or credit) or (len(min(debit + credit)) == 1 and not (debit and credit)):
        return {}  # 21.50 C is a temperature.
    minus, plus = _one_or_more(debit or ["DR"]), _one_or_more(credit or ["CR"])
    if has_bare and credit:
        return {"minus": minus, "plus": [*credit, ""]} if debit else {"minus": plus}
    return {"minus": minus} if has_bare else {"minus": minus, "plus": plus}


def _moments(values: pl.Series) -> Iterator[dict[str, Any]]:
    if values.str.contains(r"^\\?/Date\(").all():
        yield {"type": "timestamp", "format": ["unix_ms"]}
    if not values.str.contains(r"[0-9].*[-/.: ].*[0-9]").any():
        return
    types = MOMENTS[::-1] if values.str.contains(r"[0-9]:[0-9]{2}").any() else MOMENTS
    yield from ({"type": each} for each in types)
    for formats in dict.fromkeys(_formats(values, order) for order in (("%d", "%m"), ("%m", "%d"))):
        yield from ({"type": each, "format": list(formats)} for each in types if formats)


def _formats(values: pl.Series, order: tuple[str, str]) -> tuple[str, ...]:
    shapes = {}
    for gap in "/.- ":
        for year, digits in (("%Y", "{4}"), ("%y", "{2}")):
            end = f"[{gap}][0-9]{digits}(?:$|[ T,])"
            shapes[gap.join((*order, year))] = f"^[0-9]{{1,2}}[{gap}][0-9]{{1,2}}{end}" if gap != " " else "^$"
        shapes[gap.join(("%d", "%b", "%y"))] = f"^[0-9]{{1,2}}[{gap}]\\pL{{3}}{end}"
    found = [pattern for pattern, shape in shapes.items() if values.str.contains(shape).any()]
    return (*found, "excel") if _serials(values).any() and not _serials(values).all() else tuple(found)


def _serials(values: pl.Series) -> pl.Series:
    return values.str.contains(r"^[2-6][0-9]{4}(?:\.[0-9]+)?$")


def _guess_among(fitting: list[dict[str, Any]]) -> Guess:
    keys = fitting[0]
    if "minus" in keys:
        return _signed(keys)
    if len(fitting) > 1:
        first, second = (", ".join(each["format"]) for each in fitting)
        return Guess(keys | {"format": f"{QUESTION} Is the day first ({first}) or the month ({second})?"})
    return Guess(keys | {"format": _one_or_more(keys["format"])} if "format" in keys else keys)


def _signed(keys: dict[str, Any]) -> Guess:
    if "" in keys.get("plus", ()) and isinstance(keys["plus"], list):
        marks = ", ".join(keys["plus"][:-1])
        return Guess(keys | {"plus": f'{QUESTION} Are numbers without a mark positive? Then write [{marks}, ""].'})
    if (mark := keys["minus"]) == "CR":
        question = (
            f'{QUESTION} Are credits negative? Then write {mark}. If the others are, write "", and add plus: {mark}.'
        )
        return Guess(keys | {"minus": question})
    return Guess(keys, "debits are negative, as on a bank statement")


def _one_or_more(formats: list[str]) -> str | list[str]:
    return formats[0] if len(formats) == 1 else formats
