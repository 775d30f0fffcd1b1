"""What Dagster has no public way to do. etl_assets_tests/orchestration/test_internals.py fails when it changes.

When Dagster creates a run, it notes a plan: each selected asset and check, for each partition of the run. If the run
fails, all that was planned and not reported turns red, and if it succeeds, such checks turn to skipped. But which
batches a run touches, and how far each gets, is known only afterwards. So the run corrects its plan.
"""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS

_KEYS_PER_STATEMENT = 500


def add_to_plan(instance: dg.DagsterInstance, run: dg.DagsterRun, step: str, asset: dg.AssetKey, key: str) -> None:
    """Plan this partition of the asset, so that it is red once the run has failed."""
    planned = AssetMaterializationPlannedData(asset, partition=key)
    event = dg.DagsterEvent.build_asset_materialization_planned_event(run.job_name, step, planned)
    instance.report_dagster_event(event, run.run_id, logging.DEBUG)


def drop_from_plan(
    instance: dg.DagsterInstance, run_id: str | None, assets: Collection[dg.AssetKey], keys: list[str]
) -> None:
    """Take partitions out of a run's plan, or out of every run's, as if it had never been meant for them."""
    for start in range(0, len(keys), _KEYS_PER_STATEMENT):
        some = SqlEventLogStorageTable.c.partition.in_(keys[start : start + _KEYS_PER_STATEMENT])
        planned = _update_of_plan(run_id, assets).where(some)
        if _execute(instance, planned.values(partition=None)):
            instance.wipe_asset_cached_status(list(assets))


def drop_whole_plan(instance: dg.DagsterInstance, run_id: str, assets: Collection[dg.AssetKey]) -> None:
    """Take the assets out of a run's plan, so that it is not their latest run, which colours their Overview."""
    _execute(instance, _update_of_plan(run_id, assets).values(asset_key=None))


def _update_of_plan(run_id: str | None, assets: Collection[dg.AssetKey]) -> Any:
    """An update of the events that plan these assets, in one run or in all."""
    events = SqlEventLogStorageTable
    return events.update().where(
        events.c.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value,
        events.c.asset_key.in_([asset.to_string() for asset in assets]),
        *([events.c.run_id == run_id] if run_id else []),
    )


def drop_unreported_checks(instance: dg.DagsterInstance, run_id: str, assets: Collection[dg.AssetKey]) -> None:
    """Forget the planned checks that the run did not report. Each keeps its last result, or shows as not evaluated."""
    checks = AssetCheckExecutionsTable
    unreported = checks.delete().where(
        checks.c.asset_key.in_([asset.to_string() for asset in assets]),
        checks.c.run_id == run_id,
        checks.c.execution_status == "PLANNED",
    )
    _execute(instance, unreported)


def void_results(instance: dg.DagsterInstance, check: dg.AssetCheckKey, key: str) -> None:
    """Make a partition's check show as not evaluated, though an earlier delivery was. The history stays."""
    checks = AssetCheckExecutionsTable
    earlier = checks.update().where(
        checks.c.asset_key == check.asset_key.to_string(), checks.c.check_name == check.name, checks.c.partition == key
    )
    _execute(instance, earlier.values(materialization_event_storage_id=None))


def _execute(instance: dg.DagsterInstance, statement: Any) -> int:
    """Run a statement on the event log, and return how many rows changed. One that is no SQL database is left alone."""
    if not isinstance(storage := instance.event_log_storage, SqlEventLogStorage):
        return 0
    with storage.index_connection() as connection:
        return int(connection.execute(statement).rowcount)


def target_of(record: dg.EventLogRecord | None) -> AssetCheckEvaluationTargetMaterializationData | None:
    """The pointer to a materialization. A check's result counts only if it points to its partition's latest."""
    return record and AssetCheckEvaluationTargetMaterializationData(
        storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
    )


