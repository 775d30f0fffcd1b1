"""The sections of a pipeline that say how it is operated. None of them changes what a batch loads."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from etl_assets.columns.column import Zone
from etl_assets.core.model import Model, OneOrMore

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


class Deadlines(Schedule):
    """The times by which something should have arrived since the time before."""

    def after(self, moment: dt.datetime) -> Iterator[dt.datetime]:
        from cronsim import CronSim

        ticks = (tick.astimezone(dt.UTC) for tick in CronSim(self.cron, moment.astimezone(ZoneInfo(self.timezone))))
        return (tick for tick in ticks if tick > moment)  # In the hour that autumn repeats, the first can be past.

    @model_validator(mode="after")
    def _is_a_cron_line(self) -> Self:
        from cronsim import CronSimError

        with suppress(CronSimError):
            if len(self.cron.split()) == 5 and next(self.after(dt.datetime.now(dt.UTC)), None):
                return self
        raise ValueError(f'"{self.cron}" is not a cron line. For 09:00 on weekdays, write "0 9 * * 1-5".')


def _like(pattern: str, wanted: str) -> AfterValidator:
    """Dagster's own rule for a name, checked here so that a command that does not load Dagster refuses it too."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f'"{text}" does not fit. Write {wanted}.')
        return text

    return AfterValidator(check)


_TAG = "up to 63 letters, digits, dots, _ and -"
KeyPath = Annotated[str, _like(r"[\w-]+(/[\w-]+)*", "names of letters, digits, _ and -, with / between them")]
Group = Annotated[str, _like(r"\w+(/\w+)*", "names of letters, digits and _, with / between them")]
Owner = Annotated[str, _like(r"team:.+|\w[\w.%+-]*@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", "an email address or team:NAME")]
TagName = Annotated[str, _like(r"([\w.-]{1,63}/)?[\w.-]{1,63}", f"a tag's name in {_TAG}")]
TagValue = Annotated[
    str, _like(r"[\w.-]{0,63}", f"a tag's value in {_TAG}"), BeforeValidator(lambda text: "" if text is None else text)
]


class InDagster(Model):
    """Where the pipeline's assets stand among those of a project."""

    key_prefix: KeyPath | None = None
    group: Group | None = None
    """By default, the pipeline's name."""
    owners: OneOrMore[Owner] = ()
    tags: dict[TagName, TagValue] = Field(default_factory=dict)
