"""Words the messages of a run's result, which are for engineers. What the sender is told is in `report/`."""

import logging
import traceback
from collections.abc import Iterator, Sequence

from etl_assets.core.counts import counted
from etl_assets.core.errors import EtlError, Failed, first_line
from etl_assets.core.secrets import redact
from etl_assets.destinations.contract import Written
from etl_assets.engine.deletes import absent_columns
from etl_assets.engine.session import Session
from etl_assets.engine.stages.rejects import Group
from etl_assets.store.batch import Batch
from etl_assets.store.records import StageRecord

LEFT_OUT = "left_out"
"""The kind of drift that is sheets or members which have the columns and were not read."""
_NAMES_SHOWN = 20


def of_problems(group: Group) -> list[str]:
    """The messages of a kind of problem that the ledger may keep. A step's own words could quote a value."""
    total = 'the row looks like a total. If it is one, name it under "control" in extract.'
    return [*group.messages, *[total] * group.is_a_total] if group.stage in ("extract", "validate") else []


def main_problem(group: Group) -> str:
    words = next(iter(of_problems(group)), f"{group.rule}.")
    return f" Most often: {group.column or 'whole record'}, {words}"


def of_publishing(unanswered: int, outputs: Sequence[Written]) -> Iterator[str]:
    """What a load did besides adding rows, and what it left to do."""
    if unanswered:
        yield f"Remote enrichment failed for {counted(unanswered, 'row')}. The next run asks again for those only."
    for one in outputs:
        if one.removed:
            yield f"Replaced this batch's earlier rows in {one.destination}: {one.removed:,} before, {one.rows:,} now."
        if one.outranked:
            yield f"{counted(one.outranked, 'row is', 'rows are')} outranked in {one.destination}, and kept aside."
        if one.unchanged:
            rows = counted(one.unchanged, "row is unchanged, and starts", "rows are unchanged, and start")
            yield f"{rows} no new version in {one.destination}."
        if one.damaged:
            yield (
                f"Rows were deleted from {one.destination}, and with them records of {', '.join(one.damaged)}. "
                'To restore them all, use "etl run --force".'
            )
        if one.deletes:
            yield f"{counted(one.deletes, 'row is a delete', 'rows are deletes')} in {one.destination}."


def column_drift(session: Session, stages: dict[str, StageRecord]) -> dict[str, str]:
    """How the file's columns differ from the declared ones, by the kind of difference."""
    extracted, found = stages.get("extract"), {}
    if extracted and extracted.other_columns and session.pipeline.validation.other_columns != "keep":
        found["undeclared"] = f"Undeclared columns were ignored: {_some(extracted.other_columns)}."
    if absent := absent_columns(session.pipeline.plan, stages):
        found["absent"] = f"Column drift: no record has {_some(absent)}."
    if extracted and extracted.left_out:
        found[LEFT_OUT] = (
            f'Left out by "sheet" or "members", though they have the columns: {_some(extracted.left_out)}. '
            "To load them too, give that key a list or a glob that takes them."
        )
    return found


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(name[:100] for name in names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def as_etl_error(session: Session, error: Exception) -> EtlError:
    """Any error in words for a user. One that nobody expected is logged with its traceback."""
    if isinstance(error, EtlError):
        return error
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename and not error.filename2 else ""
        return Failed(f"{error.strerror or first_line(error)}{place}. Mend that, and run the batch again.")
    brief = f"Unexpected {type(error).__name__}."
    message = brief if session.pipeline.plan.sensitive else f"{brief[:-1]}: {first_line(error)}"
    stack = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("etl_assets").error("%s", redact(f"{message}\n{stack}"), extra={"unexpected": brief})
    return Failed(message, brief=brief)


def of_ignored_file(batch: Batch) -> str:
    """Why a file in the source is not loaded, if its delivery was undone or replaced."""
    manifest = batch.manifest
    seen = {sighting.hash for sighting in manifest.files.values()}
    for last in [one for one in manifest.deliveries[-1:] if one.undone and one.hash in seen]:
        if manifest.last_undo:
            return f"To load the undone delivery after all, run {last.file} with --resend."
        return f"A delivery of {last.file} was undone or replaced. To load it after all, run that file with --resend."
    return ""
