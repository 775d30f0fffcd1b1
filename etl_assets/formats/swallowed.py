"""Holds a file in which a control row's pattern takes a record, as `^Total` takes the payee Total Energies."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from etl_assets.columns.checks import Checks, passing
from etl_assets.columns.column import NUMBERS
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, ControlRow, Layout
from etl_assets.formats.labels import has_label, is_title_label

_GOES_ON = r"\p{L}\x00\p{Ll}|\p{Ll}\x00\p{L}|\p{L}\x00[ &-]{1,3}\p{L}"
"""The match, whose end is marked by NUL, stops inside a word or a name. A code in capitals may go on."""
_PLACES = 3


class Swallowed:
    """Doubts a row that is a full and valid record, and of whose words the pattern matches only the start."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._numbers = [name for name, column in layout.columns.items() if column.type in NUMBERS]
        self._lines: list[pl.Series] = []
        self._doubted: list[tuple[int, str, list[Any]]] = []

    def look_at(self, chunk: Chunk, name: str, row: ControlRow, found: pl.DataFrame) -> None:
        """`found` has the `_line` and `text` of the chunk's rows that match. Their own numbers are for `totals`."""
        self._lines.append(found[LINE])
        if len(self._layout.columns) < 2 or any(column.type in NUMBERS for column in row.columns.values()):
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
                self._doubted.append((line, name, [record[key] for key in self._numbers]))

    def refuse(self, again: Callable[[], Iterable[Chunk]]) -> None:
        """Raises `Held` for a doubted row, unless it has the sum of the records up to another control row or an end."""
        if not self._doubted:
            return
        sums = dict(self._running_sums(again()))
        seen = Counter((at, round(value, _PLACES)) for values in sums.values() for at, value in enumerate(values))
        for line, name, values in sorted(self._doubted, key=lambda each: each[0]):
            if not any(
                seen[at, round(sums[line][at] + sign * float(value), _PLACES)] > (value == 0)
                for at, value in enumerate(values)
                for sign in (1, -1)
                if value is not None
            ):
                raise Held(
                    f'line {line}: the row looks like a record, and the control row "{name}" matches only the start '
                    'of its words. If it is a record, narrow "matches", as in "^Total,". '
                    'If it is none, let "matches" take all of the words, as in "^Total.*".',
                    for_sender=notices.RECORD_OR_TOTAL.at(line),
                )

    def _running_sums(self, chunks: Iterable[Chunk]) -> Iterator[tuple[int, tuple[float, ...]]]:
        """What the number columns add up to above each control row, at the file's start (0) and at its end (-1)."""
        checks, lines = Checks(self._layout.columns, self._layout.spelling), pl.concat(self._lines).implode()
        above: tuple[float, ...] = (0.0,) * len(self._numbers)
        yield 0, above
        for chunk in chunks:
            typed, _ = checks.apply(chunk.rows, chunk.known)
            is_control = pl.col(LINE).is_in(lines)
            running = (
                (pl.when(~is_control).then(key).cast(pl.Float64).fill_null(0).cum_sum() + start).alias(key)
                for key, start in zip(self._numbers, above, strict=True)
            )
            sums = typed.select(LINE, *running)
            yield from ((row[0], row[1:]) for row in sums.filter(is_control).iter_rows())
            above = sums.row(-1)[1:] if sums.height else above
        yield -1, above
