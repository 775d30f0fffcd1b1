"""Parquet, a slice at a time."""

from collections.abc import Iterator

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.typed import frame_chunk

_CELL_BYTES = 8
_PACKING = 4


def read(content: Content, layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    with content.on_disk() as path:
        try:
            plan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            width, height = len(plan.collect_schema()), plan.select(pl.len()).collect().item()
            if width > content.reading.limits.columns:
                raise content.reading.limits.exceeded("columns", "the number of columns")
            row_bytes = max(_CELL_BYTES * width, _PACKING * path.stat().st_size // max(height, 1), 1)
            step = max(content.chunk_bytes // row_bytes, 1)
            for done in range(0, max(height, 1), step):
                info.done = done / max(height, 1)
                yield frame_chunk(plan.slice(done, step).collect(), done + 1, layout, info)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise Held('the file is cut off, damaged or not Parquet. Have it sent again, or set "format".') from None
