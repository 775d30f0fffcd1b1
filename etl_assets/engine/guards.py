"""The gate's checks for deliveries that are usually mistakes, and would double, erase or misrank rows."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from etl_assets.core.counts import counted
from etl_assets.core.dated_names import unsortable_date
from etl_assets.core.names import PART, natural_key, repacked, stem
from etl_assets.core.places import Places, place_in_words
from etl_assets.destinations.contract import Receipt, Written
from etl_assets.engine import receive
from etl_assets.engine.facts import Facts
from etl_assets.engine.overlap import overlaps
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery, sent_hash_in

GUARDED_FROM = 20
"""The number of rows from which the two shrinking guards apply."""


def name_out_of_order(facts: Facts) -> str | None:
    """Hold a batch whose name has a date that does not sort by time, where a table ranks batches by name."""
    ranked = any(destination.ranks_by_name for destination in facts.session.destinations)
    if not ranked or facts.was_loaded or not (date := unsortable_date(facts.batch.name)):
        return None
    return (
        f'"newest_by: _batch" ranks batches by name, and names with a date such as "{date}" do not sort by time. '
        'Have the files named with the year first. If these names do sort, set "batch_order: false" under guards.'
    )


def earlier_version(facts: Facts) -> str | None:
    """Hold a file whose name differs from that of the batch's loaded file by a lower number alone, as v1 from v3."""
    live, name = facts.batch.manifest.live, facts.delivery.file
    if live is None or facts.was_loaded or facts.delivery.resent:
        return None
    if re.search(r"\d", unsortable_date(name) or ""):  # The 1st of a month comes after the 31st.
        return None
    own, loaded = (stem(one).casefold() for one in (name, live.file))
    if own == loaded or re.split(r"\d+", own) != re.split(r"\d+", loaded) or natural_key(name) > natural_key(live.file):
        return None
    return f"{name} would replace {live.file}, which by its name is the later version. If it is not, release this one."


def unsortable_text(facts: Facts) -> str | None:
    """Hold a batch whose `newest_by` is text that does not sort by time."""
    for one in () if facts.was_loaded else (one for one in facts.written if one.unsortable):
        return (
            f'In {one.destination}, "newest_by" is text, which is compared letter by letter, and it has '
            f"{one.unsortable}. Declare the column as an integer, a date or a timestamp, or pad it to one length. "
            'If these texts do sort, set "batch_order: false" under guards.'
        )
    return None


def unnamed_total(facts: Facts) -> str | None:
    """Hold a batch in which a total would load as a record."""
    if not (places := loading_totals(facts)):
        return None
    more = f" So {counted(len(places) - 1, 'more does', 'more do')}." if places[1:] else ""
    return (
        f"The record on {places[0]} has the label of a total and the sum of other records.{more} "
        'Name such rows under "control" in extract. If they are records, set "unnamed_total: false" under guards.'
    )


def loading_totals(facts: Facts) -> list[str]:
    """The places of the unnamed totals that no rule has rejected and no step has filtered out."""
    if not (facts.pipeline.guards.unnamed_total and facts.extracted.unnamed_totals):
        return []
    totals = pl.DataFrame(facts.extracted.unnamed_totals, {PART: pl.String, "line": pl.Int64}, orient="row")
    totals = totals.filter(~Places(frame for spool in facts.problems() for frame in spool).has(totals))
    if facts.reaching_load is not None:
        totals = totals.filter(Places(frame for frame in facts.reaching_load if frame.width).has(totals))
    return [place_in_words(place) for place in totals.iter_rows(named=True)]


def twin_in_the_ledger(facts: Facts) -> str | None:
    return next((f"The same bytes are already loaded as the batch {name}." for name, _ in ledger_twins(facts)), None)


def ledger_twins(facts: Facts) -> Iterator[tuple[str, Delivery]]:
    """The other batches that the ledger has loaded with the same bytes, each with that delivery."""
    store, digests = facts.session.store, {facts.content, facts.delivery.sent_hash}
    for name in () if facts.may_repeat else [name for digest in digests for name in store.claimants("hash", digest)]:
        if name != facts.batch.name:
            loaded = store.read(name).in_destinations
            yield from ((name, one) for one in loaded if digests & {one.sent_hash, one.content})


