"""`skip_footer`: leaves a file's last lines off, and holds the batch where one of them is a record."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from etl_assets.columns.checks import Checks, passing
from etl_assets.columns.column import NUMBERS
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.labels import has_label


@dataclass
class Sums:
    """What records add up to, by which a row without a label shows itself to be their total."""

    layout: Layout
    rows: int = 0
    sums: dict[str, float] = field(default_factory=dict)
    filled: Counter[str] = field(default_factory=Counter)

    @classmethod
    def above(cls, line: int, chunks: Iterable[Chunk], layout: Layout) -> "Sums":
        found = cls(layout, sums={name: 0 for name, column in layout.columns.items() if column.type in NUMBERS})
        checks = Checks(layout.columns, layout.spelling)
        for chunk in chunks if found.sums else ():
            rows, _ = checks.apply(chunk.rows.filter(chunk.rows[LINE] < line), chunk.known)
            found.rows += rows.height
            found.filled.update({name: rows[name].count() for name in layout.columns})
            for name in found.sums:
                found.sums[name] += float(rows[name].cast(pl.Float64).sum())
        return found

    def shown_by(self, row: Mapping[str, Any]) -> bool:
        """Whether the typed row is the total. Among a few rows a sum can be chance, as in the ids 1, 2 and 3."""
        numbers = [name for name in self.sums if row[name] is not None]
        differing = [name for name in numbers if not math.isclose(row[name], self.sums[name])]
        equal = [name for name in numbers if row[name] and name not in differing]
        has_gap = any(row[name] is None and self.filled[name] == self.rows for name in self.layout.columns)
        first, *others = self.layout.columns
        if has_gap and row[first] is None and all(row[name] is None or name in numbers for name in others):
            return bool(equal)
        telling = any(self.rows >= (3 if self.layout.columns[name].type == "integer" else 2) for name in equal)
        return telling and (has_gap or not differing)


def without_footer(
    records: Callable[[FileInfo], Iterator[Chunk]], count: int, layout: Layout, info: FileInfo
) -> Iterator[Chunk]:
    """The chunks of `records` without their last `count` lines. To check a sum, they are read a second time."""
    waiting: deque[Chunk] = deque()
    size = 0
    for chunk in records(info):
        waiting.append(chunk)
        size += _size(chunk)
        while waiting and size - _size(waiting[0]) >= count:
            size -= _size(waiting[0])
            yield waiting.popleft()
    if not waiting:
        return
    first = waiting[0]
    kept = pl.concat([first.rows[LINE], first.faults["line"]]).sort().head(max(size - count, 0))
    last = kept[-1] if len(kept) else 0
    footer = pl.concat([chunk.lines(after=last) for chunk in waiting])
    if doubtful := [row for chunk in waiting for row in _like_records(chunk, last, layout)]:
        sums = Sums.above(footer[LINE][0], records(FileInfo()), layout)
        if line := next((row[LINE] for row in doubtful if not sums.shown_by(row)), None):
            raise Held(
                f'line {line}: "skip_footer" would leave off a row that looks like a record, so the footer may be '
                'missing. If the row is a footer, name it under "control" in extract, in place of "skip_footer".'
            )
    info.skip("footer", footer)
    yield replace(first.without(footer[LINE]), control=[rows for chunk in waiting for rows in chunk.control])


def _like_records(chunk: Chunk, after: int, layout: Layout) -> Iterator[dict[str, Any]]:
    """The rows past the line `after` that are valid and have no label, typed."""
    rows = chunk.rows.filter(chunk.rows[LINE] > after)
    typed, findings = Checks(layout.columns, layout.spelling).apply(rows, chunk.known)
    texts = dict(chunk.lines(after).rows())
    for at in passing(rows.height, findings).arg_true():
        line, *values = rows.row(at)
        # A JSON trailer has none of the records' keys, and so is blank in every column.
        if any(value is not None for value in values) and not has_label(texts[line], values):
            yield typed.row(at, named=True)


def _size(chunk: Chunk) -> int:
    return chunk.rows.height + chunk.faults.height
