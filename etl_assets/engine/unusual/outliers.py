"""Whether one figure stands out from its history, given weekends, month ends, growth and lasting changes.

Expectations are medians, so a wrong batch that was loaded with a warning does not make the next one look right.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median, median_low
from typing import NamedTuple

from etl_assets.engine.unusual.periods import Period

SHOWN = 14
"""The number of batches whose range a message gives."""
_RECENT, _WEEKS = 28, 5
_LASTING = 3
"""A level that this many of the recent batches have had is a usual one."""
_DEVIATIONS = 3.5
_MEDIAN_TO_DEVIATION = 1.48
"""A normal distribution's standard deviation, in median distances from its centre."""
_ABOUT_A_MONTH = {*range(20, 24), *range(28, 32)}
"""In working days, and in days."""


class Point(NamedTuple):
    """One figure of one batch."""

    period: Period
    value: float
    """On a scale where equal distances are equally surprising, such as the logarithm."""
    figure: float
    """As a message gives it."""


@dataclass(frozen=True)
class Scale:
    """What the distances between values mean."""

    near: float
    """Up to here, a value is like another."""
    far: float
    """Up to here, earlier batches that are like it, such as a holiday's, make a value usual."""
    by_chance: Callable[[float], bool]
    """Whether a batch of so few rows can have its value where this one is expected."""
    jitter: float = 0.0
    """How far chance alone takes most batches. What is less shows neither a noisy feed nor another level."""
    of_volume: bool = False
    """The figure may fall on a feed's first weekend, and rise at its first turn of a month."""


def compared_with(now: Point, past: Sequence[Point], scale: Scale) -> Sequence[Point]:
    """The earlier points that `now` stands out from, or none if it is usual. `past` has the latest last."""
    if all(abs(now.value - one.value) <= scale.near for one in past[-SHOWN:]):
        return []
    weekdays, misses = _weekly(now, past, scale) or ([], [])
    peers = weekdays or past[-SHOWN:]
    expected = _middle(peers)
    distance = abs(now.value - expected)
    if distance <= scale.near or scale.by_chance(expected):
        return []
    misses = misses or [abs(one.value - expected) for one in past[-_RECENT:]]
    margin = max(scale.near, _DEVIATIONS * _deviation(misses, scale))
    alike = sum(abs(one.value - now.value) <= scale.near and abs(one.value - expected) > scale.jitter for one in past)
    precedents = 2 if scale.of_volume else 1  # One file that was cut off or doubled must not excuse the next.
    usual = (
        distance <= margin + _monthly_reach(now, past, expected, scale)
        or (distance <= scale.far and alike >= precedents)
        or (not weekdays and _recurs(now, past, scale.near, margin))
        or (scale.of_volume and (_is_first_weekend if now.value < expected else _is_first_turn_of_month)(now, past))
    )
    return [] if usual else peers


def _middle(points: Sequence[Point]) -> float:
    return median(one.value for one in points)


def _deviation(misses: Sequence[float], scale: Scale) -> float:
    """A robust standard deviation of the distances from what was expected, without the part that is chance."""
    return math.sqrt(max((_MEDIAN_TO_DEVIATION * median(misses)) ** 2 - scale.jitter**2, 0))


def _weekly(now: Point, past: Sequence[Point], scale: Scale) -> tuple[list[Point], list[float]] | None:
    """The last batches of the same weekday, if the weekday has foretold the recent ones, and by how much it missed."""
    peers, misses = _same_weekday(now, past)[-_WEEKS:], []
    if len(peers) < _LASTING:
        return None
    for at, point in list(enumerate(past))[-_RECENT:]:
        if len(earlier := _same_weekday(point, past[:at])[-_WEEKS:]) >= _LASTING - 1:
            misses.append(abs(point.value - _middle(earlier)))
    if not misses or sum(miss > scale.far for miss in misses[-SHOWN:]) >= _LASTING:
        return None
    return peers, misses


def _recurs(now: Point, past: Sequence[Point], near: float, margin: float) -> bool:
    """Whether several recent batches are like this one, or the one of a week before is."""
    alike = sum(abs(one.value - now.value) <= near for one in past[-_RECENT:])
    a_week_ago = [one for one in past if now.period.days_from(one.period) == 7] or past[-7:-6]
    return alike >= _LASTING or any(abs(one.value - now.value) <= margin for one in a_week_ago)


def _monthly_reach(now: Point, past: Sequence[Point], expected: float, scale: Scale) -> float:
    """How far from `expected`, on the side of `now`, this time of the month has mostly taken the figure."""
    side, reach = math.copysign(1, now.value - expected), 0.0
    if not (now.period.in_month or (scale.of_volume and side > 0)):
        return reach  # Without dates, one wrong batch would excuse eight days of the next month.

    def off(point: Point) -> float:
        return side * (point.value - _middle(_same_weekday(point, past) or past))

    for peers in filter(None, _same_time_of_month(now, past)):
        if median_low(map(off, peers)) > max(scale.near, scale.jitter):
            reach = max(reach, *map(off, peers), *(side * (one.value - expected) for one in peers))
    return reach


def _same_time_of_month(now: Point, past: Sequence[Point]) -> list[list[Point]]:
    """The batches of other months, for each way to count the day. Without dates, each that was about a month ago."""
    if not now.period.in_month:
        backwards = enumerate(reversed(past), 1)
        return [[one] for back, one in backwards if (now.period.days_from(one.period) or back) in _ABOUT_A_MONTH]
    others = [one for one in past if one.period.in_month and now.period.days_from(one.period) >= min(_ABOUT_A_MONTH)]
    return [
        [one for one in others if one.period.in_month[way] == day >= 0] for way, day in enumerate(now.period.in_month)
    ]


def _is_first_weekend(now: Point, past: Sequence[Point]) -> bool:
    return now.period.weekend and _is_daily(now, past) and not _same_weekday(now, past)


def _is_first_turn_of_month(now: Point, past: Sequence[Point]) -> bool:
    ways = zip(now.period.in_month, _same_time_of_month(now, past), strict=False)
    return _is_daily(now, past) and any(day == 0 and not peers for day, peers in ways)


def _same_weekday(point: Point, past: Sequence[Point]) -> list[Point]:
    return [one for one in past if (days := point.period.days_from(one.period)) and days % 7 == 0]


def _is_daily(now: Point, past: Sequence[Point]) -> bool:
    return any(0 < now.period.days_from(one.period) <= 3 for one in past)
