"""The one way into every format."""

import importlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from etl_assets.core.names import LINE
from etl_assets.formats.content import opened
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Reading

CHUNK_BYTES = 6 * 2**20
_MODULES = {"csv": "delimited", "json": "json_files", "jsonl": "json_files", "xlsx": "workbook", "parquet": "parquet"}


def read(
    path: Path,
    name: str,
    reading: Reading,
    layout: Layout,
    info: FileInfo,
    scratch: Path | None = None,
    chunk_bytes: int = CHUNK_BYTES,
) -> Iterator[Chunk]:
    """The records of the file at `path`, which was sent as `name`. Raises `Held` if its content is at fault."""
    with opened(path, name, reading, scratch, chunk_bytes) as content:
        module = importlib.import_module(f"{__package__}.{_MODULES[content.format]}")
        for chunk in _without_footer(module.read(content, layout, info), reading.skip_footer):
            info.done = max(info.done, content.done)
            yield chunk
    info.done = 1.0


def _without_footer(chunks: Iterable[Chunk], footer: int) -> Iterator[Chunk]:
    waiting: deque[Chunk] = deque()
    size = 0
    for chunk in chunks:
        waiting.append(chunk)
        size += _size(chunk)
        while waiting and size - _size(waiting[0]) >= footer:
            size -= _size(waiting[0])
            yield waiting.popleft()
    if waiting:
        first = waiting[0]
        kept = pl.concat([first.rows[LINE], first.faults["line"]]).sort().head(max(size - footer, 0))
        last = kept.max() or 0
        yield replace(
            first, rows=first.rows.filter(first.rows[LINE] <= last), faults=first.faults.filter(pl.col("line") <= last)
        )


def _size(chunk: Chunk) -> int:
    return chunk.rows.height + chunk.faults.height
