"""Drives destinations as the engine does."""

import datetime as dt
from contextlib import contextmanager
from decimal import Decimal

import polars as pl

from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Receipt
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


def receipt_for(batch="jan.csv", **fields):
    return Receipt(batch=batch, **{"pipeline": "orders", "hash": batch, "arrived": dt.datetime.now(dt.UTC)} | fields)


def begin(publisher, *destinations):
    (publisher.root / "scratch").mkdir(exist_ok=True)
    publisher.begin(destinations, publisher.root / "scratch")


@contextmanager
def begun(folder, *destinations, dry_run=False):
    with Publisher(folder, dry_run=dry_run) as publisher:
        begin(publisher, *destinations)
        yield publisher


def publish(folder, declarations, payload, *, dry_run=False, **fields):
    """Stage the payload everywhere and commit. Without a payload, withdraw the batch."""
    destinations = [parse_destination(declared) for declared in declarations]
    receipt = receipt_for(**fields if payload else fields | {"hash": ""})
    with begun(folder, *destinations, dry_run=dry_run) as publisher:
        written = [
            destination.stage(receipt, payload, publisher) if payload else destination.withdraw(receipt, publisher)
            for destination in destinations
        ]
        publisher.commit()
    return written
