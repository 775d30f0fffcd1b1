"""The sensor that turns what the engine says is needed into runs."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import dagster as dg
import msgspec

from etl_assets.core.names import natural_key
from etl_assets.engine.feed import Feed
from etl_assets.engine.needs import MOST_PER_TICK, Look, Memory, Need, asked
from etl_assets.engine.watch import Watcher
from etl_assets.orchestration import internals, runs, specs
from etl_assets.orchestration.destination_assets import destination_events, destination_keys, reported_again
from etl_assets.orchestration.overlooked import overlooked
from etl_assets.orchestration.partitions import NEW, batches_for, key_for
from etl_assets.orchestration.reloading import ask_for_reload
from etl_assets.pipeline.declaration import Pipeline

_TIME_TO_BEGIN, _CLOCKS_DIFFER_BY = 600, 5
_MOST_RUNS, _LONGEST_RANGE = 25, 200
_A_RUN = "a run to end"


def inbox_sensor(
    pipeline: Pipeline,
    open_feed: Callable[[], Feed],
    job: Any,
    assets: Collection[dg.AssetKey],
    versions: Mapping[str, str],
) -> dg.SensorDefinition:
    """The sensor that runs what the pipeline needs. `versions` are those with which its assets were defined."""

    def is_ours(run: dg.DagsterRun) -> bool:
        return run.job_name == job.name or any(key in assets for key in run.asset_selection or ())

    @dg.sensor(
        name=f"{pipeline.name}_sensor",
        job=job,
        description="Runs new and corrected files, retries failed batches, and shows what was done outside Dagster.",
        minimum_interval_seconds=specs.sensor_interval(pipeline),
        default_status=dg.DefaultSensorStatus.RUNNING if pipeline.sensor.enabled else dg.DefaultSensorStatus.STOPPED,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, feed, now = context.instance, open_feed(), time.time()
        memory = msgspec.json.decode(context.cursor or "{}", type=Memory)
        watcher = feed.watched_by(internals.viewer_of(instance, assets))
        # Runs are listed before the ledger is read: one that ends in between must not look as if it had done nothing.
        active = list(filter(is_ours, _active_runs(instance, watcher)))
        for run in filter(is_ours, _stopped_runs(instance, memory.looked or now)):
            _leave_untouched_batches(instance, feed, watcher, run, assets)
        memory.looked = now
        look = watcher.look(memory, now)
        remark = ask_for_reload(pipeline.name, look.versions) if look.versions != versions else ""
        tick = _tick(instance, pipeline.name, look, memory, active, remark)
        if tick.run_requests or active:  # A run reports the destinations as it ends.
            return tick
        events = list(destination_events(instance, feed, only_missing=True))
        if not events and context.repository_def:
            again = overlooked(instance, context.repository_def, destination_keys(feed.pipeline))
            events = [reported_again(instance, key) for key in again]
        return tick._replace(asset_events=[*events])

    return sensor


def _tick(
    instance: dg.DagsterInstance, name: str, look: Look, memory: Memory, active: list[dg.DagsterRun], remark: str
) -> dg.SensorResult:
    registered = list(instance.get_dynamic_partitions(name))
    busy, readers = {key for run in active for key in runs.keys_of(run, registered)}, runs.readers(instance, name)
    free = [need for need in look.needs if not ({NEW, _key(need)} & busy or _is_too_soon(need, memory, readers))]
    due = [need for need in free if not need.waits_for][:MOST_PER_TICK]
    # A partition that somebody deleted comes back with its history, since only an undo unloads a batch.
    missing = {*map(key_for, look.batches), *map(_key, due)}.difference(registered)
    added = sorted(missing, key=natural_key)
    groups = list(islice(_groups(due, registered + added), max(0, _MOST_RUNS - len(active))))
    for need in (need for group in groups for need in group):
        asked(need, memory, memory.looked)
    waiting = look.waiting + Counter(need.waits_for or _A_RUN for need in free)
    waiting[_A_RUN] += len(look.needs) - len(free)
    waits = [f"{count:,} waiting for {what}." for what, count in waiting.items() if count]
    return dg.SensorResult(
        run_requests=[_request(name, group) for group in groups],
        skip_reason=None if groups else " ".join([*(waits or ["Nothing is new."]), remark]).strip(),
        dynamic_partitions_requests=[dg.AddDynamicPartitionsRequest(name, added)] if added else [],
        cursor=msgspec.json.encode(memory).decode(),
    )


def _key(need: Need) -> str:
    return NEW if need.batch is None else key_for(need.batch)


def _is_too_soon(need: Need, memory: Memory, readers: list[dg.DagsterRun]) -> bool:
    """Whether showing a change again must wait, since downstream runs are still reading the batch."""
    return need.only_shows and need.key in memory.tries and runs.is_being_read(_key(need), readers)


def _active_runs(instance: dg.DagsterInstance, watcher: Watcher) -> Iterator[dg.DagsterRun]:
    """The runs that are under way. One whose process died is failed here, or it would block its batches for good."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=runs.ACTIVE)):
        run = record.dagster_run
        # One that died before its step began cannot be told from a slow one. A second run would only wait its turn.
        overdue = time.time() - (record.start_time or time.time()) > _TIME_TO_BEGIN
        if watcher.store.died(run.run_id):
            with suppress(Exception):  # Under Celery the run's own process waits on. It may be gone too.
                instance.run_launcher.terminate(run.run_id)
            instance.report_run_failed(run, "The process that ran this step died. Its batches will be run again.")
        elif not overdue or watcher.store.has_begun(run.run_id):
            yield run


