"""Puts into counts and words how an attempt ended."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Literal

from etl_assets.core.counts import Counts
from etl_assets.core.errors import EtlError, Held, PipelineError, first_line
from etl_assets.core.secrets import redact
from etl_assets.destinations.contract import Written
from etl_assets.engine.flow import Flow
from etl_assets.engine.gate import Closed
from etl_assets.engine.rejects import Group
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.manifest import Outcome, Output, ProblemKind, StageRecord

_PROBLEMS_KEPT, _NAMES_SHOWN = 10, 20
_MOST_OFTEN = " Most often: "


def finished(flow: Flow, error: Exception | None) -> list[str]:
    """The stages that ran to their end and count. Those that ran ahead of a closed gate do not."""
    return [
        stage for stage in flow.counts(error.stage if isinstance(error, Closed) else "load") if stage not in flow.kept
    ]


def describe(
    flow: Flow, stages: Mapping[str, StageRecord], written: Sequence[Written] | None, error: Exception | None
) -> Outcome:
    total = sum((record.counts for record in stages.values()), Counts())
    outcome = Outcome(
        counts=replace(total, held=total.remaining),
        version=flow.job.version,
        terms=flow.job.terms,
        at=datetime.now(UTC),
    )
    if error:
        outcome.status, outcome.message = in_words(error, flow.job.pipeline)
        live = flow.batch.manifest.live
        outcome.message += (
            " The rows that were loaded before stay." if live and not live.undone and isinstance(error, Held) else ""
        )
        cause = error.cause if isinstance(error, Held) else None
        outcome.causes = error.causes if isinstance(error, Closed) else [cause] if cause else []
    elif written is not None:
        outcome.status = "incomplete" if flow.incomplete else "loaded"
        outcome.counts = replace(total, loaded=flow.runs["load"].rows)
        outcome.outputs = [Output(**asdict(one)) for one in written]
        outcome.message = " ".join(_remarks(flow, stages["extract"], written))
    return outcome


def in_words(error: Exception, pipeline: Pipeline) -> tuple[Literal["held", "failed"], str]:
    """A step that does not fit this file's columns holds it: only another file or another pipeline will help."""
    if isinstance(error, EtlError):
        return "held" if isinstance(error, Held | PipelineError) else "failed", redact(str(error))
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename and not error.filename2 else ""
        return "failed", redact(f"{error.strerror or first_line(error)}{place}. Mend that, and run the batch again.")
    if pipeline.plan.sensitive:
        return "failed", f"Unexpected {type(error).__name__}."
    logging.getLogger("etl_assets").debug("Unexpected error", exc_info=error)
    return "failed", redact(f"Unexpected {type(error).__name__}: {first_line(error)}")


def _remarks(flow: Flow, extracted: StageRecord, written: Sequence[Written]) -> Iterator[str]:
    if flow.incomplete:
        yield f"Remote enrichment failed for {flow.incomplete:,} rows. The next run asks again for those only."
    for one in written:
        if one.removed:
            yield f"Removed {one.removed:,} earlier rows from {one.destination}."
        if one.outranked:
            yield f"{one.outranked:,} rows are outranked by newer ones in {one.destination}."
    yield from drift(flow.job.pipeline, extracted)


def drift(pipeline: Pipeline, extracted: StageRecord) -> Iterator[str]:
    """How the file's columns differ from the declared ones."""
    if extracted.other_columns and pipeline.validation.other_columns != "keep":
        yield f"Undeclared columns were ignored: {_some(extracted.other_columns)}."
    if extracted.rows_above:
        yield f"{extracted.rows_above:,} full rows above the header were taken for a title, and not read."
    if extracted.absent_columns:
        yield f"Column drift: no record has {_some(extracted.absent_columns)}."


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(name[:100] for name in names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def add_problems(outcome: Outcome, groups: Sequence[Group]) -> None:
    """A held batch's message names its main problem. Only a step's own words could quote a value."""
    outcome.problems = [
        ProblemKind(stage=group.stage, column=group.column, rule=group.rule, count=group.count)
        for group in groups[:_PROBLEMS_KEPT]
    ]
    if (
        groups
        and {"max_error_rate", "max_errors", "min_rows"} & {*outcome.causes}
        and _MOST_OFTEN not in outcome.message
    ):
        main = groups[0]
        words = main.examples[0]["message"] if main.stage in ("extract", "validate") else f"{main.rule}."
        outcome.message += f"{_MOST_OFTEN}{main.column or 'whole record'}, {words}"