def viewer_of(instance: dg.DagsterInstance, assets: Collection[dg.AssetKey]) -> str:
    """Names the history in which Dagster shows the batches of a pipeline with these assets.

    Another storage, another key prefix and a wipe each start an empty one, which is then brought up to date.
    """
    storage, prefix = instance.event_log_storage, "/".join(next(iter(assets)).path[:-2])
    details = storage._get_assets_details(list(assets)) if isinstance(storage, SqlEventLogStorage) else ()
    wiped = max((one.last_wipe_timestamp or 0 for one in details if one), default=0)
    storage_id = instance.run_storage.get_run_storage_id()  # type: ignore[attr-defined]
    return " ".join(str(part) for part in (storage_id, prefix, wiped) if part)


@contextmanager
def kept_open(instance: dg.DagsterInstance) -> Iterator[None]:
    """Store events through connections that last. Call `sync` before anything relies on those events being there.

    For each event, Dagster would connect several times, compile its statements and look up its tables' columns.
    """
    storage: Any = instance.event_log_storage
    if not isinstance(storage, SqlEventLogStorage) or "has_table" in vars(storage):
        yield
        return
    with ExitStack() as undo:
        _replace(undo, storage, "has_table", cache(storage.has_table))
        is_migrated = storage.has_asset_key_index_cols()
        _replace(undo, storage, "_has_asset_key_index_cols_on_connection", lambda _: is_migrated)
        if isinstance(storage, SqliteEventLogStorage):
            _replace(undo, storage, "_connect", _lasting_sqlite(undo, storage))
        elif hasattr(storage, "postgres_url"):
            _replace(undo, storage, "_engine", _lasting_postgres(undo, storage))
        yield


def sync(instance: dg.DagsterInstance) -> None:
    """Make the assets' events so far outlast a power cut. In Postgres, each does by itself."""
    if isinstance(storage := instance.event_log_storage, SqliteEventLogStorage):
        with suppress(FileNotFoundError), Path(f"{storage.path_for_shard(INDEX_SHARD_NAME)}-wal").open("rb") as log:
            os.fsync(log.fileno())


@contextmanager
def on_stored(instance: dg.DagsterInstance, tell: Callable[[dg.EventLogRecord], None]) -> Iterator[None]:
    """Tell of each event of an asset with the id that it gets, which would else take a query to find out."""

    def store(connection: Any, event: dg.EventLogEntry, event_id: int) -> None:
        usual(connection, event, event_id)
        tell(dg.EventLogRecord(storage_id=event_id, event_log_entry=event))

    with ExitStack() as undo:
        if isinstance(storage := instance.event_log_storage, SqlEventLogStorage):
            usual = storage._store_asset_event
            _replace(undo, storage, "_store_asset_event", store)
        yield


def _replace(undo: ExitStack, storage: object, name: str, value: object) -> None:
    own = vars(storage)
    undo.callback(partial(own.update, {name: own[name]}) if name in own else partial(own.pop, name, None))
    own[name] = value


def _lasting_sqlite(undo: ExitStack, storage: SqliteEventLogStorage) -> Callable[[str], Any]:
    """A `_connect` that reuses its connections, and commits each event at once without syncing it."""
    usual = storage._connect

    @cache
    def engine_of(shard: str) -> sqlalchemy.Engine:
        with usual(shard):  # Creates its tables.
            url, timeout = storage.conn_string_for_shard(shard), SQLITE_BUSY_TIMEOUT_SECONDS
        engine = sqlalchemy.create_engine(url, connect_args={"timeout": timeout})
        sqlalchemy.event.listen(engine, "connect", lambda sqlite, _: sqlite.execute("pragma synchronous = normal"))
        undo.callback(engine.dispose)
        return engine

    @contextmanager
    def connect(shard: str) -> Iterator[sqlalchemy.Connection]:
        with engine_of(shard).begin() as connection:
            yield connection
        if shard != INDEX_SHARD_NAME:  # A run's page follows this file, which a commit alone does not change.
            with suppress(OSError):
                os.utime(storage.path_for_shard(shard))

    return connect


def _lasting_postgres(undo: ExitStack, storage: Any) -> Any:
    from dagster_postgres.utils import create_pg_engine

    # A server may drop a connection that is idle through a long batch, so each is tried before its use.
    options: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_pre_ping": True}
    engine = create_pg_engine(storage.postgres_url, storage._token_provider, **options)
    undo.callback(engine.dispose)
    return engine
