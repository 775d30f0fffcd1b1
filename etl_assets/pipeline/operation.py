"""The sections of a pipeline that say how it is operated. None of them changes what a batch loads."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from etl_assets.columns.scalars import Zone
from etl_assets.core.model import Model, OneOrMore

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_duration(text: Any) -> dt.timedelta:
    if isinstance(text, dt.timedelta):
        return text
    found = re.fullmatch(
        r"(\d{1,9}(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)", str(text)
    )
    seconds = float(found[1]) * _SECONDS[found[2][0]] if found else 0
    if (not found and str(text) != "0") or seconds >= dt.timedelta.max.total_seconds():
        raise ValueError(f'"{text}" is not a length of time. Write a number and s, m, h, d or w, such as 30s or 2d.')
    return dt.timedelta(seconds=seconds)


Duration = Annotated[dt.timedelta, BeforeValidator(parse_duration)]


class Guards(Model):
    """Each [guard](deliveries.md#guards) holds a delivery that is usually a mistake, until it is released.

    Set one to `false` to turn it off. The two against shrinking apply from 20 rows up, and not to an undo.

    Example:
        guards: {shrinking_correction: false}
    """

    duplicate: bool = True
    """Holds a file whose bytes another batch has loaded, also when one of the two is packed, so that its rows do not
    load twice. With `batch: _received`, it also holds a file that has grown since it last arrived. It does neither if a
    destination is a `snapshot` or a `full` history. It also holds a file that is already loaded as another batch: under
    the same name in other letter case, with or without a suffix such as `.gz` or `.pgp`, or from before `batch` was
    changed."""
    shrinking_correction: bool = True
    """Holds a correction that keeps under half of the valid records of the delivery that it replaces."""
    shrinking_snapshot: bool = True
    """Holds a snapshot, or a `full` batch of a history, that would more than halve the table."""
    batch_order: bool = True
    """Holds what would make older records outrank newer ones. Under `newest_by: _batch`, that is a name which does not
    sort by time, such as `31-01-2026.csv` or `stock_jan.csv`. In a `newest_by` of type text, it is a date that does not
    start with the year, or numbers of several lengths. Under `batch`, it is `jan_v1.csv` after `jan_v3.csv`."""
    unnamed_total: bool = True
    """Holds a file in which a total or a subtotal would load as a record: a row with a label such as `Total`, and the
    sum of other records."""

    @property
    def off(self) -> frozenset[str]:
        return frozenset(name for name, on in self if not on)


class Sensor(Model):
    """[The sensor](unattended.md#the-sensor) watches the source while Dagster runs, and starts runs for new files.

    Example:
        sensor: {quiet: 2m, marker: .done}
    """

    enabled: bool = True
    """Whether the sensor starts switched on."""
    interval: Duration = dt.timedelta(seconds=15)
    """The time between two looks at the source."""
    quiet: Duration = dt.timedelta(seconds=30)
    """How long a file must have stayed the same before it is taken. Set it above the longest pause of an upload, unless
    the sender renames finished files or sends markers."""
    marker: str | None = None
    """The suffix of a second file that says that a delivery is complete. With `.done`, `jan.csv` waits for
    `jan.csv.done` or `jan.done`. A correction needs its marker written anew."""
    retries: NonNegativeInt = 5
    """How many times a failed or incomplete batch, or a failed fetch, is tried again."""
    retry_after: Duration = dt.timedelta(minutes=1)
    """The wait before the first retry. It doubles for each later one."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"enabled": declared}


class Schedule(Model):
    """A [schedule](unattended.md#schedules) fetches the URL, or sweeps the inbox for new files, at fixed times.

    The sensor still runs beside it, so add `sensor: false` if you want only the sweeps.

    Example:
        schedule: {cron: 0 6 * * *, timezone: Europe/Oslo}
    """

    cron: str
    """The times, as a cron line. `0 9 * * 1-5` is 09:00 on weekdays."""
    timezone: Zone = "UTC"
    """The time zone in which `cron` is read."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"cron": declared} if isinstance(declared, str) else declared


class Deadlines(Schedule):
    """The times by which a delivery is due.

    The feed is [late](unattended.md#late-batches) when nothing has arrived between one of these times and the next. The
    cron line must have five fields.

    Example:
        expect_by: {cron: 0 9 * * 1-5, timezone: Europe/Oslo}
    """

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
    """Says where the pipeline's assets stand among those of [a Dagster project](existing-project.md).

    Example:
        dagster: {key_prefix: raw, group: vendors, owners: ['team:data'], tags: {tier: gold}}
    """

    key_prefix: KeyPath | None = None
    """Goes before the keys of the six assets: `raw` gives `raw/orders/extract` and so on. It can have `/` in it.
    Dagster keeps history by key, so after a change the assets start empty."""
    group: Group | None = None
    """The group of the assets, which several pipelines can share. By default it is the pipeline's name."""
    owners: OneOrMore[Owner] = ()
    """The owners of the assets. Each is an email address or `team:NAME`."""
    tags: dict[TagName, TagValue] = Field(default_factory=dict)
    """The tags of the assets. Names and values have up to 63 letters, digits, dots, `_` and `-`."""
