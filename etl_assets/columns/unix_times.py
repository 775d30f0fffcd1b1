"""Reads seconds or milliseconds since 1970, never through a float."""

import polars as pl

from etl_assets.columns.attempts import first_of, only_if, where
from etl_assets.core.dtypes import TIMESTAMP

FORMATS = {"unix": 6, "unix_ms": 3}
"""For each format, how many digits of a fraction make whole microseconds."""

_WRAPPED = r"^\\?/Date\((?<count>-?[0-9]+)(?:(?<sign>[+-])(?<hours>[01][0-9])(?<minutes>[0-5][0-9]))?\)\\?/$"
"""How .NET and OData write milliseconds. They count in UTC, and the offset only tells where the sender was."""


def instants(text: pl.Series, name: str) -> pl.Series:
    places = FORMATS[name]
    digits = 18 - places  # More would overflow, and lie past the year 9999.
    count = f"-?[0-9]{{1,{digits}}}"
    whole = only_if(count, lambda text: text.cast(pl.Int64) * 10**places)

    def with_fraction(text: pl.Series) -> pl.Series:
        text = text.str.replace("([0-9]{4}),", "${1}.")  # After fewer digits, a comma may group thousands.
        parts = text.str.extract_groups(rf"^({count})\.([0-9]+)$").struct.unnest()
        return (parts[:, 0] + parts[:, 1].str.pad_end(places, "0").str.head(places)).cast(pl.Int64)

    wrapped = [lambda text: whole(text.str.extract(_WRAPPED))] if name == "unix_ms" else []
    microseconds = first_of([whole, *wrapped, with_fraction], text)
    return where(microseconds.abs() < 3 * 10**17, microseconds).cast(TIMESTAMP)


def days(text: pl.Series, name: str, zone: str) -> pl.Series:
    """The day that starts at each instant: in UTC, in `zone`, or at the offset that the text has."""
    moments = instants(text, name)

    def starting(local: pl.Series) -> pl.Series:
        return where(local.dt.truncate("1d") == local, local).cast(pl.Date)

    in_utc = moments.dt.replace_time_zone(None)
    found = starting(in_utc)
    if found.null_count() == moments.null_count():
        return found
    minutes = pl.col("hours").cast(pl.Int64) * 60 + pl.col("minutes").cast(pl.Int64)
    ahead = pl.duration(minutes=pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes))
    at_offset = text.str.extract_groups(_WRAPPED).struct.unnest().select(pl.lit(in_utc) + ahead).to_series()
    return found.fill_null(starting(at_offset.fill_null(moments.dt.convert_time_zone(zone).dt.replace_time_zone(None))))
