"""Finds the changes of a destination's asset that an asset below it has overlooked, and so have to be reported again.

`eager` drops a change that comes while its asset runs, or before the automation's next tick after that.
"""

import time
from collections.abc import Collection, Iterator

import dagster as dg

from etl_assets.orchestration import runs


def overlooked(
    instance: dg.DagsterInstance, repository: dg.RepositoryDefinition, keys: Collection[dg.AssetKey]
) -> Iterator[dg.AssetKey]:
    """Those of `keys` whose last change was overlooked, as soon as a new report would be noticed."""
    for key in keys:
        change = instance.get_latest_materialization_event(key)
        followers = _followers(repository, key)
        if not (change and followers):
            continue
        entries = (record.asset_entry for record in instance.get_asset_records(followers))
        last_runs = [instance.get_run_record_by_id(run_id) for run_id in {one.last_run_id for one in entries} if run_id]
        if _was_overlooked(change, list(filter(None, last_runs))):
            yield key


def _followers(repository: dg.RepositoryDefinition, key: dg.AssetKey) -> list[dg.AssetKey]:
    specs = (assets.get_asset_spec(own) for own, assets in repository.assets_defs_by_key.items())
    return [spec.key for spec in specs if spec.automation_condition and key in (dep.asset_key for dep in spec.deps)]


def _was_overlooked(change: dg.EventLogEntry, last_runs: list[dg.RunRecord]) -> bool:
    """It waits until all the followers are at rest. One that was not would overlook the new report, and so for ever."""
    margin, now = runs.AUTOMATION_LOOKS_WITHIN.total_seconds(), time.time()

    def is_busy(run: dg.RunRecord) -> bool:
        return not run.dagster_run.is_finished or now < (run.end_time or 0) + margin

    if now < change.timestamp + margin or any(map(is_busy, last_runs)):
        return False
    return any(
        run.start_time < change.timestamp < run.end_time + margin
        for run in last_runs
        if run.start_time and run.end_time and run.dagster_run.run_id != change.run_id
    )
