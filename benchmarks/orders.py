"""The orders workload: its rows, its pipeline, and what a correct run of it loads."""

import datetime as dt
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.peers.by_hand import CATEGORIES, REGIONS

FIRST = ["Ana", "Bo", "Chen", "Dara", "Eli", "Faye", "Gus", "Hana", "Ivo", "José", "Kai", "Lena"]
LAST = ["Ng", "Ruiz", "Müller", "Shah", "Okafor", "Rossi", "Kim", "Novak"]
NOTES = [None, None, None, None, "gift wrap", "leave at door, ring twice", 'size "L"', "call first"]
COLUMNS = {
    "id": {"type": "integer", "required": True},
    "email": {"type": "text", "required": True},
    "name": "text",
    "amount": {"type": "decimal", "required": True},
    "quantity": "integer",
    "date": {"type": "date", "required": True},
    **dict.fromkeys(("category", "region", "zip", "note"), "text"),
}
LOOKUPS = [
    {"lookup": {"key": "category", "into": "category_name", "values": CATEGORIES, "default": "Unknown"}},
    {"lookup": {"key": "region", "into": "region_name", "values": REGIONS, "default": "Unknown"}},
]


@dataclass(frozen=True)
class Total:
    rows: int
    cents: int

    def __add__(self, other: "Total") -> "Total":
        return Total(self.rows + other.rows, self.cents + other.cents)


def generate(rows: int, bad: float = 0.02, start: int = 1, seed: int = 7) -> tuple[pl.DataFrame, Total]:
    """Rows as text. Half of the bad ones lack an email, a quarter have "abc" for an amount, a quarter 30 February."""
    random = np.random.default_rng([seed, start])

    def pick(choices: list[Any]) -> pl.Series:
        return pl.Series(choices).gather(random.integers(len(choices), size=rows))

    def number(low: int, high: int) -> pl.Series:
        return pl.Series(random.integers(low, high, size=rows))

    fault, cents = pl.Series(random.random(rows)) / bad, number(1, 10**5)
    amount = (cents // 100).cast(str) + "." + (cents % 100).cast(str).str.zfill(2)
    days = [str(dt.date(2026, 1, 1) + dt.timedelta(day)) for day in range(365)]
    frame = pl.select(
        id=pl.int_range(start, start + rows).cast(str),
        email=pl.when(fault >= 0.5).then("User" + number(0, 10**6).cast(str) + "@Example.com"),
        name=pick(FIRST) + " " + pick(LAST),
        amount=pl.when(fault.is_between(0.5, 0.75, "left")).then(pl.lit("abc")).otherwise(amount),
        quantity=number(1, 20).cast(str),
        date=pl.when(fault.is_between(0.75, 1, "left")).then(pl.lit("2026-02-30")).otherwise(pick(days)),
        category=pick(list("ABCDZ")),
        region=pick(["US", "UK", "DE", "JP"]),
        zip=number(0, 10**5).cast(str).str.zfill(5),
        note=pick(NOTES),
    )
    return frame, Total(int((fault >= 1).sum()), int(cents.filter(fault >= 1).sum()))


def write_csv(path: Path, rows: int, bad: float = 0.02, start: int = 1, seed: int = 7) -> Total:
    total = Total(0, 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for done in range(0, rows, 10**6):
            frame, part = generate(min(10**6, rows - done), bad, start + done, seed)
            frame.write_csv(file, include_header=not done)
            total += part
    return total


def declare(folder: Path, **changes: Any) -> None:
    """Write orders.yaml. `columns` are added to the usual ones, and a section's keys to the usual section."""
    validate = {"columns": COLUMNS | changes.pop("columns", {})} | changes.pop("validate", {})
    extract = {"source": "inbox/*"} | changes.pop("extract", {})
    usual = {
        "transform": [{"lower": "email"}],
        "enrich": [*LOOKUPS, {"timestamp": "processed_at"}],
        "load": "out/{stem}.parquet",
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "orders.yaml").write_text(json.dumps({"extract": extract, "validate": validate} | usual | changes))


def in_parquet(folder: Path) -> Total:
    rows = pl.scan_parquet([path for path in folder.glob("out/**/*.parquet") if "_dlt" not in str(path)])
    return Total(*rows.select(pl.len(), (pl.col("amount") * 100).round().cast(pl.Int64).sum()).collect().row(0))


def in_postgres(url: str) -> Total:
    import psycopg

    with psycopg.connect(url) as database:
        return Total(*database.execute("select count(*), (100 * sum(amount))::bigint from orders").fetchall()[0])
