"""A pipeline's six stages as one subsettable multi-asset."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from pydantic import Field

from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.core.log_fields import fields_of
from etl_assets.engine.feed import Feed
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Request
from etl_assets.engine.watch import Watcher
from etl_assets.orchestration import events, specs
from etl_assets.orchestration.destination_assets import destination_events
from etl_assets.orchestration.event_log import kept_open
from etl_assets.orchestration.lateness import on_time_check
from etl_assets.orchestration.partitions import NEW, batch_partitions, batches_for, key_for, register
from etl_assets.orchestration.reader import StageReader
from etl_assets.pipeline.declaration import STAGES, Pipeline


class RunOptions(dg.Config):
    force: bool = Field(default=False, description="Run the batch again though nothing has changed.")
    dry_run: bool = Field(default=False, description="Log counts and problems, and write nothing.")
    release: str = Field(default="", description="A reason. With one, a held batch's valid rows are published.")
    released_by: str = Field(default="Dagster", description="Who releases it, for the ledger.")
    only: list[str] | None = Field(default=None, description="Set by the sensor: the file versions that are complete.")


def pipeline_assets(pipeline: Pipeline, open_feed: Callable[[], Feed]) -> dg.AssetsDefinition:
    partitions = batch_partitions(pipeline.name, open_feed)

    @dg.multi_asset(
        name=pipeline.name,
        specs=specs.asset_specs(pipeline, partitions),
        check_specs=specs.check_specs(pipeline, partitions),
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def stages(context: dg.AssetExecutionContext, config: RunOptions) -> Iterator[Any]:
        try:
            with _logged_to(context), kept_open(context.instance, context.run.run_id):
                yield from _materialize(context, open_feed(), config)
        except EtlError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    (assets,) = dg.with_resources([stages], {specs.reader_key(pipeline.name): StageReader(open_feed)})
    return assets


def _materialize(context: dg.AssetExecutionContext, feed: Feed, options: RunOptions) -> Iterator[Any]:
    keys = [context.partition_key] if context.has_partition_key else list(context.partition_keys)
    watcher, bad = feed.watched_by(viewer_of(context.instance)), []
    if len(keys) == 1:  # A job that is executed in process makes its instance after the key was checked.
        context.instance.add_dynamic_partitions(feed.pipeline.name, keys)
    if not keys:
        raise PipelineError(
            "The range holds no partition. Its ends must be in the order in which they were registered."
        )
    if options.dry_run:
        bad = [
            result for result in _results(context, feed, keys, options, watcher) if not _log_dry_run(context, result)
        ]
    else:
        with watcher.store.alive(context.run.run_id):
            for result in _results(context, feed, keys, options, watcher):
                bad += [] if result.ok else [result]
                yield from _events(context, feed, result, keys, watcher)
        yield from _closing_events(context, feed, keys)
        yield from destination_events(context.instance, feed)
    if bad:
        raise EtlError("\n".join(f"{result.batch} is {result.status}. {result.message}" for result in bad[:20]))


def _results(
    context: dg.AssetExecutionContext, feed: Feed, keys: list[str], options: RunOptions, watcher: Watcher
) -> Iterator[BatchResult]:
    stages = frozenset(key.path[-1] for key in context.selected_asset_keys)
    request = Request(stages, force=options.force, dry_run=options.dry_run, run_id=context.run.run_id)
    ready = None if options.only is None else set(options.only)
    if options.release and (len(keys) > 1 or options.dry_run or "load" not in stages):
        raise PipelineError("A release is for one batch, with load selected and without dry_run.")
    if keys == [NEW]:
        return watcher.sweep(request, ready)
    batches = batches_for(feed, [key for key in keys if key != NEW])
    if options.release:
        return iter([feed.release(batches[0], options.release, by=options.released_by, run_id=request.run_id)])
    return watcher.run(batches, request, ready)


def _events(
    context: dg.AssetExecutionContext, feed: Feed, result: BatchResult, keys: list[str], watcher: Watcher
) -> Iterator[Any]:
    key = key_for(result.batch)
    if keys == [NEW]:
        if not result.revision or watcher.has_shown(result):
            return
        register(context.instance, result.pipeline, [result.batch])
    made = events.materializations(feed.pipeline, result)
    assets = [event for event in made if event.asset_key in context.selected_asset_keys]
    selected = {check.name for check in context.selected_asset_check_keys}
    checks = [event for event in events.checks(feed.pipeline, result) if event.check_name in selected]
    shown: list[events.Event] = [*assets, *checks]
    for event in shown:
        yield event if keys == [key] else events.for_partition(event, key)
    if result.revision and len(context.selected_asset_keys) == len(STAGES):
        watcher.mark_shown(result)


def _closing_events(context: dg.AssetExecutionContext, feed: Feed, keys: list[str]) -> Iterator[Any]:
    if NEW in keys:  # Left missing, it would keep assets that wait for all partitions from ever running.
        for asset in context.selected_asset_keys:
            yield dg.AssetMaterialization(
                asset, metadata={events.ROWS: 0}, partition=NEW, tags={"dagster/data_version": "none"}
            )
    if any(check.name == specs.ON_TIME for check in context.selected_asset_check_keys):
        yield on_time_check(feed)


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