def twin_in_a_table(facts: Facts) -> str | None:
    said = (f"{label} already has the same bytes, as the batch {twin.batch}." for label, twin in table_twins(facts))
    return next(said, None)


def table_twins(facts: Facts) -> Iterator[tuple[str, Receipt]]:
    """The other batches that a table has with the same bytes, as when another state folder loaded them.

    A restored backup may show one that the ledger has since undone or replaced, which does not count.
    """
    for label, twin in (
        () if facts.may_repeat else _in_tables(facts, pipeline=facts.pipeline.name, content=facts.content)
    ):
        if twin.batch != facts.batch.name and not facts.session.store.read(twin.batch).has_left(twin.hash):
            yield label, twin


def same_file_in_another_batch(facts: Facts) -> str | None:
    """Hold a file that is loaded under another name: packed, unpacked, in other letter case, or by another `batch`."""
    session, extract, name = facts.session, facts.pipeline.extract, facts.batch.name
    former = session.former_batches.get(name)
    if facts.was_loaded or extract.by_arrival:
        return None
    if (due := extract.batch_of(facts.delivery.file)) != name:
        return f'Since "batch" under extract has changed, this file belongs to the batch {due}. Undo this one.'
    recased = [name.lower(), *session.store.claimants("name", name.lower())]
    for other in filter(None, [former, *repacked(name), *recased]):
        if other != name and session.store.read(other).live:
            return f"The batch {other} has this file already. To load this delivery instead, undo that with --all."
    return None


def renamed_pipeline(facts: Facts) -> str | None:
    """Hold a batch whose source a table already has under another pipeline's name."""
    for label, other in () if facts.holdings.have(facts.delivery) else _same_source(facts):
        return (
            f'{label} has rows of the pipeline "{other.pipeline}", which reads the same source, so they would be '
            f'loaded twice. If that is this pipeline under its former name, set "name: {other.pipeline}" in it. '
            "If both are needed, release this batch."
        )
    return None


def _same_source(facts: Facts) -> Iterator[tuple[str, Receipt]]:
    """Another pipeline's receipts of this very batch or, while a table has none of ours, of any file that we read."""
    session, name, publisher = facts.session, facts.pipeline.name, facts.session.publisher
    for label, other in _in_tables(facts, besides=name, source=session.source_id, batch=facts.batch.name):
        # One that has gone on loading since this pipeline began is not its former self.
        if not any(at == label and ours.arrived < other.arrived for at, ours in _in_tables(facts, pipeline=name)):
            yield label, other
    # A receipt of format 1 does not tell its source. Equal bytes stand in for that, until a run of its pipeline does.
    digest = facts.delivery.sent_hash
    for label, other in _in_tables(facts, besides=name, source="", content=digest, batch=facts.batch.name):
        if not any(receipt.source for _, receipt in _in_tables(facts, pipeline=other.pipeline)):
            yield label, other
    for state in [state for state in facts.holdings.states if state.destination.keeps_list and not state.receipt]:
        others = state.destination.receipts(publisher, besides=name, source=session.source_id)
        ours = [one for one in others if one.hash and facts.pipeline.extract.location.reads(one.origin)]
        if ours and not state.destination.receipts(publisher, pipeline=name):
            yield state.label, ours[0]


def _in_tables(facts: Facts, **wanted: str) -> Iterator[tuple[str, Receipt]]:
    """The wanted receipts of deliveries whose rows are still there, each with its table's label."""
    publisher = facts.session.publisher
    for state in facts.holdings.states:
        for receipt in state.destination.receipts(publisher, **wanted) if state.destination.keeps_list else ():
            holding = state.destination.holding(receipt.pipeline, receipt.batch, publisher)
            if holding and holding.remaining:
                yield state.label, receipt


def taken_file(facts: Facts) -> str | None:
    """Hold a batch that would overwrite the output of another batch or pipeline."""
    own = facts.pipeline.name
    for path, pipeline, batch in _writers(facts):
        if pipeline != own:
            return (
                f'{path} is the output of the pipeline "{pipeline}". Give each pipeline a folder of its own. '
                f'If that is this pipeline under its former name, set "name: {pipeline}" in it.'
            )
        if batch != facts.batch.name:
            cure = "Use {batch} in the destination's path, or rename this file."
            return f"{path} is the output of the batch {batch}. {cure}"
    return None


