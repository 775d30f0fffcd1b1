"""The records that a table keeps but does not show, in case a correction or an undo makes them due again.

They are packed into compressed segments without any index, since most are never read.
"""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from uuid import uuid4

import polars as pl

from etl_assets.core.names import BATCH, natural_key
from etl_assets.destinations.tables.segment import NOT_SHOWN, TYPES, UNCHANGED, Segment
from etl_assets.destinations.tables.values import conformed, span

if TYPE_CHECKING:
    from etl_assets.destinations.tables.adapter import Adapter

_SEGMENT_BYTES = 16 * 2**20
"""In memory. It is several times smaller when it is stored."""
_VARIED = {
    pl.Int64: "DELTA_BINARY_PACKED",
    pl.Datetime: "DELTA_BINARY_PACKED",
    pl.String: "DELTA_LENGTH_BYTE_ARRAY",
    pl.Decimal: "PLAIN",
}
"""The encoding of a column in which most of the first values differ. Any other has a dictionary."""
_SAMPLE = 2000

Wanted = Callable[[pl.DataFrame], pl.Series]
Taken = tuple[Segment, pl.DataFrame]


class Aside:
    """One pipeline's, in one table. What is added is written by `close` at the latest."""

    def __init__(self, adapter: "Adapter", pipeline: str, newest_by: str | None = None) -> None:
        self._adapter, self._pipeline, self._newest_by = adapter, pipeline, newest_by
        self._segments = adapter.segments(pipeline)
        self._waiting: dict[tuple[str, str, tuple[str, ...]], list[pl.DataFrame]] = {}
        self._changes: Counter[str] = Counter()
        self.schema = pl.Schema()
        """Each column that the pipeline has ever filled. Records are read in these types."""
        self.ignored: list[str] = []
        """Those in which two records may differ and still say the same, as the last load had it."""
        self.layout: list[str] = []
        """All the table's columns, as the last change left them. Earlier formats do not say."""
        for content in map(adapter.content, self.segments(TYPES)):
            self.schema, noted = pl.read_parquet(content).schema, pl.read_parquet_metadata(content)
            self.ignored, self.layout = json.loads(noted["ignored"]), json.loads(noted["layout"])

    def segments(self, *kinds: str) -> list[Segment]:
        return [segment for segment in self._segments if segment.kind in kinds]

    def of_batch(self, batch: str, kinds: Sequence[str] = NOT_SHOWN) -> list[Segment]:
        return [segment for segment in self.segments(*kinds) if segment.may_have(batch)]

    def retype(self, schema: pl.Schema, ignored: Iterable[str], layout: list[str]) -> None:
        if (schema, sorted(ignored), layout) != (self.schema, self.ignored, self.layout):
            self.schema, self.ignored, self.layout, packed = schema, sorted(ignored), layout, io.BytesIO()
            for segment in self.segments(TYPES):
                self._drop(segment)
            noted = {"ignored": json.dumps(self.ignored), "layout": json.dumps(layout)}
            schema.to_frame().write_parquet(packed, metadata=noted)
            self._put(Segment(uuid4().hex, self._pipeline, TYPES), packed.getvalue())

    def rename(self, names: Mapping[str, str]) -> None:
        """Give columns the names that they now have in the table."""
        for segment in [segment for segment in self._segments if segment.kind != TYPES]:
            records = self.read(segment)
            if names.keys() & records.columns:
                self._drop(segment)
                self._put(replace(segment, id=uuid4().hex), _packed(records.rename(names, strict=False)))
        ignored = [names.get(name, name) for name in self.ignored]
        self.retype(self.schema.to_frame().rename(names).schema, ignored, self._adapter.columns())

    def read(self, segment: Segment, names: Sequence[str] | None = None) -> pl.DataFrame:
        return self._unpacked(segment, self._adapter.content(segment), names)

    def _unpacked(self, segment: Segment, content: bytes, names: Sequence[str] | None) -> pl.DataFrame:
        stored = list(pl.read_parquet_schema(content))
        names = names or [name for name in self.schema if name in stored or segment.kind != UNCHANGED]
        found = pl.read_parquet(content, columns=[at for at, name in enumerate(stored) if name in names])
        return conformed(found, {name: self.schema[name] for name in names})

    def take(self, segments: Iterable[Segment], by: Sequence[str], wanted: Wanted) -> Iterator[Taken]:
        """Remove the wanted records, which the columns `by` tell, and give them with the segment that had them."""
        for segment in segments:
            content = self._adapter.content(segment)
            if (chosen := wanted(self._unpacked(segment, content, by))).any():
                records = self._unpacked(segment, content, None)
                self._drop(segment)
                self._changes.subtract(count_by_batch(records) if segment.kind in NOT_SHOWN else {})
                self.add(segment.kind, records.filter(~chosen), segment.like_batch)
                yield segment, records.filter(chosen)
        self._write_all()  # What was left of those segments is there for the next call.

    def take_batch(self, batch: str, kinds: Sequence[str] = NOT_SHOWN) -> Iterator[Taken]:
        return self.take(self.of_batch(batch, kinds), [BATCH], lambda found: found[BATCH] == batch)

    def add(self, kind: str, records: pl.DataFrame, like_batch: str = "") -> None:
        if records.height:
            self._changes.update(count_by_batch(records) if kind in NOT_SHOWN else {})
            waiting = self._waiting.setdefault(key := (kind, like_batch, tuple(records.columns)), [])
            waiting.append(records)
            if sum(frame.estimated_size() for frame in waiting) >= _SEGMENT_BYTES:
                self._write(key)

    def close(self, besides: str) -> None:
        """Bring the entries' counts up to date. That of the batch `besides` is about to be written anew."""
        self._write_all()
        changes = {batch: rows for batch, rows in self._changes.items() if rows and batch != besides}
        if changes:
            self._adapter.count_aside(self._pipeline, changes)

    def _write_all(self) -> None:
        for key in list(self._waiting):
            self._write(key)

    def _write(self, key: tuple[str, str, tuple[str, ...]]) -> None:
        records, (kind, like_batch, _) = pl.concat(self._waiting.pop(key)), key
        batches = sorted(records[BATCH].unique(), key=natural_key)
        times = span(records[self._newest_by]) if self._newest_by else ("", "")
        segment = Segment(uuid4().hex, self._pipeline, kind, batches[0], batches[-1], *times, like_batch)
        self._put(segment, _packed(records))

    def _put(self, segment: Segment, content: bytes) -> None:
        self._adapter.add_segment(segment, content)
        self._segments.append(segment)

    def _drop(self, segment: Segment) -> None:
        self._adapter.drop_segment(segment)
        self._segments.remove(segment)


def count_by_batch(records: pl.DataFrame) -> Mapping[str, int]:
    return dict(records[BATCH].value_counts().rows())


def _packed(records: pl.DataFrame) -> bytes:
    """Written by PyArrow, since Polars has no choice of encodings. As differences, keys and lines take a few bits."""
    import pyarrow.parquet

    packed, sample = io.BytesIO(), records.head(_SAMPLE)
    varied = {
        one.name: one.dtype for one in sample if one.dtype.base_type() in _VARIED and 2 * one.n_unique() > len(one)
    }
    pyarrow.parquet.write_table(
        records.to_arrow(),
        packed,
        compression="zstd",
        write_statistics=False,
        use_dictionary=[name for name in records.columns if name not in varied],
        column_encoding={name: _VARIED[dtype.base_type()] for name, dtype in varied.items()},
    )
    return packed.getvalue()
