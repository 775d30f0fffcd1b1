"""Functions that write a value as text, or read one from text, by a format."""

import datetime as dt
import re
from collections.abc import Callable

import polars as pl
from pydantic import ValidationError

from etl_assets.columns.column import Column
from etl_assets.columns.sql import arithmetic
from etl_assets.columns.sql.casts import from_text, text_of, time_from_text, to
from etl_assets.columns.sql.dates import SECOND, as_moment, in_zone, shifted
from etl_assets.columns.sql.program import OVERFLOW, Program, Value, decimal, literal
from etl_assets.columns.sql.texts import LONGEST
from etl_assets.core.dtypes import TIMESTAMP
from etl_assets.core.model import message_of

_CODES = {
    "YYYY": "%Y",
    "IYYY": "%G",
    "YY": "%y",
    "MM": "%m",
    "IW": "%V",
    "DDD": "%j",
    "DD": "%d",
    "HH24": "%H",
    "HH12": "%I",
    "HH": "%I",
    "MI": "%M",
    "SS": "%S",
    "MS": "%3f",
    "US": "%6f",
    "MONTH": "%B",
    "MON": "%b",
    "DAY": "%A",
    "DY": "%a",
    "AM": "%p",
    "PM": "%p",
}
"""The fields of a Postgres template, such as DD/MM/YYYY."""
_FIELD = re.compile(f'(?i)(?P<bare>FM)?(?P<name>{"|".join(sorted(_CODES, key=len, reverse=True))})|"[^"]*"|[^a-su-z]')
_PLACEHOLDER = re.compile(r"%(?:%|(?P<flag>[-0,]?)(?P<width>\d*)(?:\.(?P<places>\d+))?(?P<kind>[sdif]))")


def _fields(template: str) -> list[re.Match[str]]:
    if not template or _FIELD.sub("", template):
        raise ValueError(f"the format '{template}' has an unknown field. Use codes such as %d/%m/%Y.")
    return list(_FIELD.finditer(template))


def _code(field: re.Match[str]) -> str:
    return _CODES[field["name"].upper()] if field["name"] else field[0].strip('"')


def _written(moment: pl.Expr, field: re.Match[str]) -> pl.Expr:
    """Write one field of a Postgres template.

    A name takes the case of its field. FM leaves out the zeros before a number, and the spaces after a name.
    """
    name, code = field["name"], _code(field)
    if not name:
        return pl.lit(code)
    text = moment.dt.to_string(code.replace("%", "%-") if field["bare"] and code[1] in "mdjHIMSV" else code)
    if code in ("%B", "%A") and not field["bare"]:
        text = text.str.pad_end(len("September"))
    return text.str.to_uppercase() if name.isupper() else text.str.to_lowercase() if name.islower() else text


def to_char(p: Program, moment: Value, written: Value) -> pl.Expr:
    def write(value: pl.Expr) -> pl.Expr:
        if "%" in written.constant:
            return value.dt.to_string(written.constant)
        return pl.concat_str(_written(value, field) for field in _fields(written.constant))

    sample = dt.time() if moment.kind == "time" else dt.datetime(2000, 1, 1, tzinfo=dt.UTC)
    p.let(write(pl.lit(sample)))  # Polars notices a wrong code only when it has a value to write.
    return write(p.let(in_zone(p, moment if moment.kind == "time" else to(p, as_moment(p, moment), TIMESTAMP))).expr)


def parsed(p: Program, target: pl.DataType, text: Value, written: Value) -> pl.Expr:
    pattern = written.constant if "%" in written.constant else "".join(map(_code, _fields(written.constant)))
    if target == pl.Time:
        return time_from_text(text, pattern)
    try:
        return from_text(p, text, Column(type="date" if target == pl.Date else "timestamp", format=(pattern,)))
    except ValidationError as error:
        raise ValueError(message_of(error.errors()[0])) from None


def reader(target: pl.DataType) -> Callable[..., Value]:
    """A function such as date(x, format), which is a cast unless it has both a text and a format."""

    def build(p: Program, value: Value, written: Value | None = None) -> Value:
        if written and value.kind == "text":
            short_year = re.search("%y|(?i:(?<!y)yy(?!y))", written.constant)
            reason = "a text does not have the format" + (
                ", or its year is 40 to 69, in either century" if short_year else ""
            )
            return p.attempt(parsed(p, target, value, written), reason, value)
        if value.dtype.is_numeric():
            raise ValueError("it needs a text, and has a number. Cast it to text first.")
        return to(p, value, target)

    return build


def to_timestamp(p: Program, value: Value, written: Value | None = None) -> Value:
    """A number is the seconds since 1970."""
    if written or not value.dtype.is_numeric():
        return reader(TIMESTAMP)(p, value, written)
    micro = arithmetic.round_to(p, arithmetic.multiply(p, value, literal(SECOND)))
    return shifted(p, literal(dt.datetime.fromtimestamp(0, dt.UTC)), {"us": to(p, micro, pl.Int64(), OVERFLOW)})


def printf(p: Program, template: Value, *values: Value) -> pl.Expr:
    pattern: str = template.constant
    fields, remaining = list(_PLACEHOLDER.finditer(pattern)), iter(values)
    if "%" in _PLACEHOLDER.sub("", pattern) or sum(bool(field["kind"]) for field in fields) != len(values):
        raise ValueError("the format needs one of %s, %d and %f for each value.")
    texts = [_formatted(p, field, next(remaining)) if field["kind"] else pl.lit("%") for field in fields]
    return pl.format(_PLACEHOLDER.sub("{}", pattern.replace("{", "{{").replace("}", "}}")), *texts)


def _formatted(p: Program, field: re.Match[str], value: Value) -> pl.Expr:
    if field["kind"] != "s":
        value = to(p, arithmetic.number(p, value), decimal(int(field["places"] or 6) if field["kind"] == "f" else 0))
    text, width = text_of(p, value).expr, min(int(field["width"] or 0), LONGEST)
    if field["kind"] == "s" and field["places"]:
        text = text.str.head(int(field["places"]))
    if field["flag"] == ",":
        whole = text.str.extract(r"^([^.]*)").str.reverse().str.replace_all(r"(\d{3})\B", "$1,").str.reverse()
        return (whole + text.str.replace(r"^[^.]*", "")).str.pad_start(width)
    return {"0": text.str.zfill, "-": text.str.pad_end, "": text.str.pad_start}[field["flag"]](width)
