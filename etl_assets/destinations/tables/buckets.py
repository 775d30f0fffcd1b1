"""Deals records out by key, so that all those of a key are in memory together, and never many keys at once."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from etl_assets.core.spool import Spool

BUCKET_BYTES = 24 * 2**20
"""As Polars estimates it. Working on a bucket takes several times that."""
_FAN_OUT, _DEEPEST, _RUN = 12, 3, 1024


class Buckets:
    """Frames keep their own columns, which need only include the key. As long as they are few, they are not dealt."""

    def __init__(self, key: Sequence[str], scratch: Path | None, depth: int = 0) -> None:
        self._key, self._scratch, self._depth = list(key), scratch, depth
        self._waiting: list[pl.DataFrame] = []
        self._dealt: list[Spool] = []

    def fill(self, frames: Iterable[pl.DataFrame]) -> int:
        """Returns how many records that were."""
        rows = 0
        for frame in frames:
            self._waiting.append(frame)
            rows += frame.height
            if sum(one.estimated_size() for one in self._waiting) > BUCKET_BYTES:
                self._deal()
        return rows

    def _deal(self) -> None:
        self._dealt = self._dealt or [Spool(self._scratch, in_memory=0, quick=True) for _ in range(_FAN_OUT)]
        alike: dict[tuple[str, ...], list[pl.DataFrame]] = {}
        while self._waiting:
            alike.setdefault(tuple(self._waiting[0].columns), []).append(self._waiting.pop(0))
        for frame in map(pl.concat, alike.values()):
            marked = frame.with_columns(_etl_bucket=self._numbers(frame[self._key]))
            for (number,), part in marked.partition_by("_etl_bucket", as_dict=True, include_key=False).items():
                self._dealt[number].append(part)

    def _numbers(self, keys: pl.DataFrame) -> pl.Series:
        """At first, integers that follow each other stay together. That keeps rows in order, and segments small."""
        in_runs = keys.dtypes == [pl.Int64] and not self._depth
        return (keys.to_series() // _RUN).hash() % _FAN_OUT if in_runs else keys.hash_rows(self._depth) % _FAN_OUT

    def __iter__(self) -> Iterator[list[pl.DataFrame]]:
        if not self._dealt:
            yield self._waiting
            return
        self._deal()
        while self._dealt:
            spool = self._dealt.pop()
            if spool.size > 2 * BUCKET_BYTES and self._depth < _DEEPEST:  # One key may have all of its records.
                (smaller := Buckets(self._key, self._scratch, self._depth + 1)).fill(spool)
                yield from smaller
            elif spool.height:
                yield list(spool)
