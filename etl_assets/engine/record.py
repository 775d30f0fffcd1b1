"""Records an attempt in the state folder (stage results, report and manifest), and builds results from that."""

import json
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from etl_assets.core.counts import Counts
from etl_assets.core.errors import EtlError, Failed, Held, PipelineError
from etl_assets.core.notices import Notice
from etl_assets.core.secrets import redact
from etl_assets.engine import examples, messages, missing, stored
from etl_assets.engine.attempt import Attempt
from etl_assets.engine.gate import Closed
from etl_assets.engine.meter import Preview
from etl_assets.engine.report.contents import bare_report, report_of
from etl_assets.engine.report.lookback import look_back
from etl_assets.engine.report.refused import refused
from etl_assets.engine.result import DRY_RUN, BatchResult
from etl_assets.engine.session import Session
from etl_assets.engine.stages import error_report
from etl_assets.engine.stages.rejects import Group
from etl_assets.store.batch import Batch
from etl_assets.store.home import replace_file
from etl_assets.store.records import Delivery, Outcome, Output, ProblemKind, Run, StageRecord

_PROBLEMS_KEPT = 10
_COUNT_CAUSES = {"max_error_rate", "max_errors", "min_rows"}


def attempted(session: Session, batch: Batch, delivery: Delivery, attempt: Attempt, run_id: str) -> BatchResult:
    """Store what came of an attempt, and return the batch's result."""
    try:
        stages = {**attempt.reused, **_keep_results(session, batch, delivery, attempt)}
        if validated := attempt.finished.get("validate"):
            session.history.keep_sensitive(batch, delivery, validated.figures, stages["validate"])
        if attempt.written is not None and not delivery.was_published:
            session.history.add(batch, delivery)
        result = _enter(session, batch, delivery, attempt, stages)
        batch.manifest.ran(
            delivery, Run(at=datetime.now(UTC), status=result.status, version=session.versions.load, id=run_id)
        )
        _keep_previews(
            batch, delivery, {stages[stage].folder: meter.preview() for stage, meter in attempt.finished.items()}
        )
        batch.save()
    except OSError as error:
        written = ", ".join(one.destination for one in attempt.written or ())
        raise Failed(f"{messages.as_etl_error(session, error)}{written and f' Already written: {written}.'}") from None
    batch.sweep(delivery)
    if result.status == "loaded":
        shutil.rmtree(batch.memo(delivery), ignore_errors=True)
    return replace(result, previews=stored.previews(session, batch, delivery, result.stages))


def _keep_results(session: Session, batch: Batch, delivery: Delivery, attempt: Attempt) -> dict[str, StageRecord]:
    return {
        stage: meter.record(
            session.versions.stages[stage],
            batch.results(delivery) / f"{stage}-{uuid.uuid4().hex[:8]}",
            session.inputs.fetched(session.pipeline.plan.inputs_of(stage)),
        )
        for stage, meter in attempt.finished.items()
    }


def _keep_previews(batch: Batch, delivery: Delivery, fresh: dict[str, Preview]) -> None:
    path, named = batch.previews(delivery), {record.folder for record in delivery.records}
    earlier = json.loads(path.read_bytes()) if named - fresh.keys() and path.exists() else {}
    replace_file(path, json.dumps({name: rows for name, rows in (earlier | fresh).items() if name in named}).encode())


