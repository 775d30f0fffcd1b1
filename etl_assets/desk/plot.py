"""The bars of a feed's plot: a batch's records, with the rejected ones on top."""

from collections.abc import Iterable
from dataclasses import dataclass

from etl_assets.engine.operate.status import BatchStatus

_MOST_BARS, _FEWEST_SLOTS, _LEAST_SHARE = 60, 12, 1.5


@dataclass(frozen=True)
class Bar:
    """Its measures are percentages of the plot."""

    status: BatchStatus
    x: float
    width: float
    valid: float
    rejected: float


def bars(newest_first: Iterable[BatchStatus]) -> list[Bar]:
    shown = [one for one in newest_first if one.arrived][:_MOST_BARS][::-1]
    top, slot = max((one.counts.read for one in shown), default=0) or 1, 100 / max(len(shown), _FEWEST_SLOTS)
    found = []
    for at, one in enumerate(shown):
        rejected = min(one.counts.rejected, one.counts.read)
        share = max(100 * rejected / top, _LEAST_SHARE) if rejected else 0  # One reject in a million still shows.
        valid = max(100 * one.counts.read / top - share, 0)
        found.append(Bar(one, 100 - (len(shown) - at - 0.15) * slot, 0.7 * slot, valid, share))
    return found
