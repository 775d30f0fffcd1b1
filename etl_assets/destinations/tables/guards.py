"""What a table refuses from its own records, so that a run with a new state folder cannot corrupt it."""

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations.contract import DUPLICATE, GUARDED_FROM, SHRINKING_SNAPSHOT, Parcel
from etl_assets.destinations.tables.book import Book, Delivery, Rule


def is_foreign(delivery: Delivery, parcel: Parcel) -> bool:
    """Whether another state folder published it."""
    return delivery.hash != parcel.hash and delivery.hash not in parcel.known


def supersedes(book: Book, delivery: Delivery, parcel: Parcel) -> bool:
    if not is_foreign(delivery, parcel) or delivery.arrived <= parcel.arrived:
        return False
    return not delivery.rows or book.remaining(delivery) > 0


def refuse_outdated(book: Book, current: Delivery | None, parcel: Parcel) -> None:
    if current and supersedes(book, current, parcel):
        raise Held(
            f'Table "{book.name}" has a later delivery of this batch, which arrived at '
            f"{current.arrived:%Y-%m-%d %H:%M:%S} UTC and was loaded with another state folder. "
            "To replace it, deliver a new version of the file."
        )


def refuse_repeat(book: Book, current: Delivery | None, parcel: Parcel, rule: Rule) -> None:
    if current and current.hash == parcel.hash:
        return
    for twin in filter(book.remaining, book.with_hash(parcel.hash)):
        if twin.pipeline != parcel.pipeline:
            raise Held(
                f'Table "{book.name}" already has this file, as {twin.batch} of the pipeline "{twin.pipeline}". '
                f'If the pipeline was renamed, set "name: {twin.pipeline}" in it.'
            )
        if rule.mode != "snapshot" and DUPLICATE not in parcel.waived:
            raise Held(
                f'Table "{book.name}" already has the same bytes, as {twin.batch}. '
                'If they are meant to be loaded twice, use "etl release".',
                cause=DUPLICATE,
            )


def refuse_other_rule(other: Delivery | None, rule: Rule) -> None:
    if other and other.rule != rule:
        was = other.rule
        keys = f"mode: {was.mode}" + (f", key: [{', '.join(was.key)}]" if was.key else "")
        keys += f", newest_by: {was.newest_by}" if was.newest_by else ""
        keys += "".join(f", {name} with scale {scale}" for name, scale in was.decimals.items())
        raise Failed(
            f"its rows were loaded with other settings ({keys}). Go back to those, or name a new table, "
            'or delete this pipeline\'s rows from it and load every batch again with "etl run --stale"'
        )


def refuse_shrinking(book: Book, current: Delivery | None, parcel: Parcel, *, before: int, after: int) -> None:
    is_undo = current and current.arrived > parcel.arrived
    if before >= GUARDED_FROM and after * 2 < before and not (is_undo or SHRINKING_SNAPSHOT in parcel.waived):
        raise Held(
            f'This snapshot would shrink table "{book.name}" from {before:,} rows to {after:,}. '
            'If the file is complete, use "etl release".',
            cause=SHRINKING_SNAPSHOT,
        )
