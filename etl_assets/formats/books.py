"""What each kind of workbook gives to the one reader of sheets, and the limits on its size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from etl_assets.core.limits import Limits
from etl_assets.formats.cells import FORMULAS, POSITIONS, SheetFacts
from etl_assets.formats.number_formats import NumberFormat

DAMAGED = 'the file is cut off, damaged or not a workbook. Have it sent again, or set "format".'
CELL_BYTES = 32
_SHARE = 10
"""A workbook is loaded whole, so it gets only a tenth of `unpacked_size`."""

Wanted = Callable[[NumberFormat], bool]
"""Picks the number formats whose cells are worth finding."""
Merged = tuple[int, int, int]
"""A merged cell's top row, bottom row and column, each from 0."""


class Cells(NamedTuple):
    rows: Callable[[], Iterator[list[Any]]]
    """From the sheet's first row. Each is a new list of `width` values, with None for an empty cell."""
    left: int
    """The first column that is in use, where the rows start."""
    width: int
    height: int
    merged: Sequence[Merged]
    """Those within one row may be left out."""


class Book(NamedTuple):
    visible: Mapping[str, bool]
    """By name, whether each sheet of cells is shown."""
    load: Callable[[str], tuple[Cells, SheetFacts]]


OpenFile = Callable[[Wanted], Book]
"""A workbook's file, which can serve several readings while it is open."""


def fits(size: int, limits: Limits) -> bool:
    return size * _SHARE <= limits.unpacked_size


def check_size(size: int, limits: Limits) -> None:
    if not fits(size, limits):
        raise limits.exceeded("unpacked_size", f"the workbook's size in memory, which counts {_SHARE} times,")


def is_too_wide(width: int, height: int, limits: Limits) -> bool:
    """A small sheet is loaded all the same: it may not be the one that is read."""
    return width > limits.columns and width * height * CELL_BYTES > limits.record_size


def check_extent(width: int, height: int, limits: Limits) -> None:
    if is_too_wide(width, height, limits):
        raise limits.exceeded("columns", "the number of columns")
    check_size(width * height * CELL_BYTES, limits)


@dataclass
class Gathered:
    """A sheet that is put together in Python. Lines count from 1, and columns from 0."""

    formats: Mapping[int, NumberFormat]
    rows: dict[int, dict[int, Any]] = field(default_factory=dict)
    """Each line that has values, with these by column."""
    formatted: list[tuple[int, int, int]] = field(default_factory=list)
    formulas: list[tuple[int, int, bool, bool]] = field(default_factory=list)
    merged: list[Merged] = field(default_factory=list)

    def loaded(self, from_1904: bool, limits: Limits) -> tuple[Cells, SheetFacts]:
        height = max(self.rows, default=0)
        left = min(map(min, self.rows.values()), default=0)
        end = max(map(max, self.rows.values()), default=-1) + 1
        check_extent(end, height, limits)

        def rows() -> Iterator[list[Any]]:
            return (list(map(self.rows.get(line, {}).get, range(left, end))) for line in range(1, height + 1))

        formulas = pl.DataFrame(self.formulas, FORMULAS, orient="row")
        formatted = pl.DataFrame(self.formatted, {**POSITIONS, "style": pl.Int64}, orient="row")
        facts = SheetFacts(formulas, formatted, self.formats, from_1904)
        return Cells(rows, left, end - left, height, self.merged), facts
