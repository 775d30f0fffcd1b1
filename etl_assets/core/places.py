"""Where a record stands in its file: its line and, if the pipeline has parts, its sheet or member."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from etl_assets.core.names import LINE, PART, PLACE

_LINES_IN_A_PART = 2**40


def place_columns(frame: pl.DataFrame) -> list[str]:
    """Those of `_part` and `_line` that the rows have."""
    return [name for name in PLACE if name in frame.columns]


def places_in(frame: pl.DataFrame) -> pl.DataFrame:
    """The `line` and any `_part` of each row or problem."""
    lines = frame[LINE if LINE in frame.schema else "line"].alias("line")
    return pl.DataFrame([frame[PART], lines] if PART in frame.schema else [lines])


def part_in_words(part: str) -> str:
    return f'part "{part}"'


def place_in_words(place: Mapping[str, Any]) -> str:
    """Such as `part "Jan", line 7`, for a problem or for a row of `places_in`."""
    return (f"{part_in_words(place[PART])}, " if place.get(PART) else "") + f"line {place['line']}"


class Places:
    """A set of records, known by their part and line. A look-up is a binary search."""

    def __init__(self, frames: Iterable[pl.DataFrame] = ()) -> None:
        self._numbers = {"": 0}
        keys = [pl.Series(dtype=pl.Int64)]
        for frame in frames:
            for part in frame[PART].drop_nulls().unique() if PART in frame.schema else ():
                self._numbers.setdefault(part, len(self._numbers))
            keys.append(self._keys_of(frame))
        self._keys = pl.concat(keys).drop_nulls().unique().sort()

    def __len__(self) -> int:
        return len(self._keys)

    def has(self, frame: pl.DataFrame) -> pl.Series:
        """Whether each row or problem is from one of these records."""
        keys = self._keys_of(frame)
        return self._keys.search_sorted(keys, "right") > self._keys.search_sorted(keys, "left")

    def rank(self, frame: pl.DataFrame) -> pl.Series:
        """For each row, its position among these records.

        Two rows of a part differ in it if a record lies between them.
        """
        return self._keys.search_sorted(self._keys_of(frame))

    def _keys_of(self, frame: pl.DataFrame) -> pl.Series:
        lines = places_in(frame)["line"]
        if PART not in frame.schema:
            return lines
        numbers = frame[PART].fill_null("").replace_strict(self._numbers, default=-1, return_dtype=pl.Int64)
        return lines + numbers * _LINES_IN_A_PART
