"""A pipeline's named inputs. In a run, each is copied once, and kept in memory only as far as it is needed."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from etl_assets import formats
from etl_assets.columns.checks import Checks
from etl_assets.columns.key_types import as_type
from etl_assets.columns.keys import Keys
from etl_assets.core.counts import Counts
from etl_assets.core.errors import Failed, Held, PipelineError
from etl_assets.core.names import LINE, natural_key
from etl_assets.core.one_schema import with_one_schema
from etl_assets.core.places import place_in_words
from etl_assets.destinations.publisher import Publisher
from etl_assets.engine import queries
from etl_assets.engine.advice import Read, advised, cures_for
from etl_assets.engine.stages.extract import KeptFile, extract
from etl_assets.engine.stages.validate import valid_rows
from etl_assets.formats.contract import Chunk
from etl_assets.pipeline.beyond_the_row import referenced
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.pipeline.query import Query
from etl_assets.pipeline.sections import Input
from etl_assets.steps.base import Context, Tally, layout_for
from etl_assets.steps.loop import apply_steps
from etl_assets.store.batch import hash_of

_TRIED_ROWS = 1_000


class Inputs:
    def __init__(self, pipeline: Pipeline, publisher: Publisher | None = None) -> None:
        self._pipeline, self._publisher = pipeline, publisher or Publisher(pipeline.root)
        self._keys: dict[str, Keys] = {}
        self._files: dict[str, list[KeptFile]] = {}
        self._tables: dict[str, pl.DataFrame] = {}
        self._untried = bool(pipeline.inputs)
        self.statistics: dict[str, dict[str, int]] = {}

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="etl-inputs-")

    def close(self) -> None:
        if self._files:
            self._folder.cleanup()

    def try_out(self) -> None:
        """Refuse a local input that does not fit its steps or `references`, before a batch is read."""
        if self._untried:
            self._pipeline.plan.follow(self.table)
            for key, column in self._pipeline.validation.references.items():
                if not self._pipeline.plan.is_external_input(column.referenced[0]):
                    self.keys(key)
            self._untried = False

    def hash(self, name: str) -> str:
        if self.query(name):  # Its rows come in any order.
            table = self.table(name).drop(LINE, strict=False)
            return fingerprint((table.columns, table.height, table.hash_rows().sum()))
        return fingerprint([(file.name, hash_of(file.path)) for file in self._kept(name)])

    def fetched(self, names: Iterable[str]) -> dict[str, str]:
        """The hashes of those of these inputs that are remote and have been read."""
        read = self._files.keys() | self._tables.keys()
        return {name: self.hash(name) for name in names if name in read and self._is_remote(name)}

    def _is_remote(self, name: str) -> bool:
        return self._pipeline.inputs[name].location.remote

    def query(self, name: str) -> Query | None:
        location = self._pipeline.inputs[name].location
        return location if isinstance(location, Query) else None

    def table(self, name: str) -> pl.DataFrame:
        if name not in self._tables:
            with ExitStack() as reading:
                self._tables[name] = pl.concat(self._frames(name, reading), rechunk=True)
        return self._tables[name]

    def start_of(self, name: str) -> pl.DataFrame:
        """The first rows of a query, as its `columns` and `preprocess` leave them."""
        with ExitStack() as reading:
            return pl.concat(self._frames(name, reading, _TRIED_ROWS))

    def keys(self, column: str, wanted: pl.Series | None = None) -> Keys:
        """The values that a column's `references` allows. Of a query, `wanted` spares keeping any others."""
        if column in self._keys:
            return self._keys[column]
        name = self._pipeline.validation.columns[column].referenced[0]
        if wanted is not None and self.query(name):
            return Keys(self._values(column, wanted))
        self._keys[column] = Keys(self._values(column, None))
        return self._keys[column]

    def _values(self, key: str, wanted: pl.Series | None) -> pl.Series:
        """The referenced column, in the type of the one that refers to it."""
        column, spelling = self._pipeline.validation.columns[key], self._pipeline.validation.spelling
        name, declared = column.referenced[0], self._pipeline.inputs[column.referenced[0]]
        choose = partial(referenced, key, column)
        with ExitStack() as reading:
            if name in self._tables:
                frames: Iterable[pl.DataFrame] = [self._tables[name]]
            elif (query := self.query(name)) and not (declared.columns or declared.preprocess):
                frames = reading.enter_context(closing(queries.rows(name, query, self._publisher, choose, wanted)))
            else:
                frames = self._frames(name, reading)
            found = (as_type(frame[choose(frame.schema)], column.dtype, spelling) for frame in frames)
            if column.dtype == pl.String and column.trim and not self.query(name):  # As the batch's own cells are.
                found = (some.str.strip_chars() for some in found)
            return pl.concat(some if wanted is None else some.filter(some.is_in(wanted.implode())) for some in found)

    def _kept(self, name: str) -> list[KeptFile]:
        if name not in self._files:
            declared = self._pipeline.inputs[name]
            offers = sorted(declared.open(self._pipeline.root).offers(), key=lambda offer: natural_key(offer.name))
            if not offers:
                raise PipelineError(
                    f"inputs.{name}: no file matches its source. Paths start from {self._pipeline.root}."
                )
            paths = [Path(self._folder.name, f"{len(self._files)}-{at}") for at in range(len(offers))]
            layout = layout_for(declared.preprocess, declared.layout)
            self._files[name] = [
                KeptFile(path, offer.save(path), declared, layout, self._pipeline.root)
                for offer, path in zip(offers, paths, strict=True)
            ]
        return self._files[name]

    def _frames(self, name: str, reading: ExitStack, limit: int | None = None) -> Iterator[pl.DataFrame]:
        """Read an input's rows. An input has no gate, so a record that cannot be read is an error, never left out."""
        declared, query, read, rows = self._pipeline.inputs[name], self.query(name), Tally(), 0
        hide_values = bool(self._pipeline.plan.sensitive)
        context = Context(spelling=declared.spelling, hide_values=hide_values, in_preprocess=True)
        files = [] if query else self._kept(name)
        try:
            if query:
                found = reading.enter_context(closing(queries.rows(name, query, self._publisher, limit=limit)))
                frames = _of_query(declared, found, read)
            else:
                checked = (
                    frame
                    for file in files
                    for frame in _valid(declared, file.name, file.chunks(), read, file.chunks_by)
                )
                frames = with_one_schema(checked, None)
            for frame in apply_steps(declared.preprocess, frames, context):
                rows += frame.height
                yield frame
        except Held as error:
            kind = Failed if self._is_remote(name) else PipelineError
            raise kind(str(error), brief=error.brief).prefixed(f"inputs.{name}: ") from None
        self.statistics[name] = {"files": len(files), "read": read.counts.read, "rows": rows}


