"""The load stage on rows that you already hold. Each table keeps its own record, so no state folder is needed."""

import hashlib
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import Held, as_pipeline_error
from etl_assets.core.frames import from_records, from_users, kind_of
from etl_assets.core.model import listed
from etl_assets.core.names import LINE, RESERVED
from etl_assets.core.places import place_columns
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Destination, Receipt, Written
from etl_assets.destinations.publisher import Publisher
from etl_assets.engine.guards import shrinking
from etl_assets.engine.stages.load import Loading
from etl_assets.ops.declared import declaring
from etl_assets.pipeline.sections import Load
from etl_assets.steps.base import Context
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
    digest, is_empty = _hash(rows), rows.shape == (0, 1)  # An empty list does not tell its columns.
    receipt = Receipt(pipeline, batch, "" if is_empty else digest, datetime.now(UTC), content=digest)
    with tempfile.TemporaryDirectory(prefix="etl-load-") as scratch, Publisher(Path.cwd()) as publisher:
        for target in () if is_empty else targets:
            _check(target, rows, target.label(publisher.root, batch))
        publisher.begin(targets, Path(scratch))
        if is_empty:
            written = [target.withdraw(receipt, publisher) for target in targets]
        else:
            loading = Loading([Load.model_construct(target=target) for target in targets], Context())
            written = loading.stage(list(in_chunks(rows)), receipt, publisher)
        if not allow_shrinking and (reason := shrinking(written)):
            raise Held(f'{reason} If the rows are complete, set "allow_shrinking".')
        publisher.commit()
    return written


def _rows(records: Any) -> pl.DataFrame:
    frame = from_users(records) if kind_of(records) else from_records(records)
    numbered = pl.int_range(1, frame.height + 1, eager=True).alias(LINE)
    places = frame[place_columns(frame)] if LINE in frame.schema else [numbered]
    own = frame.drop(RESERVED, strict=False).with_columns(pl.col(pl.Null).cast(pl.String))
    return pl.DataFrame([*places, *own])


def _hash(rows: pl.DataFrame) -> str:
    digest = hashlib.sha256(repr(rows.schema).encode())
    for chunk in in_chunks(rows):
        texts = chunk.select(as_text(pl.nth(at), dtype).alias(str(at)) for at, dtype in enumerate(chunk.dtypes))
        digest.update(texts.write_csv(include_header=False).encode())
    return digest.hexdigest()


def _check(target: Destination, rows: pl.DataFrame, label: str) -> None:
    with as_pipeline_error(label):
        target.check(rows.schema, from_url=False)
    for name in target.never_null:
        if nulls := rows[name].null_count():
            raise Held(f'{label} needs a value in "{name}", which {nulls:,} rows lack. Validate it as required.')