def _writers(facts: Facts) -> Iterator[tuple[str, str, str]]:
    """Who wrote the files: by their receipts and, since not every file system keeps one, by the ledger's claims."""
    store = facts.session.store
    if not facts.written:
        occupied = ((state.label, state.occupant) for state in facts.holdings.states)
        yield from ((label, other.pipeline, other.batch) for label, other in occupied if other)
    for file in filter(None, (one.file for one in facts.written)):
        stamp, path = file.stamp(), file.identity
        if stamp and stamp.receipt:
            yield file.label, stamp.receipt.pipeline, stamp.receipt.batch
        for each in [store, *(store.neighbours() if stamp and not stamp.receipt else ())]:
            claimants = map(each.read, each.claimants("file", path))
            yield from ((path, each.folder.name, one.batch) for one in claimants if one.may_be_in(path))


def misplaced_file(facts: Facts) -> str | None:
    """Hold a batch whose values lead its output into a source, or to the same path as another destination's."""
    pipeline, files = facts.pipeline, [one.file for one in facts.written if one.file]
    for at, file in enumerate(files):
        if file.storage.template.columns and pipeline.plan.is_read(file.label):
            return f"{file.label} is also a source, so it would be read again. Choose another folder."
        if file.identity in [earlier.identity for earlier in files[:at]]:
            return f"Two destinations would write {file.label}. Give each a folder of its own."
    return None


def outdated(facts: Facts) -> str | None:
    """Hold a delivery that another state folder has undone, amended or replaced."""
    if facts.delivery in facts.holdings.superseded_elsewhere():
        return "Another state folder has undone or replaced this delivery. To load it after all, use --resend."
    for state, receipt in () if facts.delivery.resent else facts.holdings.amended_elsewhere():
        if facts.delivery.sent_hash == sent_hash_in(receipt.hash) or facts.content == receipt.content:
            return (
                f"{state.label} has this file with amendments that were made with another state folder. "
                "To load it without them, run the file with --resend."
            )
    for state, receipt in facts.holdings.later_than(facts.delivery):
        return (
            f"{state.label} has a later delivery of this batch, which arrived at {receipt.arrived:%Y-%m-%d %H:%M:%S} "
            "UTC and was loaded with another state folder. To replace it, deliver a new version of the file."
        )
    return None


def shrinking_correction(facts: Facts) -> str | None:
    """Hold a correction that keeps fewer than half of the records that it would replace."""
    for overlap in () if facts.was_loaded else overlaps(facts, facts.batch):
        if overlap.before >= GUARDED_FROM and (kept := overlap.kept()) * 2 < overlap.before:
            return (
                f"This delivery keeps only {kept:,} of the {overlap.before:,} records that it would replace. "
                'If the sender reuses one name for new data, set "batch: _received" under extract.'
            )
    return None


def grown_file(facts: Facts) -> str | None:
    """Hold a file that repeats the last arrival and adds to it. As a new batch, it would load those records twice."""
    extract, destinations = facts.pipeline.extract, facts.session.destinations
    if (
        not extract.by_arrival
        or not extract.location.listable
        or facts.may_repeat
        or all(one.identity for one in destinations)
    ):
        return None
    earlier = receive.arrival_before(facts.session, facts.delivery.origin, facts.batch.name)
    if earlier and any(overlap.has_grown() for overlap in overlaps(facts, Batch.to_read(facts.session.store, earlier))):
        return (
            f"This file repeats the records of the batch {earlier}, which came under the same name, and adds more. "
            'To load this one, undo that batch with --all. If the sender always adds to the file, also remove "batch: '
            '_received", so that each version replaces the last.'
        )
    return None


def shrinking_snapshot(facts: Facts) -> str | None:
    """Hold a snapshot with fewer than half of the rows that it would replace."""
    shrunk = None if facts.was_loaded else shrinking(facts.written)
    return shrunk and f"{shrunk} If the file is complete, release it."


def shrinking(written: Sequence[Written]) -> str | None:
    for one in written:
        if one.displaced >= GUARDED_FROM and one.rows * 2 < one.displaced:
            return f"This snapshot would shrink {one.destination} from {one.displaced:,} rows to {one.rows:,}."
    return None
