"""What is unusual about a batch, in words that give its figure and the usual range."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import median

from etl_assets.core.counts import counted
from etl_assets.engine.unusual.outliers import SHOWN, Point, Scale, compared_with
from etl_assets.engine.unusual.periods import Period
from etl_assets.store.records import ColumnFigures

ENOUGH = 5
"""The number of loaded batches that it takes to know what is usual."""
_MOST_FINDINGS = 5
_STANDARD_ERRORS = 4
_SHARES: Mapping[str, Callable[[ColumnFigures], int]] = {
    "blank": lambda column: column.blanks,
    "zero": lambda column: column.zeros,
    "negative": lambda column: column.negatives,
}
_LARGEST_STAMP = math.log(60)
"""Days of the month, weeks, hours and minutes stay below it."""


@dataclass(frozen=True)
class Figures:
    """The numbers that describe one delivery, by which it is compared with earlier ones."""

    period: Period
    read: int
    valid: int
    columns: Mapping[str, ColumnFigures]
    last_line_end: bool | None = None

    def rows_for(self, column: str) -> int:
        """How many rows that column's counts are of."""
        return self.valid - self.columns[column].deletes


def in_words(now: Figures, past: Sequence[Figures], hides: Callable[[str], bool] = lambda _: False) -> str | None:
    """Say what is unusual about a batch, or None if nothing is.

    `past` has the latest last. `hides` tells the sensitive columns, whose figures are left out.
    """
    if not (found := list(findings(now, past, hides))):
        return None
    more = f"; and {len(found) - _MOST_FINDINGS:,} more" if len(found) > _MOST_FINDINGS else ""
    return f"Unusual: {'; '.join(found[:_MOST_FINDINGS])}{more}."


def findings(
    now: Figures, past: Sequence[Figures], hides: Callable[[str], bool], label: Callable[[str], str] = str
) -> Iterator[str]:
    """Each thing that is unusual about a batch, as a clause. `label` gives what a column is called in them."""
    if len(past) < ENOUGH:
        return
    past = _same_series(now, past)
    yield from _rows(now, past)
    if now.last_line_end is False and all(one.last_line_end for one in past[-SHOWN:]):
        yield f"the last line has no line end, where the last {len(past[-SHOWN:])} had one, so the file may be cut off"
    for name in filter(now.rows_for, now.columns):
        with_column = [one for one in past if name in one.columns and one.rows_for(name)]
        is_stamp = _is_stamp(now.columns[name], [one.columns[name] for one in with_column[-SHOWN:]])
        for kind in ["blank"] if is_stamp else _SHARES:
            yield from _share(name, label(name), kind, now, with_column, hidden=hides(name))
        if not is_stamp:
            yield from _size(name, label(name), now, with_column, hidden=hides(name))


def _same_series(now: Figures, past: Sequence[Figures]) -> Sequence[Figures]:
    """The past batches to compare with: where several senders share a feed, this one's, once there are enough."""
    for way, series in enumerate(now.period.series):
        if len(alike := [one for one in past if one.period.series[way] == series]) >= ENOUGH:
            return alike
    return past


def _is_stamp(now: ColumnFigures, past: Sequence[ColumnFigures]) -> bool:
    """Whether all rows of a batch share one small number that moves on, such as the day of the month."""
    is_shared = all(not one.spread and not one.negatives and 0 <= one.size < _LARGEST_STAMP for one in (now, *past))
    return is_shared and len({one.size for one in past if one.numbers > 1}) > 1


def _rows(now: Figures, past: Sequence[Figures]) -> Iterator[str]:
    """The finding about the number of rows, if it is unusual."""

    def point(one: Figures) -> Point:
        return Point(one.period, math.log(max(one.read, 0.5)), one.read)

    def by_chance(expected: float) -> bool:
        """The root of a count of independent events has a standard error of one half, and a shorter tail above."""
        return -_STANDARD_ERRORS <= 2 * (math.sqrt(now.read) - math.exp(expected / 2)) <= _STANDARD_ERRORS - 0.5

    jitter = 2 / math.sqrt(max(median(one.read for one in past[-SHOWN:]), 1))
    scale = Scale(math.log(1.6), math.log(5), by_chance, jitter, of_volume=True)
    if usual := _usual(point(now), [point(one) for one in past], scale, "{:,}".format):
        yield f"{counted(now.read, 'row')}, {usual}"


