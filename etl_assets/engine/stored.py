"""Stored stage results: whether they still stand, and their rows."""

from collections.abc import Iterator, Sequence

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH, LINE
from etl_assets.core.problems import PROBLEMS
from etl_assets.engine.flow import Flow
from etl_assets.engine.guards import guards
from etl_assets.engine.job import ROW_STAGES, Job
from etl_assets.engine.load import screened
from etl_assets.engine.rejects import all_problems
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery, StageRecord


class NotReady(Failed):
    """A stage was asked for without the stored result that it starts from."""


def standing(job: Job, batch: Batch, delivery: Delivery, stages: tuple[str, ...]) -> dict[str, StageRecord]:
    """The stored results of these stages. Raises NotReady unless each is there and up to date."""

    def stands(stage: str, record: StageRecord | None) -> bool:
        if record is None or (record.pruned and (record.stored or record.problems)):
            return False
        return record.version == job.versions[stage]

    for records in (delivery.partial, delivery.stages):
        if all(stands(stage, records.get(stage)) for stage in stages):
            return {stage: records[stage] for stage in stages}
    records = delivery.partial or delivery.stages
    stage = next(stage for stage in stages if not stands(stage, records.get(stage)))
    pruned = stage in records and records[stage].pruned
    state = "out of date" if stage in records and not pruned else "missing"
    how = " with force" if pruned else ""
    why = f" The batch is held: {delivery.outcome.message}" if job.is_held(delivery) else ""
    raise NotReady(f"The result of {stage} for {batch.name} is {state}. Run {stage} and the stages after it{how}.{why}")


def stage_rows(job: Job, batch: Batch, delivery: Delivery, stage: str) -> Iterator[pl.DataFrame]:
    """Raises NotReady if the result is missing or out of date, and Held if it is behind a closed gate."""
    if stage == "error_report":
        records = standing(job, batch, delivery, tuple(delivery.stages))
        file = None if job.pipeline.plan.sensitive else job.kept(batch, delivery)
        return all_problems([batch.problems(delivery, record) for record in records.values()], file)
    kept = standing(job, batch, delivery, ROW_STAGES[: ROW_STAGES.index(stage) + 1])
    flow = Flow(job, batch, delivery, None, kept, guards=guards)
    if stage != "extract":
        flow.pass_gate(stage)
    return screened(flow)[0] if stage == "load" else flow.rows(stage)


def stage_frame(job: Job, batches: Sequence[str], stage: str) -> pl.DataFrame:
    """The rows of these batches in one frame. A batch that is undone has none."""
    frames = []
    for name in batches:
        with Batch.locked(job.store, name) as batch:
            delivery = batch.manifest.live if stage == "load" else batch.manifest.current
            if delivery:
                frames += [
                    rows.with_columns(pl.lit(name).alias(BATCH)) for rows in stage_rows(job, batch, delivery, stage)
                ]
            elif batch.manifest.current or not batch.manifest.deliveries:
                raise NotReady(f"{name} has no result of {stage} yet. Run it, and see that it is not held.")
    return pl.concat(frames, how="diagonal_relaxed") if frames else _no_rows(job, stage)


def _no_rows(job: Job, stage: str) -> pl.DataFrame:
    schema = PROBLEMS if stage == "error_report" else pl.Schema({LINE: pl.Int64(), **job.pipeline.plan.schema(stage)})
    return schema.to_frame().with_columns(pl.lit("").alias(BATCH))
