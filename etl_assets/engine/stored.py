"""A stage's result, for whoever wants to read it."""

from collections.abc import Iterator

import polars as pl

from etl_assets.engine.attempt import standing
from etl_assets.engine.flow import Flow
from etl_assets.engine.job import ROW_STAGES, Job
from etl_assets.engine.load import screened
from etl_assets.engine.rejects import all_problems
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery


def stage_rows(job: Job, batch: Batch, delivery: Delivery, stage: str) -> Iterator[pl.DataFrame]:
    """Raises NotReady if the result is missing or out of date, and Held if it is behind a closed gate."""
    if stage == "error_report":
        records = standing(job, batch, delivery, tuple(delivery.stages))
        file = None if job.pipeline.plan.sensitive else job.kept(batch, delivery)
        return all_problems([batch.problems(delivery, record) for record in records.values()], file)
    kept = standing(job, batch, delivery, ROW_STAGES[: ROW_STAGES.index(stage) + 1])
    flow = Flow(job, batch, delivery, None, kept)
    if stage != "extract":
        flow.pass_gate(stage)
    return screened(flow)[0] if stage == "load" else flow.rows(stage)