def _stopped_runs(instance: dg.DagsterInstance, since: float) -> list[dg.DagsterRun]:
    stopped = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED],
        updated_after=datetime.fromtimestamp(since - _CLOCKS_DIFFER_BY, UTC),
    )
    return [record.dagster_run for record in instance.get_run_records(stopped)]


def _leave_untouched_batches(
    instance: dg.DagsterInstance, feed: Feed, watcher: Watcher, run: dg.DagsterRun, assets: Collection[dg.AssetKey]
) -> None:
    """Correct the plan of a run that was killed or canceled, and so could not do that itself."""
    keys = [key for key in runs.keys_of(run, list(instance.get_dynamic_partitions(feed.pipeline.name))) if key != NEW]
    if run.status == dg.DagsterRunStatus.FAILURE:  # Those that it may have harmed stay red.
        keys = [key for key, name in zip(keys, batches_for(feed, keys), strict=True) if not watcher.is_in_trouble(name)]
    internals.drop_unreported_checks(instance, run.run_id, assets)
    internals.drop_from_plan(instance, run.run_id, assets, keys)


def _groups(needs: list[Need], order: list[str]) -> Iterator[list[Need]]:
    """The needs of each run. Those that are neighbours among the partitions share one."""
    place = {key: at for at, key in enumerate(order)}
    group: list[Need] = []
    for need in sorted(needs, key=lambda need: place[_key(need)]):
        last = group[-1] if group else None
        if last and (
            need.alone or last.alone or len(group) == _LONGEST_RANGE or place[_key(need)] > place[_key(last)] + 1
        ):
            yield group
            group = []
        group.append(need)
    if group:
        yield group


def _request(pipeline: str, group: list[Need]) -> dg.RunRequest:
    only, keys = [version for need in group for version in need.files], list(map(_key, group))
    config = {"ops": {specs.op_name(pipeline): {"config": {"only": only}}}}
    if len(keys) == 1:
        return dg.RunRequest(partition_key=keys[0], run_config=config)
    return dg.RunRequest(tags={runs.START: keys[0], runs.END: keys[-1], **runs.files_tag(keys)}, run_config=config)
