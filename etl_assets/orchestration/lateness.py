"""`expect_every`: a check that fails when nothing has arrived."""

from collections.abc import Callable

import dagster as dg

from etl_assets.engine.feed import Feed
from etl_assets.orchestration import specs
from etl_assets.pipeline.declaration import Pipeline


def on_time_check(feed: Feed) -> dg.AssetCheckEvaluation:
    late, last = feed.watched_by("").overdue()
    metadata = {"nothing new since": dg.MetadataValue.timestamp(last)}
    return dg.AssetCheckEvaluation(specs.asset_key(feed.pipeline.name, "extract"), specs.ON_TIME, not late, metadata)


def lateness_sensor(pipeline: Pipeline, open_feed: Callable[[], Feed]) -> dg.SensorDefinition:
    """No run happens when nothing arrives, so a sensor reports the check, each time that its result changes."""

    @dg.sensor(
        name=f"{pipeline.name}_on_time",
        description=f"Alerts when nothing has arrived for {pipeline.expect_every}.",
        minimum_interval_seconds=max(1, int(pipeline.sensor.interval.total_seconds())),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def on_time(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        check = on_time_check(open_feed())
        state = "on time" if check.passed else "late"
        return dg.SensorResult(asset_events=[] if state == context.cursor else [check], cursor=state)

    return on_time
