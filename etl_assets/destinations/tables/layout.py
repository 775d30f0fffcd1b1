"""Creates tables and adds their columns."""

from collections.abc import Mapping

import polars as pl

from etl_assets.core.names import BATCH
from etl_assets.destinations.tables.book import Book, Rule
from etl_assets.destinations.tables.database import Database, quoted


def create(database: Database, table: str, columns: Mapping[str, str]) -> None:
    database.run(f"create table {table} ({', '.join(f'{quoted(name)} {kind}' for name, kind in columns.items())})")


def spellings(names: list[str], columns: Mapping[str, str]) -> dict[str, str]:
    """The table's own spelling of each name that it has in another letter case only."""
    others = {column.lower(): column for column in columns if column not in names}
    return {name: others.pop(name.lower()) for name in names if name not in columns and name.lower() in others}


def extend_table(book: Book, schema: pl.Schema, present: Mapping[str, str]) -> dict[str, str]:
    """Give the table the columns that it lacks, and return all of its columns."""
    own = {name: book.database.own_type(dtype) for name, dtype in schema.items()}
    _extend(book.database, book.table, present, own)
    return own | dict(present)


def extend_outranked(book: Book, names: list[str], columns: Mapping[str, str]) -> list[str]:
    """Make the store of outranked rows follow the table. Return the columns that move between the two.

    Those are all that were ever loaded, and none of the user's own, which keep their defaults and values.
    """
    present = book.database.columns(book.schema, book.outranked_name)
    moving = {name: kind for name, kind in columns.items() if name in names or name in present}
    _extend(book.database, book.outranked, present, moving)
    for name, kind in moving.items():
        if present.get(name, kind) != kind:
            book.database.retype(book.outranked, name, kind)
    return list(moving)


def _extend(database: Database, table: str, present: Mapping[str, str], wanted: Mapping[str, str]) -> None:
    if not present:
        return create(database, table, wanted)
    for name, kind in wanted.items():
        if name not in present:
            database.run(f"alter table {table} add column {quoted(name)} {kind}")
    return None


def add_indexes(book: Book, rule: Rule) -> None:
    for name in [book.name] if rule.mode == "batch" else [book.name, book.outranked_name]:
        for columns in filter(None, ([BATCH], rule.key)):
            book.database.ensure_index(book.schema, name, columns)
