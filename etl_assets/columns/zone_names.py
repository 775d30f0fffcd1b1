"""The names that people write for a time zone, in a text or in a `format`."""

import re
from zoneinfo import ZoneInfo

import polars as pl

from etl_assets.columns.attempts import where

UTC_NAMES = ("Z", "UTC", "GMT", "UT", "ZULU")

_ALSO_CALLED = {
    "EST": "ET EASTERN",
    "EDT": "ET EASTERN",
    "CST": "CT CENTRAL",
    "CDT": "CT CENTRAL",
    "MST": "MT MOUNTAIN",
    "MDT": "MT MOUNTAIN",
    "PST": "PT PACIFIC",
    "PDT": "PT PACIFIC",
    "CET": "MEZ",
    "CEST": "MESZ",
    "-05": "COT PET ECT",
    "-04": "AMT BOT CLT VET",
    "-03": "ART BRT CLST PYT UYT",
    "+03": "AST TRT",
    "+0330": "IRST",
    "+04": "AZT GET GST",
    "+05": "UZT",
    "+0545": "NPT",
    "+07": "ICT",
    "+08": "MYT SGT",
}
"""By the time zone database's name, others in common use. For many zones, it has only an offset."""
_WORDS = {"MSK", "WIB", "WITA", "CHST", "BST", "IST", "JST", *_ALSO_CALLED, *" ".join(_ALSO_CALLED.values()).split()}
_ABBREVIATION = re.compile("(?!AT$)[A-Z]{1,4}T")


def abbreviation_in(literal: str) -> str | None:
    """The first word that names a zone. One of two letters must be in capitals, since "et" is also a word."""
    words = re.findall(r"[^\W\d_]+", literal)
    named = (word for word in words if _ABBREVIATION.fullmatch(word) or (len(word) > 2 and word.upper() in _WORDS))
    return next(named, None)


def place_in(literal: str) -> str | None:
    """A zone that is named in full, such as Europe/Paris."""
    for name in re.findall(r"[A-Z]\w+(?:/[A-Z][\w+-]*)+", literal):
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            continue
    return None


def instants(local: pl.Series, names: pl.Series, zone: str) -> pl.Series:
    """Turn local times into instants by the zone name beside each, which must be UTC or a name of `zone`.

    The name must be the one in force at that time, so it also settles an hour that a clock change repeats.
    """
    names = names.str.to_uppercase()
    pairs = [f"{own} {other}" for own, others in _ALSO_CALLED.items() for other in others.split()]
    readings = []
    for which in ("earliest", "latest"):
        there = local.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
        own = there.dt.to_string("%Z").str.to_uppercase()
        readings.append(where((own == names) | (own + " " + names).is_in(pairs), there).dt.convert_time_zone("UTC"))
    early, late = readings
    in_zone = where((early == late).fill_null(True), early.fill_null(late))
    return where(names.is_in(UTC_NAMES), local).dt.replace_time_zone("UTC").fill_null(in_zone)
