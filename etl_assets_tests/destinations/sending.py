"""Drives destinations as the engine does."""

import datetime as dt
from decimal import Decimal

import polars as pl

from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Parcel
from etl_assets.destinations.publisher import Publisher

EVERY_TYPE = pl.DataFrame(
    {
        "text": ['=1+"é"\r\n,x', None],
        "integer": [2**63 - 1, None],
        "decimal": [Decimal("12345678901234567.89"), None],
        "float": [0.1, None],
        "boolean": [True, None],
        "date": [dt.date(2026, 1, 31), None],
        "timestamp": [dt.datetime(2026, 1, 31, 1, 2, 3, 4, dt.UTC), None],
        "json": [b'{"a":\n [1, "x\\ny"]}', None],
        "_line": [2, 4],
    }
)


def parcel_for(folder, batch="jan.csv", **fields):
    (folder / "scratch").mkdir(exist_ok=True)
    usual = {"pipeline": "orders", "hash": batch, "arrived": dt.datetime.now(dt.UTC)}
    return Parcel(batch=batch, root=folder, scratch=folder / "scratch", **usual | fields)


def publish(folder, declarations, cargo, **fields):
    """Stage the cargo everywhere and commit. Without a cargo, withdraw the batch."""
    parcel = parcel_for(folder, **fields)
    with Publisher() as publisher:
        written = [
            destination.stage(parcel, cargo, publisher) if cargo else destination.withdraw(parcel, publisher)
            for destination in map(parse_destination, declarations)
        ]
        publisher.commit()
    return written
