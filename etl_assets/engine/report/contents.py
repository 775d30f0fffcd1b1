"""Gathers what the sender's report shows. No engineer's message is among it, so none can reach the sender."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import polars as pl

from etl_assets.columns.warnings import Warned
from etl_assets.core.counts import Counts
from etl_assets.core.names import PART
from etl_assets.core.notices import CORRECT, UNEXPLAINED, WAIT, Notice, quoted
from etl_assets.core.places import place_in_words
from etl_assets.core.problems import PROBLEMS
from etl_assets.core.secrets import MASK
from etl_assets.engine.deletes import absent_columns
from etl_assets.engine.report.left_out import left_out
from etl_assets.engine.report.lookback import Lookback, lacks_values
from etl_assets.engine.report.problem_words import HIDDEN, Problem, ProblemWording, as_sent
from etl_assets.engine.report.rule_words import REFUSED
from etl_assets.engine.report.wording import records
from etl_assets.engine.stages.rejects import Group
from etl_assets.formats.contract import SkippedLine
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.records import Delivery, StageRecord

_VERDICTS = {
    "loaded": "We have loaded the file.",
    "incomplete": "We have loaded the file.",
    "held": "We have not loaded the file.",
    "failed": "We could not finish loading the file, because of a fault on our side.",
    "pending": "We have checked the file, and have not loaded it yet.",
    "undone": "We have taken the file's records out again.",
}
_COUNTS = {
    "read": "Records in the file",
    "added": "Made from those",
    "loaded": "Loaded",
    "rejected": "With problems",
    "filtered": "Left out on purpose",
    "held": "Waiting",
}
_SKIPPED = {"separator": "Names the separator", "title": "Title", "header": "Header", "footer": "Footer"}
_BY_SHEET = "Ask us for a spreadsheet of the records with problems, and correct them there."
"""Where each arrival is a batch, the same file would be loaded a second time."""
_NO_NEED = "Nothing. You need not send the file again."


@dataclass(frozen=True)
class Section:
    """One kind of problem or warning, with its first few records."""

    problem: Problem
    count: int
    found: Sequence[tuple[str, str]]
    """The place of each, and what stands there."""


@dataclass(frozen=True)
class Report:
    file: str
    verdict: str
    tone: str
    """`good`, `mixed` or `bad`."""
    reasons: Sequence[Notice]
    asks: Sequence[str]
    written: datetime = field(default_factory=lambda: datetime.now(UTC))
    received: datetime | None = None
    hash: str = ""
    counts: Sequence[tuple[str, int]] = ()
    problems: Sequence[Section] = ()
    warnings: Sequence[Section] = ()
    remarks: Sequence[str] = ()
    skipped: Sequence[tuple[str, str, str]] = ()
    """The lines that are not records: the place, kind and text of each."""
    unlisted: int = 0
    numbering: str = "line"


def bare_report(file: str, status: str, notices: Sequence[Notice]) -> Report:
    """The verdict alone, as for a batch that has no delivery."""
    reasons = list(dict.fromkeys(notices or [UNEXPLAINED] * (status == "held")))
    asks = list(dict.fromkeys(one.ask for one in reasons if one.ask))
    if len(asks) > 1 and WAIT in asks:
        asks.remove(WAIT)
    tone = "bad" if reasons else "good" if status in ("loaded", "incomplete") else "mixed"
    usual = "Put this right and send the file again, or tell us if it is right as it is." if reasons else _NO_NEED
    return Report(file, _VERDICTS["held" if reasons else status], tone, reasons, asks or [usual])


def report_of(
    pipeline: Pipeline, delivery: Delivery, groups: Sequence[Group], lookback: Lookback, *, earlier_stay: bool
) -> Report:
    outcome, stages = delivery.outcome, delivery.stages.values()
    extracted = delivery.stages.get("extract")
    wording, report = ProblemWording(pipeline, extracted), bare_report(delivery.file, outcome.status, outcome.notices)
    if outcome.counts.rejected and report.tone == "good":
        report = replace(
            report, tone="mixed", verdict=f"We have loaded the file, except for {records(outcome.counts.rejected)}."
        )
    if any(group.rule != REFUSED for group in groups):
        cure = _BY_SHEET if pipeline.extract.by_arrival and delivery.was_published else CORRECT
        report = replace(
            report,
            asks=list(dict.fromkeys([*(one for one in report.asks if one not in (_NO_NEED, WAIT, CORRECT)), cure])),
        )
    if unread := left_out(pipeline, extracted):
        asks = [*(one for one in report.asks if one != _NO_NEED), f"{unread.what} {unread.ask}"]
        report = replace(report, asks=asks, tone="mixed" if report.tone == "good" else report.tone)
    remarks = [one.what for one in outcome.cautions if one not in report.reasons]
    if earlier_stay and outcome.status == "held":
        remarks.append("The records that we loaded from the earlier version of this file stay as they are.")
    remarks += _decisions(delivery)
    remarks += _of_layout(pipeline, extracted, wording) if extracted else ()
    if absent := absent_columns(pipeline.plan, delivery.stages):
        remarks.append(f"No record has {quoted(*map(wording.header, absent))}.")
    skipped = [
        _skipped(line, wording, hidden=bool(pipeline.plan.sensitive)) for record in stages for line in record.skipped
    ]
    return replace(
        report,
        received=delivery.arrived,
        hash=delivery.sent_hash,
        counts=_counts(outcome.counts) if extracted else (),
        problems=[_problem(group, wording, lookback, pipeline) for group in groups],
        warnings=[_warning(one, wording) for record in stages for one in record.warned.values()],
        remarks=remarks,
        skipped=skipped,
        numbering=wording.numbering,
        unlisted=sum(record.skipped_in_all for record in stages) - len(skipped),
    )


def _counts(counts: Counts) -> list[tuple[str, int]]:
    return [(_COUNTS[name], count) for name, count in vars(counts).items() if count or name in ("read", "loaded")]


def _problem(group: Group, wording: ProblemWording, lookback: Lookback, pipeline: Pipeline) -> Section:
    def open_cells(place: str) -> str:
        cells = lookback.cells.get(place, {}) if lacks_values(group) else {}
        return ", ".join(
            f"{wording.header(name)}: {HIDDEN if pipeline.plan.hides('validate', name) else cells[name] or '(blank)'}"
            for name in (pipeline.validation.columns if group.rule == REFUSED else problem.columns)
            if name in cells
        )

    def found(example: dict[str, Any], sent: str | None) -> tuple[str, str]:
        place = place_in_words(example) if example["line"] else ""
        earlier = lookback.earlier.get((place, group.column)) if group.rule == "unique" else None
        where = wording.place(place) + (f", as on {wording.place(earlier)}" if earlier else "")
        return where, (open_cells(place) or HIDDEN) if sent is None else sent

    problem = wording.problem(group.stage, group.column, group.rule)
    if group.is_a_total:
        problem = replace(problem, what=f"{problem.what} If this row is a total, leave it out or tell us.")
    sent = pl.DataFrame(group.examples, PROBLEMS).select(as_sent()).to_series()
    return Section(problem, group.count, list(map(found, group.examples, sent)))


def _warning(warned: Warned, wording: ProblemWording) -> Section:
    def values(place: str) -> str:
        return ", ".join(
            f"{wording.header(name)}: {HIDDEN if value == MASK else value}"
            for name, value in warned.values.get(place, {}).items()
        )

    problem = wording.condition(warned.name, warned.condition)
    return Section(problem, warned.count, [(wording.place(place), values(place)) for place in warned.examples])


def _decisions(delivery: Delivery) -> Iterator[str]:
    """The amendments and releases, without names and reasons, which were written for colleagues."""
    for one in delivery.amendments:
        yield f"On {one.at:%Y-%m-%d} we corrected {records(one.changed)} by hand, and left out {one.dropped:,}."
    for release in delivery.releases:
        yield f"On {release.at:%Y-%m-%d} we looked at the file, and let it pass a check that had stopped it."


def _of_layout(pipeline: Pipeline, extracted: StageRecord, wording: ProblemWording) -> Iterator[str]:
    if extracted.parts:
        yield f"We read these sheets or files: {quoted(*extracted.parts)}."
    if extracted.other_columns and pipeline.validation.other_columns == "ignore":
        yield f"We do not use these columns: {quoted(*extracted.other_columns)}."


def _skipped(line: SkippedLine, wording: ProblemWording, *, hidden: bool) -> tuple[str, str, str]:
    place = wording.place(place_in_words({PART: line.part, "line": line.line}))
    text = HIDDEN if hidden else line.text.rstrip("\t").replace("\t", " | ")
    return place, _SKIPPED.get(line.kind, "Total, note or the like"), text