def _enter(
    session: Session, batch: Batch, delivery: Delivery, attempt: Attempt, stages: dict[str, StageRecord]
) -> BatchResult:
    """Enter the attempt in the manifest, and write the report.

    A run of only the stages before load overturns neither an earlier load nor a hold that still applies.
    """
    if attempt.written is None and attempt.error is None:
        earlier, only_extract = delivery.partial or delivery.stages, list(stages) == ["extract"]
        if only_extract and "extract" in earlier and earlier["extract"].version == stages["extract"].version:
            stages = earlier | stages  # The same bytes were read in the same way, so what followed still stands.
        if (held := session.is_held(delivery)) or delivery.outcome.published:
            batch.manifest.rechecked(delivery, stages)
            result = replace(result_of(session, batch, delivery), stages=stages)
            return result if held and not only_extract else replace(result, status="pending", message="")
    at_hand = {stage: meter.problems for stage, meter in attempt.finished.items() if meter.problems.height}
    problems = stored.problems(session, batch, delivery, stages, at_hand)
    groups = error_report.write_rejects(batch.folder_of(delivery), problems)
    batch.manifest.concluded(delivery, _outcome(session, attempt, stages, groups), stages)
    examples.keep_if_many(session, batch, delivery, groups)
    return _write_report(session, batch, delivery, groups)


def _write_report(session: Session, batch: Batch, delivery: Delivery, groups: Sequence[Group]) -> BatchResult:
    groups = [*groups, *refused(session, batch, delivery)]
    lookback = look_back(session, batch, delivery, groups)
    report = report_of(session.pipeline, delivery, groups, lookback, earlier_stay=bool(batch.manifest.loaded))
    error_report.write_pages(batch.folder_of(delivery), report)
    return result_of(session, batch, delivery)


def _outcome(session: Session, attempt: Attempt, stages: dict[str, StageRecord], groups: Sequence[Group]) -> Outcome:
    total = sum((record.counts for record in stages.values()), Counts())
    outcome = Outcome(
        counts=replace(total, held=total.remaining),
        version=session.versions.load,
        gate_version=session.versions.gate,
        warnings=attempt.warnings,
        cautions=[notice for notices in attempt.cautions.values() for notice in notices],
        problems=[
            ProblemKind(
                stage=group.stage,
                column=group.column,
                rule=group.rule,
                count=group.count,
                messages=messages.of_problems(group),
            )
            for group in groups[:_PROBLEMS_KEPT]
        ],
        at=datetime.now(UTC),
    )
    if attempt.error:
        error = messages.as_etl_error(session, attempt.error)
        outcome.status = _status_for(error)
        outcome.causes = error.causes if isinstance(error, Closed) else []
        outcome.repeats = error.repeats if isinstance(error, Closed) else []
        outcome.notices = error.for_sender
        more = messages.main_problem(groups[0]) if groups and set(outcome.causes) & _COUNT_CAUSES else ""
        outcome.message = redact(f"{error}{more}")
        outcome.brief = "" if error.brief == str(error) else redact(f"{error.brief}{more}")
    elif attempt.written is not None:
        unanswered = sum(record.incomplete for record in stages.values())
        outcome.status = "incomplete" if unanswered else "loaded"
        outcome.counts = replace(total, loaded=stages["load"].rows)
        outcome.outputs = [
            Output(destination=one.destination, rows=one.rows, removed=one.removed, outranked=one.outranked)
            for one in attempt.written
        ]
        outcome.message = " ".join(
            [*messages.of_publishing(unanswered, attempt.written), *messages.column_drift(session, stages).values()]
        )
    unsaid = [text for text in attempt.warnings.values() if text not in outcome.message]
    outcome.message = " ".join([outcome.message, *unsaid]).strip()
    return outcome


def _status_for(error: EtlError) -> Literal["held", "failed"]:
    """Whether an error holds or fails the batch. A step that does not fit the file holds it: no retry would help."""
    return "held" if isinstance(error, Held | PipelineError) else "failed"


def result_of(session: Session, batch: Batch, delivery: Delivery) -> BatchResult:
    """A delivery's last result, as the ledger has it."""
    last, folder = delivery.outcome, batch.folder_of(delivery)
    return BatchResult(
        session.pipeline.name,
        batch.name,
        last.status,
        last.message,
        last.counts,
        folder / error_report.HTML,
        folder / error_report.REJECTS,
        last.outputs,
        last.problems,
        last.causes,
        delivery.stages,
        delivery.file,
        delivery.sent_hash,
        batch.manifest.revision,
        brief=last.brief,
        drift=messages.column_drift(session, delivery.stages),
        gate_warnings=last.warnings,
        unusual=delivery.unusual,
        previews=stored.previews(session, batch, delivery, delivery.stages),
        releases=delivery.releases,
        amendments=delivery.amendments,
        undo=batch.manifest.last_undo,
    )


