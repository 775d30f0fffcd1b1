"""A pipeline's six stages as one subsettable multi-asset."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import dagster as dg
from pydantic import Field

from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.core.log_fields import fields_of
from etl_assets.engine.feed import Feed
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Request
from etl_assets.orchestration import internals, runs, specs
from etl_assets.orchestration.destination_assets import destination_events
from etl_assets.orchestration.display import Display
from etl_assets.orchestration.lateness import on_time_check
from etl_assets.orchestration.partitions import NEW, batch_partitions, batches_for, forget_vanished
from etl_assets.orchestration.reader import StageReader, stage_of
from etl_assets.pipeline.declaration import Pipeline


class RunOptions(dg.Config):
    force: bool = Field(default=False, description="Run the batch again though nothing has changed.")
    dry_run: bool = Field(default=False, description="Log counts and problems, and write nothing.")
    release: str = Field(default="", description="A reason. With one, a held batch's valid rows are published.")
    released_by: str = Field(default="", description="Who releases it. By default, the user that Dagster runs as.")
    undo: bool = Field(default=False, description="Go back to the batch's previous loaded delivery, or to none.")
    undo_reason: str = Field(default="", description="Why it is undone, which the ledger keeps.")
    undone_by: str = Field(default="", description="Who undoes it. By default, the user that Dagster runs as.")
    only: list[str] | None = Field(default=None, description="Set by the sensor: the file versions that are complete.")


def pipeline_assets(
    pipeline: Pipeline, open_feed: Callable[[], Feed], versions: Mapping[str, str]
) -> dg.AssetsDefinition:
    """The six assets and their checks. A partition is stale if it ran with another version than in `versions`."""
    partitions = batch_partitions(pipeline.name, open_feed)

    @dg.multi_asset(
        name=specs.op_name(pipeline.name),
        specs=[
            spec.replace_attributes(code_version=versions.get(stage_of(spec.key)))
            for spec in specs.asset_specs(pipeline, partitions)
        ],
        check_specs=specs.check_specs(pipeline, partitions),
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def stages(context: dg.AssetExecutionContext, config: RunOptions) -> Iterator[Any]:
        try:
            with (
                _logged_to(context),
                internals.kept_open(context.instance),
                closing(Display(context, open_feed(), assets)) as display,
                internals.on_stored(context.instance, display.remember),
            ):
                yield from _execute(display, config)
        except EtlError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    (assets,) = dg.with_resources([stages], {specs.reader_key(pipeline.name): StageReader(open_feed)})
    return assets


def _execute(display: Display, options: RunOptions) -> Iterator[Any]:
    context, feed, watcher, keys = display.context, display.feed, display.watcher, display.keys
    bad: list[BatchResult] = []
    if len(keys) == 1:  # A job that is executed in process makes its instance after the key was checked.
        context.instance.add_dynamic_partitions(feed.pipeline.name, keys)
    elif keys:
        context.instance.add_run_tags(context.run.run_id, runs.files_tag(keys))
    if not context.selected_asset_keys:
        registered = keys or context.instance.get_dynamic_partitions(feed.pipeline.name)
        # An asset's Overview shows the result that came last.
        for result in sorted(watcher.recorded(batches_for(feed, registered)), key=lambda result: not result.ok):
            yield from display.checks(result)
    elif options.dry_run:
        bad = [result for result in _results(display, options) if not _log_dry_run(context, result)]
    else:
        with watcher.store.alive(context.run.run_id):
            for result in _results(display, options):
                bad += [] if result.ok else [result]
                yield from display.batch(result)
        yield from display.fill_new()
        yield from destination_events(context.instance, feed)
        if keys == [NEW]:
            display.swept(failed=any(not result.revision for result in bad))
        elif options.only is not None:
            forget_vanished(context.instance, feed, display.not_shown)
    if not options.dry_run and any(check.name == specs.ON_TIME for check in context.selected_asset_check_keys):
        yield on_time_check(feed)
    if bad:
        raise EtlError("\n".join(f"{result.batch} is {result.status}. {result.message}" for result in bad[:20]))


def _results(display: Display, options: RunOptions) -> Iterator[BatchResult]:
    context, feed, watcher, keys = display.context, display.feed, display.watcher, display.keys
    if not keys:
        raise PipelineError("The run has no partition. A range's ends must be in the order of their registration.")
    stages = frozenset(map(stage_of, context.selected_asset_keys))
    request = Request(stages, force=options.force, dry_run=options.dry_run, run_id=context.run.run_id)
    batches = batches_for(feed, [key for key in keys if key != NEW])
    if (options.undo_reason or options.undone_by) and not options.undo:
        raise PipelineError('"undo_reason" and "undone_by" go with "undo: true". Nothing was done.')
    if options.release or options.undo:
        return iter([_decide(feed, batches, request, options)])
    ready = None if options.only is None else set(options.only)
    return watcher.sweep(request, ready) if keys == [NEW] else watcher.run(batches, request, ready)


def _decide(feed: Feed, batches: list[str], request: Request, options: RunOptions) -> BatchResult:
    if len(batches) != 1 or request.dry_run or "load" not in request.stages or (options.release and options.undo):
        raise PipelineError("A release or an undo is for one batch, with load selected, and without dry_run.")
    if options.undo:
        return feed.undo(batches[0], reason=options.undo_reason, by=options.undone_by, run_id=request.run_id)
    return feed.release(batches[0], options.release, by=options.released_by, run_id=request.run_id)


def _log_dry_run(context: dg.AssetExecutionContext, result: BatchResult) -> bool:
    problems = f" Problems: {result.main_problems(10)}." if result.problems else ""
    rows = "".join(f"\n{row}" for row in result.sample)
    context.log.info(f"{result.batch} would be {result.status}: {result.counts}. {result.message}{problems}{rows}")
    return result.ok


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
