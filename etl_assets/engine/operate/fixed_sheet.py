"""Compares a fixed sheet with the delivery that it was written for, to find what a person has changed."""

import shutil
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import polars as pl

from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.core.names import PART
from etl_assets.core.scratch import private_folder
from etl_assets.engine import stored
from etl_assets.engine.rejected_records import Place, Record, cells_of, in_words, place_list, rejects_of, sheet_columns
from etl_assets.engine.session import Session
from etl_assets.engine.sheet.form import Stamp
from etl_assets.engine.stages.amended import under_present_names
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.store import overlay
from etl_assets.store.batch import Batch
from etl_assets.store.overlay import Edit
from etl_assets.store.records import Delivery

if TYPE_CHECKING:
    from etl_assets.engine.sheet.reading import FilledRow

_NEW_SHEET = 'Get a new one with "etl rejects".'


class Outdated(PipelineError):
    """The sheet's delivery was replaced or undone."""


class Answer(NamedTuple):
    """One row of a sheet that has come back."""

    number: int
    """As the spreadsheet shows it."""
    record: Record
    """As it was handed out."""
    edit: Edit
    """What differs from that."""

    @property
    def is_touched(self) -> bool:
        return bool(self.edit.cells or self.edit.drop)


def edits_of(session: Session, batch: Batch, delivery: Delivery) -> dict[Place, Edit]:
    edits = under_present_names(overlay.read(batch, delivery, session.selection), session.pipeline.plan.layout)
    return {edit.place: edit for edit in edits}


def stamp_for(session: Session, batch: Batch, delivery: Delivery) -> Stamp:
    return Stamp(
        fingerprint(session.pipeline.name), fingerprint(batch.name), session.selection, fingerprint(delivery.hash)
    )


def answers_in(
    session: Session, batch: Batch, current: Delivery, sheet: Path | BinaryIO, scratch: Path
) -> tuple[Delivery, list[Answer]]:
    """The delivery that a sheet was written for, and each of its rows with what was changed in it."""
    from etl_assets.engine.sheet import reading  # Other commands need no reader of workbooks.

    path = scratch / "sheet"
    try:
        source = sheet.open("rb") if isinstance(sheet, Path) else nullcontext(sheet)
    except OSError as error:
        raise PipelineError(f"The sheet {sheet} cannot be opened: {error.strerror}.") from None
    with source as given, path.open("wb") as copy:
        shutil.copyfileobj(given, copy)
    with reading.opened(path, session.pipeline, scratch) as book:
        delivery = _made_for(session, batch, current, reading.stamp_of(book))
    stored.check_copy(batch, delivery)
    file = session.kept_file(batch, delivery)
    columns = sheet_columns(session, file)  # Outside `opened`, which takes any fault for one of the sheet.
    with reading.opened(path, session.pipeline, scratch) as book:
        filled = list(reading.rows_of(book, session.pipeline, columns))
    rejected = rejects_of(batch, delivery).select(pl.selectors.by_name(PART, "line", require_all=False)).collect()
    rows, answers = _by_place(filled, set(place_list(rejected))), []
    for record in cells_of(session, file, rejected):
        if row := rows.get(record.place):
            edit = Edit(part=row.part, line=row.line, cells=row.changes(record.cells, file.layout), drop=row.drop)
            answers.append(Answer(row.number, record, edit))
    return delivery, answers


def may_be_replaced(session: Session, batch: Batch, current: Delivery, path: Path) -> bool:
    """Whether the file is a sheet of this batch, without a fix that is still to be handed in."""
    try:
        with private_folder() as scratch:
            _, answers = answers_in(session, batch, current, path, Path(scratch))
        waiting = [answer.edit for answer in answers if answer.is_touched]
        for delivery in batch.manifest.deliveries:
            taken = edits_of(session, batch, delivery) if delivery.amends == current.sent_number else {}
            waiting = [edit for edit in waiting if not _has(taken.get(edit.place), edit)]
    except EtlError as error:
        return isinstance(error, Outdated)
    return not waiting


def _has(whole: Edit | None, edit: Edit) -> bool:
    return whole is not None and whole.drop == edit.drop and edit.cells.items() <= whole.cells.items()


def _made_for(session: Session, batch: Batch, current: Delivery, stamp: Stamp) -> Delivery:
    """The delivery that a sheet's stamp names: the current one, or that before some of its amendments."""
    due = stamp_for(session, batch, current)
    if stamp.pipeline != due.pipeline:
        raise PipelineError(f"The sheet is of another pipeline than {session.pipeline.name}. Its second tab names it.")
    if stamp.batch != due.batch:
        raise PipelineError(f"The sheet is of another batch than {batch.name}. Its second tab names it.")
    if stamp.selection != due.selection:
        raise PipelineError(f'"sheet", "members" or "records" has changed since the sheet was made. {_NEW_SHEET}')
    for delivery in batch.manifest.active:
        if delivery.sent_number == current.sent_number and stamp_for(session, batch, delivery) == stamp:
            return delivery
    raise Outdated(f"The sheet is of another delivery of {batch.name}, which was replaced or undone. {_NEW_SHEET}")


def _by_place(rows: Iterable["FilledRow"], rejected: set[Place]) -> dict[Place, "FilledRow"]:
    found: dict[Place, FilledRow] = {}
    for row in rows:
        place, named = (row.part, row.line), in_words((row.part, row.line))
        if place not in rejected:
            raise PipelineError(
                f"Row {row.number} of the sheet is for {named}, which is not among the rejected records."
            )
        if (first := found.setdefault(place, row)) is not row:
            raise PipelineError(f"Rows {first.number} and {row.number} of the sheet are both for {named}. Keep one.")
    return found
