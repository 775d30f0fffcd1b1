"""Opens a DuckDB file for as short a time as is practical, since only one process at a time can have it."""

import logging
import re
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from etl_assets.core.errors import Failed
from etl_assets.core.scratch import private_folder
from etl_assets.destinations.failures import check_folder
from etl_assets.destinations.tables import turns
from etl_assets.destinations.tables.sql.duckdb_errors import translated
from etl_assets.destinations.tables.sql.duckdb_space import shrink

_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_SETTINGS |= {"write_buffer_row_group_count": 1, "allocator_flush_threshold": "16MB"}
_IDLE, _LONGEST, _PAUSE = 0.2, 2.0, 0.05
"""Seconds: until an unused file is closed; until a much used one is; and that others then have to take it."""
_TRIES_IN_SILENCE = 40


class DuckDbFile:
    """Between `hold` and `let_go` it stays open. Then it lingers, which spares a run of many batches much work."""

    def __init__(self, path: Path, *, dry_run: bool, waits: bool) -> None:
        self._path, self._dry_run, self._waits = path, dry_run, waits
        self._guard, self._holders = threading.RLock(), 0
        self._open, self._opened_at, self._writable = ExitStack(), 0.0, False
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._waited_in_vain = False
        self._timer: threading.Timer | None = None
        self.movable: dict[str, int] = {}
        """The tables that may be moved within the file as it closes, each with the rows that its last change wrote."""

    @property
    def exists(self) -> bool:
        return self._connection is not None or self._path.exists()

    def hold(self) -> None:
        with self._guard:
            if self._timer:
                self._timer.cancel()
            if not self._holders and self._connection and time.monotonic() - self._opened_at > _LONGEST:
                self.close()
                time.sleep(_PAUSE)
            self._holders += 1

    def let_go(self) -> None:
        with self._guard:
            self._holders -= 1
            if not self._holders and self._connection:
                self._timer = threading.Timer(_IDLE, self._close_if_idle)
                self._timer.start()

    def _close_if_idle(self) -> None:
        with self._guard:
            if not self._holders:
                self.close()

    def close(self) -> None:
        with self._guard, suppress(Failed), translated():  # What was committed is in the file's log in any case.
            if self._timer:
                self._timer.cancel()
            connection, self._connection, movable, self.movable = self._connection, None, self.movable, {}
            with self._open:
                if connection and movable:
                    shrink(connection, movable)

    def connection(self, *, to_write: bool = False) -> duckdb.DuckDBPyConnection:
        if to_write and not self._writable:
            self.close()
        if self._connection is None:
            with ExitStack() as opening:
                opening.callback(turns.take_turn(str(self._path), waits=self._waits).release)
                spill = str(opening.enter_context(private_folder()))
                connection = opening.enter_context(duckdb.connect(config=_SETTINGS | {"temp_directory": spill}))
                self._attach(connection, to_write)
                connection.execute("use _etl; set timezone = 'UTC'")
                self._open, self._connection = opening.pop_all(), connection
            self._opened_at, self._writable = time.monotonic(), to_write
        return self._connection

    def _attach(self, connection: duckdb.DuckDBPyConnection, to_write: bool) -> None:
        if not self._path.exists():
            check_folder(self._path)
            if self._dry_run or not to_write:
                connection.execute("attach ':memory:' as _etl")
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
        path, started = str(self._path).replace("'", "''"), time.monotonic()
        for tries in count():
            try:
                connection.execute(f"attach '{path}' as _etl (type duckdb, read_only {not to_write})")
                self._waited_in_vain = False
                return
            except duckdb.Error as error:
                if not re.search("Could not set lock|Unique file handle conflict", str(error)):
                    raise
                found = re.search(r"held in (.*? \(PID \d+\))", str(error))
                holder = f"another program has it open{f', {found[1]}' if found else ''}"
            if not self._waits:
                raise Failed(holder)
            # Otherwise each of a run's batches would wait for the same program.
            if self._waited_in_vain or time.monotonic() - started > turns.PATIENCE:
                self._waited_in_vain = True
                raise Failed(
                    f"{holder}, and DuckDB lets only one at a time write. "
                    f"It was waited for {turns.PATIENCE:g} seconds. Close it there, and run again"
                )
            if tries == _TRIES_IN_SILENCE:
                logging.getLogger("etl_assets").warning("Waiting for %s: %s.", self._path, holder)
            time.sleep(_PAUSE)
