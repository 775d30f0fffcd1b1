"""Definitions as a function of the declarations."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import dagster as dg

from etl_assets.core.errors import PipelineError
from etl_assets.engine.feed import Feed
from etl_assets.orchestration.assets import pipeline_assets
from etl_assets.orchestration.broken import broken_definitions
from etl_assets.orchestration.destination_assets import destination_assets
from etl_assets.orchestration.lateness import lateness_sensor
from etl_assets.orchestration.reloading import versions_of
from etl_assets.orchestration.schedule import sweep_schedule
from etl_assets.orchestration.sensor import inbox_sensor
from etl_assets.orchestration.specs import job_name, op_name
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.families import address
from etl_assets.pipeline.loader import load_each


def build_definitions(
    pipelines: Iterable[Pipeline | str | os.PathLike[str]], *, executor: dg.ExecutorDefinition | None = None
) -> dg.Definitions:
    """Assets, checks, a job, sensors and any schedule for each pipeline or pipeline file.

    A file is read again for each run and tick, so an edit needs no reload. A broken file becomes a red asset
    that says what is wrong, and the other pipelines work on.
    """
    declared = list(pipelines)
    built: dict[str, dg.Definitions] = {}
    loaded = [pipeline for pipeline in declared if isinstance(pipeline, Pipeline)]
    for pipeline in loaded:
        built[_unused(pipeline.name, built)] = _definitions(pipeline, partial(Feed, pipeline))
    broken: list[tuple[Path, str]] = []
    for file, found in load_each(Path(file).resolve() for file in declared if not isinstance(file, Pipeline)):
        if isinstance(found, PipelineError):
            broken.append((file, str(found)))
            continue
        try:
            built[_unused(found.name, built)] = _definitions(found, partial(Feed, address(file, found)))
            loaded.append(found)
        except (PipelineError, dg.DagsterInvalidDefinitionError) as error:
            broken.append((file, f"{file}: {error}"))
    for file, message in broken:
        name, definitions = broken_definitions(file, message, built)
        built[name] = definitions
    return dg.Definitions.merge(*built.values(), dg.Definitions(destination_assets(loaded), executor=executor))


def _unused(name: str, built: dict[str, dg.Definitions]) -> str:
    """The name, unless it clashes with another pipeline's. Dagster keeps the names of ops and jobs in one list."""
    ours = {op_name(name), job_name(name)}
    for other in built:
        if other == name:
            raise PipelineError(f'another pipeline is named "{name}" too. Give this one its own "name".')
        if ours & {op_name(other), job_name(other)}:
            raise PipelineError(f'in Dagster, the name "{name}" clashes with "{other}". Give this one another "name".')
    return name


def _definitions(pipeline: Pipeline, open_feed: Callable[[], Feed]) -> dg.Definitions:
    versions = versions_of(Feed(pipeline))
    assets = pipeline_assets(pipeline, open_feed, versions)
    job = dg.define_asset_job(job_name(pipeline.name), [assets], description=f"All stages of {pipeline.name}.")
    late = [lateness_sensor(pipeline, open_feed)] if pipeline.expectation else []
    return dg.Definitions(
        assets=[assets],
        jobs=[job],
        sensors=[inbox_sensor(pipeline, open_feed, job, assets.keys, versions), *late],
        schedules=[sweep_schedule(pipeline.name, pipeline.schedule, job)] if pipeline.schedule else [],
    )
