"""How a batch's rows replace its earlier ones in `batch` and `snapshot` mode."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from etl_assets.core.names import natural_key
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.tables.book import Book, Delivery, Rule
from etl_assets.destinations.tables.intake import Intake


@dataclass(frozen=True)
class Rows:
    schema: pl.Schema
    frames: Iterable[pl.DataFrame]


@dataclass(frozen=True)
class Change:
    """One batch's new delivery or, without `rows`, its removal."""

    book: Book
    intake: Intake
    receipt: Receipt
    rule: Rule
    previous: Delivery | None
    moving: list[str]
    """The columns that outranked rows have."""
    rows: Rows | None

    @property
    def of_batch(self) -> str:
        return self.book.of_batch(self.receipt.pipeline, self.receipt.batch)

    def delete_from(self, store: str) -> int:
        return self.book.database.run(f"delete from {store} where {self.of_batch}")

    def add_to(self, store: str) -> int:
        return self.intake.add(store, self.rows.schema, self.rows.frames) if self.rows else 0


@dataclass(frozen=True)
class Tally:
    rows: int
    removed: int
    outranked: int = 0
    displaced: int = 0


def batch(change: Change) -> Tally:
    removed = change.delete_from(change.book.table)
    return Tally(change.add_to(change.book.table), removed)


def snapshot(change: Change) -> Tally:
    book, receipt = change.book, change.receipt
    rival = book.newest(receipt.pipeline, f"batch <> {book.database.literal(receipt.batch)}")
    shown = change.delete_from(book.table)
    removed = shown + change.delete_from(book.outranked)
    if change.rows and not (rival and natural_key(rival.receipt.batch) > natural_key(receipt.batch)):
        shown += change.intake.move(book.table, book.outranked, change.moving, book.of_pipeline(receipt.pipeline))
        rows = change.add_to(book.table)
        return Tally(rows, removed, displaced=shown)
    if rival:
        change.intake.move(
            book.outranked, book.table, change.moving, book.of_batch(receipt.pipeline, rival.receipt.batch)
        )
    rows = change.add_to(book.outranked)
    return Tally(rows, removed, outranked=rows)
