"""Amend: take a fixed sheet back, as one more delivery of the same kept copy with the changes laid over it."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import polars as pl
from msgspec.structs import replace

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import PART
from etl_assets.core.places import place_in_words
from etl_assets.engine import stored
from etl_assets.engine.operate.decision import carry_out, user_name
from etl_assets.engine.operate.hand_out import delivery_to_amend, stamp_for
from etl_assets.engine.operate.rejects import Place, cells_of, listed, rejects_of
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Session
from etl_assets.engine.sheet.form import Stamp
from etl_assets.store import overlay
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Amendment, Delivery
from etl_assets.store.overlay import Edit

if TYPE_CHECKING:
    from etl_assets.engine.sheet.reading import FilledRow

_NEW_SHEET = 'Get a new one with "etl rejects".'


def amend_batch(
    session: Session, word: str, sheet: Path | BinaryIO, reason: str, by: str | None, run_id: str, revision: int | None
) -> BatchResult:
    def lay_over(batch: Batch) -> None:
        if not reason.strip():
            raise PipelineError("An amendment needs a reason, which is kept in the ledger.")
        current, number = delivery_to_amend(batch), len(batch.manifest.deliveries) + 1
        if not (asked := _edits_in(session, batch, current, sheet)):
            raise PipelineError("Nothing is changed in the sheet, and no record is dropped. Was it saved?")
        edits = {edit.place: edit for edit in overlay.read(batch, current, session.selection)}
        # With none, the sheet was taken before, and to hand it in again only completes an interrupted run.
        if new := _added_up(edits, asked, number):
            dropped = sum(edit.drop for edit in new.values())
            amendment = Amendment(
                number=number,
                by=by or user_name(),
                reason=reason,
                at=datetime.now(UTC),
                changed=len(new) - dropped,
                dropped=dropped,
                overlay=overlay.write(batch, number, list((edits | new).values())),
                selection=session.selection,
            )
            batch.manifest.amended(current, amendment)

    return carry_out(session, word, lay_over, run_id, revision)


def _edits_in(session: Session, batch: Batch, current: Delivery, sheet: Path | BinaryIO) -> list[Edit]:
    """What differs from the sheet as it was handed out, so that an untouched row reverts no later amendment."""
    from etl_assets.engine.sheet import reading  # Other commands need no reader of workbooks.

    path = batch.scratch / "sheet"
    with sheet.open("rb") if isinstance(sheet, Path) else nullcontext(sheet) as given, path.open("wb") as copy:
        shutil.copyfileobj(given, copy)
    with reading.opened(path, session.pipeline, batch.scratch) as book:
        delivery = _made_for(session, batch, current, reading.stamp_of(book))
        filled = list(reading.rows_of(book, session.pipeline))
    rejected = rejects_of(batch, delivery).select(pl.selectors.by_name(PART, "line", require_all=False)).collect()
    rows, edits = _by_place(filled, set(listed(rejected))), []
    stored.check_copy(batch, delivery)
    for record in cells_of(session, session.kept_file(batch, delivery), rejected):
        if row := rows.get(record.place):
            changes = row.changes(record.cells, session.pipeline.validation.columns)
            cells = {name: cell.text or None for name, cell in changes.items()}
            dates = [name for name, cell in changes.items() if cell.is_date]
            edits.append(Edit(part=row.part, line=row.line, cells=cells, dates=dates, drop=row.drop))
    return [edit for edit in edits if edit.cells or edit.drop]


def _made_for(session: Session, batch: Batch, current: Delivery, stamp: Stamp) -> Delivery:
    """The current delivery, or that as it was before some of its amendments."""
    due = stamp_for(session, batch, current)
    if stamp.pipeline != due.pipeline:
        raise PipelineError(f"The sheet is of another pipeline than {session.pipeline.name}. Its second tab names it.")
    if stamp.batch != due.batch:
        raise PipelineError(f"The sheet is of another batch than {batch.name}. Its second tab names it.")
    if stamp.selection != due.selection:
        raise PipelineError(f'"sheet", "members" or "records" has changed since the sheet was made. {_NEW_SHEET}')
    for delivery in batch.manifest.standing:
        if delivery.sent_number == current.sent_number and stamp_for(session, batch, delivery) == stamp:
            return delivery
    raise PipelineError(f"The sheet is of another delivery of {batch.name}, which was replaced or undone. {_NEW_SHEET}")


def _by_place(rows: Iterable["FilledRow"], rejected: set[Place]) -> dict[Place, "FilledRow"]:
    found: dict[Place, FilledRow] = {}
    for row in rows:
        place, named = (row.part, row.line), place_in_words({PART: row.part, "line": row.line})
        if place not in rejected:
            raise PipelineError(
                f"Row {row.number} of the sheet is for {named}, which is not among the rejected records."
            )
        if (first := found.setdefault(place, row)) is not row:
            raise PipelineError(f"Rows {first.number} and {row.number} of the sheet are both for {named}. Keep one.")
    return found


def _added_up(earlier: Mapping[Place, Edit], asked: Iterable[Edit], number: int) -> dict[Place, Edit]:
    """Each edit that changes something, joined with the earlier one of its record."""
    found = {}
    for edit in asked:
        old = earlier.get(edit.place, Edit(line=edit.line))
        cells, dates = old.cells | edit.cells, sorted({*old.dates} - edit.cells.keys() | {*edit.dates})
        if (cells, dates, edit.drop) != (old.cells, old.dates, old.drop):
            found[edit.place] = replace(edit, cells=cells, dates=dates, amendments=[*old.amendments, number])
    return found
