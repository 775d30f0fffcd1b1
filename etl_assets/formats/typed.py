"""Values that their format has typed become the text that the declared columns read."""

from typing import Any

import polars as pl

from etl_assets.columns.column import NUMBERS, Column
from etl_assets.core.dtypes import JSON, as_json, as_text
from etl_assets.core.errors import Held
from etl_assets.core.frames import to_json
from etl_assets.core.names import LINE, fold
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.headers import header_of, lacking, match
from etl_assets.formats.text import numbered


def frame_chunk(frame: pl.DataFrame, first_line: int, layout: Layout, info: FileInfo) -> Chunk:
    """A typed frame as a chunk whose lines count from `first_line`."""
    columns = [*frame, *_nested(frame, layout)]
    names = [column.name for column in columns]
    places = match(names, layout)
    if any(at is None and not layout.columns[name].optional for name, at in places.declared.items()):
        raise Held(f"the columns lack {lacking(names, layout)}")
    others = {name: at for name, at in places.others.items() if at < frame.width}
    info.others[:] = others
    absent = pl.Series(dtype=pl.String).extend_constant(None, frame.height)
    declared = [
        (absent if at is None else _text(columns[at], layout.columns[name], layout)).alias(name)
        for name, at in places.declared.items()
    ]
    kept = [_plain(columns[at]).alias(name) for name, at in others.items() if layout.keep_others]

    def records(lines: pl.Series) -> pl.Series:
        chosen = pl.DataFrame([_plain(column) for column in frame[lines - first_line]])
        return chosen.to_struct().struct.json_encode()

    return Chunk(pl.DataFrame([numbered(first_line, frame.height).alias(LINE), *declared, *kept]), records)


def with_mark(numbers: pl.Series, column: Column, layout: Layout) -> pl.Series:
    """Numbers written with a point, as a number column expects them."""
    if layout.decimal_mark == "." or column.type not in NUMBERS:
        return numbers
    return numbers.str.replace(".", layout.decimal_mark, literal=True)


def float_text(numbers: pl.Series) -> pl.Series:
    """The shortest text that gives each float back. A whole number has no point, since it is often a code."""
    return numbers.cast(pl.String).str.strip_suffix(".0")


def _nested(frame: pl.DataFrame, layout: Layout) -> list[pl.Series]:
    """The fields of struct columns on the way to a declared dotted path."""
    paths = [fold(header_of(*each)) for each in layout.columns.items()]
    found: list[pl.Series] = []
    for column in frame:
        if column.dtype == pl.Struct and any(path.startswith(f"{fold(column.name)}.") for path in paths):
            fields = pl.DataFrame([each.alias(f"{column.name}.{each.name}") for each in column.struct.unnest()])
            found += [*fields, *_nested(fields, layout)]
    return found


def _text(values: pl.Series, column: Column, layout: Layout) -> pl.Series:
    values = _plain(values)
    if values.dtype == pl.String:
        return values
    if values.dtype.is_numeric():
        values = values.fill_nan(None) if values.dtype.is_float() and column.type not in NUMBERS else values
        return with_mark(float_text(values) if values.dtype.is_float() else values.cast(pl.String), column, layout)
    spell = as_json if column.type == "json" else as_text
    return values.to_frame("value").select(spell(pl.col("value"), values.dtype)).to_series()


def _plain(values: pl.Series) -> pl.Series:
    """Bytes as text, since among rows that type stands for JSON. Bytes that are no text are encoded."""
    if values.dtype == pl.Object:
        return pl.Series(values.name, [None if value is None else str(value) for value in values], pl.String)
    if (dtype := _without_bytes(values.dtype)) == values.dtype:
        return values
    try:
        return values.cast(dtype)
    except pl.exceptions.PolarsError:
        if values.dtype == JSON:
            return values.bin.encode("hex")
        texts = (None if value is None else to_json(value).decode() for value in values.to_list())
        return pl.Series(values.name, texts, pl.String)


def _without_bytes(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _without_bytes(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(_without_bytes(dtype.inner))
    return pl.String if dtype == JSON else dtype
