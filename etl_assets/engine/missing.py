"""Finds the loaded batches that a table no longer has, as after it was dropped, emptied or restored.

An unattended run looks once it is done, and leaves a note for what asks no server: the sensor's ticks and summaries.
"""

import json
from collections.abc import Iterable
from contextlib import suppress

from etl_assets.core.errors import Failed
from etl_assets.destinations.publisher import Publisher
from etl_assets.engine import alerts
from etl_assets.engine.session import Session
from etl_assets.store.manifest import Manifest, Summary

_NOTE = "missing from a table"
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


def noted(session: Session, summaries: Iterable[Summary | Manifest]) -> set[str]:
    """The batches that the last look found missing, unless they have been loaded or undone since."""
    note = json.loads(session.store.note(_NOTE) or "{}")
    return {one.batch for one in summaries if note.get(one.batch) == one.publications} if note else set()


def look(session: Session, *, only_again: bool = False) -> None:
    """Ask the tables, note the answer and alert once. With `only_again`, only if the last look found any."""
    before = session.store.note(_NOTE)
    if session.dry_run or not (before or (not only_again and any(one.keeps_list for one in session.destinations))):
        return
    session.publisher.close()  # The run itself may still have a DuckDB file.
    with suppress(Failed):  # The note stands until they answer.
        summaries = [one for one in session.store.summaries() if one.live and not session.is_stale(one.live)]
        missing = ask_tables(session, summaries)
        found = {one.batch: one.publications for one in summaries if one.batch in missing}
        if found or before:
            session.store.set_note(_NOTE, json.dumps(found) if found else "")
            title = f"{session.pipeline.name} has batches that are missing from a table"
            alerts.alert(session, "missing", "missing" if found else "", title, f"Batches: {len(found):,}. {MISSING}")
