"""Deals records out by key, so that all those of a key are in memory together, and never many keys at once."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from etl_assets.core.spool import Spool

BUCKET_BYTES = 96 * 2**20
_RUN = 1024


def buckets(spools: Sequence[Spool], key: Sequence[str], scratch: Path) -> Iterator[list[pl.DataFrame]]:
    """Frames keep their own columns, which need only include the key."""
    frames = (frame for spool in spools for frame in spool)
    count = math.ceil(sum(spool.size for spool in spools) / BUCKET_BYTES)
    if count <= 1:
        yield list(frames)
        return
    dealt = [Spool(scratch, in_memory=0) for _ in range(count)]
    for frame in frames:
        marked = frame.with_columns(_etl_bucket=_bucket(frame[list(key)], count))
        for (number,), part in marked.partition_by("_etl_bucket", as_dict=True, include_key=False).items():
            dealt[number].append(part)
    while dealt:
        yield list(dealt.pop())


def _bucket(keys: pl.DataFrame, count: int) -> pl.Series:
    """Integers that follow each other stay together, which keeps the table's order and packs repeats well."""
    return ((keys.to_series() // _RUN).hash() if keys.dtypes == [pl.Int64] else keys.hash_rows()) % count
