"""Reads text by a strftime pattern, more strictly than Polars does.

Polars takes 26 for a %Y, splits 1012026 wherever it can, picks the century of a %y, and passes over a zone's name. So
a pattern is also made into a regular expression, which a text must match before Polars sees it.
"""

import datetime as dt
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import polars as pl

from etl_assets.columns import zone_names
from etl_assets.columns.attempts import where
from etl_assets.columns.languages import CalendarNames, Kind, names_of
from etl_assets.core.dtypes import LOCAL, TIMESTAMP
from etl_assets.core.errors import first_line

_TOKEN = re.compile(r"%[-_0]?(?:[.:#]*[369]?[A-Za-z+%])|\s+|[^%\s]+|%")
_SHORTHANDS = {
    "%D": "%m/%d/%y",
    "%x": "%m/%d/%y",
    "%F": "%Y-%m-%d",
    "%v": "%e-%b-%Y",
    "%T": "%H:%M:%S",
    "%X": "%H:%M:%S",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%c": "%a %b %e %H:%M:%S %Y",
}
_DIGITS = dict.fromkeys("CdegHIklmMSUVWy", 2) | {"Y": 4, "G": 4, "j": 3, "u": 1, "w": 1, "q": 1}
_SHAPES = dict.fromkeys("aAbBhpP", "[A-Za-z]+") | {"Z": "[A-Za-z]+|[+-][0-9]{2,4}", "%": "%"}
_NAMED: dict[str, Kind] = {"b": "months", "B": "months", "h": "months", "a": "days", "A": "days"}
_LITERAL_UTC = re.compile(rf"(?<![a-z])(?:{'|'.join(zone_names.UTC_NAMES)})(?![a-z])", re.IGNORECASE)
_LITERAL_OFFSET = re.compile(r"(?:%[.369]*[HMSfp]\s*|UTC|GMT)([+-])([0-9]{1,2}):?([0-9]{2})?(?![0-9])")
_CLEAR_YEARS = (1970, 2039)
"""The years that two digits are taken for when no `from_year` is given."""


