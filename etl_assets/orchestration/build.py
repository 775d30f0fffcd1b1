"""Definitions as a function of the declarations."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import dagster as dg

from etl_assets.core.errors import PipelineError
from etl_assets.engine.feed import Feed
from etl_assets.orchestration.assets import pipeline_assets
from etl_assets.orchestration.destination_assets import destination_assets
from etl_assets.orchestration.lateness import lateness_sensor
from etl_assets.orchestration.partitions import batch_partitions, key_for
from etl_assets.orchestration.reloading import versions_of
from etl_assets.orchestration.schedule import sweep_schedule
from etl_assets.orchestration.sensor import inbox_sensor
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.families import address
from etl_assets.pipeline.loader import load_pipelines, name_for


def build_definitions(
    pipelines: Iterable[Pipeline | str | os.PathLike[str]], *, executor: dg.ExecutorDefinition | None = None
) -> dg.Definitions:
    """Assets, checks, a job, sensors and any schedule for each pipeline or pipeline file.

    A file is read again for each run and tick, so an edit needs no reload. A broken file becomes a red asset
    that says what is wrong, and the other pipelines work on.
    """
    built: dict[str, dg.Definitions] = {}
    loaded: list[Pipeline] = []
    for declared in pipelines:
        if isinstance(declared, Pipeline):
            built[_unused(declared.name, built)] = _definitions(declared, lambda pipeline=declared: Feed(pipeline))  # type: ignore[misc]
            loaded.append(declared)
            continue
        file = Path(declared).resolve()
        try:
            for pipeline in load_pipelines(file):
                built[_unused(pipeline.name, built)] = _definitions(pipeline, partial(Feed, address(file, pipeline)))
                loaded.append(pipeline)
        except (PipelineError, dg.DagsterInvalidDefinitionError) as error:
            name = name_for(file) + ("" if name_for(file) not in built else f"_{len(built)}")
            with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # About the backfill policy.
                built[name] = _broken(
                    name, file, str(error) if str(error).startswith(str(file)) else f"{file}: {error}"
                )
    return dg.Definitions.merge(
        *built.values(), dg.Definitions(destination_assets(loaded), executor=executor), dg.Definitions()
    )


def _unused(name: str, built: dict[str, dg.Definitions]) -> str:
    if name in built:
        raise PipelineError(f'another pipeline is named "{name}" too. Give this one its own "name".')
    return name


def _definitions(pipeline: Pipeline, open_feed: Callable[[], Feed]) -> dg.Definitions:
    versions = versions_of(Feed(pipeline))
    assets = pipeline_assets(pipeline, open_feed, versions)
    job = dg.define_asset_job(f"{pipeline.name}_job", [assets], description=f"All stages of {pipeline.name}.")
    late = [lateness_sensor(pipeline, open_feed)] if pipeline.expectation else []
    return dg.Definitions(
        assets=[assets],
        jobs=[job],
        sensors=[inbox_sensor(pipeline, open_feed, job, assets.keys, versions), *late],
        schedules=[sweep_schedule(pipeline.name, pipeline.schedule, job)] if pipeline.schedule else [],
    )


def _broken(name: str, file: Path, message: str) -> dg.Definitions:
    """An asset that says what is wrong, and a sensor that runs it once, which turns it red."""
    logging.getLogger("etl_assets").error("%s", message)
    cure, partitions = f"{message}\nMend the file, then reload the definitions.", f"{name}_broken"
    headline = message.removeprefix(f"{file}: ").partition("\n")[0]

    def refuse() -> Feed:
        raise PipelineError(message)

    @dg.asset(
        key=[name, "broken_pipeline_file"],
        group_name=name,
        description=f"{headline}\n\n```\n{cure}\n```",
        partitions_def=batch_partitions(partitions, refuse),
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def asset() -> None:
        raise dg.Failure(cure, allow_retries=False)

    @dg.sensor(name=partitions, target=asset, description=headline, default_status=dg.DefaultSensorStatus.RUNNING)
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if context.cursor == message:
            return dg.SkipReason(cure)
        context.instance.add_dynamic_partitions(partitions, [key_for(file.name)])
        context.update_cursor(message)
        return dg.RunRequest(partition_key=key_for(file.name))

    return dg.Definitions(assets=[asset], sensors=[sensor])