def _of_query(declared: Input, frames: Iterable[pl.DataFrame], read: Tally) -> Iterator[pl.DataFrame]:
    """A query's rows, checked like a file's. A row's line is its position in the result."""
    for frame in frames:
        before = read.counts.read
        if declared.columns:
            chunk = formats.users_chunk(frame, declared.layout)
            rows = chunk.rows.with_columns(pl.col(LINE) + before)
            chunk = replace(chunk, rows=rows, records=lambda lines: lines.cast(pl.String))  # No record is shown.
            yield from _valid(declared, "the query", [chunk], read)
        else:
            read.counts += Counts(read=frame.height)
            yield frame.with_row_index(LINE, before + 1).cast({LINE: pl.Int64})


def _valid(
    declared: Input, source: str, chunks: Iterable[Chunk], read: Tally, again: Read | None = None
) -> Iterator[pl.DataFrame]:
    def refuse(found: pl.DataFrame) -> None:
        first = advised(found, cures_for([found], declared.layout, again) if again else {}).row(0, named=True)
        column = f", {first['column']}" if first["column"] else ""
        raise Held(f"{source}, {place_in_words(first)}{column}: {first['message']}")

    context = Context(spelling=declared.spelling, report=refuse, tally=read)
    return valid_rows(
        extract(chunks, context), declared.layout, Checks(declared.columns, declared.spelling), {}, context
    )
