"""Finds the loaded batches that a table no longer has, as after it was dropped, emptied or restored.

An unattended run looks once it is done, and notes them in the ledger for what asks no server: ticks and summaries.
"""

from collections.abc import Iterable
from contextlib import suppress

from etl_assets.core.errors import Failed
from etl_assets.destinations.publisher import Publisher
from etl_assets.engine import alerts
from etl_assets.engine.session import Session
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Manifest, Summary

_NOTE = "missing from a table"
"""It is set while any batch is lost, so that a run by hand need not read the whole ledger to know."""
MISSING = 'A table no longer has these rows. To load them again, use "etl run".'


def ask_tables(session: Session, summaries: Iterable[Summary]) -> set[str]:
    """The loaded batches for which a table has no receipt.

    It asks each table once and waits for no other run. Raises Failed for a table that cannot answer now.
    """
    loaded = {one.batch for one in summaries if one.live and one.loaded and not one.unfinished}
    tables = [one for one in session.destinations if one.keeps_list] if loaded else []
    with Publisher(session.pipeline.root, waits=False) as publisher:
        answers = (table.receipts(publisher, pipeline=session.pipeline.name) for table in tables)
        return {batch for receipts in answers for batch in loaded - {one.batch for one in receipts if one.hash}}


def is_lost(session: Session, manifest: Summary | Manifest) -> bool:
    """Whether the ledger has the batch as loaded and up to date, but the last look found it missing."""
    return manifest.lost and (live := manifest.settled) is not None and not session.is_stale(live)


def noted(session: Session, summaries: Iterable[Summary | Manifest]) -> set[str]:
    """The batches that the last look found missing, unless they have been loaded or undone since."""
    return {one.batch for one in summaries if is_lost(session, one)}


def look(session: Session, *, only_again: bool = False) -> None:
    """Ask the tables, note the answer and alert once. With `only_again`, only if the last look found any."""
    before = session.store.note(_NOTE)
    if session.dry_run or not (before or (not only_again and any(one.keeps_list for one in session.destinations))):
        return
    session.publisher.close()  # The run itself may still have a DuckDB file.
    with suppress(Failed):  # What is noted stands until they answer.
        summaries = [one for one in session.store.summaries() if one.live and not session.is_stale(one.live)]
        found = ask_tables(session, summaries)
        if found or before:
            session.store.set_note(_NOTE, "yes" if found else "")
            title = f"{session.pipeline.name} has batches that are missing from a table"
            alerts.alert(session, "missing", "missing" if found else "", title, f"Batches: {len(found):,}. {MISSING}")
        for asked in (one for one in summaries if one.lost != (one.batch in found)):
            with Batch.locked(session.store, asked.batch) as batch:
                if batch.manifest.publications == asked.publications:  # Or else another run has loaded it since.
                    batch.manifest.looked_for(lost=asked.batch in found)
                    batch.save(durable=False)
