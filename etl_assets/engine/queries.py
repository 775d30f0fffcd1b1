"""The rows of an input that is a query."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import PLACE
from etl_assets.core.secrets import redact
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables.refusal import Refusal
from etl_assets.pipeline.query import Query


def rows(
    name: str,
    query: Query,
    publisher: Publisher,
    choose: Callable[[Mapping[str, pl.DataType]], str] | None = None,
    wanted: pl.Series | None = None,
    limit: int | None = None,
) -> Generator[pl.DataFrame, None, None]:
    """All columns, or the one that `choose` picks, in which rows without a `wanted` value may be left out.

    Close it, since a DuckDB file is locked until then. Inputs are read before the run takes its turn in any database,
    so it never waits for itself.
    """
    try:
        with closing(query.database.reader(publisher)) as reader:
            reader.open(query.query, limit)
            names = {each: pl.Null() for each in reader.names if each not in PLACE}
            yield from reader.frames(reader.dtypes([choose(names)] if choose else list(names)), wanted)
    except (Failed, OSError) as error:
        reason = error.reason if isinstance(error, Refusal) else str(error)
        hint = " The query must be one select." if "syntax error" in reason else ""
        where = query.database.place(publisher.root)
        raise Failed(redact(f"inputs.{name}: the query failed in {where}: {reason.rstrip('.')}.{hint}")) from None
