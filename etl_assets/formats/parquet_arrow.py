"""Parquet that has checksums or rarer types, which PyArrow reads."""

import base64
import datetime as dt
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import fold
from etl_assets.formats import arrow_values as values
from etl_assets.formats import binary
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Unsettled
from etl_assets.formats.headers import wanted_headers
from etl_assets.formats.typed import Retyped, frame_chunk

_OFFSET = re.compile(r"([+-])([0-9]{2}):?([0-9]{2})")
_OPTIONS = {
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",  # Nanoseconds reach only from 1677 to 2262.
    "pre_buffer": False,
    "buffer_size": 2**20,
}


def read(
    path: Path, rows_per_chunk: Callable[[int, int], int], readings: dict[str, str], layout: Layout, info: FileInfo
) -> Iterator[Chunk]:
    """`rows_per_chunk` is told the table's width and height. Raises OSError for a damaged file."""
    with pa.OSFile(str(path)) as source:
        try:
            file = pq.ParquetFile(source, **_OPTIONS)
            names, height = file.schema_arrow.names, file.metadata.num_rows
            step = rows_per_chunk(len(names), height)
            if twice := next((name for at, name in enumerate(names) if name in names[:at]), None):
                raise Held(
                    f'two columns are named "{twice}". Have one of them renamed.',
                    for_sender=notices.repeated_header(twice),
                )
            batches = file.iter_batches(step, use_threads=False)
            table, done = _Table(file, layout, readings), 0
            for batch in batches if height else [_no_rows(file.schema_arrow)]:
                info.done = (done + batch.num_rows) / height if height else 1.0
                yield frame_chunk(table.frame(batch), done + 1, layout, info, table.retyped)
                done += batch.num_rows
            if done != height:
                raise pa.ArrowInvalid
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if "checksum" in str(error).lower():
                raise Held(
                    "a page of the file fails its checksum, so it is damaged. Have it sent again.",
                    for_sender=notices.DAMAGED,
                ) from None
            raise OSError from error


def _no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema.names)


def _overlap(path: str, name: str) -> bool:
    """Whether one of a Parquet column's path and a pipeline's name for a column lies within the other."""
    path, name = fold(re.split(r"\.(?:list|key_value)\.", path)[0]) + ".", fold(name) + "."
    return path.startswith(name) or name.startswith(path)


def _decoded(array: pa.Array, path: str, encoding: str) -> pa.Array:
    try:
        return values.decoded(array, encoding)
    except UnicodeError:
        raise Held(
            f'the column "{path}" has bytes that are not {encoding} text. {binary.CURE}',
            for_sender=notices.OTHER_ENCODING,
        ) from None


def _leaves(batch: pa.RecordBatch) -> Iterator[pa.Array]:
    return chain.from_iterable(map(values.leaves, batch.columns))


class _Table:
    """Decides once for the file how each of its columns gets to Polars, so that all chunks agree."""

    def __init__(self, file: pq.ParquetFile, layout: Layout, stated: dict[str, str]) -> None:
        self._file, self._layout, self._stated = file, layout, stated
        self._doubts: dict[str, str] = {}
        """The columns of bytes whose values speak against their type, each with its likely reading."""
        self.retyped = Retyped(set(), {})
        empty = _no_rows(file.schema_arrow)
        self._owners = [name for name in empty.schema.names for _ in values.leaves(empty[name])]
        """For each of Parquet's columns, the column of the table that it is, or is nested in."""
        self._converters = [self._converter(at, leaf.type) for at, leaf in enumerate(_leaves(empty))]
        if self._doubts:
            names = ", ".join(f'"{name}"' for name in self._doubts)
            message = f"the bytes in {names} may or may not be text. {binary.CURE}"
            raise Unsettled(message, "binary", [stated | self._doubts])

    def frame(self, batch: pa.RecordBatch) -> pl.DataFrame:
        converters = iter(self._converters)
        arrays = [values.with_leaves(column, converters) for column in batch.columns]
        for array in arrays:
            array.validate(full=True)  # Polars trusts that Arrow's text is UTF-8.
        return cast(pl.DataFrame, pl.from_arrow(pa.RecordBatch.from_arrays(arrays, batch.schema.names)))

    def _converter(self, at: int, dtype: Any) -> values.Leaf:
        column = self._file.schema.column(at)
        if pa.types.is_timestamp(dtype):
            zone = self._int96_zone(at) if column.physical_type == "INT96" else dtype.tz
            dtype = pa.timestamp(dtype.unit, zone and self._zone(zone, column.path))
        elif pa.types.is_decimal(dtype) and dtype.precision > values.DECIMAL_DIGITS:
            self.retyped.numbers.add(column.path)
            return values.decimal_text
        elif pa.types.is_decimal(dtype):
            dtype = pa.decimal128(dtype.precision, dtype.scale)
        elif isinstance(dtype, pa.UuidType):
            return values.uuid_text
        elif values.is_bytes(dtype):
            return self._bytes_converter(at, pa.types.is_fixed_size_binary(dtype))
        return lambda array: array if array.type == dtype else array.cast(dtype)

    def _bytes_converter(self, at: int, fixed: bool) -> values.Leaf:
        path = self._file.schema.column(at).path
        declared = any(_overlap(path, header) for header in wanted_headers(self._layout))
        if not declared and not self._layout.keep_others:
            return values.hex_text
        reading = next((how for name, how in self._stated.items() if _overlap(path, name)), None)
        if reading is None:
            as_text = not fixed and (declared or not self._marks_text())
            reading = "utf-8" if as_text else binary.HEX
            if other := binary.other_reading(self._sample(at), as_text):
                self._doubts[path] = other
        if reading == binary.HEX:
            return values.hex_text
        if reading == "utf-8" and not fixed and path == self._owners[at]:
            return lambda array: array  # Left as bytes, a value that is no text costs only its row.
        return partial(_decoded, path=path, encoding=reading)

    def _marks_text(self) -> bool:
        """Some writers, such as Impala, store all text as plain bytes."""
        has_text = any(column.logical_type.type == "STRING" for column in self._file.schema)
        return has_text or b"ARROW:schema" in (self._file.metadata.metadata or {})

    def _int96_zone(self, at: int) -> str | None:
        """INT96 holds instants in UTC, unless the writer stored its Arrow schema and that says otherwise."""
        stored = (self._file.metadata.metadata or {}).get(b"ARROW:schema")
        if not stored:
            return "UTC"
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        return getattr(list(_leaves(_no_rows(schema)))[at].type, "tz", "UTC")

    def _zone(self, zone: str, path: str) -> str:
        """Polars takes only a zone that has a name. The instants are the same in UTC."""
        if found := _OFFSET.fullmatch(zone):
            offset = dt.timedelta(hours=int(found[2]), minutes=int(found[3]))
            self.retyped.offsets[path] = -offset if found[1] == "-" else offset
            return "UTC"
        try:
            return ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            return "UTC"

    def _sample(self, at: int) -> list[bytes]:
        name = self._owners[at]
        within = at - self._owners.index(name)
        sample: list[bytes] = []
        for batch in self._file.iter_batches(10 * binary.SAMPLED, columns=[name], use_threads=False):
            sample += list(_leaves(batch))[within].drop_null()[: binary.SAMPLED - len(sample)].to_pylist()
            if len(sample) == binary.SAMPLED:
                break
        return sample
