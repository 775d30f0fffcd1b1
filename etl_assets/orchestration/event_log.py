"""Makes Dagster's SQLite event log cheaper to write to."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import dagster as dg


@contextmanager
def kept_open(instance: dg.DagsterInstance, *runs: str) -> Iterator[None]:
    """Dagster connects anew for each event, and SQLite checkpoints whenever the last connection closes.

    An idle connection of ours, which holds no lock that a writer waits for, spares it that.
    """
    path_of = getattr(instance.event_log_storage, "path_for_shard", None)
    with ExitStack() as connections:
        for path in map(path_of, ("index", *runs)) if path_of else ():
            connections.enter_context(closing(sqlite3.connect(path))).execute("pragma schema_version").fetchall()
        yield
