"""The sensor that turns what the engine says is needed into runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import dagster as dg
import msgspec

from etl_assets.engine import watch
from etl_assets.engine.feed import Feed
from etl_assets.engine.watch import Memory, Need, Watcher
from etl_assets.orchestration.assets import viewer_of
from etl_assets.orchestration.partitions import NEW, key_for
from etl_assets.pipeline.declaration import Pipeline

_START, _END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
_ACTIVE = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
_TIME_TO_BEGIN = 600
_MOST_RUNS, _LONGEST_RANGE = 25, 200


def inbox_sensor(pipeline: Pipeline, open_feed: Callable[[], Feed], target: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{pipeline.name}_sensor",
        job=target,
        description="Runs new and corrected files, retries failed batches, and shows what was done outside Dagster.",
        minimum_interval_seconds=max(1, int(pipeline.sensor.interval.total_seconds())),
        default_status=dg.DefaultSensorStatus.RUNNING if pipeline.sensor.enabled else dg.DefaultSensorStatus.STOPPED,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        memory = msgspec.json.decode(context.cursor or "{}", type=Memory)
        return _tick(context.instance, open_feed(), target.name, memory)

    return sensor


def _tick(instance: dg.DagsterInstance, feed: Feed, job_name: str, memory: Memory) -> dg.SensorResult:
    name, now, watcher = feed.pipeline.name, time.time(), feed.watched_by(viewer_of(instance))
    # Runs are listed before the ledger is read: one that ends in between must not look as if it had done nothing.
    runs = _active_runs(instance, watcher, name, job_name)
    due = watcher.due(memory, now)
    if not due:
        return dg.SensorResult(skip_reason=f"{len(memory.since):,} files are waiting.", cursor=_text(memory))
    registered = list(instance.get_dynamic_partitions(name))
    busy = {key for run in runs for key in _keys(run, registered)}
    due = [need for need in due if NEW not in busy and _key(need) not in busy][: watch.MOST_PER_TICK]
    known = set(registered)
    added = [_key(need) for need in due if _key(need) not in known]
    groups = list(islice(_groups(due, registered + added), max(0, _MOST_RUNS - len(runs))))
    for need in (need for group in groups for need in group):
        watch.asked(need, memory, now)
    return dg.SensorResult(
        run_requests=[_request(name, group) for group in groups],
        dynamic_partitions_requests=[dg.AddDynamicPartitionsRequest(name, added)] if added else [],
        cursor=_text(memory),
    )


def _text(memory: Memory) -> str:
    return msgspec.json.encode(memory).decode()


def _key(need: Need) -> str:
    return NEW if need.batch is None else key_for(need.batch)


def _active_runs(instance: dg.DagsterInstance, watcher: Watcher, pipeline: str, job_name: str) -> list[dg.DagsterRun]:
    """Dagster cannot tell that a machine or a worker died. Its run would block batches, and a place in the queue."""
    active = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_ACTIVE)):
        run = record.dagster_run
        # One that died before its step began cannot be told from a slow one. A second run would only wait its turn.
        lost = time.time() - (record.start_time or time.time()) > _TIME_TO_BEGIN and not watcher.store.has_begun(
            run.run_id
        )
        if watcher.store.died(run.run_id):
            with suppress(Exception):  # Under Celery the run's own process waits on. It may be gone too.
                instance.run_launcher.terminate(run.run_id)
            instance.report_run_failed(run, "The process that ran this step died. Its batches will be run again.")
        elif not lost and (
            run.job_name == job_name or any(pipeline in key.path[-2:-1] for key in run.asset_selection or ())
        ):
            active.append(run)
    return active


def _keys(run: dg.DagsterRun, registered: list[str]) -> Sequence[str]:
    if run.tags.get(_START) in registered and run.tags.get(_END) in registered:
        return registered[registered.index(run.tags[_START]) : registered.index(run.tags[_END]) + 1]
    return [run.tags.get("dagster/partition", "")]


def _groups(needs: list[Need], order: list[str]) -> Iterator[list[Need]]:
    """Needs that are neighbours among the partitions share a run."""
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
    config = {"ops": {pipeline: {"config": {"only": [version for need in group for version in need.files]}}}}
    if len(group) == 1:
        return dg.RunRequest(partition_key=_key(group[0]), run_config=config)
    return dg.RunRequest(tags={_START: _key(group[0]), _END: _key(group[-1])}, run_config=config)
