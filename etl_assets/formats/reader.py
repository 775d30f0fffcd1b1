"""The one way into every format."""

import importlib
from collections.abc import Iterator
from pathlib import Path

from etl_assets.formats.content import opened
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Reading
from etl_assets.formats.control import without_control_rows
from etl_assets.formats.footers import without_footer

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
    info.skipped.clear()
    info.skipped_counts.clear()
    with opened(path, name, reading, scratch, chunk_bytes) as content:
        module = importlib.import_module(f"{__package__}.{_MODULES[content.format]}")

        def records(info: FileInfo) -> Iterator[Chunk]:
            return without_control_rows(module.read(content, layout, info), reading.control, info)

        for chunk in without_footer(records, reading.skip_footer, layout, info):
            info.done = max(info.done, content.done)
            yield chunk
    info.done, info.content = 1.0, content.unpacked_hash
