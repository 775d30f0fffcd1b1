"""Puts the errors of DuckDB into words that hold no value of a row."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from etl_assets.core.errors import Failed
from etl_assets.destinations.tables.refusal import Refusal

_OF_A_ROW = (duckdb.ConstraintException, duckdb.DataError, duckdb.InvalidInputException)
_INTERRUPTED = re.compile(r"^Query interrupted$|\b(KeyboardInterrupt|DagsterExecutionInterruptedError): *$")
"""DuckDB catches what a signal's handler raises, and raises an ordinary error in its place."""


@contextmanager
def translated() -> Iterator[None]:
    """DuckDB quotes the values of a row that it refuses, so only the kind of fault is passed on."""
    try:
        yield
    except (duckdb.Error, RuntimeError) as error:
        text = str(error).partition("\n")[0]
        if _INTERRUPTED.search(text):
            raise KeyboardInterrupt from None
        if not isinstance(error, duckdb.Error):
            raise
        if rule := re.search(
            r"(NOT NULL|CHECK|unique|foreign key) constraint", text.replace("primary key", "unique"), re.I
        ):
            column = re.search(r"NOT NULL constraint failed: .*\.(.*)", text)
            raise Refusal(f"{rule[1].lower()} violation" + (f' on "{column[1]}"' if column else "")) from None
        if re.match(r"[\w ]+: Cannot .* read-only mode", text):
            raise Failed("it tries to write, on a connection that may only read") from None
        if isinstance(error, _OF_A_ROW):
            raise Refusal(text.partition(":")[0].lower()) from None
        raise Failed(text) from None
