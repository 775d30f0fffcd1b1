"""The gate's checks for deliveries that are usually mistakes, and would double, erase or misrank rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from etl_assets.core.counts import Counts
from etl_assets.core.names import unsortable_date
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Receipt, Written
from etl_assets.engine import receive, stored
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.overlap import Overlap
from etl_assets.engine.session import Session
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery, StageRecord

GUARDED_FROM = 20
"""The number of rows from which the two shrinking guards apply."""


@dataclass(frozen=True)
class Facts:
    """What a check of the gate goes by."""

    session: Session
    batch: Batch
    delivery: Delivery
    holdings: Holdings
    counts: Mapping[str, Counts]
    """What each finished stage did, in their order."""
    extracted: StageRecord
    rows: Spool | None = None
    """The rows that are about to go to a table, once it is their turn."""
    written: Sequence[Written] = ()

    @property
    def pipeline(self) -> Pipeline:
        return self.session.pipeline

    @property
    def total(self) -> Counts:
        return sum(self.counts.values(), Counts())

    @property
    def content(self) -> str:
        """The hash of the delivery's bytes, unpacked."""
        return self.extracted.content or self.delivery.hash

    @property
    def is_loaded(self) -> bool:
        """These bytes are loaded as this batch already, so the guards have had their say."""
        live = self.batch.manifest.live
        return (live is not None and live.hash == self.delivery.hash) or self.holdings.have(self.delivery)

    @property
    def may_repeat(self) -> bool:
        """Whether it does no harm if another batch has the same records."""
        lists_everything = any(destination.takes_repeats for destination in self.session.destinations)
        return self.is_loaded or lists_everything or not self.total.read


def name_out_of_order(facts: Facts) -> str | None:
    ranked = any(destination.ranks_by_name for destination in facts.session.destinations)
    if not ranked or facts.is_loaded or facts.delivery.was_published or not (date := unsortable_date(facts.batch.name)):
        return None
    return (
        f'"newest_by: _batch" ranks batches by name, and names with a date such as "{date}" do not sort by time. '
        'Set "newest_by" to a column, or have the files named with the year first.'
    )


def twin_in_the_ledger(facts: Facts) -> str | None:
    store, digests = facts.session.store, {facts.content, facts.delivery.hash}
    for name in () if facts.may_repeat else [name for digest in digests for name in store.claimants("hash", digest)]:
        if name != facts.batch.name and any(digests & {one.hash, one.content} for one in store.read(name).out):
            return f"The same bytes are already loaded as the batch {name}."
    return None


def twin_in_a_table(facts: Facts) -> str | None:
    """One that another state folder loaded. A restored backup may show one that the ledger has left behind."""
    for label, twin in (
        () if facts.may_repeat else _in_tables(facts, pipeline=facts.pipeline.name, content=facts.content)
    ):
        if twin.batch != facts.batch.name and not facts.session.store.read(twin.batch).has_left(twin.hash):
            return f"{label} already has the same bytes, as the batch {twin.batch}."
    return None


def renamed_pipeline(facts: Facts) -> str | None:
    """A receipt of format 1 does not tell its source. The same bytes under the same batch's name stand in for that."""
    name = facts.pipeline.name
    if facts.holdings.have(facts.delivery):
        return None
    unsourced = _in_tables(facts, besides=name, content=facts.delivery.hash, source="", batch=facts.batch.name)
    for label, other in chain(_in_tables(facts, besides=name, source=facts.session.source_id), unsourced):
        return (
            f'{label} has rows of the pipeline "{other.pipeline}", which reads the same source, so they would be '
            f'loaded twice. If that is this pipeline under its former name, set "name: {other.pipeline}" in it.'
        )
    return None


def _in_tables(facts: Facts, **wanted: str) -> Iterator[tuple[str, Receipt]]:
    """The wanted receipts of deliveries whose rows are still there, each with its table's label."""
    publisher = facts.session.publisher
    for place in facts.holdings.places:
        for receipt in place.destination.receipts(publisher, **wanted) if place.destination.keeps_list else ():
            holding = place.destination.holding(receipt.pipeline, receipt.batch, publisher)
            if holding and holding.remaining:
                yield place.label, receipt


def output_files(session: Session, batch: str) -> list[str]:
    paths = (destination.file(session.pipeline.root, batch) for destination in session.destinations)
    return sorted(str(path.resolve()) for path in paths if path)


