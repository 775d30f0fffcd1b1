"""The extract stage: a kept file as chunks of text rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from etl_assets import formats
from etl_assets.core.background import ahead
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.core.places import Places, places_in
from etl_assets.engine.stages.amended import amended
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.sources.origin import Origin
from etl_assets.steps.base import Context
from etl_assets.store.overlay import Edit

_WORTH_A_THREAD = 2**20


@dataclass(frozen=True)
class KeptFile:
    """A private copy of a file, which can be read any number of times."""

    path: Path
    name: str
    origin: Origin
    layout: Layout
    root: Path
    scratch: Path | None = None
    edits: Callable[[], list[Edit]] | None = None
    """Reads the amendments, if there are any."""

    def chunks(self, info: FileInfo | None = None) -> Iterator[Chunk]:
        reading, info = self.origin.reading(self.name), info or FileInfo()
        chunks = formats.read(self.path, self.name, reading, self.layout, info, self.scratch, root=self.root)
        chunks = amended(chunks, self.edits(), self.layout) if self.edits else chunks
        try:
            yield from ahead(chunks) if self.path.stat().st_size > _WORTH_A_THREAD else chunks
        except Held as error:
            raise error.within(self.name) from None

    def chunks_by(self, layout: Layout) -> Iterator[Chunk]:
        return replace(self, layout=layout).chunks()

    def as_sent(self) -> "KeptFile":
        return replace(self, edits=None)

    def records(self, wanted: Callable[[pl.DataFrame], pl.Series]) -> Iterator[pl.DataFrame]:
        """The place and original `record` of the rows and faults that are `wanted`, a chunk at a time."""
        for chunk in self.as_sent().chunks():
            rows, faults = chunk.rows.filter(wanted(chunk.rows)), chunk.faults.filter(wanted(chunk.faults))
            found = places_in(rows).with_columns(record=chunk.records(rows[LINE]).cast(pl.String))
            yield pl.concat([found, faults[found.columns]]).sort("line")

    def with_a_value(self, places: Places, columns: Iterable[str]) -> Places:
        """The records at `places`, and dropped ones, that have a value in one of `columns` or cannot be split."""
        found: list[pl.DataFrame] = []
        for chunk in self.chunks() if places or self.edits else ():
            whole = chunk.before_drops or chunk
            gone = places.has(whole.rows) | ~whole.rows[LINE].is_in(chunk.rows[LINE].implode())
            known = [pl.lit(whole.rows[name]).cast(pl.String) for name in columns if name in whole.rows.schema]
            filled = pl.any_horizontal(False, *(text.str.contains(r"\S") for text in known))
            found += map(places_in, (whole.rows.filter(filled, gone), whole.faults))
        return Places(found)


def extract(chunks: Iterable[Chunk], context: Context) -> Iterator[Chunk]:
    for chunk in chunks:
        read = (chunk.before_drops or chunk).size
        context.count(read=read, filtered=read - chunk.size)
        context.set_aside(chunk.faults, chunk.faults.height)
        yield chunk
