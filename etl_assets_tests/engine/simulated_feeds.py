"""A year of simulated feeds with planted faults, for measuring how well unusual batches are found."""

import datetime as dt
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from etl_assets.engine.unusual.findings import ENOUGH, Figures, in_words
from etl_assets.engine.unusual.measure import measured
from etl_assets.engine.unusual.periods import period_of
from etl_assets.pipeline.sections import Validate

COLUMNS = {"id": "integer", "amount": "float", "quantity": "integer", "customer": "text", "note": "text"}
COLUMNS |= {"coupon": "text", "refund": "float"}
VALIDATE = Validate.model_validate({"columns": COLUMNS})
FAULTS = ("a tenth", "ten times", "blank", "cents")
HOLIDAYS = {(1, 1), (4, 18), (4, 21), (5, 1), (5, 26), (7, 4), (9, 1), (11, 27), (12, 25), (12, 26)}


@dataclass(frozen=True)
class Shape:
    rows: float = 1_000
    """On a working day at the start."""
    noise: float = 0.1
    """The standard deviation of the logarithm of a day's level. The rows are a Poisson count on top of that."""
    week: tuple[float, ...] = (1,) * 7
    """From Monday. On a day with 0, no file comes."""
    holiday: float = 0.7
    month_end: float = 1
    """On the last working day."""
    payday: float = 1
    """On the 15th."""
    growth: float = 1
    """In the year."""
    tail: float = 1.2
    """The standard deviation of the logarithm of an amount."""
    every: int = 1
    name: str = "orders_{day}.csv"


_WEEKDAY = Shape(week=(1.2, 1, 1, 1, 0.9, 0.3, 0.2), holiday=0.25, noise=0.15)
SHAPES = {
    "steady": Shape(),
    "weekday": _WEEKDAY,
    "month-end": Shape(month_end=5, noise=0.15),
    "growing": Shape(rows=200, growth=10),
    "very small": Shape(rows=6),
}
OTHER_SHAPES = {
    "working days only": Shape(week=(2, 1, 1, 1, 1, 0, 0), holiday=0.4, month_end=3),
    "weekends at a twentieth": replace(_WEEKDAY, week=(1, 1, 1, 1, 1, 0.05, 0.05), holiday=0),
    "busy weekends": Shape(week=(1, 1, 1, 1.3, 2, 4, 3), holiday=2),
    "payday and month end": Shape(payday=6, month_end=10),
    "weekday, month-end and growing": replace(_WEEKDAY, month_end=4, growth=3),
    "shrinking": Shape(rows=3_000, growth=0.1),
    "weekly": Shape(every=7, growth=2, holiday=1),
    "forty rows, wild amounts": Shape(rows=40, tail=2.5),
    "steady, names that tell nothing": Shape(name="export"),
    "weekday, numbered names": replace(_WEEKDAY, name="day{number}.csv"),
    "weekday, names that tell nothing": replace(_WEEKDAY, name="export"),
    "month-end, numbered names": Shape(month_end=5, noise=0.15, name="day{number}.csv"),
    "holidays at a tenth": replace(_WEEKDAY, week=(1, 1, 1, 1, 1, 0.1, 0.1), holiday=0.1),
    "erratic": Shape(noise=0.6),
    "two rows": Shape(rows=2),
}


def level(shape, day, number):
    later = (day + dt.timedelta(days) for days in range(1, 4))
    last_working = day.weekday() < 5 and all(one.weekday() >= 5 or one.month != day.month for one in later)
    usual = shape.week[day.weekday()]
    factor = shape.holiday if usual and (day.month, day.day) in HOLIDAYS else usual
    factor *= (shape.month_end if last_working else 1) * (shape.payday if day.day == 15 else 1)
    return shape.rows * factor * shape.growth ** (number / 365)


def rows_of(shape, count, first_id, random):
    """Ids grow, prices vary by the day, 1 amount in 200 is a thousandfold one, and coupons come in campaigns."""

    def sometimes(values, share):
        return pl.Series(values).scatter(np.flatnonzero(random.random(count) >= share), None)

    amounts = random.lognormal(3.5 + random.normal(0, 0.1), shape.tail, count)
    return pl.DataFrame(
        {
            "id": np.arange(first_id, first_id + count),
            "amount": (amounts * np.where(random.random(count) < 0.005, 1_000, 1)).round(2),
            "quantity": random.geometric(0.4, count),
            "customer": sometimes(pl.repeat("c", count, eager=True), 0.999),
            "note": sometimes(pl.repeat("n", count, eager=True), random.beta(12, 28)),
            "coupon": sometimes(pl.repeat("c", count, eager=True), random.choice([0, 0.02, 0.15])),
            "refund": sometimes(-random.lognormal(3, shape.tail, count), 0.01),
        }
    )


def with_fault(rows, fault):
    return {
        "a tenth": lambda: rows.head(max(1, round(rows.height / 10))),
        "ten times": lambda: pl.concat([rows] * 10),
        "blank": lambda: rows.with_columns(customer=pl.lit(None, pl.String)),
        "cents": lambda: rows.with_columns(pl.col("amount") * 100),
    }[fault]()


def year(shape, random):
    """The name and rows of each right file. The year starts on any day."""
    start, first_id = dt.date(2025, 1, 1) + dt.timedelta(int(random.integers(365))), 1
    for number in range(0, 365, shape.every):
        day = start + dt.timedelta(number)
        if count := random.poisson(level(shape, day, number) * random.lognormal(0, shape.noise)):
            yield shape.name.format(day=day, number=number), rows_of(shape, count, first_id, random)
            first_id += count


def figures(name, rows):
    columns = {}
    list(measured([rows], VALIDATE, columns))
    return Figures(period_of(name), rows.height, rows.height, columns)


def simulate(shape, seed, tried=1.0):
    """Counts of what was judged and of what was flagged, for "right" files and for each fault.

    Each fault is tried on that share of the files. One file in 30 is also loaded with a fault, as under `warn`.
    """
    random, past, judged, flagged = np.random.default_rng(seed), [], Counter(), Counter()
    for name, rows in year(shape, random):
        versions = {"right": figures(name, rows)}
        if random.random() < tried:
            versions |= {fault: figures(name, with_fault(rows, fault)) for fault in FAULTS}
        for kind, now in versions.items() if len(past) >= ENOUGH else ():
            judged[kind] += 1
            flagged[kind] += in_words(now, past[-100:]) is not None
        wrong = random.random() < 1 / 30
        past.append(figures(name, with_fault(rows, random.choice(FAULTS))) if wrong else versions["right"])
    return judged, flagged


def shares(shape, seeds, tried=1.0):
    """The share that was flagged, of the right files and of those with each fault."""
    judged, flagged = (
        sum(counts, Counter()) for counts in zip(*(simulate(shape, s, tried) for s in seeds), strict=True)
    )
    return {kind: flagged[kind] / judged[kind] for kind in ("right", *FAULTS)}