def taken_file(facts: Facts) -> str | None:
    """By the file's own receipt and, since not every file system keeps one, by the claims in the state folder."""
    own, store = facts.pipeline.name, facts.session.store
    writers = [
        (place.label, other.pipeline, other.batch) for place in facts.holdings.places if (other := place.occupant)
    ]
    for path in output_files(facts.session, facts.batch.name):
        vouched = any(place.receipt and Path(place.label).resolve() == Path(path) for place in facts.holdings.places)
        for each in [store, *(store.neighbours() if Path(path).exists() and not vouched else ())]:
            writers += [(path, each.folder.name, name) for name in each.claimants("file", path) if each.read(name).out]
    for path, pipeline, batch in writers:
        if pipeline != own:
            return (
                f'{path} is the output of the pipeline "{pipeline}". Give each pipeline a folder of its own. '
                f'If that is this pipeline under its former name, set "name: {pipeline}" in it.'
            )
        if batch != facts.batch.name:
            cure = "Use {batch} in the destination's path, or rename this file."
            return f"{path} is the output of the batch {batch}. {cure}"
    return None


def outdated(facts: Facts) -> str | None:
    if facts.delivery in facts.holdings.undone_elsewhere():
        return "This delivery was undone with another state folder. To load it after all, run the file with --resend."
    for place, receipt in facts.holdings.later_than(facts.delivery):
        return (
            f"{place.label} has a later delivery of this batch, which arrived at {receipt.arrived:%Y-%m-%d %H:%M:%S} "
            "UTC and was loaded with another state folder. To replace it, deliver a new version of the file."
        )
    return None


def shrinking_correction(facts: Facts) -> str | None:
    for overlap in () if facts.is_loaded or facts.delivery.was_published else _overlaps(facts, facts.batch):
        if overlap.before >= GUARDED_FROM and (kept := overlap.kept()) * 2 < overlap.before:
            return (
                f"This delivery keeps only {kept:,} of the {overlap.before:,} records that it would replace. "
                'If the sender reuses one name for new data, set "batch: _received" under extract.'
            )
    return None


def grown_file(facts: Facts) -> str | None:
    """Where each arrival is a batch, a file that the sender adds to would load its first records again and again."""
    extract, destinations = facts.pipeline.extract, facts.session.destinations
    if (
        not extract.by_arrival
        or not extract.location.listable
        or facts.may_repeat
        or all(one.identity for one in destinations)
    ):
        return None
    earlier = receive.arrival_before(facts.session, facts.delivery.origin, facts.batch.name)
    if earlier and any(
        overlap.has_grown() for overlap in _overlaps(facts, Batch.to_read(facts.session.store, earlier))
    ):
        return (
            f"This file repeats the records of the batch {earlier}, which came under the same name, and adds more. "
            'Undo that batch to load this one. If the sender always adds to the file, remove "batch: _received".'
        )
    return None


def _overlaps(facts: Facts, earlier: Batch) -> Iterator[Overlap]:
    """With what is loaded of `earlier`: from its kept copy or, in a table's turn, from rows that only the table has."""
    session, plan, live = facts.session, facts.pipeline.plan, earlier.manifest.live
    key = next((destination.identity for destination in session.destinations if destination.identity), ())
    declared, sources = facts.pipeline.validation.columns, plan.shapes["enrich"].sources
    unique = [name for name, column in declared.items() if column.unique]
    if "load" not in facts.counts and live and not live.undone:
        old, new = (
            partial(stored.replay, session, *each, "validate")
            for each in ((earlier, live), (facts.batch, facts.delivery))
        )
        before = sum((record.counts for stage, record in live.stages.items() if stage in facts.counts), Counts()).valid
        key = tuple(name for name in declared if name in sources(key))
        yield Overlap(old, new, before or live.loaded, facts.total.valid, plan.schema("validate"), key, unique)
    if facts.rows is None:
        return
    rows, holdings = facts.rows, facts.holdings
    if earlier is not facts.batch:
        (holdings := Holdings(session, earlier.manifest)).ask()
    from_file = {name: dtype for name, dtype in next(iter(rows)).schema.items() if sources([name]) & declared.keys()}
    for place, receipt in holdings.foreign():
        takes_all = any(load.target is place.destination and load.takes_all for load in facts.pipeline.load)
        found = place.destination.rows_of(receipt, pl.Schema(from_file), session.publisher) if takes_all else None
        if found is not None and (there := Spool(facts.batch.scratch).fill(found)).height:
            schema = next(iter(there)).schema
            yield Overlap(there.__iter__, rows.__iter__, there.height, rows.height, schema, key, unique)


def shrinking_snapshot(facts: Facts) -> str | None:
    shrunk = None if facts.is_loaded or facts.delivery.was_published else shrinking(facts.written)
    return shrunk and f"{shrunk} If the file is complete, release it."


def shrinking(written: Sequence[Written]) -> str | None:
    for one in written:
        if one.displaced >= GUARDED_FROM and one.rows * 2 < one.displaced:
            return f"This snapshot would shrink {one.destination} from {one.displaced:,} rows to {one.rows:,}."
    return None
