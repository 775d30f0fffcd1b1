"""The sections of a pipeline that say how it is operated. None of them changes what a batch loads."""

import datetime as dt
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt

from etl_assets.columns.column import Zone
from etl_assets.core.model import Model

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_duration(text: Any) -> dt.timedelta:
    if isinstance(text, dt.timedelta):
        return text
    found = re.fullmatch(
        r"(\d{1,9}(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)", str(text)
    )
    if not found and str(text) != "0":
        raise ValueError(f'"{text}" is not a length of time. Write a number and s, m, h, d or w, such as 30s or 2d.')
    return dt.timedelta(seconds=float(found[1]) * _SECONDS[found[2][0]] if found else 0)


Duration = Annotated[dt.timedelta, BeforeValidator(parse_duration)]


class Guards(Model):
    """Each holds a delivery that is usually a mistake, until it is released."""

    duplicate: bool = True
    shrinking_correction: bool = True
    shrinking_snapshot: bool = True
    batch_order: bool = True

    @property
    def off(self) -> frozenset[str]:
        return frozenset(name for name, on in self if not on)


class Sensor(Model):
    enabled: bool = True
    interval: Duration = dt.timedelta(seconds=15)
    quiet: Duration = dt.timedelta(seconds=30)
    """How long a file must have stayed the same before it is taken."""
    marker: str | None = None
    """A suffix such as .done: jan.csv is taken only once jan.csv.done or jan.done exists."""
    retries: NonNegativeInt = 5
    retry_after: Duration = dt.timedelta(minutes=1)
    """The wait before the first retry. It doubles each time."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"enabled": declared}


class Schedule(Model):
    cron: str
    timezone: Zone = "UTC"

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"cron": declared} if isinstance(declared, str) else declared
