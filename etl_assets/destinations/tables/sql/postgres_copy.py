"""Rows into and out of Postgres by COPY. The next rows are encoded while the server takes these."""

import re
import selectors
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import polars as pl
import psycopg
from pgpq import ArrowToPostgresBinaryEncoder

from etl_assets.core.background import ahead, in_parallel
from etl_assets.core.dtypes import JSON
from etl_assets.core.names import LINE
from etl_assets.core.spool import Spool
from etl_assets.destinations.tables.refusal import Refusal
from etl_assets.destinations.tables.sql.database import listing
from etl_assets.destinations.tables.sql.postgres_errors import reason
from etl_assets.destinations.tables.values import peeked

_PIECE = 4 * 2**20
_JSONB_VERSION = "\x01"


def copy(connection: psycopg.Connection[Any], table: str, frames: Iterable[pl.DataFrame]) -> int:
    first, frames = peeked(frames)
    lines = Spool()
    pieces = ahead(_encoded(frames, lines))
    cursor = connection.cursor()
    try:
        with (
            cursor.copy(f"copy {table} ({listing(first.columns)}) from stdin (format binary)") as pipe,
            closing(pieces),
        ):
            for piece in pieces:
                pipe.write(piece)
                _drain(connection)
    except psycopg.DataError as error:
        # The context reads "COPY table, line 7, column name", in the server's language.
        row = re.search(r", \D*(\d+)", (error.diag.context or "").rpartition("COPY ")[2])
        line = row and lines.scan().slice(int(row[1]) - 1, 1).collect().item()
        raise Refusal(reason(error), line or None) from None
    return cursor.rowcount


def read(connection: psycopg.Connection[Any], table: str, names: list[str], condition: str) -> Iterator[pl.DataFrame]:
    """The columns as text."""
    # A row of one null would be an empty line, and the first value could start with a byte order mark.
    query = f"copy (select 0, {listing(names)} from {table} where {condition}) to stdout (format csv)"
    with connection.cursor().copy(query):
        yield from in_parallel(partial(_parsed, names), _pieces(connection))


def _pieces(connection: psycopg.Connection[Any]) -> Iterator[bytes]:
    """The server sends a message for each row, and psycopg's own loop over those takes several times as long."""
    receive, size = connection.pgconn.get_copy_data, 0
    while size >= 0:
        piece = bytearray()
        while size >= 0 and len(piece) < _PIECE:
            size, row = receive(0)
            piece += row
        if piece:
            yield bytes(piece)
    for result in list(iter(connection.pgconn.get_result, None)):
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result, "utf-8")


def _parsed(names: list[str], piece: bytes) -> pl.DataFrame:
    _, *columns = pl.read_csv(piece, has_header=False, infer_schema=False).get_columns()
    return pl.DataFrame([column.alias(name) for name, column in zip(names, columns, strict=True)])


def _encoded(frames: Iterable[pl.DataFrame], lines: Spool) -> Iterator[bytes]:
    encoder = None
    for frame in frames:
        lines.append(frame.select(LINE) if LINE in frame.schema else frame.select(pl.repeat(None, pl.len())))
        sendable = frame.with_columns((pl.lit(_JSONB_VERSION) + pl.col(JSON).cast(pl.String)).name.keep())
        table = sendable.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
        if encoder is None:
            encoder = ArrowToPostgresBinaryEncoder(table.schema)
            yield encoder.write_header()
        rows = int(frame.height * _PIECE / (frame.estimated_size() + 1)) + 1
        yield from map(encoder.write_batch, table.to_batches(rows))
    if encoder:
        yield encoder.finish()


def _drain(connection: psycopg.Connection[Any]) -> None:
    """Wait for the server. Left alone, libpq would buffer all that is written faster than the server reads."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ | selectors.EVENT_WRITE)
        while connection.pgconn.flush():
            selector.select()
            connection.pgconn.consume_input()
