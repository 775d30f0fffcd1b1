"""Gives back the room that changes have left free in a DuckDB file.

DuckDB writes what has changed beside the old blocks, which can double the file, and it only ever cuts free blocks off
the end. So the rows that lie at the end are written once more, into the room that was left.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import duckdb

ROW_GROUP = 122_880
"""DuckDB writes whole row groups straight to the file. A part of one is written again when it has been filled."""
_SPARE_SHARE, _SPARE_BLOCKS = 0.2, 8
"""A file may be this much longer than the blocks that it uses."""
_SIZE = "from pragma_database_size() where database_name = '_etl'"


@dataclass(frozen=True)
class _Tail:
    """A table's last row groups."""

    table: str
    rows: int
    groups: list[set[int]]
    """The blocks that each lies in."""

    @property
    def end(self) -> int:
        return max(set().union(*self.groups)) + 1

    def is_worth_moving(self, used: int) -> bool:
        """Each row group fits in the room before it, and the work is in proportion to the gain."""
        sizes = [len(blocks) for blocks in self.groups]
        return self.end - used >= max(*sizes, sum(sizes) / 2)


def shrink(connection: duckdb.DuckDBPyConnection, written: Mapping[str, int]) -> None:
    """Move only these tables, whose rows stay the same and in the same order.

    One that has just had most of its rows `written` is left, since its next change will need that room again.
    """
    connection.execute("checkpoint; set max_vacuum_tasks = 0")  # Merging row groups would take more room than there is.
    waiting = {table for table, rows in written.items() if 2 * rows < _value(connection, f"count(*) from {table}")}
    while True:
        used = _value(connection, f"used_blocks {_SIZE}")
        allowed = used + max(int(_SPARE_SHARE * used), _SPARE_BLOCKS)
        if _value(connection, f"total_blocks {_SIZE}") <= allowed:
            return
        tails = filter(None, (_tail(connection, table, allowed) for table in waiting))
        last = max(tails, key=lambda tail: tail.end, default=None)
        if not (last and last.is_worth_moving(used)):
            return
        _move(connection, last)
        waiting.remove(last.table)


def _tail(connection: duckdb.DuckDBPyConnection, table: str, allowed: int) -> _Tail | None:
    """It starts with the first row group that reaches beyond the allowed blocks."""
    query = """select sum(count) filter (column_path = '[0]'),
            list_filter(flatten(list(list_append(additional_block_ids, block_id))), lambda block: block >= 0)
        from pragma_storage_info(?) group by row_group_id order by row_group_id"""
    groups = connection.execute(query, [table]).fetchall()
    for at, (_, blocks) in enumerate(groups):
        if max(blocks, default=0) >= allowed:
            return _Tail(table, sum(rows for rows, _ in groups[at:]), [set(found) for _, found in groups[at:]])
    return None


def _move(connection: duckdb.DuckDBPyConnection, tail: _Tail) -> None:
    """A row group at a time, so that each can take the room of the one before."""
    table = tail.table
    if any(key for _, _, _, key, *_ in connection.execute(f"describe {table}").fetchall()):
        # A key allows no second copy of a row. Only the short list of deliveries has one.
        connection.execute(f"""begin; create temporary table _etl_moved as from {table}; delete from {table};
            insert into {table} from _etl_moved; drop table _etl_moved; commit; checkpoint""")
        return
    count = _value(connection, f"count(*) from {table}")
    start = max(count - tail.rows, 0)
    for left in range(count - start, 0, -ROW_GROUP):  # By position, since a checkpoint may give rows other ids.
        ids = f"select rowid as id from {table} limit {min(left, ROW_GROUP)} offset {start}"
        rows = "rowid between {} and {}".format(*_value(connection, f"[min(id), max(id)] from ({ids})"))
        connection.execute(f"""begin; insert into {table} from {table} where {rows}; delete from {table} where {rows};
            commit; checkpoint""")


def _value(connection: duckdb.DuckDBPyConnection, selected: str) -> Any:
    return connection.execute(f"select {selected}").fetchall()[0][0]
