"""The load stage on rows that you already hold. Each table keeps its own record, so no state folder is needed."""

import hashlib
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import Held, PipelineError
from etl_assets.core.frames import from_records, from_users, kind_of
from etl_assets.core.model import listed
from etl_assets.core.names import LINE, RESERVED
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import DUPLICATE, SHRINKING_SNAPSHOT, Cargo, Destination, Parcel, Written
from etl_assets.destinations.publisher import Publisher
from etl_assets.ops.declared import declaring
from etl_assets.steps.whole_batch import in_chunks


def destinations_of(declared: Any) -> list[Destination]:
    with declaring("load"):
        return [
            each if isinstance(each, Destination) else parse_destination(_as_entry(each)) for each in listed(declared)
        ]


def _as_entry(declared: Any) -> dict[str, Any]:
    return declared if isinstance(declared, dict) else {"destination": declared}


def load(records: Any, destinations: Any, *, pipeline: str, batch: str, allow_shrinking: bool = False) -> list[Written]:
    """Make `records` the rows of this pipeline's batch in each destination, in place of any that it had before."""
    targets, rows = destinations_of(destinations), _rows(records)
    waived = frozenset([DUPLICATE, *([SHRINKING_SNAPSHOT] if allow_shrinking else [])])
    with tempfile.TemporaryDirectory(prefix="etl-load-") as scratch, Publisher() as publisher:
        parcel = Parcel(pipeline, batch, _hash(rows), datetime.now(UTC), Path.cwd(), Path(scratch), waived=waived)
        for target in targets:
            target.enlist(parcel.root, publisher)
        written = [_stage(target, rows, parcel, publisher) for target in targets]
        publisher.commit()
    return written


def _rows(records: Any) -> pl.DataFrame:
    frame = from_users(records) if kind_of(records) else from_records(records)
    lines = frame[LINE] if LINE in frame.schema else pl.int_range(1, frame.height + 1, eager=True).alias(LINE)
    own = frame.drop(RESERVED, strict=False).with_columns(pl.col(pl.Null).cast(pl.String))
    return pl.DataFrame([lines, *own])


def _hash(rows: pl.DataFrame) -> str:
    digest = hashlib.sha256(repr(rows.schema).encode())
    for chunk in in_chunks(rows):
        texts = chunk.select(as_text(pl.nth(at), dtype).alias(str(at)) for at, dtype in enumerate(chunk.dtypes))
        digest.update(texts.write_csv(include_header=False).encode())
    return digest.hexdigest()


def _stage(target: Destination, rows: pl.DataFrame, parcel: Parcel, publisher: Publisher) -> Written:
    if rows.shape == (0, 1):  # An empty list does not tell its columns.
        return target.withdraw(parcel, publisher)
    label = target.label(parcel.root, parcel.batch)
    try:
        target.check(rows.schema, from_url=False)
    except ValueError as error:
        raise PipelineError(f"{label}: {error}") from None
    for name in target.never_null:
        if nulls := rows[name].null_count():
            raise Held(f'{label} needs a value in "{name}", which {nulls:,} rows lack. Validate it as required.')
    try:
        written = target.stage(parcel, Cargo(in_chunks(rows)), publisher)
    except Held as error:
        raise Held(str(error).replace('use "etl release"', 'set "allow_shrinking"')) from None
    return written.reconciled(rows.height)