@dataclass(frozen=True)
class Pattern:
    """A strftime pattern, split into its tokens."""

    tokens: tuple[str, ...]
    """Directives, runs of white space, and literal text."""
    language: str | None = None

    @staticmethod
    @lru_cache(256)
    def of(pattern: str, language: str | None = None) -> "Pattern":
        # To Polars, a bare %f counts nanoseconds, and %z takes no Z.
        spelled = "".join(_SHORTHANDS.get(token, token) for token in _TOKEN.findall(pattern))
        return Pattern(tuple(_TOKEN.findall(spelled.replace(".%f", "%.f").replace("%z", "%#z"))), language)

    def has(self, letters: str) -> bool:
        return any(_letter(token) in set(letters) for token in self.tokens)

    @property
    def has_time(self) -> bool:
        return self.has("HIkls+")

    @property
    def has_short_year(self) -> bool:
        return self.has("yg") and not self.has("C")

    @property
    def is_packed(self) -> bool:
        """Whether two numbers follow each other with nothing between them, as in %Y%m%d."""
        return any(self._packed(at) for at in range(len(self.tokens)))

    @property
    def digits(self) -> int:
        """How many digits a text has whose numbers are all written in full."""
        return sum(_DIGITS.get(_letter(token), 0) for token in self.tokens)

    def fault(self) -> str | None:
        """Why no text could be read by the pattern."""
        if not self.has("YyGgs+"):
            return "it has no year. Write a strftime pattern, such as '%d/%m/%Y'."
        try:
            self._parse(pl.Series(["0"]), TIMESTAMP if self.has("z") else LOCAL)
        except pl.exceptions.PolarsError as error:
            return first_line(error)
        return None

    def days(self, text: pl.Series, from_year: int | None) -> pl.Series:
        """The day as it is written, whatever time and zone follow it."""
        text, _ = self._prepared(text, from_year)
        return self._parse(text, LOCAL if self.has_time and not self.has("z") else pl.Date()).cast(pl.Date)

    def times(self, text: pl.Series, from_year: int | None, zone: str) -> pl.Series:
        """Instants if the pattern tells the zone, and otherwise local times. A %Z is UTC or a name of `zone`."""
        text, names = self._prepared(text, from_year)
        if self.has("zs+"):
            if self.has_time:
                return self._parse(text, TIMESTAMP)
            return Pattern(("%H:%M ", *self.tokens))._parse("00:00 " + text, TIMESTAMP)
        local = self._parse(text, LOCAL if self.has_time else pl.Date()).cast(LOCAL)
        if names is not None:
            return zone_names.instants(local, names, zone)
        if place := zone_names.place_in(self._literal):
            return local.dt.replace_time_zone(place, ambiguous="null", non_existent="null").dt.convert_time_zone("UTC")
        if (offset := self._literal_offset()) is not None:
            return (local - offset).dt.replace_time_zone("UTC")
        if name := self.zone_name:
            return zone_names.instants(local, pl.repeat(name, len(local), eager=True), zone)
        return local

    @property
    def _literal(self) -> str:
        return " ".join(token for token in self.tokens if not _letter(token))

    @property
    def zone_name(self) -> str | None:
        """A zone's abbreviation that the pattern spells out."""
        return zone_names.abbreviation_in(self._literal)

    def _literal_offset(self) -> dt.timedelta | None:
        if found := _LITERAL_OFFSET.search("".join(self.tokens)):
            return dt.timedelta(hours=int(found[2]), minutes=int(found[3] or 0)) * (-1 if found[1] == "-" else 1)
        return dt.timedelta() if _LITERAL_UTC.search(self._literal) else None

    def _is_number(self, at: int) -> bool:
        return 0 <= at < len(self.tokens) and _letter(self.tokens[at]) in _DIGITS

    def _packed(self, at: int) -> bool:
        return self._is_number(at) and (self._is_number(at - 1) or self._is_number(at + 1))

    def _shape(self, at: int) -> str:
        token = self.tokens[at]
        if digits := _DIGITS.get(letter := _letter(token)):
            if self._packed(at):
                return f"[0-9]{{{digits}}}"
            return rf"\s*[0-9]{{{digits if letter in 'YGyg' and token[1] != '-' else 1},{digits}}}"
        if names := self._names(token):
            return names.shape
        if token.isspace():
            return r"\s+" if self._is_number(at - 1) and self._is_number(at + 1) else r"\s*"
        return f"(?:{_SHAPES.get(letter, '.*?')})" if letter else pl.escape_regex(token)

    def _names(self, token: str) -> CalendarNames | None:
        kind = _NAMED.get(_letter(token))
        return names_of(kind, self.language) if kind and self.language else None

    def _role(self, token: str) -> str:
        """How a token's text is prepared before Polars reads it: as a "year", a "zone" or a name.

        Empty if it is not.
        """
        if _letter(token) in ("y", "g") and self.has_short_year:
            return "year"
        if self._names(token):
            return token
        return "zone" if token == "%Z" else ""

    def _for_polars(self, part: pl.Expr, role: str, from_year: int | None) -> pl.Expr:
        if names := self._names(role):
            return names.in_english(part)
        return _full_year(part, from_year) if role else part

    def _prepared(self, text: pl.Series, from_year: int | None) -> tuple[pl.Series, pl.Series | None]:
        """The texts that have the pattern's shape, in English and with the year in full, and apart their zones."""
        runs = groupby(range(len(self.tokens)), lambda at: self._role(self.tokens[at]))
        shapes = [(role, "".join(map(self._shape, places))) for role, places in runs]
        whole = "^" + "".join(f"({shape})" for _, shape in shapes) + r"\s*$"
        roles = [role for role, _ in shapes]
        if not any(roles):
            return where(text.str.contains(whole), text), None
        parts = text.str.extract_groups(whole).struct.unnest()
        kept = [self._for_polars(pl.nth(at), role, from_year) for at, role in enumerate(roles) if role != "zone"]
        return parts.select(pl.concat_str(kept)).to_series(), parts[:, roles.index("zone")] if "zone" in roles else None

    def _parse(self, text: pl.Series, dtype: pl.DataType) -> pl.Series:
        spelled = "".join(
            {"year": "%" + token[-1].upper(), "zone": ""}.get(self._role(token), token) for token in self.tokens
        )
        if self.has("bBh") and not self.has("dejs+UVW"):  # Without a day, Polars reads Jan and not JAN.
            text, spelled = "01|" + text, "%d|" + spelled
        values = parse(text, spelled.replace("%f", "%3f"), dtype)
        for digits in (6, 9) if "%f" in spelled else ():
            values = values.fill_null(parse(text, spelled.replace("%f", f"%{digits}f"), dtype))
        return values


def parse(text: pl.Series, pattern: str, dtype: pl.DataType) -> pl.Series:
    """Polars' own reading, with null for a text that it cannot read."""
    if text.null_count() == len(text):
        return text.cast(pl.Null).cast(dtype)
    return text.str.strptime(dtype, pattern, strict=False)  # type: ignore[arg-type]


def _letter(token: str) -> str:
    """What a directive stands for, without its flags. Other tokens have no letter."""
    return token[-1] if token.startswith("%") and len(token) > 1 else ""


def _full_year(digits: pl.Expr, from_year: int | None) -> pl.Expr:
    first, last = (from_year, from_year + 99) if from_year else _CLEAR_YEARS
    year = first + (digits.str.strip_chars().cast(pl.Int32) - first) % 100
    return pl.when(year <= last).then(year.cast(pl.String).str.zfill(4))
