"""The types that tables have, and the way of a batch's rows into them and back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeVar

import polars as pl

from etl_assets.core.dtypes import JSON, TIMESTAMP, as_text, type_name, widened
from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH, LINE, PART, PIPELINE, RESERVED
from etl_assets.destinations.contract import Receipt

Rows = TypeVar("Rows", pl.DataFrame, Any)
_STORED = (pl.String, pl.Int64, pl.Decimal, pl.Float64, pl.Boolean, pl.Date, TIMESTAMP, JSON, pl.Null)


def spellings(names: list[str], columns: list[str]) -> dict[str, str]:
    """The table's own spelling of each name that it has in another letter case only."""
    others = {column.lower(): column for column in columns if column not in names}
    return {name: others.pop(name.lower()) for name in names if name not in columns and name.lower() in others}


def storable(schema: pl.Schema, receipt: Receipt, columns: list[str]) -> list[pl.Expr]:
    """Selects rows of `schema` in types that tables have, with their provenance last."""
    spelled = spellings(schema.names(), columns)
    values = [
        _stored(pl.nth(at), dtype).alias(spelled.get(name, name))
        for at, (name, dtype) in enumerate(schema.items())
        # A column of nothing but nulls has no type yet. The first batch that fills it adds it.
        if name not in RESERVED and (dtype != pl.Null or spelled.get(name, name) in columns)
    ]
    line = (pl.col(LINE) if LINE in schema else pl.lit(None)).cast(pl.Int64).alias(LINE)
    part = [pl.col(PART).cast(pl.String)] if PART in schema else []
    return [*values, pl.lit(receipt.pipeline).alias(PIPELINE), pl.lit(receipt.batch).alias(BATCH), *part, line]


def _stored(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return value.cast(widened(dtype)) if widened(dtype) in _STORED else as_text(value, dtype)


def wider(old: pl.DataType | None, new: pl.DataType) -> pl.DataType:
    """The type that holds the values of both: more decimal places, or a decimal for an integer. Otherwise `new`."""
    if old is None or new == pl.Null:
        return old or new
    if isinstance(old, pl.Decimal) and (new == pl.Int64 or (isinstance(new, pl.Decimal) and new.scale < old.scale)):
        return old
    return new


def misplaced(name: str, kind: object, dtype: pl.DataType) -> Failed:
    return Failed(
        f'its column "{name}" is {kind}, and the pipeline\'s is {type_name(dtype)}. '
        "Change one of them; a kept column or a function's result can be given a type in the pipeline"
    )


def conformed(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Exactly these columns, in these types. One that the frame lacks is null."""
    there = set(frame.columns)
    return pl.DataFrame(
        [
            typed(frame[name], dtype) if name in there else pl.Series(name, [], dtype).clear(frame.height)
            for name, dtype in schema.items()
        ]
    )


def typed(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Text is read as a database or `as_text` writes it."""
    if values.dtype == dtype:
        return values
    found = _parsed(values, dtype) if values.dtype == pl.String else values.cast(dtype, strict=False)
    if found.null_count() > values.null_count():
        raise Failed(f'its column "{values.name}" has a value that cannot be taken as {type_name(dtype)}')
    return found.alias(values.name)


def _parsed(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Boolean:
        return texts.is_in(["true", "t", "1"])
    if dtype == pl.Date:
        return texts.str.head(10).str.to_date("%F", strict=False)
    if isinstance(dtype, pl.Datetime):
        distinct = texts.drop_nulls().unique()  # Often there is just one.
        in_utc = (
            distinct.str.replace(" ", "T").str.replace(r"\+00(:00)?$", "").str.replace("^(.{10})$", "${1}T00:00:00")
        )
        moments = in_utc.str.to_datetime("%FT%T%.f", strict=False).cast(dtype)
        return texts.replace_strict(distinct, moments, default=None, return_dtype=dtype)
    found = texts.cast(dtype, strict=False)
    if dtype == pl.Int64 and found.null_count() > texts.null_count():  # A column for fractions writes 7 as 7.0.
        return texts.cast(pl.Decimal(38, 0), strict=False).cast(dtype, strict=False)
    return found


def span(values: pl.Series) -> tuple[str, str]:
    """The least and the greatest value as text. Both are empty if there is none."""
    ends = pl.concat([values.bottom_k(1), values.top_k(1)]).drop_nulls()
    oldest, newest = pl.select(as_text(pl.lit(ends), ends.dtype)).to_series() if len(ends) else ("", "")
    return oldest, newest


def among(frame: pl.DataFrame, keys: pl.DataFrame) -> pl.Series:
    """For each row, whether it equals one of `keys`, in the columns of those."""
    return as_one(frame[keys.columns]).is_in(as_one(keys).implode()).fill_null(False)


def positions(keys: pl.DataFrame, frame: pl.DataFrame) -> pl.Series:
    """For each of `keys`, the number of the first row that equals it in those columns. Null if none does."""
    asked, offered = (as_one(one[keys.columns]).to_frame("key") for one in (keys, frame))
    offered = offered.with_row_index("at").filter(offered["key"].is_first_distinct())
    return asked.join(offered, "key", "left", maintain_order="left")["at"]


def as_one(frame: pl.DataFrame) -> pl.Series:
    """One value for each row, by which rows can be compared and grouped."""
    return frame.to_series() if frame.width == 1 else frame.to_struct()


def peeked(frames: Iterable[pl.DataFrame]) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    """The first frame of a stream, and the whole stream."""
    rest = iter(frames)
    first = next(rest)
    return first, chain([first], rest)


def regrouped(
    frames: Iterable[Rows],
    size: int,
    multiple: int = 1,
    bytes_in: Callable[[Rows], float] = pl.DataFrame.estimated_size,
    joined: Callable[[list[Rows]], Rows] = pl.concat,
) -> Iterator[Rows]:
    """The same rows in frames of about that many bytes, and if possible of a `multiple` of rows. None is empty.

    With `bytes_in` and `joined`, the frames can be Arrow's.
    """
    waiting: list[Rows] = []
    for frame in frames:
        waiting += [frame] if len(frame) else []
        found, rows = sum(map(bytes_in, waiting)), sum(map(len, waiting))
        if found >= size * (1 if rows >= multiple else 4):
            whole, cut = joined(waiting), rows - rows % multiple or rows
            yield whole.slice(0, cut)
            waiting = [whole.slice(cut)] if cut < rows else []
    if waiting:
        yield joined(waiting)
