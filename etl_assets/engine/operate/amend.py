"""Amend: apply a fixed sheet. That makes one more delivery of the same file, with the changes laid over it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from msgspec import structs

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.decision import carry_out, user_name
from etl_assets.engine.operate.displacing import DisplacementCheck, Edits
from etl_assets.engine.operate.exports import delivery_to_amend
from etl_assets.engine.operate.fixed_sheet import Answer, answers_in, edits_of
from etl_assets.engine.rejected_records import Place, in_words
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Session
from etl_assets.engine.sheet.form import DROP, EMPTY
from etl_assets.store import overlay
from etl_assets.store.batch import Batch
from etl_assets.store.overlay import Edit
from etl_assets.store.records import Amendment


def amend_batch(
    session: Session, word: str, sheet: Path | BinaryIO, reason: str, by: str | None, run_id: str, etag: str | None
) -> BatchResult:
    remarks: list[str] = []

    def lay_over(batch: Batch) -> None:
        if not reason.strip():
            raise PipelineError("An amendment needs a reason, which is kept in the ledger.")
        current, number = delivery_to_amend(batch), len(batch.manifest.deliveries) + 1
        written_for, answers = answers_in(session, batch, current, sheet, batch.scratch)
        since = [one for one in batch.manifest.active if written_for.number <= one.number <= current.number]
        history = [edits_of(session, batch, one) for one in since]
        remarks.extend(_not_reverted(answers, history))
        if not (asked := [answer for answer in answers if answer.is_touched]):
            nothing = "Nothing is changed in the sheet, and no record is dropped. Was it saved?"
            raise PipelineError(" ".join([nothing, *remarks]))
        # With none, the sheet was taken before, and to hand it in again only completes an interrupted run.
        if new := _added_up(asked, history, number):
            DisplacementCheck(session, batch, current, history[-1], new).refuse()
            dropped = sum(edit.drop for edit in new.values())
            amendment = Amendment(
                number=number,
                by=by or user_name(),
                reason=reason,
                at=datetime.now(UTC),
                changed=len(new) - dropped,
                dropped=dropped,
                overlay=overlay.write(batch, number, list((history[-1] | new).values())),
                selection=session.selection,
            )
            batch.manifest.amended(current, amendment)

    result = carry_out(session, word, lay_over, run_id, etag)
    return replace(result, message=" ".join(filter(None, [result.message, *remarks])))


def _not_reverted(answers: Sequence[Answer], history: Sequence[Edits]) -> list[str]:
    """A remark on unchanged rows that have been amended since the sheet was written.

    Such a row reverts nothing, as it may be someone else's to fix. But the person may have meant to put it back.
    """
    places = (answer.edit.place for answer in answers if not answer.is_touched)
    found = [place for place in places if history[0].get(place) != history[-1].get(place)]
    if not found:
        return []
    more = f" and {len(found) - 1:,} more" * (len(found) > 1)
    return [
        f"The sheet shows {in_words(found[0])}{more} without an amendment that was made after it was written. "
        'That stands, unless you take it back with "etl undo".'
    ]


def _added_up(asked: Sequence[Answer], history: Sequence[Edits], number: int) -> dict[Place, Edit]:
    """Each edit that changes something, joined with the earlier one of its record.

    `history` has the edits as they stood when the sheet was written, and then after each later amendment.
    """
    found = {}
    for answer in asked:
        edit, none = answer.edit, Edit(line=answer.edit.line)
        versions = [edits.get(edit.place, none) for edits in history]
        old, where = versions[-1], f"Row {answer.number} of the sheet is for {in_words(edit.place)}"
        if name := _outdated_cell(edit, versions):
            raise PipelineError(
                f'{where}, and has under "{name}" what an amendment has since replaced. To keep that amendment, '
                'delete the row or get a new sheet with "etl rejects". To take it back, use "etl undo".'
            )
        cells = old.cells | edit.cells
        if not edit.drop:
            _refuse_gaps(answer, cells, where)
        if (cells, edit.drop) != (old.cells, old.drop):
            found[edit.place] = structs.replace(edit, cells=cells, amendments=[*old.amendments, number])
    return found


def _outdated_cell(edit: Edit, versions: Sequence[Edit]) -> str | None:
    """A column in which the row shows a former value. Nothing tells whether that was put back, or is left over."""
    first, now = versions[0], versions[-1]
    between = [one for one in versions if one != first]
    for name, value in now.cells.items():
        if name not in edit.cells:
            if value != first.cells.get(name) and not edit.drop:
                return name
        elif edit.cells[name] != value and any(one.cells.get(name) == edit.cells[name] for one in between):
            return name
    is_old = edit.cells.items() <= now.cells.items() and any(one.drop == edit.drop for one in between)
    return DROP if is_old and edit.drop != now.drop else None


def _refuse_gaps(answer: Answer, typed: Collection[str], where: str) -> None:
    """Refuse a record that could not be split and is only partly typed in. It would load nulls in the gaps."""
    gaps = [name for name in answer.record.lost if name not in typed]
    if any(name not in answer.record.cells for name in gaps):
        raise PipelineError(
            f'{where}, which could not be split, and would lose the values that "other_columns" keeps and the sheet '
            "cannot show. Declare those columns, drop the record, or have the sender correct it."
        )
    if gaps:
        names = ", ".join(f'"{name}"' for name in gaps)
        raise PipelineError(
            f"{where}, which could not be split, and has nothing under {names}. "
            f"Type each value, or {EMPTY} where there is none."
        )