def unchanged(session: Session, batch: Batch, delivery: Delivery, *, stale: bool) -> BatchResult:
    """The result of a loaded batch that this run left alone."""
    changed = "The pipeline has changed since. Run this batch by name, or use --stale." if stale else ""
    message = " ".join(filter(None, [changed, messages.of_ignored_file(batch)]))
    return replace(result_of(session, batch, delivery), status="unchanged", message=message, stale=stale)


def lost(session: Session, batch: Batch) -> BatchResult:
    """The result of a loaded batch that a table no longer has."""
    assert batch.manifest.live is not None
    return replace(result_of(session, batch, batch.manifest.live), status="failed", message=missing.MISSING)


def report_again(session: Session, batch: Batch, delivery: Delivery) -> BatchResult:
    """Write the error report from the stored results."""
    stages = stored.reusable(
        session, batch, delivery, list(delivery.stages) or ([] if delivery.outcome.at else ["extract"])
    )
    groups = error_report.write_rejects(batch.folder_of(delivery), stored.problems(session, batch, delivery, stages))
    return _write_report(session, batch, delivery, groups)


def without_delivery(session: Session, batch: Batch, status: Literal["undone", "unchanged"]) -> BatchResult:
    """The result of a batch that has no current delivery. Another state folder may have loaded rows of it."""
    manifest, emptied = batch.manifest, "None of this batch's rows are loaded now." if status == "undone" else ""
    message = f"{emptied} {messages.of_ignored_file(batch)}".strip()
    result = BatchResult(session.pipeline.name, batch.name, "undone", message, revision=manifest.revision)
    counts = Counts(loaded=manifest.loaded if status == "unchanged" and not manifest.owes_undo else 0)
    return replace(_with_bare_report(batch, result), status=status, counts=counts, undo=manifest.last_undo)


def with_remarks(batch: Batch, result: BatchResult, remarks: Sequence[str]) -> BatchResult:
    """The current delivery's result, with what else the run did and found."""
    stay = "" if result.status != "held" or not batch.manifest.loaded else "The rows that were loaded before stay."
    message = " ".join(filter(None, [result.message, stay, *remarks]))
    brief = f"{result.brief or result.message} {stay}".strip() if result.brief or remarks else ""
    return replace(result, message=message, brief=brief, revision=batch.manifest.revision)


def of_error(session: Session, name: str, raised: Exception) -> BatchResult:
    """The result of an error outside any stage, such as a failed fetch or a full disk. The ledger stays as it was."""
    error = messages.as_etl_error(session, raised)
    result = BatchResult(session.pipeline.name, name, _status_for(error), redact(str(error)), brief=redact(error.brief))
    with suppress(Exception), Batch.locked(session.store, name) as batch:
        midway = batch.manifest.owes_undo or batch.manifest.publishing
        return _with_bare_report(
            batch, replace(result, revision=batch.manifest.revision if midway else 0), error.for_sender
        )
    return result


def _with_bare_report(batch: Batch, result: BatchResult, notices: Sequence[Notice] = ()) -> BatchResult:
    folder = batch.folder_of(None)
    error_report.write_rejects(folder, [])
    error_report.write_pages(folder, bare_report(batch.name, result.status, notices))
    return replace(result, report=folder / error_report.HTML, rejects=folder / error_report.REJECTS)


def as_dry_run(result: BatchResult) -> BatchResult:
    """The result with sample rows, and without the report, whose folder ends with the dry run."""
    sample = next(reversed(list(result.previews.values())), [])
    message = f"{DRY_RUN} {result.message}".strip()
    return replace(result, message=message, report=None, rejects=None, sample=sample)
