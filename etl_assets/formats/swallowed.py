"""Holds a file in which a control row's pattern takes a record, as `^Total` takes the payee Total Energies."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from etl_assets.columns.checks import Checks, passing
from etl_assets.columns.column import NUMBERS
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.common_keys import ControlRow
from etl_assets.formats.contract import Chunk, Layout
from etl_assets.formats.labels import has_label, is_title_label

_GOES_ON = r"\p{L}\x00\p{Ll}|\p{Ll}\x00\p{L}|\p{L}\x00[ &-]{1,3}\p{L}"
"""The match, whose end is marked by NUL, stops inside a word or a name. A code in capitals may go on."""
_PLACES = 3
_START, _END = 0, -1
"""In place of a line."""


class _Matched(NamedTuple):
    """A row that a pattern took, with its numbers and with what the records above it add up to."""

    values: tuple[float | None, ...]
    above: tuple[float, ...]


class Swallowed:
    """Doubts a row that is a full and valid record, and of whose words the pattern matches only the start."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._numbers = [name for name, column in layout.columns.items() if column.type in NUMBERS]
        self._lines: list[pl.Series] = []
        self._doubted: dict[int, str] = {}
        """The name of the control row, by line."""
        self._need_no_sum: set[int] = set()
        """Those of a control row with numbers of its own, which are for `totals` to check."""

    def look_at(self, chunk: Chunk, name: str, row: ControlRow, found: pl.DataFrame) -> None:
        """`found` has the `_line` and `text` of the chunk's rows that match."""
        self._lines.append(found[LINE])
        if len(self._layout.columns) < 2:
            return
        found = found.filter(pl.col("text").str.replace(row.matches, "${0}\0").str.contains(_GOES_ON))
        if found.is_empty():
            return
        texts, rows = dict(found[LINE, "text"].rows()), chunk.rows.filter(pl.col(LINE).is_in(found[LINE].implode()))
        typed, findings = Checks(self._layout.columns, self._layout.spelling).apply(rows)
        needed = [key for key, column in self._layout.columns.items() if not column.optional]
        for record in typed.filter(passing(rows.height, findings)).drop_nulls(needed).iter_rows(named=True):
            line = record.pop(LINE)
            first = next((value for value in record.values() if isinstance(value, str)), "")
            if not (has_label(texts[line], [first]) or is_title_label(first)):
                self._doubted[line] = name
        if any(column.type in NUMBERS for column in row.columns.values()):
            self._need_no_sum.update(texts)

    def refuse(self, again: Callable[[], Iterable[Chunk]]) -> None:
        """Raises `Held` for a doubted row, unless the sums show it to be a total."""
        if self._doubted and (line := min(self._records(dict(self._matched(again()))), default=None)):
            raise Held(
                f'line {line}: the row looks like a record, and the control row "{self._doubted[line]}" matches only '
                'the start of its words. If it is a record, narrow "matches", as in "^Total,". '
                'If it is none, let "matches" take all of the words, as in "^Total.*".',
                for_sender=notices.RECORD_OR_TOTAL.at(line),
            )

    def _records(self, rows: dict[int, _Matched]) -> Collection[int]:
        """The doubted lines that may be records. One sum can be chance, so the other rows have to bear it out."""
        totals = _totals(rows)
        if _totals(_as_records(rows, self._doubted)) - totals:
            return self._doubted
        doubted = self._doubted.keys() - self._need_no_sum
        if len(totals) > 1:
            return doubted - totals
        return {line for line in doubted if not _has_the_whole_sum(rows[line], rows[_END])}

    def _matched(self, chunks: Iterable[Chunk]) -> Iterator[tuple[int, _Matched]]:
        """By line and in order, between the file's start and its end."""
        checks, lines = Checks(self._layout.columns, self._layout.spelling), pl.concat(self._lines).implode()
        above: tuple[float, ...] = (0.0,) * len(self._numbers)
        yield _START, _Matched((), above)
        for chunk in chunks:
            typed, _ = checks.apply(chunk.rows, chunk.known)
            typed = typed.select(LINE, *(pl.col(key).cast(pl.Float64) for key in self._numbers))
            is_control = pl.col(LINE).is_in(lines)
            running = (
                (pl.when(~is_control).then(key).fill_null(0).cum_sum() + start).alias(key)
                for key, start in zip(self._numbers, above, strict=True)
            )
            sums = typed.select(LINE, *running)
            for own, so_far in zip(typed.filter(is_control).rows(), sums.filter(is_control).rows(), strict=True):
                yield own[0], _Matched(own[1:], so_far[1:])
            above = sums.row(-1)[1:] if sums.height else above
        yield _END, _Matched((), above)


def _totals(rows: Mapping[int, _Matched]) -> set[int]:
    """The lines that have the sum of the records between them and another of these rows."""
    seen = Counter((at, round(value, _PLACES)) for row in rows.values() for at, value in enumerate(row.above))
    return {
        line
        for line, row in rows.items()
        for at, value in enumerate(row.values)
        for sign in (1, -1)
        if value is not None and seen[at, round(row.above[at] + sign * value, _PLACES)] > (value == 0)
    }


def _has_the_whole_sum(row: _Matched, end: _Matched) -> bool:
    """Whether it has the sum of all records, and stands above or below them."""
    return any(
        value is not None and round(value - whole, _PLACES) == 0 and above in (0, whole)
        for value, above, whole in zip(row.values, row.above, end.above, strict=True)
    )


def _as_records(rows: Mapping[int, _Matched], lines: Container[int]) -> dict[int, _Matched]:
    """The other rows, as they would be if these lines were records."""
    added, others = (0.0,) * len(rows[_START].above), {}
    for line, row in rows.items():
        if line in lines:
            added = tuple(so_far + (value or 0) for so_far, value in zip(added, row.values, strict=True))
        else:
            others[line] = _Matched(row.values, tuple(map(operator.add, row.above, added)))
    return others
