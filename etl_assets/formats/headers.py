"""Finds the header among a table's first rows, and matches its names to the declared columns."""

import re
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import ClassVar, TypeVar

from etl_assets.columns.column import Column
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import RESERVED, fold, nearest
from etl_assets.formats.contract import Layout
from etl_assets.formats.labels import YEAR, is_title_label
from etl_assets.formats.positions import places_of

SEARCHED = 1_000
"""The header is looked for in this many rows."""
SAMPLED = 50


@dataclass(frozen=True)
class Row:
    line: int
    cells: Sequence[str]
    typed: ClassVar[bool] = True
    """The format has numbers and dates of its own, which a cell gives in plain form and not as the sender writes."""

    @property
    def text(self) -> str:
        return "\t".join(self.cells)

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def width(self) -> int:
        """The count of cells up to the last that is not blank."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1].strip()), 0)


R = TypeVar("R", bound=Row)


@dataclass(frozen=True)
class ColumnPositions:
    """Where each column stands in a row. An absent one stands nowhere."""

    declared: dict[str, int | None]
    others: dict[str, int]


def header_of(name: str, column: Column) -> str:
    """The first name that the column can have in a file."""
    return column.headers(name)[0]


def wanted_headers(layout: Layout) -> set[str]:
    """Every name that a declared column can have in a file, folded."""
    return {header for headers in _by_column(layout).values() for header in headers}


def _by_column(layout: Layout) -> dict[str, set[str]]:
    return {name: set(map(fold, column.headers(name))) for name, column in layout.columns.items()}


def two_headers(first: str, second: str, name: str, cure: str = "Have one of them left out or renamed.") -> Held:
    return Held(
        f'the headers "{first}" and "{second}" both match the column "{name}". {cure}',
        for_sender=notices.repeated_header(first, second),
    )


def find_header(rows: Iterable[R], layout: Layout) -> R | None:
    """The first row that holds the declared columns.

    A title such as "Date,2026-01-31" can hold them too, so a narrow row gives way to a wider one soon after it.
    """
    wanted = _by_column(layout)
    needed = {name for name, column in layout.columns.items() if not column.optional}
    best, best_rank = None, (0, 0)
    for row in rows:
        if best and row.line > best.line + SAMPLED:
            break
        cells = set(map(fold, row.cells))
        found = {name for name, headers in wanted.items() if headers & cells}
        if found and needed <= found and (rank := (len(found), min(row.filled, 3))) > best_rank:
            best, best_rank = row, rank
            if (needed and row.filled > 2) or (len(found) == len(wanted) > 1 and row.filled > 1):
                break
    return best


def likely_header(rows: Iterable[R]) -> R | None:
    """With no names to go by: the first row that is as wide as the table and at least half filled."""
    filled = [row for row, _ in zip((row for row in rows if row.filled), range(SAMPLED), strict=False)]
    if not filled:
        return None
    filled = without_footnotes(filled)
    width = statistics.median_high(row.width for row in filled)
    usual = statistics.median_high(row.filled for row in filled)
    first = next((row for row in filled if row.width >= width and row.filled * 2 > usual), filled[0])
    return _below_titles(filled[filled.index(first) :], width) or first


def _below_titles(rows: list[R], width: int) -> R | None:
    """The row of names after the first blank line, where the rows above it are labels with their values."""
    at = next((at for at in range(1, len(rows) - 1) if rows[at].line > rows[at - 1].line + 1), None)
    if at is None or rows[at + 1].line > rows[at].line + 1:
        return None
    titles, names, record = rows[:at], rows[at], rows[at + 1]
    if names.filled < width or _numbers(names) or any(0 in _numbers(row) for row in titles):
        return None
    labelled = all(is_title_label(row.cells[0]) for row in titles)
    if _numbers(record):
        starts_with_a_value = any(not re.fullmatch(YEAR, titles[0].cells[each]) for each in _numbers(titles[0]))
        return names if labelled or starts_with_a_value else None
    return names if labelled and len(titles) > 1 else None


def _numbers(row: Row) -> list[int]:
    """The places of the cells that are numbers or dates."""
    return [at for at, cell in enumerate(row.cells) if re.fullmatch(r"\W*\d[\W\d]*", cell)]


def without_footnotes(rows: list[R]) -> list[R]:
    """A short table without the lone cells below it, which could outnumber its rows."""
    wide = [at for at, row in enumerate(rows) if row.filled > 1]
    return rows[: wide[-1] + 1] if len(wide) > 2 and len(rows) < SAMPLED else rows


def no_header(rows: Sequence[Row], likely: Row | None, layout: Layout) -> Held:
    """The refusal for rows of which none holds the declared columns."""
    wanted = wanted_headers(layout)
    best = max(rows, key=lambda row: len(wanted.intersection(map(fold, row.cells))))
    if wanted.intersection(map(fold, best.cells)):
        return lacking(f"line {best.line}: the header lacks", best.cells, layout)
    cure = ' If the file has no header, set "header: false" under extract; if it has a rare separator, "delimiter".'
    return lacking("no row is a header with", likely.cells if likely else [], layout, cure)


def lacking(start: str, cells: Sequence[str], layout: Layout, more_cure: str = "") -> Held:
    """The refusal that names the declared columns that `cells` lack, each with its nearest header."""
    present = set(map(fold, cells))
    wanted = wanted_headers(layout)
    spare = [cell.strip() for cell in cells if fold(cell) not in wanted and len(cell) < 200]
    if any(column.sensitive for column in layout.columns.values()) and not wanted & present:
        spare = []  # With no declared name in it, the row may be a record.
    absent = {name: layout.columns[name] for name, headers in _by_column(layout).items() if not headers & present}
    names = [header_of(*each) for each in absent.items() if not each[1].optional] or list(absent)
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    end = f'{more}. Give a renamed column its "header", or one that may be absent a "default".{more_cure}'

    def message(spare: Sequence[str]) -> str:
        near = {name: nearest(name, spare) for name in names[:10]}
        shown = (f'"{name}"' + (f' (the nearest is "{one}")' if one else "") for name, one in near.items())
        return f"{start} {', '.join(shown)}{end}"

    alike = {name: nearest(name, spare) for name in names[:10]}
    is_a_header = wanted & present or any(alike.values())
    notice = notices.missing_headers(dict.fromkeys(names) | alike, list(filter(None, spare)) if is_a_header else [])
    return Held(message(spare), brief=message([]), for_sender=notice)


def match(cells: Sequence[str], layout: Layout, left: int = 0) -> ColumnPositions:
    by_name: dict[str, list[int]] = {}
    for at, cell in enumerate(cells):
        by_name.setdefault(fold(cell), []).append(at)
    declared = {name: _only(name, column, by_name, cells) for name, column in layout.by_header.columns.items()}
    declared = places_of(layout.columns, len(cells), left) | declared
    others = _others(cells, declared)
    if layout.not_unpivoted is not None:
        _refuse_renamed(cells, {name: at for name, at in others.items() if name not in layout.not_unpivoted})
    return ColumnPositions(declared, others)


def _refuse_renamed(cells: Sequence[str], unpivoted: dict[str, int]) -> None:
    """The second column under a header gets a number after its name, which must not be loaded as the header."""
    for name, at in unpivoted.items():
        if (header := cells[at].strip()) not in ("", name):
            raise Held(
                f'the header "{header}" comes twice or is the name of another column, so "unpivot" cannot take it. '
                f'Have it renamed, or name "{name}" in a "drop" or "rename" step before.',
                for_sender=notices.repeated_header(header),
            )


def in_declared_order(width: int, layout: Layout, left: int = 0) -> ColumnPositions:
    declared = places_of(layout.columns, width, left)
    return ColumnPositions(declared, _others([""] * width, declared))


def _only(name: str, column: Column, by_name: dict[str, list[int]], cells: Sequence[str]) -> int | None:
    headers = column.headers(name)
    present = [by_name[each] for each in dict.fromkeys(map(fold, headers)) if each in by_name]
    if not present:
        return None
    if len(present) > 1:
        raise two_headers(cells[present[0][0]].strip(), cells[present[1][0]].strip(), name)
    found = [at for at in present[0] if column.header and cells[at].strip() in headers] or present[0]
    if len(found) > 1:
        first, second = (cells[at].strip() for at in found[:2])
        cure = "Have one of them renamed." if first == second else 'Set its "header" to the exact spelling of one.'
        raise two_headers(first, second, name, cure)
    return found[0]


def _others(cells: Sequence[str], declared: dict[str, int | None]) -> dict[str, int]:
    used, taken, others = set(declared.values()), set(declared), {}
    for at, cell in enumerate(cells):
        if at not in used:
            name = free_name(cell.strip() or f"column_{at + 1}", taken)
            taken.add(name)
            others[name] = at
    return others


def free_name(name: str, taken: Collection[str]) -> str:
    """`name`, with a number after it if another column has it."""
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in names if each not in taken and each not in RESERVED)
