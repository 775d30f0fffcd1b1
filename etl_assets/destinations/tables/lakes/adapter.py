"""The adapter of a table in any lake. A change writes new files, and rewrites those from which rows go."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from operator import and_, attrgetter
from pathlib import Path
from typing import Self

import polars as pl
import pyarrow as pa
from filelock import BaseFileLock

from etl_assets.core.background import in_parallel
from etl_assets.core.dtypes import widened
from etl_assets.core.errors import Conflict, EtlError, Failed, first_line
from etl_assets.core.names import BATCH, PIPELINE
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables import turns
from etl_assets.destinations.tables.adapter import TWICE, Adapter, Where
from etl_assets.destinations.tables.entry import Entry
from etl_assets.destinations.tables.lakes import columns
from etl_assets.destinations.tables.lakes.books import Books, Shelf, mark_after, token_of
from etl_assets.destinations.tables.lakes.log import DataFile, Log
from etl_assets.destinations.tables.segment import Segment
from etl_assets.destinations.tables.values import among, conformed, regrouped

_FILE_BYTES = 16 * 2**20
"""In memory. Small files keep memory low, and a correction rewrites little. Compacting them does no harm."""
_FRESH = 1.0
"""Seconds for which a look answers questions. A change always looks again."""


@contextmanager
def _translated() -> Iterator[None]:
    """The libraries have no common error, and those for catalogs bring still others."""
    try:
        yield
    except (EtlError, OSError):
        raise
    except Exception as error:
        raise Failed(first_line(error) or type(error).__name__) from None


class Lake(Adapter):
    """It lasts for a whole run. It is also the publisher's connection and, during its turn, the change."""

    def __init__(self, log: Log, name: str, publisher: Publisher) -> None:
        super().__init__(log.label, publisher)
        self._log, self.name = log, name
        self._schema: pa.Schema | None = None
        self._mark, self._committed, self._books = 0, Books(), Books()
        self._files: list[DataFile] | None = None
        self._counts: dict[str, Counter[tuple[str, str]]] = {}
        """For each file that has been counted, its rows of each pipeline and batch."""
        self._looked_at = -_FRESH
        self._turn: BaseFileLock | None = None
        self._staging = False
        self._new_mark = 0
        """That of the change, once it has begun to write files."""
        self._removed: list[DataFile] = []
        self._new_segments: dict[str, Path] = {}

    def __enter__(self) -> Self:
        if not self._turn and time.monotonic() - self._looked_at >= _FRESH:
            self._look()
        return self

    def __exit__(self, *_: object) -> None:
        return

    def _look(self) -> None:
        with _translated():
            version, missing = self._log.look(), None
            while version and version.mark not in (0, self._mark, missing):
                try:
                    self._mark, self._committed = version.mark, self._shelf.books(version.mark)
                except FileNotFoundError:  # A later change has tidied it away, or else the user has.
                    missing = version.mark
                    version = self._log.look()
        if not version or version.mark != self._mark:
            self._mark, self._committed = version.mark if version else 0, Books()
        self._schema, self._books, self._files = version and version.schema, self._committed, None
        self._looked_at = time.monotonic()

    @property
    def _shelf(self) -> Shelf:
        return Shelf(*self._log.folder())

    def columns(self) -> list[str]:
        return self._schema.names if self._schema else []

    def dtype_of(self, column: str) -> pl.DataType | None:
        return widened(columns.dtype_of(self._fields([column])[0]))

    def _fields(self, names: Iterable[str]) -> pa.Schema:
        return pa.schema(field for field in self._schema or () if field.name in names)

    def _entries(self, wanted: Mapping[str, str], unwanted: Mapping[str, str], limit: int | None) -> list[Entry]:
        entries: Iterable[Entry] = self._books.entries.values()
        if {"pipeline", "batch"} <= wanted.keys():
            entries = filter(None, [self._books.entries.get((wanted["pipeline"], wanted["batch"]))])
        found = (entry for entry in entries if wanted.items() <= vars(entry.receipt).items())
        return list(islice((one for one in found if unwanted.items().isdisjoint(vars(one.receipt).items())), limit))

    def _data_files(self, batch: str | None = None) -> list[DataFile]:
        if self._files is None:
            with _translated():
                self._files = self._log.files() if self.has_provenance() else []
        return [file for file in self._files if batch is None or file.may_have(BATCH, batch, batch)]

    def _scan(self, file: DataFile, names: Iterable[str]) -> Iterator[pa.RecordBatch]:
        with _translated():
            yield from self._log.scan(file, self._fields(list(names)))

    def _counted(self, file: DataFile) -> Counter[tuple[str, str]]:
        if file.path not in self._counts:
            counts: Counter[tuple[str, str]] = Counter()
            for piece in self._scan(file, (PIPELINE, BATCH)):
                found = pl.DataFrame(piece).group_by(PIPELINE, BATCH).len().rows()
                counts.update({(pipeline, batch): rows for pipeline, batch, rows in found})
            self._counts[file.path] = counts
        return self._counts[file.path]

    def count(self, pipeline: str, batch: str) -> int:
        return sum(self._counted(file)[pipeline, batch] for file in self._data_files(batch))

    def shows_any(self, pipeline: str) -> bool:
        return any(owner == pipeline for file in self._data_files() for owner, _ in self._counted(file))

    def _matches(self, where: Where) -> Iterator[tuple[DataFile, pl.Series]]:
        """Each file that has such rows, and which of its rows those are."""
        keys = {} if where.keys is None else where.keys.schema
        names = [PIPELINE, BATCH, *keys, *filter(None, [where.null])]
        files = self._data_files(where.batch) if where.keys is None or where.keys.height else []
        for values in () if where.keys is None else where.keys:
            if files and values.dtype in (pl.Int64, pl.Date, pl.String):
                least, greatest = values.min(), values.max()
                files = [file for file in files if file.may_have(values.name, least, greatest)]
        for file in files:
            pieces = [self._fields(names).empty_table(), *self._scan(file, names)]
            rows = pl.concat(map(pl.DataFrame, pieces))
            tests = [rows[PIPELINE] == where.pipeline]
            tests += [rows[BATCH] == where.batch] if where.batch is not None else []
            tests += [rows[BATCH] != where.besides] if where.besides is not None else []
            tests += [rows[where.null].is_null()] if where.null else []
            tests += [among(conformed(rows, keys), where.keys)] if where.keys is not None else []
            if (chosen := reduce(and_, tests).fill_null(False)).any():
                yield file, chosen

    def _chosen(self, file: DataFile, names: Iterable[str], chosen: pl.Series) -> Iterator[pa.RecordBatch]:
        start = 0
        for piece in self._scan(file, names):
            mask, start = chosen.slice(start, piece.num_rows), start + piece.num_rows
            yield piece if mask.all() else piece.filter(mask.to_arrow())

    def read(self, where: Where, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        for file, chosen in self._matches(where):
            yield from (
                conformed(pl.DataFrame(piece), schema) for piece in self._chosen(file, [BATCH, *schema], chosen)
            )

    def segments(self, pipeline: str) -> list[Segment]:
        return [segment for segment in self._books.segments if segment.pipeline == pipeline]

    def content(self, segment: Segment) -> bytes:
        name = self._books.segments[segment]
        try:
            return self._new_segments[name].read_bytes() if name in self._new_segments else self._shelf.read(name)
        except FileNotFoundError:
            raise Conflict(f"_etl/{name} is missing from its folder. Another run may have just replaced it") from None

    def server(self) -> str:
        return self.label

    def begin(self, tables: int) -> Self:
        self._turn = turns.take_turn(self.label)
        try:
            self._look()
        except BaseException:
            self.discard()
            raise
        return self

    def open_for_writing(self) -> None:
        if not self._turn:
            raise RuntimeError("Nothing can be staged in a table that Publisher.begin was not given.")
        if self._staging:
            raise Failed(TWICE)
        with _translated():
            self._log.check_writable()
        self._data_files()
        self._staging, self._books = True, self._committed.copy()

    def fit(self, schema: pl.Schema, descriptions: Mapping[str, str]) -> None:
        typed = {name: dtype for name, dtype in schema.items() if dtype != pl.Null}
        for field in self._fields(typed):
            columns.check_type(field, typed[field.name])
        new = [pa.field(name, columns.own_type(dtype)) for name, dtype in typed.items() if name not in self.columns()]
        self._schema = pa.schema([*(self._schema or ()), *new])
        if not self._publisher.dry_run:
            with _translated():
                self._log.lay_out(self._schema, dict(descriptions))

    def as_stored(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in frames:
            strict = [one for one in self._fields(frame.columns) if columns.own_type(frame[one.name].dtype) != one.type]
            columns.fitted(frame, pa.schema(strict))
            yield frame

    def replace(
        self, leaving: Where, frames: Iterable[pl.DataFrame] | None, filled: Sequence[str], identity: Sequence[str] = ()
    ) -> tuple[int, int]:
        gone = 0
        own = [name for name in self.columns() if name not in filled] if identity else []
        left = [self._fields([*identity, *own]).empty_table()]

        def staying() -> Iterator[pa.RecordBatch]:
            nonlocal gone
            for file, chosen in self._matches(leaving):
                self._removed.append(file)
                gone += int(chosen.sum())
                left.extend(map(pa.table, self._chosen(file, [*identity, *own], chosen)) if own else ())
                yield from () if chosen.all() else self._chosen(file, self.columns(), ~chosen)

        def new_file(frame: pl.DataFrame) -> int:
            rows = columns.fitted(frame, self._schema)
            return self._write(columns.inheriting(rows, frame[list(identity)], pa.concat_tables(left)) if own else rows)

        self._begin_writing()
        # They stay in Arrow, since Polars lacks some of the types that the user's own columns can have.
        kept = regrouped(map(pa.table, staying()), 2 * _FILE_BYTES, 1, attrgetter("nbytes"), pa.concat_tables)
        deque(in_parallel(self._write, kept), maxlen=0)
        return gone, sum(in_parallel(new_file, regrouped(frames or (), _FILE_BYTES)))

    def _begin_writing(self) -> None:
        if not (self._new_mark or self._publisher.dry_run):
            self._new_mark = mark_after(self._mark)
            with _translated():
                self._shelf.begin(self._new_mark, self._mark)

    def _write(self, rows: pa.Table) -> int:
        if self._new_mark:
            with _translated():
                self._log.write(rows, token_of(self._new_mark))
        return int(rows.num_rows)

    def add_segment(self, segment: Segment, content: bytes) -> None:
        self._begin_writing()
        name = self._books.segments[segment] = f"{self._new_mark}.{segment.id}.parquet"
        self._new_segments[name] = self._publisher.scratch / name
        self._new_segments[name].write_bytes(content)

    def drop_segment(self, segment: Segment) -> None:
        if staged := self._new_segments.pop(self._books.segments.pop(segment), None):
            staged.unlink()

    def record(self, entry: Entry) -> None:
        self._books.entries[entry.receipt.pipeline, entry.receipt.batch] = entry

    def count_aside(self, pipeline: str, changes: Mapping[str, int]) -> None:
        for batch, rows in changes.items():
            for entry in self.entries(pipeline=pipeline, batch=batch):
                self.record(replace(entry, aside=entry.aside + rows))

    def forget(self, pipeline: str) -> None:
        self._books.entries = {key: entry for key, entry in self._books.entries.items() if key[0] != pipeline}
        for segment in self.segments(pipeline):
            self.drop_segment(segment)

    @property
    def changed(self) -> list[str]:
        return [self.label] if self._staging else []

    def prepare(self, *, dry_run: bool) -> None:
        if self._staging and self._schema and not dry_run:
            self._begin_writing()
            with _translated():
                self._shelf.write(self._new_mark, self._books, self._new_segments)

    def commit(self) -> None:
        if mark := self._new_mark:
            self._new_mark = 0  # After any other error, the commit may have happened, so its files must stay.
            try:
                with _translated():
                    self._log.commit(self._removed, mark, token_of(mark))
            except Conflict:
                self._new_mark = mark
                raise
            self._mark, self._committed = mark, self._books
            with suppress(Failed, OSError), _translated():  # The next change does what this one could not.
                self._shelf.tidy(mark, self._books, [file.path for file in self._data_files()])
        self.discard()

    def discard(self) -> None:
        with suppress(Failed, OSError), _translated():
            if self._new_mark:
                self._shelf.abandon(self._new_mark)
        for staged in self._new_segments.values():
            staged.unlink(missing_ok=True)
        if self._turn:
            self._turn.release()
        self._turn, self._staging, self._new_mark, self._looked_at = None, False, 0, -_FRESH
        self._removed, self._new_segments = [], {}

    def close(self) -> None:
        self._log.close()
