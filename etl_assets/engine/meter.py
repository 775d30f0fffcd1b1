"""Watches one stage while its rows pass, and turns what it saw into the stage's record."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import polars as pl

from etl_assets.columns.warnings import Warned
from etl_assets.core.dtypes import type_name
from etl_assets.core.errors import Held
from etl_assets.core.names import PLACE
from etl_assets.core.notices import Notice
from etl_assets.core.places import place_columns
from etl_assets.core.secrets import MASK
from etl_assets.core.spool import Spool
from etl_assets.engine.deletes import DeleteCount
from etl_assets.formats.contract import Chunk, FileInfo
from etl_assets.pipeline.plan import Plan
from etl_assets.steps.base import Frames, Tally
from etl_assets.store.records import ColumnFigures, StageRecord

Item = TypeVar("Item", pl.DataFrame, Chunk)
Preview = list[dict[str, str | None]]
_PREVIEW_ROWS, _PREVIEW_COLUMNS, _PREVIEW_CHARACTERS = 5, 50, 100


@dataclass
class Meter:
    """Collects one stage's counts, problems, first rows and time."""

    stage: str
    plan: Plan
    now: datetime
    problems: Spool
    stored: Spool | None = None
    """The rows that cannot be made again."""
    tally: Tally = field(default_factory=Tally)
    file: FileInfo = field(default_factory=lambda: FileInfo(left_out=[]))
    wrong_totals: list[str] = field(default_factory=list)
    total_notices: list[Notice] = field(default_factory=list)
    warned: dict[str, Warned] = field(default_factory=dict)
    figures: dict[str, ColumnFigures] = field(default_factory=dict)
    head: pl.DataFrame = field(default_factory=pl.DataFrame)
    rows: int = 0
    seconds: float = 0.0
    finished: bool = False

    def __post_init__(self) -> None:
        deletes = self.plan.deletes if self.stage == "validate" else None
        self._deletes = deletes and DeleteCount(deletes, self.plan.validation, self.now)

    def report(self, found: pl.DataFrame) -> None:
        """Keep problems that the stage has found, without sensitive values."""
        found = found.with_columns(stage=pl.lit(self.stage))
        if self.plan.sensitive:
            hidden = [name for name in found["column"].drop_nulls().unique() if self.plan.hides(self.stage, name)]
            shown = ~pl.col("column").is_in(pl.Series(hidden, dtype=pl.String).implode())
            found = found.with_columns(value=pl.when(shown).then("value"), record=pl.lit(None, pl.String))
        self.problems.append(found)

    def wrong_total(self, reason: Held) -> None:
        self.wrong_totals.append(str(reason))
        self.total_notices += reason.for_sender

    def entering(self, items: Iterable[Item]) -> Iterator[Item]:
        """Pass on the stage's input, and take the time spent waiting for it off the stage's own."""
        return self._timed(items, -1)

    def leaving(self, items: Iterable[Item]) -> Iterator[Item]:
        """Pass on the stage's output, while it is counted and timed."""
        for item in self._timed(items, 1):
            frame = item.rows if isinstance(item, Chunk) else item
            if self.head.is_empty():
                # A slice would keep its whole chunk in memory.
                self.head = frame[pl.int_range(min(frame.height, _PREVIEW_ROWS), eager=True)]
            self.rows += frame.height
            if self._deletes:
                self._deletes.add(frame)
            yield item
        if self._deletes:
            self.figures.update(self._deletes.taken_from(self.figures))
        self.finished = True

    def storing_places(self, frames: Frames, scratch: Path) -> Iterator[pl.DataFrame]:
        self.stored = Spool(scratch)
        for frame in frames:
            self.stored.append(frame[place_columns(frame)])
            yield frame

    @contextmanager
    def timing(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    def _timed(self, items: Iterable[Item], sign: int) -> Iterator[Item]:
        started = time.perf_counter()
        for item in items:
            self.seconds += sign * (time.perf_counter() - started)
            yield item
            started = time.perf_counter()
        self.seconds += sign * (time.perf_counter() - started)

    def preview(self) -> Preview:
        names = self.head.columns[:_PREVIEW_COLUMNS]
        hidden = {name for name in names if self.plan.hides(self.stage, name)}
        columns = (one.cast(pl.String) if one.dtype in (pl.Date, pl.Datetime) else one for one in self.head)
        return [
            {name: MASK if name in hidden else _shown(value) for name, value in zip(names, row, strict=False)}
            for row in zip(*(one.to_list() for one in columns), strict=True)
        ]

    def record(self, version: str, folder: Path | None = None, fetched: Mapping[str, str] = {}) -> StageRecord:
        """The stage's entry for the ledger. With a `folder`, its problems and stored rows are moved there."""
        if folder and self.problems.height:
            self.problems.keep(folder / "problems")
        if folder and self.stored:
            self.stored.keep(folder / "rows")
        return StageRecord(
            version=version,
            now=self.now,
            counts=self.tally.counts,
            rows=self.rows,
            seconds=round(max(self.seconds, 0), 3),
            schema={name: type_name(dtype) for name, dtype in self.head.schema.items() if name not in PLACE},
            folder=folder.name if folder else "",
            problems=self.problems.height,
            stored=self.stored is not None,
            notes={note: count for note, count in self.tally.notes.items() if count},
            incomplete=self.tally.incomplete,
            other_columns=self.file.others,
            headers=self.file.headers,
            numbering=self.file.numbering,
            first_record=self.file.first_record,
            absent_columns=self.file.absent,
            parts=self.file.parts,
            left_out=self.file.left_out or [],
            unnamed_totals=self.file.unnamed_totals,
            skipped=[replace(one, text="") for one in self.file.skipped] if self.plan.sensitive else self.file.skipped,
            skipped_in_all=self.file.skipped_counts.total(),
            content=self.file.content,
            fetched=dict(fetched),
            wrong_totals=self.wrong_totals,
            total_notices=self.total_notices,
            warned=self.warned,
            figures={name: one for name, one in self.figures.items() if not self.plan.hides(self.stage, name)},
            deletes=self._deletes.rows if self._deletes else 0,
            last_line_end=self.file.last_line_end,
        )


def _shown(value: object) -> str | None:
    if value is None:
        return None
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text if len(text) <= _PREVIEW_CHARACTERS else text[:_PREVIEW_CHARACTERS] + "…"
