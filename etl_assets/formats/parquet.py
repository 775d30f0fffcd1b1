"""Parquet, a slice at a time.

Polars reads a plain file in less time and memory than it takes to load PyArrow. But it checks no page's checksum, and
refuses or misreads some valid types, so PyArrow reads every other file.
"""

import base64
import mmap
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.formats import arrow_schema
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.kinds import Parquet
from etl_assets.formats.typed import frame_chunk

_DAMAGED = 'the file is cut off, damaged or not Parquet. Have it sent again, or set "format".'
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_CELL_BYTES = 8
_PACKING = 4
# Headers are in Thrift's compact form, where 15 starts the next field, if it is a number.
_NUMBER = rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])"
_DATA_PAGE = re.compile(rb"(?:%b){3}[\x2c\x5c]" % _NUMBER)
"""A page's kind and two sizes, and then no fourth number, which would be its checksum."""
_DICTIONARY_PAGE = re.compile(rb"(?:%b){3}\x4c(?:%b){2}[\x11\x12]?\0\0" % (_NUMBER, _NUMBER))
_INT96_COLUMN = re.compile(rb"\x15\x06(?:%b)?[\x15\x25][\0\2\4]\x18" % _NUMBER)


def read(content: Content[Parquet], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    with content.on_disk() as path:
        step = partial(_rows_per_chunk, path, content)
        try:
            if _is_plain(path):
                yield from _read_plain(path, step, layout, info)
            else:
                from etl_assets.formats import parquet_arrow  # PyArrow is slow to import.

                yield from parquet_arrow.read(path, step, content.reading.binary, layout, info)
        except _DAMAGE:
            raise Held(_DAMAGED, for_sender=notices.DAMAGED) from None


def _read_plain(
    path: Path, rows_per_chunk: Callable[[int, int], int], layout: Layout, info: FileInfo
) -> Iterator[Chunk]:
    plan = _scan(path)
    height = plan.select(pl.len()).collect().item()
    step = rows_per_chunk(len(plan.collect_schema()), height)
    for done in range(0, height, step):
        info.done = min(done + step, height) / height
        frame = plan.slice(done, step).collect()
        if frame.height != min(step, height - done):
            raise Held(_DAMAGED, for_sender=notices.DAMAGED)
        yield frame_chunk(frame, done + 1, layout, info)


def _rows_per_chunk(path: Path, content: Content[Parquet], width: int, height: int) -> int:
    """Raises Held for a table of too many columns."""
    if width > content.reading.limits.columns:
        raise content.reading.limits.exceeded("columns", "the number of columns")
    row_bytes = max(_CELL_BYTES * width, _PACKING * path.stat().st_size // max(height, 1), 1)
    return max(content.chunk_bytes // row_bytes, 1)


def _is_plain(path: Path) -> bool:
    """Whether the file has no checksums, and only types that Polars reads rightly. In any doubt, it is not plain."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
        if not _DATA_PAGE.match(data, _first_data_page(data)) or footer < 0 or _INT96_COLUMN.search(data, footer):
            return False
    try:
        stored = pl.read_parquet_metadata(path).get("ARROW:schema")
        if stored and not arrow_schema.is_simple(base64.b64decode(stored)):
            return False
        plan = _scan(path)
        return all(map(_is_plain_type, plan.collect_schema().values())) and plan.head(1).collect().height == 1
    except (*_DAMAGE, ValueError):
        return False


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _first_data_page(data: mmap.mmap) -> int:
    """Where it starts. A writer gives all its data pages a checksum or none, whatever it does for dictionaries."""
    if not (page := _DICTIONARY_PAGE.match(data, 4)):
        return 4
    return page.end() + sum((byte & 127) << 7 * at for at, byte in enumerate(page[1])) // 2


def _is_plain_type(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Datetime):
        # A date that Arrow counts in milliseconds looks like a time without a zone.
        return dtype.time_zone == "UTC" or (not dtype.time_zone and dtype.time_unit != "ms")
    return dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date)
