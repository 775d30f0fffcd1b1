"""One delivery's way through the stages.

The stages are chained streams, so a chunk passes through all of them while it is in memory. Where the next stage would
have an effect outside the run (a user's code, a remote call, a database), the stream is first taken to its end and the
gate is asked.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from etl_assets.core.counts import Counts
from etl_assets.core.errors import Held
from etl_assets.core.spool import Spool
from etl_assets.engine.extract import extract
from etl_assets.engine.gate import Closed, verdict
from etl_assets.engine.job import ROW_STAGES, Job
from etl_assets.engine.stage_run import StageRun
from etl_assets.engine.validate import validate
from etl_assets.formats.contract import Chunk
from etl_assets.steps.base import Context, Frames
from etl_assets.steps.loop import apply_steps
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery, StageRecord

OTHER_COLUMNS = "other_columns"


def drain(items: Iterator[object]) -> None:
    deque(items, maxlen=0)


class Flow:
    """`kept` are the earlier stages whose stored results stand. `guards` is asked once, with the first gate."""

    def __init__(
        self,
        job: Job,
        batch: Batch,
        delivery: Delivery,
        scratch: Path | None,
        kept: Mapping[str, StageRecord],
        *,
        guards: Callable[["Flow"], list[Held]] = lambda flow: [],
        dry_run: bool = False,
    ) -> None:
        self.job, self.batch, self.delivery, self.scratch, self.kept = job, batch, delivery, scratch, kept
        self.file = job.kept(batch, delivery, scratch)
        self.dry_run = dry_run
        self.runs: dict[str, StageRun] = {}
        self._pipeline = job.pipeline
        self._guards: Callable[[Flow], list[Held]] | None = guards
        self._validated: Iterator[pl.DataFrame] = iter(())
        self._now = datetime.now(UTC)

    def rows(self, stage: str) -> Iterator[pl.DataFrame]:
        """The rows that leave a stage before load: as stored, or else made now."""
        if stage in self.kept and self.kept[stage].stored:
            return iter(self.batch.rows(self.delivery, self.kept[stage]))
        if stage == "extract":
            return (chunk.rows for chunk in self._extract())
        if stage == "validate":
            self._validated = self._validate()
            return self._validated
        before = ROW_STAGES[ROW_STAGES.index(stage) - 1]
        frames: Frames = self.rows(before)
        run, context = self.begin(stage)
        steps = self._pipeline.plan.steps(stage)
        if not self._pipeline.plan.is_external(stage):
            return run.leaving(apply_steps(steps, run.entering(frames), context))
        frames = Spool(self.scratch).fill(frames)
        self.pass_gate(before)
        run.stored = Spool(self.scratch).fill(run.leaving(apply_steps(steps, frames, context)))
        return iter(run.stored)

    def _extract(self) -> Iterator[Chunk]:
        run, context = self.begin("extract")
        for chunk in run.leaving(extract(self.file.chunks(run.info), context)):
            self.job.progress(self.batch.name, run.info.done)
            yield chunk

    def _validate(self) -> Iterator[pl.DataFrame]:
        run, context = self.begin("validate")
        checks, rules = self._pipeline.plan.checks, self._pipeline.validation.rules
        return run.leaving(validate(run.entering(self._extract()), self.file.layout, checks, rules, context))

    def begin(self, stage: str) -> tuple[StageRun, Context]:
        plan = self._pipeline.plan
        now = self.kept[stage].now if stage in self.kept else self._now
        run = self.runs[stage] = StageRun(stage, plan, now, Spool(self.scratch))
        return run, Context(
            batch=self.batch.name,
            now=now,
            spelling=self._pipeline.validation.spelling,
            input=self.job.inputs.table,
            scratch=self.scratch,
            memo=None if self.dry_run else self.batch.memo(self.delivery),
            dry_run=self.dry_run,
            hide_values=bool(plan.sensitive),
            report=(lambda _: None) if stage in self.kept else run.report,
            rejected_with=self._rejected_with,
            tally=run.tally,
        )

    def counts(self, through: str = "load") -> dict[str, Counts]:
        """What each finished stage did, up to and including `through`."""
        fresh = {stage: run.tally.counts for stage, run in self.runs.items() if run.finished}
        known = fresh | {stage: record.counts for stage, record in self.kept.items()}
        return {stage: known[stage] for stage in ROW_STAGES[: ROW_STAGES.index(through) + 1] if stage in known}

    @property
    def incomplete(self) -> int:
        fresh = (run.tally.incomplete for stage, run in self.runs.items() if stage not in self.kept)
        return sum(fresh) + sum(record.incomplete for record in self.kept.values())

    @property
    def waived(self) -> frozenset[str]:
        """The holds that are turned off or released. The guards have had their say on bytes that are loaded."""
        live, guards = self.batch.manifest.live, self._pipeline.guards
        passed = frozenset(dict(guards)) if live and live.hash == self.delivery.hash else guards.off
        return passed.union(*(release.causes for release in self.delivery.releases))

    def pass_gate(self, stage: str) -> None:
        """Raises Closed. The gate after validate comes first: what later stages did counts only if that is open."""
        gate, releases = self._pipeline.validation.gate, self.delivery.releases
        if self._guards:
            guards, self._guards = self._guards, None
            others = [reason for reason in (*self._other_columns(), *guards(self)) if reason.cause not in self.waived]
            if reasons := verdict(gate, self.counts("validate"), releases) + others:
                raise Closed("validate", reasons)
        if reasons := verdict(gate, self.counts(stage), releases):
            raise Closed(stage, reasons)

    def _other_columns(self) -> Iterator[Held]:
        if self._pipeline.validation.other_columns == "hold":
            names = self.kept["extract"].other_columns if "extract" in self.kept else self.runs["extract"].info.others
            if names:
                message = f"other_columns is hold, and the file has undeclared columns: {', '.join(names)}."
                yield Held(message, cause=OTHER_COLUMNS)

    def earliest(self, error: Exception) -> Exception:
        """A later stage can fail while the file is being read. A fault of the file, or the first gate, comes first."""
        with suppress(OSError):
            try:
                drain(self._validated)
                if self._guards and "validate" in self.counts():
                    self.pass_gate("validate")
            except Held as earlier:
                return earlier
        return error

    def _rejected_with(self, column: str) -> pl.Series:
        spools = [self.batch.problems(self.delivery, record) for record in self.kept.values()]
        spools += [run.problems for run in self.runs.values()]
        lines = pl.concat([pl.Series("line", dtype=pl.Int64), *(found["line"] for spool in spools for found in spool)])
        return self.file.with_a_value(lines, self._pipeline.plan.shapes["enrich"].sources([column]) | {column})
