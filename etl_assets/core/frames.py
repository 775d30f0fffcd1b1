"""Converts a pipeline's rows to and from what users' code handles: Python values, pandas and Polars frames."""

import datetime as dt
import inspect
import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from etl_assets.core.dtypes import JSON, TIMESTAMP, as_json, widened

if TYPE_CHECKING:
    import pandas as pd

FrameKind = Literal["pandas", "polars"]


def kind_of(frame: object) -> FrameKind | None:
    """Which library's frame this is, without importing pandas."""
    if isinstance(frame, pl.DataFrame):
        return "polars"
    return "pandas" if any(_is_pandas_frame(base) for base in type(frame).__mro__) else None


def _is_pandas_frame(cls: type) -> bool:
    return cls.__name__ == "DataFrame" and cls.__module__.partition(".")[0] == "pandas"


def annotated_kind(function: Callable[..., Any], parameter: str | None = None) -> FrameKind | None:
    """The kind of frame that a parameter's annotation names; by default the first parameter's."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return None
    found = parameters.get(parameter) if parameter else next(iter(parameters.values()), None)
    written = found.annotation if found else None
    if isinstance(written, str):
        head = written.partition("|")[0].strip()
        named = getattr(inspect.unwrap(function), "__globals__", {}).get(head.partition(".")[0])
        written = head if named is None else f"{getattr(named, '__module__', named)} {head}"
    text = str(written)
    if "DataFrame" not in text:
        return None
    return "polars" if "polars" in text or text.startswith("pl.") else "pandas"


def to_values(series: pl.Series) -> list[Any]:
    """A column as Python values. JSON is parsed, and its numbers keep every digit."""
    if series.dtype != JSON:
        return series.to_list()
    return [None if text is None else json.loads(text, parse_float=_exact_number) for text in series]


def _exact_number(text: str) -> float | Decimal:
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else Decimal(text)


def from_values(name: str, values: Sequence[Any]) -> pl.Series:
    """A column of the one type that holds all `values`; JSON if they are nested or of several kinds."""
    kinds = set(map(type, values)) - {type(None)}
    if any(kind.__module__ == "numpy" for kind in kinds):
        return from_values(name, [value.item() if hasattr(value, "item") else value for value in values])
    if kinds and all(issubclass(kind, dt.datetime) for kind in kinds):
        return pl.Series(name, [value and _in_utc(value) for value in values], TIMESTAMP)
    if float in kinds and kinds <= {int, float, Decimal}:
        return pl.Series(name, values, pl.Float64, strict=False).fill_nan(None)
    if kinds == {int, Decimal}:
        return from_values(name, [value if value is None else Decimal(value) for value in values])
    if len(kinds) <= 1 and kinds <= {str, int, bool, Decimal, dt.date, dt.time, dt.timedelta}:
        try:
            series = pl.Series(name, values)
            return series.cast(widened(series.dtype))
        except (OverflowError, TypeError, RuntimeError, pl.exceptions.PolarsError):
            pass  # A number of more than 38 digits, or a decimal NaN: JSON keeps what no column type can.
    return pl.Series(name, [None if value is None else to_json(value) for value in values], JSON)


def _in_utc(moment: dt.datetime) -> dt.datetime:
    return moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC)


def to_json(value: Any) -> bytes:
    import msgspec  # Loading a pipeline does not need it.

    return msgspec.json.Encoder(decimal_format="number", enc_hook=_plain).encode(value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def without_moments(value: Any) -> Any:
    """A record with None for each of its dates and times, in nested dicts too."""
    if isinstance(value, dict):
        return {key: without_moments(each) for key, each in value.items()}
    return None if isinstance(value, dt.date) else value


def to_records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    names = frame.columns
    return [dict(zip(names, row, strict=True)) for row in zip(*map(to_values, frame), strict=True)]


def from_records(records: Sequence[dict[str, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(name for record in records for name in record)
    return pl.DataFrame([from_values(str(name), [record.get(name) for record in records]) for name in names])


def to_pandas(frame: pl.DataFrame) -> "pd.DataFrame":
    """Convert rows to pandas.

    Integers stay integers beside a null, decimals stay exact, and JSON becomes Python values.
    """
    import pandas as pd

    result = frame.to_pandas(date_as_object=True)
    for series in frame:
        if series.dtype == JSON:
            result[series.name] = pd.Series(to_values(series), dtype=object)
        elif series.has_nulls() and series.dtype in (pl.Int64, pl.Boolean):
            nullable = pd.Int64Dtype() if series.dtype == pl.Int64 else pd.BooleanDtype()
            result[series.name] = nullable.__from_arrow__(series.to_arrow())  # type: ignore[union-attr]
    return result


def from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """Convert a pandas frame to Polars. A named index becomes columns, so the keys of a groupby are not lost."""
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    return pl.DataFrame(
        [
            from_values(str(name), column.where(column.notna(), None).tolist())
            if column.dtype == object
            else pl.from_pandas(_in_named_zone(column)).alias(str(name))
            for name, column in frame.items()
        ]
    )


def _in_named_zone(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert timestamps at an offset such as +05:30 to UTC, since Polars takes no such zone."""
    zone = getattr(column.dtype, "tz", None)
    is_odd = isinstance(zone, dt.timezone) and zone.utcoffset(None) % dt.timedelta(hours=1)
    return column.dt.tz_convert("UTC") if is_odd else column


def for_users(frame: pl.DataFrame, kind: FrameKind) -> Any:
    """A pipeline's rows as a frame of that kind. In Polars, a JSON column is its text."""
    return to_pandas(frame) if kind == "pandas" else frame.with_columns(pl.col(JSON).cast(pl.String))


def from_users(frame: Any) -> pl.DataFrame:
    """A pandas or Polars frame in the pipeline's own types."""
    rows: pl.DataFrame = frame if isinstance(frame, pl.DataFrame) else from_pandas(frame)
    return rows.with_columns(
        as_json(pl.nth(at), dtype).cast(JSON).alias(name) if dtype.is_nested() else pl.nth(at).cast(widened(dtype))
        for at, (name, dtype) in enumerate(rows.schema.items())
    )
