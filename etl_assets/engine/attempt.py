"""What an attempt does: it takes one delivery through the stages, past the gate, into the destinations.

The stages are chained streams, so a chunk passes through all of them while it is in memory. Before anything with an
effect outside the run (a user's code, a remote call, a database), the stream is taken to its end and the gate is asked.
A transaction that nobody sees is no such effect: see `head_start.py`.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from etl_assets.columns.matching_text import text_found_by
from etl_assets.columns.warnings import watched
from etl_assets.core.background import ahead
from etl_assets.core.errors import Conflict, EtlError, Failed, Held, Stopped
from etl_assets.core.notices import Notice, other_name
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Receipt, Repeats, Written
from etl_assets.engine import gate, head_start, output_files, stored
from etl_assets.engine.attempt_state import AttemptState
from etl_assets.engine.gate import Closed
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.meter import Meter
from etl_assets.engine.report.wording import Wording
from etl_assets.engine.session import Session
from etl_assets.engine.stages.enrich import enrich
from etl_assets.engine.stages.extract import extract
from etl_assets.engine.stages.load import Loading
from etl_assets.engine.stages.transform import transform
from etl_assets.engine.stages.validate import validate
from etl_assets.engine.unusual.measure import measured
from etl_assets.formats.contract import Chunk
from etl_assets.pipeline.declaration import ROW_STAGES
from etl_assets.steps.base import Frames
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
    new_state = partial(AttemptState, session, batch, delivery, holdings, reused)
    with suppress(_FalseStart):
        return _attempt(new_state(), wanted, may_start_early=True)
    return _attempt(new_state(), wanted, may_start_early=False)


class _FalseStart(Exception):
    """A head start did not get to the gate. The attempt is made again without one, and so reports the usual error."""


def _attempt(state: AttemptState, stages: list[str], *, may_start_early: bool) -> Attempt:
    found = partial(Attempt, state.reused, warnings=state.warnings, cautions=state.cautions)
    with ExitStack() as locks:
        locks.callback(state.session.publisher.discard)
        running = _RunningAttempt(state, locks, may_start_early)
        try:
            written = running.through(stages)
        except _FalseStart:
            raise
        except Exception as raised:
            error = running.in_senders_terms(running.earliest(raised))
            return found(state.finished(error.stage if isinstance(error, Closed) else "load"), error=error)
    return found(state.finished(), written)


def _last_group(stages: Collection[str]) -> list[str]:
    """The last consecutive stages that were asked for. A gap needs a stored result, so all before it are reused."""
    group: list[str] = []
    for before, stage in zip((None, *ROW_STAGES), ROW_STAGES, strict=False):
        if stage in stages:
            group = [*group, stage] if before in group else [stage]
    return group


class _RunningAttempt:
    """Chains the stages, and asks the gate between them."""

    def __init__(self, state: AttemptState, locks: ExitStack, may_start_early: bool) -> None:
        self.state, self.locks, self._may_start_early = state, locks, may_start_early
        self.session, self.batch, self.delivery = state.session, state.batch, state.delivery
        self._pipeline = self.session.pipeline
        self._validating: Frames = ()
        self._validation_judged = False

    def through(self, stages: list[str]) -> list[Written] | None:
        """Run the stages and, if load is among them, publish. Returns what each destination took."""
        self._check_delivery()
        synced = self.locks.enter_context(ThreadPoolExecutor(1)).submit(self.batch.sync, self.delivery)
        rows = self._first_rows(stages)
        for name, stage in (("transform", transform), ("enrich", enrich)):
            if name in stages:
                external = self._pipeline.plan.is_external(name)
                rows = self._gated(rows) if external else rows
                meter, context = self.state.begin(name)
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
            meter = self.state.meters.get("extract")
            wording = Wording(self._pipeline, meter.file if meter else self.state.reused.get("extract"))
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
        if "validate" in (reused := self.state.reused):
            self._ask_gate()
            return stored.replay(self.session, self.batch, self.delivery, list(reused)[-1], reused)
        if "validate" not in stages:
            return (chunk.rows for chunk in self._extract())
        meter, context = self.state.begin("validate")
        rows = validate(meter.entering(self._extract()), self._pipeline, context, meter.wrong_total)
        hides = partial(self._pipeline.plan.hides, "validate")
        rows = watched(rows, self._pipeline.validation.warnings, context.scope, hides, meter.warned)
        self._validating = meter.leaving(measured(rows, self._pipeline.validation, meter.figures))
        return self._validating

    def _extract(self) -> Iterator[Chunk]:
        meter, context = self.state.begin("extract")
        chunks = self.session.kept_file(self.batch, self.delivery).chunks(meter.file)
        for chunk in meter.leaving(extract(chunks, context)):
            self.session.progress(self.batch.name, meter.file.done)
            yield chunk

    def _stage_destinations(self, rows: Frames) -> list[Written]:
        """Prepare each destination's change, without committing it.

        A single local file, or a table with a head start, is staged as the rows come. Anything else waits for the gate.
        """
        session, plan = self.session, self._pipeline.plan
        output_files.recall(session, self.batch.manifest)
        rows = self._gated(rows) if plan.is_external("load") else rows
        meter, context = self.state.begin("load")
        loading = Loading(self._pipeline.load, context, plan.blank_payloads(self._ask_gate_of_repeats))
        rows = meter.leaving(loading.screened(meter.entering(rows)))
        if any(step.drops for step in (*plan.transform, *plan.enrich)):
            rows = meter.storing_places(rows, self.batch.scratch)  # By these a trace tells loaded from filtered.

        def stage(rows: Frames, content: str = "", at_end: Callable[[], Receipt] | None = None) -> list[Written]:
            receipt = self.state.holdings.receipt_for(self.delivery, content)
            with meter.timing():
                return loading.stage(rows, receipt, session.publisher, self.state.summary, at_end)

        rows = chain([next(rows)], rows)  # The first chunk tells whether a head start is due.
        if loading.is_direct:
            session.publisher.begin(session.destinations, self.batch.scratch)
            written = stage(meter.entering(rows))
            self._ask_gate()
            self._ask_gate_with_destinations(None)
        elif self._may_start_early and head_start.is_due(self.state):
            with self._head_start(rows) as coming:
                written = stage(meter.entering(coming), at_end=self._ask_gate_after_head_start)
        else:
            spool = self._gated(rows)
            session.publisher.begin(session.destinations, self.batch.scratch)
            self._ask_gate_with_destinations(spool)
            written = stage(spool, self.state.facts().content)
        facts = replace(self.state.facts(), written=written)
        if meter.rows != facts.total.remaining:
            raise Failed(
                f"The counts do not add up: {meter.rows:,} rows reached load of {facts.total}. Nothing changed."
            )
        for path in sorted({one.file.identity for one in written if one.file}):  # Only the rows can tell a path.
            self.locks.enter_context(session.store.lock("file", path, shared=True))
        gate.ask(facts, "staged")
        return written

    @contextmanager
    def _head_start(self, rows: Frames) -> Iterator[Frames]:
        """Take the database's turn, and read on in a thread while the block writes."""
        try:
            self.session.publisher.begin(self.session.destinations, self.batch.scratch)
            self.state.holdings.ask()
            if not head_start.is_new_to_tables(self.state):
                raise Conflict("Another run has just loaded this batch.")
            with closing(ahead(rows)) as coming:
                yield coming
        except Closed:
            raise
        except Stopped:
            self._validating, self._validation_judged = (), True  # The gate cannot judge a part of the file.
            raise
        except Exception as error:
            raise _FalseStart from error

    def _ask_gate_after_head_start(self) -> Receipt:
        """Twins need no lock of their own here. They take turns in the database, where the second finds the first."""
        self._validation_judged = True
        gate.ask(self.state.facts("validate"), "validated")
        gate.ask(facts := self.state.facts(), "counted")
        gate.ask(facts, "locked")
        return self.state.holdings.receipt_for(self.delivery, facts.content)

    def _publish(self, written: list[Written]) -> None:
        """Commit the destinations, after a note in the ledger by which the next run finishes a crashed commit."""
        claim = partial(self.session.store.claim, batch=self.batch.name, scratch=self.batch.scratch)
        claim("hash", content := self.state.facts().content)
        if (lower := self.batch.name.lower()) != self.batch.name and not self._pipeline.extract.by_arrival:
            claim("name", lower)
        files = output_files.entries_for(self.session, written)
        for path in filter(None, (entry.identity for entry in files)):
            claim("file", path)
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
        if "validate" in self.state.counts() and not self._validation_judged:
            self._validation_judged = True
            facts = self.state.facts("validate")
            self.locks.enter_context(self.session.store.lock("hash", facts.content))  # Twins take turns.
            gate.ask(facts, "validated")
        if self._validation_judged:
            gate.ask(self.state.facts(), "counted")

    def _ask_gate_with_destinations(self, rows: Spool | None) -> None:
        self.state.holdings.ask()
        gate.ask(replace(self.state.facts(), rows=rows), "locked")

    def _ask_gate_of_repeats(self, repeats: Sequence[Repeats]) -> None:
        gate.ask(replace(self.state.facts(), repeats=repeats), "writing")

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
