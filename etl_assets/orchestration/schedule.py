"""`schedule`: a fetch, or a sweep of the inbox, at set times."""

from typing import Any

import dagster as dg

from etl_assets.core.errors import PipelineError
from etl_assets.orchestration.partitions import NEW
from etl_assets.pipeline.operation import Schedule


def sweep_schedule(name: str, schedule: Schedule, target: Any) -> dg.ScheduleDefinition:
    def sweep(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        context.instance.add_dynamic_partitions(name, [NEW])
        return dg.RunRequest(partition_key=NEW)

    try:
        return dg.ScheduleDefinition(
            name=f"{name}_schedule",
            job=target,
            cron_schedule=schedule.cron,
            execution_timezone=schedule.timezone,
            execution_fn=sweep,
            description="Takes whatever is new in the source.",
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise PipelineError(
            f'schedule.cron: "{schedule.cron}" is not a cron line. For 06:00 daily, write "0 6 * * *".'
        ) from None


def check_cron(schedule: Schedule) -> None:
    """Raises PipelineError for a line that Dagster would refuse."""
    sweep_schedule("trial", schedule, dg.define_asset_job("trial"))
