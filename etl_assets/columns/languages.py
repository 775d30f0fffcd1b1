"""The names of months and weekdays in other languages than English, from Babel."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import polars as pl

if TYPE_CHECKING:
    from babel import Locale

Kind = Literal["months", "days"]
_SHORTEST = 3
_BEYOND_BABEL = {("de", "months"): {"mrz": 3, "maerz": 3}}
"""Excel on a German Windows writes Mrz."""


def known_language(code: str) -> str:
    """The code as Babel spells it. Raises ValueError for one that it does not know."""
    return str(_locale(code))


@dataclass(frozen=True)
class CalendarNames:
    """One language's names of months or of weekdays."""

    english: Mapping[str, str]
    """From each name, in lower case and without a last dot, to the English abbreviation."""

    @property
    def shape(self) -> str:
        """A regular expression for a word that may be one of the names."""
        phrases = sorted((name for name in self.english if not name.isalpha()), key=len, reverse=True)
        return "(?i:" + "".join(f"{pl.escape_regex(phrase)}|" for phrase in phrases) + r"[\pL\pM]+)\.?"

    def in_english(self, word: pl.Expr) -> pl.Expr:
        name = word.str.normalize("NFC").str.to_lowercase().str.strip_suffix(".")
        name = name.str.replace_all("i\u0307", "i", literal=True)  # What the Turkish capital İ turns into.
        return name.replace_strict(self.english, default=None, return_dtype=pl.String)


@lru_cache(32)
def names_of(kind: Kind, language: str) -> CalendarNames:
    """The language's own names, and whatever else can mean only one of them.

    That is a name's first letters, a name without its accents, and the English name. So the French "jui" is left out,
    and so is "mar" in Finnish, whose November is marraskuu.
    """
    locale, english = _locale(language), _locale("en")
    own = [*_listed(kind, locale), *_BEYOND_BABEL.get((locale.language, kind), {}).items()]
    others = [
        (spelled[:length], number)
        for name, number in own
        for spelled in (name, _without_accents(name))
        for length in range(_SHORTEST, len(spelled) + 1)
        if spelled.isalpha()
    ]
    numbers = _unambiguous([*others, *_listed(kind, english)]) | _unambiguous(own)
    abbreviations = getattr(english, kind)["format"]["abbreviated"]
    return CalendarNames({name: abbreviations[number] for name, number in numbers.items()})


def _locale(code: str) -> "Locale":
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(code.replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        raise ValueError(f'unknown language "{code}". Write its code, such as de, fr or pt-BR.') from None


def _listed(kind: Kind, locale: "Locale") -> Iterator[tuple[str, int]]:
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            for number, name in getattr(locale, kind)[context][width].items():
                for spelled in (name, name.upper()):  # Greek and Turkish capitals do not lead back to the same letters.
                    yield unicodedata.normalize("NFC", spelled).lower().removesuffix("."), number


def _without_accents(name: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFD", name) if not unicodedata.combining(letter))


def _unambiguous(names: list[tuple[str, int]]) -> dict[str, int]:
    meanings = defaultdict(set)
    for name, number in names:
        meanings[name].add(number)
    return {name: numbers.pop() for name, numbers in meanings.items() if len(numbers) == 1}
