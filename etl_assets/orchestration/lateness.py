"""`expect_every` and `expect_by`: a check that fails when nothing has arrived."""

from collections.abc import Callable

import dagster as dg

from etl_assets.engine.feed import Feed
from etl_assets.orchestration import specs
from etl_assets.pipeline.declaration import Pipeline


def on_time_check(feed: Feed) -> dg.AssetCheckEvaluation:
    found = feed.watch_lateness()
    times = {"nothing new since": found.since, "next due": found.due}
    metadata = {name: dg.MetadataValue.timestamp(time) for name, time in times.items() if time}
    return dg.AssetCheckEvaluation(specs.asset_key(feed.pipeline, "extract"), specs.ON_TIME, not found.late, metadata)


def lateness_sensor(pipeline: Pipeline, open_feed: Callable[[], Feed]) -> dg.SensorDefinition:
    """A sensor that reports the on-time check when its result changes, as no run happens when nothing arrives."""

    @dg.sensor(
        name=f"{pipeline.name}_on_time",
        description=f"Alerts unless something arrives {pipeline.expectation}.",
        minimum_interval_seconds=specs.sensor_interval(pipeline),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def on_time(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        check = on_time_check(open_feed())
        state = "on time" if check.passed else "late"
        if state == context.cursor:
            return dg.SensorResult(skip_reason=f"Still {state}.", cursor=state)
        return dg.SensorResult(asset_events=[check], cursor=state)

    return on_time
