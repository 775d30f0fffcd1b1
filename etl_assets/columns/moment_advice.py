"""Why a text is not a date or timestamp of its column, and which changes of the pipeline might read it."""

from collections.abc import Iterator
from itertools import islice

import polars as pl

from etl_assets.columns.attempts import reads, said, where
from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.cure import Cure
from etl_assets.columns.moments import attempts, patterns_of

_USUAL_FORMATS = {
    rf"^[0-9]{{1,2}}[{mark}][0-9]{{1,2}}[{mark}][0-9]{{{digits}}}\b": (
        f"%d{mark}%m{mark}{year}",
        f"%m{mark}%d{mark}{year}",
    )
    for mark in "/.-"
    for digits, year in ((4, "%Y"), (2, "%y"))
} | {
    r"^[0-9]{1,2}-[A-Za-z]{3}-[0-9]{2}\b": ("%d-%b-%y",),
    r"^[0-9]{8}$": ("%d%m%Y", "%m%d%Y"),
    r"^[2-6][0-9]{4}(?:[.,][0-9]+)?$": ("excel",),
    r"^[0-9]{9,10}(?:\.[0-9]+)?$": ("unix",),
    r"^[0-9]{12,13}$|/Date\(": ("unix_ms",),
}
"""By the shape of the texts that are worth a try with them. Serial dates are tried for the years 1954 to 2091."""
_BARE_NUMBERS = ("%d%m%Y", "%m%d%Y", "excel", "unix", "unix_ms")
_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs", "hu", "ro", "tr", "el", "ru")


def explain(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    readable = in_any_century = pl.repeat(False, len(text), eager=True)
    if column.type == "date" or spelling.timezone != "UTC":
        readable = _cured(text, column, Spelling(language=spelling.language), type="timestamp")
    if column.type == "date":
        cured = _cured(where(readable, text), column, spelling, type="timestamp")
        almost = "has a time of day, which a date would lose." + said(cured, ' Declare the column as "timestamp".')
    else:
        zone = spelling.timezone
        almost = pl.lit(f"a clock change in {zone} repeats or skips this local time. It needs its UTC offset.")
    century = 'its year of two digits could be in either century. Set "from_year" to the earliest that it can be.'
    if not column.from_year and any(pattern.has_short_year for pattern in patterns_of(column)):
        in_any_century = _cured(text, column, spelling, from_year=1900)
    beyond = readable & text.str.contains("9999|0001") & (column.type == "timestamp")
    outside = 'in UTC it lies outside the years 1 to 9999. If it stands for "none", list it under "nulls".'
    reason = pl.when(beyond).then(pl.lit(outside)).when(readable).then(almost)
    reason = reason.when(in_any_century).then(pl.lit(century))
    unspelled = _not_in_format(text, column, spelling) if column.format else [pl.lit(_unspelled(column))]
    return pl.select(reason.otherwise(pl.concat_str(unspelled))).to_series()


def _cured(text: pl.Series, column: Column, spelling: Spelling, **keys: object) -> pl.Series:
    return reads(attempts(column.model_copy(update=keys), spelling), text)


def _unspelled(column: Column) -> str:
    form = f"the format {' or '.join(column.format)}" if column.format else "a known spelling"
    return f"not a valid {column.type} in {form}."


def _not_in_format(text: pl.Series, column: Column, spelling: Spelling) -> Iterator[pl.Expr]:
    yield pl.lit(_unspelled(column))
    patterns, zone = patterns_of(column, spelling.language), spelling.timezone
    if packed := next((pattern for pattern in patterns if pattern.is_packed), None):
        own = text if packed.has_time else text.str.replace("[0-9]+:.*", "")
        short = own.str.count_matches("[0-9]").is_between(packed.digits - 2, packed.digits - 1)
        yield said(short, " Numbers with nothing between them need their leading zeros.")
    for pattern in patterns:
        if pattern.has("Z"):
            words = f' %Z reads UTC, GMT and the name that the "timezone", {zone}, has at that time.'
        elif name := pattern.zone_name:
            words = (
                f' {name} is read as %Z would be, so the "timezone", {zone}, must have that name at that time.'
                ' Set "timezone" to the place that uses it.'
            )
        else:
            continue
        yield said(pattern.days(text, column.from_year).is_not_null(), words)  # Only its zone is in the way.


def cures(text: pl.Series, column: Column, spelling: Spelling) -> Iterator[Cure]:
    """For these rejected texts: a format, or the language of their months."""
    for shape, names in () if column.format else _USUAL_FORMATS.items():
        for name in names if text.str.contains(shape).any() else ():
            message = f'{_unspelled(column)} If it is one, give its "format": {{}}.'
            changed = column.model_copy(update={"format": (name,)})
            yield Cure(shape, changed, spelling, message, name, is_a_guess=name in _BARE_NUMBERS)
    if "unix" in column.format:
        in_ms = column.model_copy(update={"format": tuple("unix_ms" if f == "unix" else f for f in column.format)})
        message = f"{_unspelled(column)} For milliseconds and /Date(…)/, the format is unix_ms."
        yield Cure("unix_ms", in_ms, spelling, message, is_a_guess=True)
    named = text.filter(text.str.contains(r"\pL{3}"))
    if len(named) and not spelling.language and any(pattern.has("bBh") for pattern in patterns_of(column)):
        spellings = [spelling.model_copy(update={"language": language}) for language in _LANGUAGES]
        best = max(spellings, key=lambda one: reads(islice(attempts(column, one), len(column.format)), named).sum())
        yield Cure("language", column, best, f'{_unspelled(column)} If its month is not in English, set "language".')
