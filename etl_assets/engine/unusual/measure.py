"""Takes a few figures of each declared column while a batch's valid rows pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from msgspec.structs import replace

from etl_assets.columns.column import NUMBERS
from etl_assets.columns.convert import declared_values
from etl_assets.pipeline.sections import Validate
from etl_assets.steps.base import Frames
from etl_assets.store.records import ColumnFigures

_SAMPLE = 1_000
"""Rows of each chunk. They give a typical size to within a few percent, and all rows would slow a run down."""


def measured(frames: Frames, validation: Validate, figures: dict[str, ColumnFigures]) -> Iterator[pl.DataFrame]:
    """Pass the frames on unchanged, and fill `figures` after the last one."""
    if validation.gate.unusual == "ignore":
        yield from frames
        return
    measure = Measure(validation)
    for frame in frames:
        measure.add(frame)
        yield frame
    figures.update(measure.figures())


class Measure:
    """The figures of the declared columns, over the rows that are added."""

    def __init__(self, validation: Validate) -> None:
        self._sums = {name: _Sums(_stand_in(validation, name)) for name in validation.columns}
        self._numbers = [name for name, column in validation.columns.items() if column.type in NUMBERS]

    def add(self, frame: pl.DataFrame) -> None:
        for name, column in self._sums.items():
            column.count_blanks(frame[name])
        sample = frame.select(self._numbers)
        for values in sample:
            self._sums[values.name].count_signs(values)
        if sample.height > _SAMPLE:
            sample = sample.sample(_SAMPLE, with_replacement=True, seed=0)
        for values in sample if frame.height else ():
            self._sums[values.name].add_sizes(values, frame.height / sample.height)

    def figures(self) -> dict[str, ColumnFigures]:
        return {name: column.figures() for name, column in self._sums.items()}


def _stand_in(validation: Validate, name: str) -> pl.Series | None:
    """What a blank cell of this column has become, if that is not null."""
    column = validation.columns[name]
    if column.default is not None:
        return declared_values("default", [column.default], column, validation.spelling)
    return pl.Series([""]) if column.keep_empty else None


@dataclass
class _Sums:
    """One column's running totals, from which its figures are made."""

    stand_in: pl.Series | None
    blanks: int = 0
    zeros: int = 0
    negatives: int = 0
    numbers: float = 0.0
    logs: float = 0.0
    squares: float = 0.0

    def count_blanks(self, values: pl.Series) -> None:
        self.blanks += values.null_count() + (0 if self.stand_in is None else int((values == self.stand_in).sum()))

    def count_signs(self, values: pl.Series) -> None:
        """Count zeros and negatives in all rows, since a sample cannot tell few from none.

        A default of 0 is a blank.
        """
        plain = values.to_physical()  # A decimal's digits, which compare without being scaled.
        self.negatives += int((plain < 0).sum())
        if self.stand_in is None or self.stand_in[0] != 0:
            self.zeros += int((plain == 0).sum())

    def add_sizes(self, values: pl.Series, weight: float) -> None:
        """Add up the logarithms of a sample of the values, each of which stands for `weight` rows."""
        logs = [math.log(abs(value)) for value in values.cast(pl.Float64).to_list() if value and math.isfinite(value)]
        self.numbers += weight * len(logs)
        self.logs += weight * sum(logs)
        self.squares += weight * sum(log * log for log in logs)

    def figures(self) -> ColumnFigures:
        counts = ColumnFigures(blanks=self.blanks, zeros=self.zeros, negatives=self.negatives)
        if not self.numbers:
            return counts
        size = self.logs / self.numbers
        spread = math.sqrt(max(self.squares / self.numbers - size**2, 0))
        return replace(counts, numbers=math.ceil(self.numbers), size=round(size, 2), spread=round(spread, 2))
