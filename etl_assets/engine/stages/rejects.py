"""A batch's problems as one list, as a CSV that is safe in a spreadsheet, and grouped for people."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from etl_assets.core.names import PART
from etl_assets.core.places import Places, places_in
from etl_assets.core.problems import in_file_order
from etl_assets.core.spool import Spool
from etl_assets.engine.stages.extract import KeptFile

_IN_LINE_ORDER = 100_000
_EXAMPLES, _MESSAGES, _SEARCHED = 10, 3, 1_000
_LONGEST_CELL = 32_000  # A spreadsheet's cell holds 32,767 characters.
_TOTAL = re.compile(r"\W*(grand |sub)?(total|sum)\b", re.IGNORECASE)
KIND = ("stage", "column", "rule")


def all_problems(spools: Sequence[Spool], parts: Sequence[str], file: KeptFile | None) -> Iterator[pl.DataFrame]:
    """All stages' problems in line order, or stage by stage if they are too many to hold in memory.

    A step's problems have no `record`, so that is read from `file`.
    """
    frames: Iterable[pl.DataFrame] = (frame for spool in spools for frame in spool)
    if sum(spool.height for spool in spools) <= _IN_LINE_ORDER:
        frames = [in_file_order(frames, parts)]
    records = None
    for frame in frames:
        if file and frame["record"].has_nulls():
            records = records or _Records(file.records(_without_record(spools).has), file.scratch)
            frame = frame.update(records.of(frame), on=places_in(frame).columns)
        yield frame


class _Records:
    """Original records by their place. They wait on disk, since a step may have rejected every one."""

    def __init__(self, frames: Iterable[pl.DataFrame], scratch: Path | None) -> None:
        self._spool = Spool(scratch)
        self._ends: list[pl.DataFrame] = []
        for frame in frames:
            self._spool.append(frame)
            self._ends.append(places_in(frame[[0, -1]] if frame.height else frame))

    def of(self, problems: pl.DataFrame) -> pl.DataFrame:
        places = Places([problems])
        near = (at for at, ends in enumerate(self._ends) if places.has(ends).any() or places.rank(ends).n_unique() > 1)
        return pl.concat(frame.filter(places.has(frame)) for frame in map(self._spool.frame, {0, *near}))


def _without_record(spools: Sequence[Spool]) -> Places:
    return Places(frame.filter(frame["record"].is_null()) for spool in spools for frame in spool)


def write_header(names: Iterable[str], file: BinaryIO) -> None:
    """Write the header after a byte-order mark, without which Excel would not read the file as UTF-8."""
    file.write(("\ufeff" + ",".join(names) + "\n").encode())


def write_rows(frame: pl.DataFrame, file: BinaryIO) -> None:
    texts = [series for series in frame if series.name in (PART, "column", "rule", "value", "message", "record")]
    if not _is_safe(pl.concat(texts)):
        frame = frame.with_columns(map(as_cell, texts))
    frame.write_csv(file, include_header=False)


def _is_safe(text: pl.Series) -> bool:
    odd = pl.first().str.contains(r"^[=+\-@\t\r]") | pl.first().str.contains("\0", literal=True)
    return not text.to_frame().select((odd | (pl.first().str.len_bytes() > _LONGEST_CELL)).any()).item()


def as_cell(text: pl.Series) -> pl.Series:
    """The text as the CSV has it: no formula, and short enough for a spreadsheet."""
    if _is_safe(text):
        return text
    cell = pl.first().str.replace_all("\0", "\\0", literal=True)
    cell = pl.when(cell.str.len_chars() > _LONGEST_CELL).then(cell.str.head(_LONGEST_CELL) + "…").otherwise(cell)
    formula = cell.str.contains(r"^[=+\-@\t\r]") & ~cell.str.contains(r"^[+-][0-9]*[.,]?[0-9]+$")
    return text.to_frame().select(pl.when(formula).then("'" + cell).otherwise(cell).alias(text.name)).to_series()


@dataclass
class Group:
    """The problems of one column and rule."""

    stage: str
    column: str | None
    rule: str
    count: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    """The first few different ones."""

    @property
    def is_a_total(self) -> bool:
        """Whether its one record looks like a row of totals."""
        return self.count == 1 and bool(_TOTAL.match(self.examples[0]["record"] or ""))


def example_places(groups: Iterable[Group]) -> list[dict[str, Any]]:
    """The part and line of each example that has a line."""
    problems = (one for group in groups for one in group.examples if one["line"])
    return [{key: one[key] for key in (PART, "line") if key in one} for one in problems]


class Groups:
    def __init__(self) -> None:
        self._groups: dict[tuple[Any, ...], Group] = {}

    def add(self, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            return
        kinds = frame.select(*KIND, "message").with_row_index("at").group_by(KIND, maintain_order=True)
        different = pl.col("message").head(_SEARCHED).unique(maintain_order=True).head(_MESSAGES)
        for *kind, count, first, messages in kinds.agg(pl.len(), pl.col("at").head(_EXAMPLES), different).iter_rows():
            group = self._groups.setdefault(tuple(kind), Group(*kind))
            group.count += count
            group.messages = list(dict.fromkeys(group.messages + messages))[:_MESSAGES]
            group.examples += [frame.row(at, named=True) for at in first[: _EXAMPLES - len(group.examples)]]

    def most_frequent(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda group: -group.count)
