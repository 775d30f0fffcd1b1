"""Parquet, encoded in a thread while the next rows are made."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from queue import Full, Queue
from typing import Any, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from etl_assets.core.dtypes import JSON
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.files.base import File

# As quick as snappy or lz4, and the file is much smaller.
_CODEC: dict[str, Any] = {"compression": "zstd", "compression_level": 1}
_ROW_GROUP = 50_000  # No larger than a chunk, so that none waits for the next.


class ParquetFile(File):
    """Writes Parquet with typed columns, compressed with zstd."""

    def write(self, payload: Payload, path: Path) -> int:
        frames = (frame.cast({JSON: pl.String, pl.Null: pl.String}) for frame in payload.rows)
        first = deque(islice(frames, 2))
        with path.open("wb") as file:
            if len(first) == 1:
                first[0].write_parquet(file, **_CODEC)
            else:
                taken_out = (first.popleft() for _ in range(2))  # So that their memory is used again.
                _stream(chain(taken_out, frames), first[0].schema, file)
        count = pl.scan_parquet(path, glob=False, hive_partitioning=False).select(pl.len())
        return int(count.collect(engine="in-memory").item())


def _stream(frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO) -> None:
    """The frames are made in the caller's thread, so Polars never sees or wraps their errors."""
    waiting: Queue[pl.DataFrame | None] = Queue(1)

    def taken(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            yield frame

    with ThreadPoolExecutor(1) as pool:
        sink = pool.submit(
            lambda: register_io_source(taken, schema=schema).sink_parquet(file, row_group_size=_ROW_GROUP, **_CODEC)
        )

        def offer(frame: pl.DataFrame | None) -> bool:
            while not sink.done():
                with suppress(Full):
                    waiting.put(frame, timeout=0.1)
                    return True
            return False

        try:
            all(map(offer, frames))
        finally:
            if not offer(None):
                with suppress(Full):
                    waiting.put_nowait(None)  # A sink that failed may have left its reader waiting.
        sink.result()
