"""What Dagster has no public way to do. etl_assets_tests/orchestration/test_internals.py fails when it changes.

When Dagster creates a run, it notes a plan: each selected asset and check, for each partition of the run. If the run
fails, all that was planned and not reported turns red, and if it succeeds, such checks turn to skipped. But which
batches a run touches, and how far each gets, is known only afterwards. So the run corrects its plan.
"""

import logging
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage

_KEYS_PER_STATEMENT = 500


def add_to_plan(instance: dg.DagsterInstance, run: dg.DagsterRun, step: str, asset: dg.AssetKey, key: str) -> None:
    """So that this partition of the asset is red once the run has failed."""
    planned = AssetMaterializationPlannedData(asset, partition=key)
    event = dg.DagsterEvent.build_asset_materialization_planned_event(run.job_name, step, planned)
    instance.report_dagster_event(event, run.run_id, logging.DEBUG)


def drop_from_plan(
    instance: dg.DagsterInstance, run_id: str | None, assets: Collection[dg.AssetKey], keys: list[str]
) -> None:
    """So that these partitions look as if the run, or without one any run, had never been meant for them."""
    events = SqlEventLogStorageTable
    for start in range(0, len(keys), _KEYS_PER_STATEMENT):
        planned = events.update().where(
            events.c.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value,
            events.c.asset_key.in_([asset.to_string() for asset in assets]),
            events.c.partition.in_(keys[start : start + _KEYS_PER_STATEMENT]),
            *([events.c.run_id == run_id] if run_id else []),
        )
        if _execute(instance, planned.values(partition=None)):
            instance.wipe_asset_cached_status(list(assets))


def drop_whole_plan(instance: dg.DagsterInstance, run_id: str, assets: Collection[dg.AssetKey]) -> None:
    """So that the run is not the assets' latest either, by whose end their Overview is red or green."""
    events = SqlEventLogStorageTable
    planned = events.update().where(
        events.c.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value,
        events.c.asset_key.in_([asset.to_string() for asset in assets]),
        events.c.run_id == run_id,
    )
    _execute(instance, planned.values(asset_key=None))


def drop_unreported_checks(instance: dg.DagsterInstance, run_id: str, assets: Collection[dg.AssetKey]) -> None:
    """So that each keeps its last result, or else shows as not evaluated."""
    checks = AssetCheckExecutionsTable
    unreported = checks.delete().where(
        checks.c.asset_key.in_([asset.to_string() for asset in assets]),
        checks.c.run_id == run_id,
        checks.c.execution_status == "PLANNED",
    )
    _execute(instance, unreported)


def void_results(instance: dg.DagsterInstance, check: dg.AssetCheckKey, key: str) -> None:
    """So that the partition shows as not evaluated, though an earlier delivery was. The history stays."""
    checks = AssetCheckExecutionsTable
    earlier = checks.update().where(
        checks.c.asset_key == check.asset_key.to_string(), checks.c.check_name == check.name, checks.c.partition == key
    )
    _execute(instance, earlier.values(materialization_event_storage_id=None))


def _execute(instance: dg.DagsterInstance, statement: Any) -> int:
    """Returns how many rows changed. An event log that is no SQL database is left as it is."""
    if not isinstance(storage := instance.event_log_storage, SqlEventLogStorage):
        return 0
    with storage.index_connection() as connection:
        return int(connection.execute(statement).rowcount)


def target_of(record: dg.EventLogRecord | None) -> AssetCheckEvaluationTargetMaterializationData | None:
    """A check's result counts for a partition only if it points to the partition's latest materialization."""
    return record and AssetCheckEvaluationTargetMaterializationData(
        storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
    )


def viewer_of(instance: dg.DagsterInstance) -> str:
    """Tells one Dagster storage from another, so that a new one is brought up to date."""
    return str(instance.run_storage.get_run_storage_id())  # type: ignore[attr-defined]


@contextmanager
def kept_open(instance: dg.DagsterInstance, *runs: str) -> Iterator[None]:
    """Dagster connects anew for each event, and SQLite checkpoints whenever the last connection closes.

    An idle connection of ours, which holds no lock that a writer waits for, spares it that.
    """
    path_of = getattr(instance.event_log_storage, "path_for_shard", None)
    with ExitStack() as connections:
        for path in map(path_of, ("index", *runs)) if path_of else ():
            connections.enter_context(closing(sqlite3.connect(path))).execute("pragma schema_version").fetchall()
        yield
