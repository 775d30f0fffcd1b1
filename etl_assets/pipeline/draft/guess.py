"""Chooses a column's declaration from its values. The real converter judges each choice, so a draft always runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, get_args

import polars as pl

from etl_assets.columns.column import MOMENTS, NUMBERS, Column, Spelling, TypeName
from etl_assets.columns.convert import convert
from etl_assets.core.dtypes import type_name, widened
from etl_assets.pipeline.yaml_text import QUESTION

MARKERS = ("NULL", "null", "\\N", "#N/A", "N/A", "n/a", "NA", "NaN", "nan", "None", "-")
_UNIT = r"[A-Z]{0,2}\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|CNY|kr)\b"
_CODE = r"^[-+]?0[0-9]|^\+[0-9 ]{8,}$|^[0-9]+[eE][0-9]+$|^[0-9]{19,}$"
_FIRST_LOOK = 200
_EITHER_CENTURY = r"^([0-9]{1,2}[-/. ](?:[0-9]{1,2}|[A-Za-z]{3})[-/. ])[4-6][0-9]($|[ T,])"


@dataclass(frozen=True)
class Guess:
    keys: dict[str, Any] = field(default_factory=lambda: {"type": "text"})
    note: str = ""

    @property
    def is_text(self) -> bool:
        return bool(self.keys["type"] == "text")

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


def guess(values: pl.Series, mark: str) -> Guess:
    """`values` are the column's distinct texts, trimmed, without blanks and null markers."""
    if not values.str.contains(_EITHER_CENTURY).any():
        return _guess(values, mark)
    # Such years convert only once the question is answered, so the format is judged on a year that always does.
    found = _guess(values.str.replace(_EITHER_CENTURY, "${1}00${2}"), mark)
    question = f"{QUESTION} Which is the first of the hundred years that two digits can mean, such as 1930 or 2000?"
    return Guess(found.keys | {"from_year": question}) if "format" in found.keys else found


def _guess(values: pl.Series, mark: str) -> Guess:
    if values.is_empty():
        return Guess(note="blank in the sample")
    spelling = Spelling.model_validate({"decimal_mark": mark})
    near = Guess()
    for candidates in (_booleans(values), _numbers(values, mark), _moments(values)):
        fitting = []
        for keys in candidates:
            if not (misses := _misses(values, keys, spelling)):
                fitting.append(keys)
                if "format" not in keys:
                    break
            elif misses <= 3 < len(values) // 5 and not near.note:
                near = Guess(note=f"would be {keys['type']}, but for {misses} of its distinct values")
        if fitting:
            return _settled([keys for keys in fitting if keys["type"] == fitting[0]["type"]])
    return Guess(note="codes: the leading zeros are kept") if values.str.contains("^0[0-9]+$").any() else near


def _misses(values: pl.Series, keys: dict[str, Any], spelling: Spelling) -> int:
    column = Column.model_validate(keys)
    early = len(convert(values.head(_FIRST_LOOK), column, spelling).failed)
    return early if early > 3 or len(values) <= _FIRST_LOOK else len(convert(values, column, spelling).failed)


def _booleans(values: pl.Series) -> Iterator[dict[str, Any]]:
    """0 and 1 may be counts, and a lone letter may be a code."""
    if len(values) < 10 and values.str.contains(r"\pL").all() and (len(values) > 1 or len(values[0]) > 2):
        yield {"type": "boolean"}


def _numbers(values: pl.Series, mark: str) -> Iterator[dict[str, Any]]:
    if values.str.contains(_CODE).any() or not values.head(_FIRST_LOOK).str.contains("[0-9]").any():
        return
    units = values.str.extract(_UNIT, 0).drop_nulls().unique()
    unit = {"unit": units[0]} if len(units) == 1 else {}
    places = max(values.str.extract(rf"[{mark}]([0-9]+)").str.len_bytes().drop_nulls().unique(), default=0)
    digits = max(values.str.count_matches("[0-9]").unique())
    if places < 2 and not unit:
        yield {"type": "integer"}
    if places <= 2:
        yield {"type": "decimal", **unit}
    elif places <= 8 or (digits > 20 and places <= 30):
        yield {"type": "decimal", "scale": places, **unit}
    yield {"type": "float", **unit}


def _moments(values: pl.Series) -> Iterator[dict[str, Any]]:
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
        shapes[gap.join(("%d", "%b", "%y"))] = f"^[0-9]{{1,2}}[{gap}][A-Za-z]{{3}}{end}"
    found = [pattern for pattern, shape in shapes.items() if values.str.contains(shape).any()]
    return (*found, "excel") if _serials(values).any() and not _serials(values).all() else tuple(found)


def _serials(values: pl.Series) -> pl.Series:
    return values.str.contains(r"^[2-6][0-9]{4}(?:\.[0-9]+)?$")


def _settled(fitting: list[dict[str, Any]]) -> Guess:
    keys = fitting[0]
    if len(fitting) > 1:
        first, second = (", ".join(each["format"]) for each in fitting)
        return Guess(keys | {"format": f"{QUESTION} Is the day first ({first}) or the month ({second})?"})
    return Guess(keys | {"format": _one_or_more(keys["format"])} if "format" in keys else keys)


def _one_or_more(formats: list[str]) -> str | list[str]:
    return formats[0] if len(formats) == 1 else formats
