"""What an attempt does: it takes one delivery through the stages, past the gate, into the destinations.

The stages are chained streams, so a chunk passes through all of them while it is in memory. Before anything with an
effect outside the run (a user's code, a remote call, a database), the stream is taken to its end and the gate is asked.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from etl_assets.columns.matching_text import text_found_by
from etl_assets.columns.warnings import watched
from etl_assets.core.counts import Counts
from etl_assets.core.errors import EtlError, Failed, Held
from etl_assets.core.notices import Notice, other_name
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Repeats, Written
from etl_assets.engine import gate, output_files, stored
from etl_assets.engine.facts import Facts
from etl_assets.engine.gate import Closed
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.meter import Meter
from etl_assets.engine.report.wording import Wording
from etl_assets.engine.session import Session
from etl_assets.engine.stages.enrich import enrich
from etl_assets.engine.stages.extract import extract
from etl_assets.engine.stages.load import Loading, summary_of
from etl_assets.engine.stages.transform import transform
from etl_assets.engine.stages.validate import validate
from etl_assets.engine.unusual.measure import measured
from etl_assets.formats.contract import Chunk
from etl_assets.pipeline.declaration import ROW_STAGES
from etl_assets.steps.base import Context, Frames
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery, StageRecord


@dataclass(frozen=True)
class Attempt:
    """The result of an attempt. Without `written` or `error`, only stages before load were asked for, and passed."""

    reused: Mapping[str, StageRecord]
    """The earlier stages, whose stored results it started from."""
    finished: Mapping[str, Meter]
    """The stages that ran to their end. Those that ran ahead of a closed gate do not count."""
    written: list[Written] | None = None
    error: Exception | None = None
    warnings: dict[str, str] = field(default_factory=dict)
    cautions: dict[str, Sequence[Notice]] = field(default_factory=dict)
    """The warnings, for the sender."""


def attempt(session: Session, batch: Batch, delivery: Delivery, stages: Collection[str], holdings: Holdings) -> Attempt:
    """Take a delivery through these stages. An error in them is returned, not raised."""
    wanted = _last_group(stages)
    session.inputs.try_out()
    reused = stored.reusable(session, batch, delivery, ROW_STAGES[: ROW_STAGES.index(wanted[0])])
    with ExitStack() as locks:
        locks.callback(session.publisher.discard)
        running = _RunningAttempt(session, batch, delivery, holdings, reused, locks)
        try:
            written = running.through(wanted)
        except Exception as raised:
            error = running.in_senders_terms(running.earliest(raised))
            finished = running.finished(error.stage if isinstance(error, Closed) else "load")
            return Attempt(reused, finished, error=error, warnings=running.warnings, cautions=running.cautions)
    return Attempt(reused, running.finished("load"), written, warnings=running.warnings, cautions=running.cautions)


def _last_group(stages: Collection[str]) -> list[str]:
    """The last consecutive stages that were asked for. A gap needs a stored result, so all before it are reused."""
    group: list[str] = []
    for before, stage in zip((None, *ROW_STAGES), ROW_STAGES, strict=False):
        if stage in stages:
            group = [*group, stage] if before in group else [stage]
    return group


@dataclass
class _RunningAttempt:
    """The state of an attempt while it runs: a meter for each stage that has begun, and the gate's warnings."""

    session: Session
    batch: Batch
    delivery: Delivery
    holdings: Holdings
    reused: Mapping[str, StageRecord]
    locks: ExitStack

    def __post_init__(self) -> None:
        self._pipeline, self._now = self.session.pipeline, datetime.now(UTC)
        self._meters: dict[str, Meter] = {}
        self._validating: Frames = ()
        self._validation_judged = False
        self.warnings: dict[str, str] = {}
        self.cautions: dict[str, Sequence[Notice]] = {}

    def through(self, stages: list[str]) -> list[Written] | None:
        """Run the stages and, if load is among them, publish. Returns what each destination took."""
        self._check_delivery()
        synced = self.locks.enter_context(ThreadPoolExecutor(1)).submit(self.batch.sync, self.delivery)
        rows = self._first_rows(stages)
        for name, stage in (("transform", transform), ("enrich", enrich)):
            if name in stages:
                external = self._pipeline.plan.is_external(name)
                rows = self._gated(rows) if external else rows
                meter, context = self._begin(name)
                rows = meter.leaving(stage(meter.entering(rows), self._pipeline, context))
                if external:  # These rows cannot be made again.
                    rows = meter.stored = Spool(self.batch.scratch).fill(rows)
        if "load" not in stages:
            deque(rows, maxlen=0)
            self._ask_gate()
            return None
        written = self._stage_destinations(rows)
        synced.result()
        self._publish(written)
        return written

    def in_senders_terms(self, error: Exception) -> Exception:
        """The same error. Its notices get the file's own headers, and its word for a place."""
        if isinstance(error, EtlError):
            meter = self._meters.get("extract")
            wording = Wording(self._pipeline, meter.file if meter else self.reused.get("extract"))
            error.for_sender = list(map(wording.notice, error.for_sender))
        return error

    def _check_delivery(self) -> None:
        if self._pipeline.extract.batch_of(self.delivery.file) is None:
            cure = "Rename the file, or widen the pattern."
            raise Held(
                f'The name {self.delivery.file} does not match "batch" under extract. {cure}',
                for_sender=other_name(text_found_by(self._pipeline.extract.batch or "")),
            )
        stored.check_copy(self.batch, self.delivery)

    def _first_rows(self, stages: list[str]) -> Frames:
        """The rows to start from: those of extract or validate, or of the last stage that is reused."""
        if "validate" in self.reused:
            self._ask_gate()
            return stored.replay(self.session, self.batch, self.delivery, list(self.reused)[-1], self.reused)
        if "validate" not in stages:
            return (chunk.rows for chunk in self._extract())
        meter, context = self._begin("validate")
        rows = validate(meter.entering(self._extract()), self._pipeline, context, meter.wrong_total)
        hides = partial(self._pipeline.plan.hides, "validate")
        rows = watched(rows, self._pipeline.validation.warnings, context.scope, hides, meter.warned)
        self._validating = meter.leaving(measured(rows, self._pipeline.validation, meter.figures))
        return self._validating

    def _extract(self) -> Iterator[Chunk]:
        meter, context = self._begin("extract")
        chunks = self.session.kept_file(self.batch, self.delivery).chunks(meter.file)
        for chunk in meter.leaving(extract(chunks, context)):
            self.session.progress(self.batch.name, meter.file.done)
            yield chunk

    def _stage_destinations(self, rows: Frames) -> list[Written]:
        """Prepare each destination's change, without committing it.

        A single local file is staged in the run's own folder as the rows come. Anything else waits for the gate.
        """
        session, plan = self.session, self._pipeline.plan
        output_files.recall(session, self.batch.manifest)
        rows = self._gated(rows) if plan.is_external("load") else rows
        meter, context = self._begin("load")
        loading = Loading(self._pipeline.load, context, plan.blank_payloads(self._ask_gate_of_repeats))
        rows = meter.leaving(loading.screened(meter.entering(rows)))
        if any(step.drops for step in (*plan.transform, *plan.enrich)):
            rows = meter.storing_places(rows, self.batch.scratch)  # By these a trace tells loaded from filtered.

        def stage(rows: Frames, content: str = "") -> list[Written]:
            receipt = self.holdings.receipt_for(self.delivery, content)
            with meter.timing():
                return loading.stage(rows, receipt, session.publisher, self._summary)

        if loading.is_direct:
            session.publisher.begin(session.destinations, self.batch.scratch)
            written = stage(meter.entering(rows))
            self._ask_gate()
            self._ask_gate_with_destinations(None)
        else:
            spool = self._gated(rows)
            session.publisher.begin(session.destinations, self.batch.scratch)
            self._ask_gate_with_destinations(spool)
            written = stage(spool, self._facts().content)
        facts = replace(self._facts(), written=written)
        if meter.rows != facts.total.remaining:
            raise Failed(
                f"The counts do not add up: {meter.rows:,} rows reached load of {facts.total}. Nothing changed."
            )
        for path in sorted({one.file.identity for one in written if one.file}):  # Only the rows can tell a path.
            self.locks.enter_context(session.store.lock("file", path, shared=True))
        gate.ask(facts, "staged")
        return written

    def _publish(self, written: list[Written]) -> None:
        """Commit the destinations, after a note in the ledger by which the next run finishes a crashed commit."""
        store, content = self.session.store, self._facts().content
        store.claim("hash", content, self.batch.name)
        files = output_files.entries_for(self.session, written)
        for path in filter(None, (entry.identity for entry in files)):
            store.claim("file", path, self.batch.name)
        self.batch.manifest.began_publishing(self.delivery, content, files)
        self.batch.save()
        self.session.publisher.commit()
        self.batch.manifest.files_replaced({entry.destination for entry in files}, files)

    def _gated(self, rows: Frames) -> Spool:
        """Take the rows to their end, onto disk, and ask the gate before anything else sees them."""
        spool = Spool(self.batch.scratch, quick=True).fill(rows)
        self._ask_gate()
        return spool

    def _ask_gate(self) -> None:
        """Raise Closed if the counts so far hold the batch.

        Validation is judged by itself first: what later stages did counts only if it passed.
        """
        if "validate" in self._counts() and not self._validation_judged:
            self._validation_judged = True
            facts = self._facts("validate")
            self.locks.enter_context(self.session.store.lock("hash", facts.content))  # Twins take turns.
            gate.ask(facts, "validated")
        if self._validation_judged:
            gate.ask(self._facts(), "counted")

    def _ask_gate_with_destinations(self, rows: Spool | None) -> None:
        self.holdings.ask()
        gate.ask(replace(self._facts(), rows=rows), "locked")

    def _ask_gate_of_repeats(self, repeats: Sequence[Repeats]) -> None:
        gate.ask(replace(self._facts(), repeats=repeats), "writing")

    def earliest(self, error: Exception) -> Exception:
        """The error to report. A fault of the file or a closed gate goes before a later stage's failure."""
        with suppress(OSError):
            try:
                deque(self._validating, maxlen=0)
                if not self._validation_judged:
                    self._ask_gate()
            except Held as earlier:
                return earlier
        return error

    def _begin(self, stage: str) -> tuple[Meter, Context]:
        meter = self._meters[stage] = Meter(stage, self._pipeline.plan, self._now, Spool(self.batch.scratch))
        context = stored.context_for(self.session, self.batch, self.delivery, self._now, self._problems)
        return meter, replace(
            context,
            scratch=self.batch.scratch,
            report=context.report if stage in self.reused else meter.report,
            tally=meter.tally,
        )

    def _problems(self) -> list[Spool]:
        earlier = [self.batch.problems(self.delivery, record) for record in self.reused.values()]
        return earlier + [meter.problems for meter in self._meters.values()]

    def finished(self, through: str) -> dict[str, Meter]:
        stages = [stage for stage in ROW_STAGES[: ROW_STAGES.index(through) + 1] if stage not in self.reused]
        return {stage: meter for stage in stages if (meter := self._meters.get(stage)) and meter.finished}

    def _counts(self, through: str = "load") -> dict[str, Counts]:
        reused = {
            stage: self.reused[stage].counts
            for stage in ROW_STAGES[: ROW_STAGES.index(through) + 1]
            if stage in self.reused
        }
        return reused | {stage: meter.tally.counts for stage, meter in self.finished(through).items()}

    def _facts(self, through: str = "load") -> Facts:
        extracted = self.reused.get("extract") or self._meters["extract"].record("")
        validated = self.reused.get("validate") or self._meters["validate"]
        return Facts(
            session=self.session,
            batch=self.batch,
            delivery=self.delivery,
            holdings=self.holdings,
            counts=self._counts(through),
            extracted=extracted,
            problems=self._problems,
            wrong_totals=validated.wrong_totals,
            total_notices=validated.total_notices,
            figures=validated.figures,
            warned=validated.warned,
            warnings=self.warnings,
            cautions=self.cautions,
        )

    def _summary(self) -> dict[str, Any]:
        unanswered = [meter.tally.incomplete for meter in self._meters.values()]
        unanswered += [record.incomplete for record in self.reused.values()]
        inputs = self.session.inputs.statistics
        return summary_of(self.batch.name, self._facts().total, inputs, complete=not any(unanswered))
