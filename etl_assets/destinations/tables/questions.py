"""What a table is asked outside a change. Each pipeline's rows in it are treated apart from all others."""

from collections.abc import Iterator, Mapping

import polars as pl

from etl_assets.core.names import BATCH, LINE
from etl_assets.destinations.contract import Holding, Receipt
from etl_assets.destinations.tables.adapter import Adapter, Where
from etl_assets.destinations.tables.aside import Aside
from etl_assets.destinations.tables.segment import DELETES, OUTRANKED, UNCHANGED
from etl_assets.destinations.tables.values import among, conformed, spellings


def holding(adapter: Adapter, pipeline: str, batch: str) -> Holding | None:
    found = adapter.entries(pipeline=pipeline, batch=batch)
    if not found or adapter.emptied(pipeline):
        return None
    return Holding(found[0].receipt, found[0].rows, found[0].aside + adapter.count(pipeline, batch))


def receipts(adapter: Adapter, wanted: Mapping[str, str], besides: str) -> list[Receipt]:
    found = sorted((entry.receipt for entry in adapter.entries(besides, **wanted)), key=lambda one: one.arrived)
    emptied = set(filter(adapter.emptied, {receipt.pipeline for receipt in found}))
    return [receipt for receipt in found if receipt.pipeline not in emptied]


def rows_of(adapter: Adapter, receipt: Receipt, schema: pl.Schema) -> Iterator[pl.DataFrame] | None:
    """Those kept aside too, of which an unchanged record has little more than its key. They are all fetched at once."""
    if not adapter.has_provenance():
        return None
    columns = adapter.columns()
    spelled = spellings(schema.names(), columns)
    names = {spelled.get(name, name): name for name in schema if spelled.get(name, name) in columns} or {LINE: LINE}
    wanted = pl.Schema({own: schema.get(name, pl.Int64()) for own, name in names.items()})
    spool = adapter.spool(adapter.read(Where(receipt.pipeline, receipt.batch), wanted))
    spool.fill(records for _, records in _aside(adapter, receipt.pipeline, receipt.batch, wanted))
    return (frame.rename(names) for frame in (spool if spool.height else [wanted.to_frame()]))


def not_shown(adapter: Adapter, pipeline: str, batch: str, places: pl.DataFrame) -> list[str]:
    reasons = [""] * places.height
    for entry in adapter.entries(pipeline=pipeline, batch=batch):
        words = {OUTRANKED: "outranked", DELETES: "a delete", UNCHANGED: entry.mode.word_for_unchanged}
        for kind, records in _aside(adapter, pipeline, batch, places.schema) if entry.aside else ():
            for at in among(places, records).arg_true():
                reasons[at] = words[kind]
    return reasons


def _aside(adapter: Adapter, pipeline: str, batch: str, schema: pl.Schema) -> Iterator[tuple[str, pl.DataFrame]]:
    aside = Aside(adapter, pipeline)
    for segment in aside.of_batch(batch):
        records = aside.read(segment, [BATCH, *(name for name in schema if name in aside.schema)])
        yield segment.kind, conformed(records.filter(pl.col(BATCH) == batch), schema)
    yield from ((OUTRANKED, records) for records in adapter.unpacked_aside(Where(pipeline, batch), schema))
