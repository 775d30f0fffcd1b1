"""Stages a delivery in a table, or its removal: layout, the mode's work and the bookkeeping."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from etl_assets.core.dtypes import JSON, TIMESTAMP, as_text, widened
from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH, LINE, PIPELINE, RESERVED
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.tables import layout, modes
from etl_assets.destinations.tables.book import Book, Delivery, Rule
from etl_assets.destinations.tables.intake import Intake
from etl_assets.destinations.tables.modes import Change, Rows, Tally
from etl_assets.destinations.tables.upsert import upsert

_MODES: dict[str, Callable[[Change], Tally]] = {"batch": modes.batch, "upsert": upsert, "snapshot": modes.snapshot}
_STORED = (pl.String, pl.Int64, pl.Decimal, pl.Float64, pl.Boolean, pl.Date, TIMESTAMP, JSON)


def publish(book: Book, receipt: Receipt, rule: Rule, rows: Rows) -> Tally:
    book.open_for_writing(receipt.pipeline)
    present = book.database.columns(book.schema, book.name)
    spellings = layout.spellings([*rows.schema], present)
    rule, rows = _respelled(rule, spellings), _storable(rows, receipt, spellings)
    previous, other = book.current(receipt), book.another(receipt)
    _refuse_other_rule(other, rule)
    kinds = layout.extend_table(book, rows.schema, present)
    moving = [] if rule.mode == "batch" else layout.extend_outranked(book, rows.schema.names(), kinds)
    change = Change(book, Intake(book.database, kinds), receipt, rule, previous, moving, rows)
    cleared = sum(map(change.delete_from, book.stores)) if previous and previous.rule != rule else 0
    if present and not other:
        layout.add_indexes(book, rule)
    tally = _apply(change)
    if not present:
        layout.add_indexes(book, rule)  # Last, since building an index is quicker than keeping it up.
    book.record(receipt, rule, tally.rows)
    return replace(tally, removed=tally.removed + cleared)


def retract(book: Book, receipt: Receipt) -> Tally:
    if book.table not in book.stores:
        return Tally(0, 0)
    book.open_for_writing(receipt.pipeline)
    if not (previous := book.current(receipt)):
        book.record(receipt, Rule("batch", [], None, {}), 0)
        return Tally(0, 0)
    rule, kinds = previous.rule, book.database.columns(book.schema, book.name)
    moving = [] if rule.mode == "batch" else layout.extend_outranked(book, [*RESERVED, *rule.key], kinds)
    tally = _apply(Change(book, Intake(book.database, kinds), receipt, rule, previous, moving, None))
    book.record(receipt, rule, 0)
    return tally


def _refuse_other_rule(other: Delivery | None, rule: Rule) -> None:
    if other and other.rule != rule:
        was = other.rule
        keys = f"mode: {was.mode}" + (f", key: [{', '.join(was.key)}]" if was.key else "")
        keys += f", newest_by: {was.newest_by}" if was.newest_by else ""
        keys += "".join(f", {name} with scale {scale}" for name, scale in was.decimals.items())
        raise Failed(
            f"its rows were loaded with other settings ({keys}). Go back to those, or name a new table, "
            'or delete this pipeline\'s rows from it and load every batch again with "etl run --stale"'
        )


def _apply(change: Change) -> Tally:
    tally = _MODES[change.rule.mode](change)
    change.intake.clean_up()
    return tally


def _respelled(rule: Rule, spellings: dict[str, str]) -> Rule:
    return Rule(
        rule.mode,
        sorted(spellings.get(name, name) for name in rule.key),
        rule.newest_by and spellings.get(rule.newest_by, rule.newest_by),
        {spellings.get(name, name): scale for name, scale in rule.decimals.items()},
    )


def _storable(rows: Rows, receipt: Receipt, spellings: dict[str, str]) -> Rows:
    """The rows in types that tables have, with their provenance last."""
    columns = [
        _stored(pl.nth(at), dtype).alias(spellings.get(name, name))
        for at, (name, dtype) in enumerate(rows.schema.items())
        # A column of nothing but nulls has no type yet. The first batch that fills it adds it.
        if name not in RESERVED and dtype != pl.Null
    ]
    line = pl.col(LINE) if LINE in rows.schema else pl.lit(None)
    provenance = {PIPELINE: pl.lit(receipt.pipeline), BATCH: pl.lit(receipt.batch), LINE: line.cast(pl.Int64)}

    def shaped(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(*columns, **provenance)

    return Rows(shaped(rows.schema.to_frame()).schema, map(shaped, rows.frames))


def _stored(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return value.cast(widened(dtype)) if widened(dtype) in _STORED else as_text(value, dtype)
