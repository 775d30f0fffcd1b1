"""Rounding, half away from zero, wherever the product rounds."""

import sys

import polars as pl


def rounded(value: pl.Expr, dtype: pl.DataType, places: int) -> pl.Expr:
    """Round to `places`.

    A float is rounded as it is written: 2.675 gives 2.68, though its binary value lies just below.
    """
    if isinstance(dtype, pl.Decimal):
        return value.round(places, "half_away_from_zero") if places < dtype.scale else value
    if not dtype.is_float() or places > sys.float_info.max_10_exp:
        return value
    shifted = value * 10.0**places
    whole = shifted.round_sig_figs(15).round(0, "half_away_from_zero")
    return pl.when(shifted.abs() < 1e14).then((whole / 10.0**places).round(places)).otherwise(value.round(places))
