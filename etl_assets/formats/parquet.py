"""Parquet, a slice at a time. PyArrow reads it, since Polars checks no page's checksum and refuses some valid types."""

import base64
import datetime as dt
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, cast
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from etl_assets.core.errors import Held
from etl_assets.formats import arrow_values as values
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.kinds import Parquet
from etl_assets.formats.typed import SAMPLED, StandIns, are_opaque, frame_chunk

_CELL_BYTES = 8
_PACKING = 4
_OFFSET = re.compile(r"([+-])([0-9]{2}):?([0-9]{2})")
_OPTIONS = {
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",  # Nanoseconds reach only from 1677 to 2262.
    "pre_buffer": False,
    "buffer_size": 2**20,
}


def read(content: Content[Parquet], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    with content.on_disk() as path, pa.OSFile(str(path)) as source:
        try:
            file = pq.ParquetFile(source, **_OPTIONS)
            names, height = file.schema_arrow.names, file.metadata.num_rows
            if len(names) > content.reading.limits.columns:
                raise content.reading.limits.exceeded("columns", "the number of columns")
            if twice := next((name for at, name in enumerate(names) if name in names[:at]), None):
                raise Held(f'two columns are named "{twice}". Have one of them renamed.')
            row_bytes = max(_CELL_BYTES * len(names), _PACKING * path.stat().st_size // max(height, 1), 1)
            batches = file.iter_batches(max(content.chunk_bytes // row_bytes, 1), use_threads=False)
            table, done = _Table(file), 0
            for batch in batches if height else [_no_rows(file.schema_arrow)]:
                info.done = done / max(height, 1)
                yield frame_chunk(table.frame(batch), done + 1, layout, info, table.stand_ins)
                done += batch.num_rows
            if done != height:
                raise pa.ArrowInvalid
        except (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise Held('the file is cut off, damaged or not Parquet. Have it sent again, or set "format".') from None


def _no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema.names)


def _leaves(batch: pa.RecordBatch) -> Iterator[pa.Array]:
    return chain.from_iterable(map(values.leaves, batch.columns))


class _Table:
    """Decides once for the file how each of its columns gets to Polars, so that all chunks agree."""

    def __init__(self, file: pq.ParquetFile) -> None:
        self._file = file
        self.stand_ins = StandIns(set(), {})
        empty = _no_rows(file.schema_arrow)
        self._owners = [name for name in empty.schema.names for _ in values.leaves(empty[name])]
        """For each of Parquet's columns, the column of the table that it is, or is nested in."""
        self._converters = [self._converter(at, leaf.type) for at, leaf in enumerate(_leaves(empty))]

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
            self.stand_ins.numbers.add(column.path)
            return values.decimal_text
        elif pa.types.is_decimal(dtype):
            dtype = pa.decimal128(dtype.precision, dtype.scale)
        elif isinstance(dtype, pa.UuidType):
            return values.uuid_text
        elif values.is_bytes(dtype) and are_opaque(self._sample(at)):
            return values.hex_text
        elif values.is_bytes(dtype) and column.path != self._owners[at]:
            return values.text_or_hex
        return lambda array: array if array.type == dtype else array.cast(dtype)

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
            self.stand_ins.offsets[path] = -offset if found[1] == "-" else offset
            return "UTC"
        try:
            return ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            return "UTC"

    def _sample(self, at: int) -> list[bytes]:
        name = self._owners[at]
        within = at - self._owners.index(name)
        sample: list[bytes] = []
        for batch in self._file.iter_batches(10 * SAMPLED, columns=[name], use_threads=False):
            sample += list(_leaves(batch))[within].drop_null()[: SAMPLED - len(sample)].to_pylist()
            if len(sample) == SAMPLED:
                break
        return sample
