"""What Dagster's runs are about, as their tags tell."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import dagster as dg

PARTITION = "dagster/partition"
START, END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
ACTIVE = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
AUTOMATION_LOOKS_WITHIN = timedelta(seconds=45)
"""It ticks every 30 seconds by default."""
_NAMES_SHOWN, _LONGEST_NAME = 5, 80


def keys_of(run: dg.DagsterRun, registered: list[str]) -> Sequence[str]:
    if run.tags.get(START) in registered and run.tags.get(END) in registered:
        return registered[registered.index(run.tags[START]) : registered.index(run.tags[END]) + 1]
    return [run.tags[PARTITION]] if PARTITION in run.tags else []


def files_tag(names: Sequence[str]) -> dict[str, str]:
    """A tag that names a run's files. Dagster's list of runs shows one partition, but no range and no sweep's finds."""
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return {"files": ", ".join(name[:_LONGEST_NAME] for name in names[:_NAMES_SHOWN]) + more if names else "none"}


def reader_tag(pipeline: str) -> dict[str, str]:
    """Marks a run in which a user's asset has read the pipeline's rows."""
    return {f"dagster/etl_reads_{pipeline}": "true"}


def readers(instance: dg.DagsterInstance, pipeline: str) -> list[dg.DagsterRun]:
    """The runs that have read rows, until Dagster's automation has seen them end.

    `eager` drops a change upstream that comes while its asset runs, or before the automation's next tick after that.
    So a change that is shown in that time has to be shown again later.
    """
    tags, lately = reader_tag(pipeline), datetime.now(UTC) - AUTOMATION_LOOKS_WITHIN
    filters = (dg.RunsFilter(statuses=ACTIVE, tags=tags), dg.RunsFilter(updated_after=lately, tags=tags))
    return [record.dagster_run for wanted in filters for record in instance.get_run_records(wanted)]


def is_being_read(key: str, runs: list[dg.DagsterRun]) -> bool:
    """Whether one of these runs may have read the partition. A run of several partitions may have read any."""
    return any(run.tags.get(PARTITION, key) == key for run in runs)