def _share(name: str, label: str, kind: str, now: Figures, past: Sequence[Figures], *, hidden: bool) -> Iterator[str]:
    """The finding about the share of a column's values that are blank, zero or negative, if it is unusual."""

    def count(one: Figures) -> int:
        return _SHARES[kind](one.columns[name])

    def share(one: Figures) -> float:
        return count(one) / one.rows_for(name)

    def point(one: Figures) -> Point:
        """The arcsine of a share's root has the same standard error for every share."""
        return Point(one.period, math.asin(math.sqrt(share(one))), share(one))

    def by_chance(expected: float) -> bool:
        if share(now) < 1:
            return abs(point(now).value - expected) <= _STANDARD_ERRORS / (2 * math.sqrt(now.rows_for(name)))
        filled = [one for one in past if share(one) < 1]
        pooled = (sum(map(count, filled)) + 0.2) / (sum(one.rows_for(name) for one in filled) + 0.2)
        return bool(max(pooled, math.sin(expected) ** 2) ** now.rows_for(name) > 0.002)

    # A column with no value at all is far from one with any, however few.
    scale = Scale(0.01, 0.45, by_chance) if share(now) == 1 else Scale(0.45, 1.0, by_chance)
    if usual := _usual_of_column(now, past, point, scale, _percent):
        rows = "the rows that are not deletes" if now.columns[name].deletes else "the rows"
        yield (
            f"{label} is {kind} in a share of the rows that is far from the usual one"
            if hidden
            else f"{label} is {kind} in {_percent(share(now))} of {rows}, {usual}"
        )


def _size(name: str, label: str, now: Figures, past: Sequence[Figures], *, hidden: bool) -> Iterator[str]:
    own = now.columns[name]
    if not own.numbers:
        return
    past = [one for one in past if one.columns[name].numbers]

    def point(one: Figures) -> Point:
        return Point(one.period, one.columns[name].size, one.columns[name].size)

    def by_chance(expected: float) -> bool:
        freedom = sum(one.columns[name].numbers - 1 for one in past)
        variance = sum(one.columns[name].numbers * one.columns[name].spread ** 2 for one in past) / max(freedom, 1)
        return abs(own.size - expected) <= (_STANDARD_ERRORS - 0.5) * math.sqrt(variance / own.numbers)

    if usual := _usual_of_column(now, past, point, Scale(math.log(5), math.log(25), by_chance), _of_log):
        yield (
            f"the typical size of {label} is far from the usual one"
            if hidden
            else f"{label} is typically {_of_log(own.size)}, {usual}"
        )


def _usual_of_column(
    now: Figures, past: Sequence[Figures], point: Callable[[Figures], Point], scale: Scale, show: Callable[[float], str]
) -> str | None:
    """Like `_usual`, but quick for a column that is as it was in the last few batches, which most are."""
    if len(past) < ENOUGH or abs(point(now).value - median(point(one).value for one in past[-ENOUGH:])) <= scale.near:
        return None
    return _usual(point(now), [point(one) for one in past], scale, show)


def _usual(now: Point, past: Sequence[Point], scale: Scale, show: Callable[[float], str]) -> str | None:
    """The usual range in words, if `now` is out of it."""
    if not (peers := compared_with(now, past, scale)):
        return None
    which = "" if peers == past[-len(peers) :] else " of this weekday" if now.period.in_month else " at steps of seven"
    side = math.copysign(1, median(one.value for one in peers) - now.value)
    usual = [one.figure for one in peers if side * (one.value - now.value) > scale.near]
    how_many = "" if len(usual) == len(peers) else f"{len(usual)} of "
    span = " to ".join(dict.fromkeys([show(min(usual)), show(max(usual))]))
    return f"where {how_many}the last {len(peers)}{which} had {span}"


def _percent(share: float) -> str:
    """A share as a percentage. Rounding never gives 100% or 0%."""
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else f"{min(max(share, 0.001), 0.999):.1%}"


def _of_log(size: float) -> str:
    """The number whose logarithm is `size`, to two digits."""
    return f"{Decimal(f'{Decimal(size).exp():.1e}').normalize():,f}"
