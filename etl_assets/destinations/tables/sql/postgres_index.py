"""Chooses and keeps up the index by which Postgres finds the rows of a batch.

A B-tree has an entry for each row, which nearly doubles the cost of a load. Large batches that are written whole lie in
runs of pages, so it is enough to note which batches each run has. A BRIN index does that. Postgres keeps it right
whatever happens to the table, but it is only quick while the rows of a batch lie together.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH
from etl_assets.destinations.tables.sql.database import quoted

if TYPE_CHECKING:
    from etl_assets.destinations.tables.sql.postgres import Postgres

LARGE_BATCH = 100_000
SPARE_PAGES = 1024
"""Finding a batch may take this many pages, and one more for every four of its rows."""
# Unlike a least and a greatest name, a Bloom filter does not need the names to come in order. With "autosummarize",
# a large load would overflow autovacuum's queue, and fill the server's log with complaints of that.
_BRIN = "brin (_batch text_bloom_ops(n_distinct_per_range = 32)) with (pages_per_range = 64)"


def index_batches(database: "Postgres", schema: str, name: str, sizes: Mapping[str, int]) -> None:
    table = quoted(schema, name)
    indexes = database.indexes(table, [BATCH])
    if not indexes and max(sizes.values()) >= LARGE_BATCH and _can_have_brin(database, table):
        database.run(f"create index on {table} using {_BRIN}")
    elif not indexes:
        database.ensure_index(schema, name, [BATCH])
    elif "brin" in indexes and database.owns(table) and _locked(database, table, "share update exclusive"):
        # New pages count as having every batch until they are summarised.
        database.run(f"select brin_summarize_new_values({indexes['brin']}::regclass)")
        if len(indexes) == 1 and _are_scattered(database, table, sizes) and _locked(database, table, "share"):
            database.ensure_index(schema, name, [BATCH])


def _can_have_brin(database: "Postgres", table: str) -> bool:
    """Bloom filters came with Postgres 14."""
    return database.owns(table) and database.count("pg_opclass", "opcname = 'text_bloom_ops'") > 0


def _locked(database: "Postgres", table: str, mode: str) -> bool:
    """Take a lock, unless that means waiting, as for a vacuum. The upkeep of an index can be left to the next load."""
    database.run("savepoint etl")
    try:
        database.run(f"lock table {table} in {mode} mode nowait; release etl")
    except Failed:
        database.run("rollback to etl; release etl")
        return False
    return True


def _are_scattered(database: "Postgres", table: str, sizes: Mapping[str, int]) -> bool:
    with database.by_index():
        return any(_pages(database, table, batch) > SPARE_PAGES + rows / 4 for batch, rows in sizes.items())


def _pages(database: "Postgres", table: str, batch: str) -> int:
    """How many the index names for a batch. A plan gives ten rows for each, and the limit spares reading them."""
    plan = database.rows(f"explain analyze select from {table} where _batch = {database.literal(batch)} limit 1")
    found = re.search(r"Bitmap Index Scan .*\(actual .*rows=(\d+)", "\n".join(line for (line,) in plan))
    return int(found[1]) // 10 if found else 0
