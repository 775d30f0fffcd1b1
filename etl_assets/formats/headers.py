"""Finds the header among a table's first rows, and matches its names to the declared columns."""

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import ClassVar, TypeVar

from etl_assets.columns.column import Column
from etl_assets.core.errors import Held
from etl_assets.core.names import RESERVED, fold, nearest
from etl_assets.formats.contract import Layout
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
class Places:
    """Where each column stands in a row. An absent one stands nowhere."""

    declared: dict[str, int | None]
    others: dict[str, int]


def header_of(name: str, column: Column) -> str:
    return column.header or name


def find_header(rows: Iterable[R], layout: Layout) -> R | None:
    """The first row that holds the declared columns.

    A title such as "Date,2026-01-31" can hold them too, so a narrow row gives way to a wider one soon after it.
    """
    wanted = {fold(header_of(*each)) for each in layout.columns.items()}
    needed = {fold(header_of(name, column)) for name, column in layout.columns.items() if not column.optional}
    best, best_rank = None, (0, 0)
    for row in rows:
        if best and row.line > best.line + SAMPLED:
            break
        found = wanted.intersection(map(fold, row.cells))
        if found and needed <= found and (rank := (len(found), min(row.filled, 3))) > best_rank:
            best, best_rank = row, rank
            if (needed and row.filled > 2) or len(found) == len(wanted) > 1:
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
    return next((row for row in filled if row.width >= width and row.filled * 2 > usual), filled[0])


def without_footnotes(rows: list[R]) -> list[R]:
    """A short table without the lone cells below it, which could outnumber its rows."""
    wide = [at for at, row in enumerate(rows) if row.filled > 1]
    return rows[: wide[-1] + 1] if len(wide) > 2 and len(rows) < SAMPLED else rows


def no_header(rows: Sequence[Row], likely: Row | None, layout: Layout) -> Held:
    """The refusal for rows of which none holds the declared columns."""
    wanted = {fold(header_of(*each)) for each in layout.columns.items()}
    best = max(rows, key=lambda row: len(wanted.intersection(map(fold, row.cells))))
    if wanted.intersection(map(fold, best.cells)):
        return lacking(f"line {best.line}: the header lacks", best.cells, layout)
    cure = ' If the file has no header, set "header: false" under extract; if it has a rare separator, "delimiter".'
    return lacking("no row is a header with", likely.cells if likely else [], layout, cure)


def lacking(start: str, cells: Sequence[str], layout: Layout, more_cure: str = "") -> Held:
    """The refusal that names the declared columns that `cells` lack, each with its nearest header."""
    present = set(map(fold, cells))
    wanted = {fold(header_of(*each)) for each in layout.columns.items()}
    spare = [cell.strip() for cell in cells if fold(cell) not in wanted and len(cell) < 200]
    if any(column.sensitive for column in layout.columns.values()) and not wanted & present:
        spare = []  # With no declared name in it, the row may be a record.
    absent = {name: column for name, column in layout.columns.items() if fold(header_of(name, column)) not in present}
    names = [header_of(*each) for each in absent.items() if not each[1].optional] or list(absent)
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    end = f'{more}. Give a renamed column its "header", or one that may be absent a "default".{more_cure}'

    def message(spare: Sequence[str]) -> str:
        near = {name: nearest(name, spare) for name in names[:10]}
        shown = (f'"{name}"' + (f' (the nearest is "{one}")' if one else "") for name, one in near.items())
        return f"{start} {', '.join(shown)}{end}"

    return Held(message(spare), brief=message([]))


def match(cells: Sequence[str], layout: Layout, left: int = 0) -> Places:
    by_name: dict[str, list[int]] = {}
    for at, cell in enumerate(cells):
        by_name.setdefault(fold(cell), []).append(at)
    declared = {
        name: _only(name, column, by_name.get(fold(header_of(name, column)), []), cells)
        for name, column in layout.by_header.columns.items()
    }
    declared = places_of(layout.columns, len(cells), left) | declared
    return Places(declared, _others(cells, declared))


def in_declared_order(width: int, layout: Layout, left: int = 0) -> Places:
    declared = places_of(layout.columns, width, left)
    return Places(declared, _others([""] * width, declared))


def _only(name: str, column: Column, found: list[int], cells: Sequence[str]) -> int | None:
    found = [at for at in found if cells[at].strip() == column.header] or found
    if len(found) > 1:
        first, second = (cells[at].strip() for at in found[:2])
        cure = "Have one of them renamed." if first == second else 'Set its "header" to the exact spelling of one.'
        raise Held(f'the headers "{first}" and "{second}" both match the column "{name}". {cure}')
    return found[0] if found else None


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
