"""A pipeline's six stages as one subsettable multi-asset."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dagster as dg
from pydantic import Field

from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.core.log_fields import fields_of
from etl_assets.engine import operations, recording, watch
from etl_assets.engine.batch_run import run_batch, run_batches
from etl_assets.engine.job import Job, Request
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Selection
from etl_assets.orchestration import events, specs
from etl_assets.orchestration.event_log import kept_open
from etl_assets.orchestration.lateness import on_time_check
from etl_assets.orchestration.partitions import NEW, batch_partitions, key_for, register, target_for
from etl_assets.orchestration.reader import StageReader
from etl_assets.pipeline.declaration import STAGES, Pipeline


class RunOptions(dg.Config):
    force: bool = Field(default=False, description="Run the batch again though nothing has changed.")
    dry_run: bool = Field(default=False, description="Log counts and problems, and write nothing.")
    release: str = Field(default="", description="A reason. With one, a held batch's valid rows are published.")
    released_by: str = Field(default="Dagster", description="Who releases it, for the ledger.")
    only: list[str] | None = Field(default=None, description="Set by the sensor: the file versions that are complete.")


def pipeline_assets(pipeline: Pipeline, open_job: Callable[[], Job]) -> dg.AssetsDefinition:
    partitions = batch_partitions(pipeline.name, open_job)

    @dg.multi_asset(
        name=pipeline.name,
        specs=specs.asset_specs(pipeline, partitions),
        check_specs=specs.check_specs(pipeline, partitions),
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def stages(context: dg.AssetExecutionContext, config: RunOptions) -> Iterator[Any]:
        try:
            with open_job() as job, _logged_to(context), kept_open(context.instance, context.run.run_id):
                yield from _materialize(context, job, config)
        except EtlError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    (assets,) = dg.with_resources([stages], {specs.reader_key(pipeline.name): StageReader(open_job)})
    return assets


def _materialize(context: dg.AssetExecutionContext, job: Job, options: RunOptions) -> Iterator[Any]:
    keys = [context.partition_key] if context.has_partition_key else list(context.partition_keys)
    viewer, bad = viewer_of(context.instance), []
    if len(keys) == 1:  # A job that is executed in process makes its instance after the key was checked.
        context.instance.add_dynamic_partitions(job.pipeline.name, keys)
    if not keys:
        raise PipelineError(
            "The range holds no partition. Its ends must be in the order in which they were registered."
        )
    if options.dry_run:
        bad = [result for result in _results(context, job, keys, options, viewer) if not _log_dry_run(context, result)]
    else:
        with job.store.alive(context.run.run_id):
            for result in _results(context, job, keys, options, viewer):
                bad += [] if result.ok else [result]
                yield from _events(context, job, result, keys, viewer)
        yield from _closing_events(context, job, keys)
    if bad:
        raise EtlError("\n".join(f"{result.batch} is {result.status}. {result.message}" for result in bad[:20]))


def _results(
    context: dg.AssetExecutionContext, job: Job, keys: list[str], options: RunOptions, viewer: str
) -> Iterator[BatchResult]:
    stages = frozenset(key.path[-1] for key in context.selected_asset_keys)
    request = Request(stages, force=options.force, dry_run=options.dry_run, run_id=context.run.run_id)
    selection, unattended = Selection(job), replace(request, unattended=True)
    if options.release and (len(keys) > 1 or options.dry_run or "load" not in stages):
        raise PipelineError("A release is for one batch, with load selected and without dry_run.")
    if keys == [NEW]:
        ready = watch.settled_files(job, selection) if options.only is None else set(options.only)
        yield from run_batches(job, watch.restricted(job, selection.everything(stale=False), ready, viewer), unattended)
        return
    for key in [key for key in keys if key != NEW]:
        try:
            target = target_for(job, selection, key)
        except PipelineError as error:
            yield BatchResult(job.pipeline.name, key, "failed", str(error))
            continue
        if options.release:
            yield operations.release(job, str(target.batch), options.release, options.released_by, request.run_id)
        elif options.only is None:
            yield run_batch(job, target, replace(request, stale=True))
        else:
            yield from run_batches(job, watch.restricted(job, [target], set(options.only), viewer), unattended)


def _events(
    context: dg.AssetExecutionContext, job: Job, result: BatchResult, keys: list[str], viewer: str
) -> Iterator[Any]:
    key = key_for(result.batch)
    if keys == [NEW]:
        if not result.revision or job.store.read(result.batch).shown.get(viewer) == result.revision:
            return
        register(context.instance, result.pipeline, [result.batch])
    made = events.materializations(result, recording.previews(job, result))
    assets = [event for event in made if event.asset_key in context.selected_asset_keys]
    selected = {check.name for check in context.selected_asset_check_keys}
    checks = [event for event in events.checks(job.pipeline, result) if event.check_name in selected]
    shown: list[events.Event] = [*assets, *checks]
    for event in shown:
        yield event if keys == [key] else events.for_partition(event, key)
    if result.revision and len(context.selected_asset_keys) == len(STAGES):
        watch.mark_shown(job, result, viewer)


def _closing_events(context: dg.AssetExecutionContext, job: Job, keys: list[str]) -> Iterator[Any]:
    if NEW in keys:  # Left missing, it would keep assets that wait for all partitions from ever running.
        for asset in context.selected_asset_keys:
            yield dg.AssetMaterialization(
                asset, metadata={events.ROWS: 0}, partition=NEW, tags={"dagster/data_version": "none"}
            )
    if any(check.name == specs.ON_TIME for check in context.selected_asset_check_keys):
        yield on_time_check(job)


def _log_dry_run(context: dg.AssetExecutionContext, result: BatchResult) -> bool:
    problems = f" Problems: {result.main_problems(10)}." if result.problems else ""
    rows = "".join(f"\n{row}" for row in result.sample)
    context.log.info(f"{result.batch} would be {result.status}: {result.counts}. {result.message}{problems}{rows}")
    return result.ok


def viewer_of(instance: dg.DagsterInstance) -> str:
    """Tells one Dagster storage from another, so that a new one is brought up to date."""
    return str(instance.run_storage.get_run_storage_id())  # type: ignore[attr-defined]


@contextmanager
def _logged_to(context: dg.AssetExecutionContext) -> Iterator[None]:
    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            context.log.log(record.levelno, record.getMessage(), extra=fields_of(record))

    log, handler = logging.getLogger("etl_assets"), Forward(logging.INFO)
    level = log.level
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
