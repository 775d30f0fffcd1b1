"""`skip_footer`: leaves a file's last lines off, and holds the batch where one of them is a record."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from etl_assets.columns.checks import Checks, passing
from etl_assets.columns.column import NUMBERS, Column
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.labels import has_label, is_footer_label

_COMPARED = 50
"""A faulty last line is compared with this many records above it."""


class _Doubted(NamedTuple):
    """A last line that may be a record."""

    line: int
    text: str
    row: Mapping[str, Any] | None = None
    """Typed, if the line could be split."""
    filled: Collection[str] = ()
    """The columns in which it has a text, where nothing but those speaks for a record."""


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
        for chunk in chunks:
            rows, _ = checks.apply(chunk.rows.filter(chunk.rows[LINE] < line), chunk.known)
            found.rows += rows.height
            found.filled.update({name: rows[name].count() for name in layout.columns})
            for name in found.sums:
                found.sums[name] += float(rows[name].cast(pl.Float64).sum())
        return found

    def show_a_footer(self, doubted: _Doubted) -> bool:
        if doubted.row is None:  # A short line that ends in the number of records is a trailer.
            return bool(re.search(rf"(?:^|[,;|\t])0*{self.rows}\s*$", doubted.text))
        return not self._is_filled_alike(doubted.row, doubted.filled) if doubted.filled else self.shown_by(doubted.row)

    def one_is_in(self, row: Mapping[str, Any]) -> bool:
        """Whether the typed row has the sum of a column, other than zero."""
        return any(row[name] and math.isclose(row[name], total) for name, total in self.sums.items())

    def _is_filled_alike(self, row: Mapping[str, Any], filled: Collection[str]) -> bool:
        """Whether a faulty row has no sum, and a text wherever the records do, or else one gap as its only fault."""
        if self.one_is_in(row):
            return False
        gaps = sum(name not in filled and self.filled[name] == self.rows for name in self.layout.columns)
        return not gaps or (gaps == 1 and all(row[name] is not None for name in filled))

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
        has_id = any(_identifies(row[name], column) for name, column in self.layout.columns.items())
        return telling and (has_gap or not (differing or has_id))


def _identifies(value: Any, column: Column) -> bool:
    """Whether the value is a date, a code or the like, which a record has and a total has not."""
    if value is None or column.type in NUMBERS:
        return False
    return column.type != "text" or bool(column.matches or column.one_of or re.fullmatch(r"\S*\d\S*", value))


def without_footer(
    records: Callable[[FileInfo], Iterator[Chunk]], count: int, layout: Layout, info: FileInfo
) -> Iterator[Chunk]:
    """The chunks of `records` without their last `count` lines. To check a sum, they are read a second time."""
    waiting: deque[Chunk] = deque()
    size, above = 0, list[tuple[int, str]]()
    for chunk in records(info):
        waiting.append(chunk)
        size += chunk.size
        while waiting and size - waiting[0].size >= count:
            size -= waiting[0].size
            above = _last_records(above, waiting[0], math.inf) if count else above
            yield waiting.popleft()
    if not waiting:
        return
    first = waiting[0]
    kept = pl.concat([first.rows[LINE], first.faults["line"]]).sort().head(max(size - count, 0))
    last = kept[-1] if len(kept) else 0
    footer = pl.concat([chunk.lines(after=last) for chunk in waiting])
    if doubtful := list(_like_records(waiting, last, _last_records(above, first, last), layout)):
        sums = Sums.above(footer[LINE][0], records(FileInfo()), layout)
        for line in (one.line for one in doubtful if not sums.show_a_footer(one)):
            raise Held(
                f'line {line}: "skip_footer" would leave off a row that looks like a record, so the file may be cut '
                "off or lack its footer. "
                'If the row is a footer, name it under "control" in extract, in place of "skip_footer".',
                for_sender=notices.NO_FOOTER.at(line),
            )
    info.skip("footer", footer)
    yield replace(first.without(footer[LINE]), control=[rows for chunk in waiting for rows in chunk.control])


def _last_records(earlier: list[tuple[int, str]], chunk: Chunk, last: float) -> list[tuple[int, str]]:
    """The line and text of the last rows down to the line `last`."""
    lines = chunk.rows[LINE].filter(chunk.rows[LINE] <= last).tail(_COMPARED)
    return [*earlier, *zip(lines, (chunk.texts or chunk.records)(lines), strict=True)][-_COMPARED:]


def _like_records(
    chunks: Iterable[Chunk], after: int, above: list[tuple[int, str]], layout: Layout
) -> Iterator[_Doubted]:
    """The lines past `after` that may be records, whole or faulty."""
    typed_names = [name for name, column in layout.columns.items() if column.type != "text"]
    shapes = {_shape(text) for _, text in above}
    in_footer = False
    for chunk in chunks:
        rows = chunk.rows.filter(chunk.rows[LINE] > after)
        typed, findings = Checks(layout.columns, layout.spelling).apply(rows, chunk.known)
        valid, positions = passing(rows.height, findings), {line: at for at, line in enumerate(rows[LINE])}
        for line, text in chunk.lines(after).rows():
            at = positions.get(line)
            cells = {} if at is None else rows.drop(LINE).row(at, named=True)
            filled = [name for name, cell in cells.items() if cell is not None and str(cell).strip()]
            in_footer = in_footer or _follows_a_gap(line, above)
            if has_label(text, cells.values()):
                in_footer = True
            elif at is None:
                if _starts_like(text, shapes) or _is_damaged(text, shapes):
                    yield _Doubted(line, text)
            # A JSON trailer has none of the records' keys, and so is blank in every column.
            elif filled:
                row = typed.row(at, named=True)
                converting = sum(row[name] is not None for name in filled if name in typed_names)
                if in_footer and not converting and len(filled) == 1 < len(cells):
                    continue
                if valid[at] or converting * 2 > len(typed_names) or (len(filled) > 1 and _starts_like(text, shapes)):
                    yield _Doubted(line, text, row)
                elif len(filled) > 1 and not (in_footer or _is_a_note(text, [cells[name] for name in filled])):
                    yield _Doubted(line, text, row, [name for name in filled if name in layout.columns])
            above = []


def _is_a_note(text: str, cells: list[Any]) -> bool:
    """It has a label, or is a sentence that was split at its commas."""
    is_sentence = " " in str(cells[0]).strip() and not re.search(r"[;|\t]|,(?! )", text.rstrip(","))
    return is_sentence or is_footer_label(str(cells[0]))


def _follows_a_gap(line: int, above: list[tuple[int, str]]) -> bool:
    """A blank line stands between the records and this line, as it does not between the last two records."""
    starts = [*(start for start, _ in above[-2:]), line]
    gaps = [end - start - text.count("\n") for (start, text), end in zip(above[-2:], starts[1:], strict=True)]
    return bool(gaps) and gaps[-1] > max(gaps[:-1], default=1)


def _shape(text: str) -> str:
    """The text with `9` for each number and `a` for each run of words, such as `9-9-9,a,9`."""
    numbers = re.sub(r"(?:(?<!\w)-)?\d+(?:\.\d*)*", "9", text[:1_000].replace('"', "").strip())
    return re.sub(r"[^\W\d](?:[^\W\d]|[ .'&-])*", "a", numbers)


def _starts_like(text: str, shapes: set[str]) -> bool:
    """Its first field is a number, a date or a code, as that of the records is."""
    first, *others = (re.split(r"[,;|\t^~]", shape)[0] for shape in (_shape(text), *shapes))
    return "9" in first and not first.startswith("{") and first in (others or ("9", "9-9-9", "9/9/9"))


def _is_damaged(text: str, shapes: set[str]) -> bool:
    """It is the start of a record, or a record with a comma in a value. A word alone shows nothing."""
    readings = {_shape(text), _shape(re.sub(r",(?= |\d{3}\b)", "", text))} - {"a", ""}
    return any(shape.startswith(each) for each in readings for shape in shapes)
