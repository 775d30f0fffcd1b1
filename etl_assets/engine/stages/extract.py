"""The extract stage: a kept file as chunks of text rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from etl_assets import formats
from etl_assets.core.background import ahead
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.sources.origin import Origin
from etl_assets.steps.base import Context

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

    def chunks(self, info: FileInfo | None = None) -> Iterator[Chunk]:
        reading, info = self.origin.reading(self.name), info or FileInfo()
        chunks = formats.read(self.path, self.name, reading, self.layout, info, self.scratch, root=self.root)
        try:
            yield from ahead(chunks) if self.path.stat().st_size > _WORTH_A_THREAD else chunks
        except Held as error:
            raise error.prefixed(self.name + (", " if str(error).startswith("line ") else ": ")) from None

    def records(self, lines: pl.Series) -> Iterator[pl.DataFrame]:
        """The `line` and original `record` of those lines that start one, a chunk at a time."""
        wanted = lines.unique().sort()
        yield pl.DataFrame(schema={"line": pl.Int64, "record": pl.String})
        for chunk in self.chunks() if len(wanted) else ():
            here = chunk.rows[LINE].filter(among(chunk.rows[LINE], wanted))
            faults = chunk.faults.filter(among(chunk.faults["line"], wanted)).select("line", "record")
            yield pl.concat([pl.DataFrame({"line": here, "record": chunk.records(here)}), faults])

    def with_a_value(self, lines: pl.Series, columns: Iterable[str]) -> pl.Series:
        """Those of `lines` whose record has a value in one of `columns`, or cannot be split into columns."""
        wanted, found = lines.unique().sort(), [lines.clear()]
        for chunk in self.chunks() if len(wanted) else ():
            known = [pl.lit(chunk.rows[name]).cast(pl.String) for name in columns if name in chunk.rows.schema]
            filled = pl.any_horizontal(False, *(text.str.contains(r"\S") for text in known))
            found += [chunk.rows.filter(filled, among(chunk.rows[LINE], wanted))[LINE], chunk.faults["line"]]
        return pl.concat(found).sort()


def among(lines: pl.Series, ordered: pl.Series) -> pl.Series:
    """`is_in` for a long, sorted list, which it does not pass over."""
    return ordered.search_sorted(lines, "right") > ordered.search_sorted(lines, "left")


def extract(chunks: Iterable[Chunk], context: Context) -> Iterator[Chunk]:
    for chunk in chunks:
        context.count(read=chunk.rows.height + chunk.faults.height)
        context.set_aside(chunk.faults, chunk.faults.height)
        yield chunk
