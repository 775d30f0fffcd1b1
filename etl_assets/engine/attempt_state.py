"""What an attempt knows so far, from the stages that it reused and those that it has begun."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from etl_assets.core.counts import Counts
from etl_assets.core.notices import Notice
from etl_assets.core.spool import Spool
from etl_assets.engine import stored
from etl_assets.engine.facts import Facts
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.meter import Meter
from etl_assets.engine.session import Session
from etl_assets.engine.stages.load import summary_of
from etl_assets.pipeline.declaration import ROW_STAGES
from etl_assets.steps.base import Context
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery, StageRecord


@dataclass(frozen=True)
class AttemptState:
    """A meter for each stage that has begun, and the gate's warnings."""

    session: Session
    batch: Batch
    delivery: Delivery
    holdings: Holdings
    reused: Mapping[str, StageRecord]
    now: datetime = field(default_factory=partial(datetime.now, UTC))
    meters: dict[str, Meter] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)
    cautions: dict[str, Sequence[Notice]] = field(default_factory=dict)

    def begin(self, stage: str) -> tuple[Meter, Context]:
        meter = self.meters[stage] = Meter(stage, self.session.pipeline.plan, self.now, Spool(self.batch.scratch))
        context = stored.context_for(self.session, self.batch, self.delivery, self.now, self._problems)
        return meter, replace(
            context,
            scratch=self.batch.scratch,
            report=context.report if stage in self.reused else meter.report,
            tally=meter.tally,
        )

    def _problems(self) -> list[Spool]:
        earlier = [self.batch.problems(self.delivery, record) for record in self.reused.values()]
        return earlier + [meter.problems for meter in self.meters.values()]

    def finished(self, through: str = "load") -> dict[str, Meter]:
        stages = [stage for stage in _up_to(through) if stage not in self.reused]
        return {stage: meter for stage in stages if (meter := self.meters.get(stage)) and meter.finished}

    def counts(self, through: str = "load") -> dict[str, Counts]:
        reused = {stage: self.reused[stage].counts for stage in _up_to(through) if stage in self.reused}
        return reused | {stage: meter.tally.counts for stage, meter in self.finished(through).items()}

    def facts(self, through: str = "load") -> Facts:
        extracted = self.reused.get("extract") or self.meters["extract"].record("")
        validated = self.reused.get("validate") or self.meters["validate"]
        return Facts(
            session=self.session,
            batch=self.batch,
            delivery=self.delivery,
            holdings=self.holdings,
            counts=self.counts(through),
            extracted=extracted,
            problems=self._problems,
            wrong_totals=validated.wrong_totals,
            total_notices=validated.total_notices,
            figures=validated.figures,
            warned=validated.warned,
            warnings=self.warnings,
            cautions=self.cautions,
            reaching_load=load.stored if (load := self.meters.get("load")) else None,
        )

    def summary(self) -> dict[str, Any]:
        unanswered = [meter.tally.incomplete for meter in self.meters.values()]
        unanswered += [record.incomplete for record in self.reused.values()]
        inputs = self.session.inputs.statistics
        return summary_of(self.batch.name, self.facts().total, inputs, complete=not any(unanswered))


def _up_to(stage: str) -> Sequence[str]:
    return ROW_STAGES[: ROW_STAGES.index(stage) + 1]
