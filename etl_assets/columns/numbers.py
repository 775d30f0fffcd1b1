"""The spellings of integers, decimals and floats. Only a float ever goes through a float."""

from collections.abc import Iterator

import polars as pl

from etl_assets.columns import signs
from etl_assets.columns.attempts import Attempt, only_if, where
from etl_assets.columns.column import Column, Spelling

PARTED = "[0-9][^0-9]+[0-9]"
SHORTENED = r"^-?[1-9][.,][0-9]{4,5}E\+(?:1[1-9]|[2-9][0-9])$"
"""How Excel saves a number of twelve digits or more in a CSV file, without the rest of them."""


def attempts(column: Column, spelling: Spelling) -> Iterator[Attempt]:
    """The ways to read a number, the most common first."""
    for attempt in _with_implied_point(column, spelling) if column.implied_point else _as_written(column, spelling):
        yield lambda text, attempt=attempt: attempt(signs.signed(text, column))  # type: ignore[misc]


def _as_written(column: Column, spelling: Spelling) -> Iterator[Attempt]:
    plain = _plain(column)
    yield plain if spelling.decimal_mark == "." or column.type == "integer" else _with_comma(plain)
    yield lambda text: plain(canonical(text, column, spelling))
    if column.type != "float":
        yield lambda text: exact(canonical(where(~text.str.contains(SHORTENED), text), column, spelling), column)


def _with_implied_point(column: Column, spelling: Spelling) -> Iterator[Attempt]:
    """Read digits whose last ones are the fraction.

    1250.00 is refused, since the sender may have written that point, or a spreadsheet may have added it.
    """
    digits = only_if("-?[0-9]+", lambda text: (text + f"e-{column.scale}").cast(column.dtype, strict=False))
    yield digits
    yield lambda text: digits(canonical(where(~text.str.contains(PARTED), text), column, spelling))


def _plain(column: Column) -> Attempt:
    def cast(text: pl.Series) -> pl.Series:
        values = text.cast(column.dtype, strict=False)
        return where(values.is_finite(), values) if column.type == "float" else values

    if column.type != "decimal":
        return cast
    return only_if(rf"-?[0-9]+(?:\.[0-9]{{0,{column.scale}}})?", cast)  # The cast would round half to even.


def _with_comma(plain: Attempt) -> Attempt:
    return only_if("-?[0-9]+(?:,[0-9]+)?", lambda text: plain(text.str.replace(",", ".", literal=True)))


def canonical(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    """Any accepted spelling in the form -1234.5e2, and null for the rest."""
    mark, group = (r"\.", ",") if spelling.decimal_mark == "." else (",", r"\.")
    separators = rf"{group}\p{{Zs}}'\u2019"
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{3}})+|(?:[\p{{Zs}}'\u2019][0-9]{{3}})+)"
        rf"|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    body = rf"(?:(?:{grouped}|[0-9]+)(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"
    unit = rf"(?:\s*(?i:{pl.escape_regex(column.unit)})\s*)?" if column.unit else ""
    amount = rf"{unit}(?:[-+\u2212]?{unit}{body}|\({unit}{body}{unit}\)|{body}{unit}-){unit}"
    value = pl.first().str.replace_all(f"(?i){pl.escape_regex(column.unit)}", "") if column.unit else pl.first()
    digits = value.str.replace_all(rf"[{separators}\s()\u2212]", "").str.strip_chars("+-")
    sign = pl.when(value.str.contains(r"^\s*[-(\u2212]|-\s*$")).then(pl.lit("-")).otherwise(pl.lit(""))
    accepted = where(text.str.contains(rf"^\s*{amount}\s*$"), text)
    if accepted.null_count() == len(accepted):
        return accepted
    return accepted.to_frame().select(sign + digits.str.replace(",", ".", literal=True)).to_series()


def exact(number: pl.Series, column: Column) -> pl.Series:
    """Convert canonical numbers to the column's integer or decimal type, by their digits and never through a float.

    Surplus places are rounded half away from zero if the column has `round`, and otherwise give null.
    """
    if number.null_count() == len(number):
        return number.cast(column.dtype)
    scale = column.scale if column.type == "decimal" else 0
    parts = number.str.extract_groups(r"^(?<sign>-?)(?<whole>\d*)\.?(?<part>\d*)(?:[eE](?<power>.*))?$").struct.unnest()
    point = pl.col("whole").str.len_bytes().cast(pl.Int64) + pl.col("power").cast(pl.Int64).fill_null(0) + scale
    digits = pl.col("whole") + pl.col("part")
    parts = parts.with_columns(
        digits=digits.str.pad_start((digits.str.len_bytes() + 1 - point.clip(upper_bound=0)).fill_null(0), "0"),
        point=(point.clip(lower_bound=0) + 1).fill_null(0),
    )
    rest = pl.col("digits").str.slice("point")
    kept = pl.col("digits").str.pad_end("point", "0").str.head("point").cast(pl.Int128, strict=False)
    units = kept + rest.str.contains("^[5-9]").cast(pl.Int128)
    spelled = pl.col("sign") + units.cast(pl.String) + (f"e-{scale}" if scale else "")
    allowed = pl.lit(column.round) | ~rest.str.contains("[1-9]")
    return parts.select(pl.when(allowed).then(spelled).cast(column.dtype, strict=False)).to_series()
