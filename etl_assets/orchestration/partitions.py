"""A partition per batch, which exists as soon as somebody asks for it."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import click
import dagster as dg

from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.core.names import natural_key
from etl_assets.engine.job import Job
from etl_assets.engine.selection import Selection, Target
from etl_assets.orchestration.event_log import kept_open

NEW = "_new"
"""The partition whose run takes whatever is new: it fetches a URL, or sweeps the inbox."""
_LONGEST = 200


def key_for(batch: str) -> str:
    """The batch's name, unless that would break Dagster's ranges, tags or storage."""
    if batch != NEW and len(batch.encode()) <= _LONGEST and batch.isprintable() and "..." not in f".{batch}.":
        return batch
    plain = "".join(letter if letter.isalnum() else "_" for letter in batch[:40])
    return f"{plain}~{hashlib.sha256(batch.encode()).hexdigest()[:12]}"


def batches_of(job: Job, selection: Selection) -> list[str]:
    names = {manifest.batch for manifest in job.store.manifests()} | {target.batch for target in selection.offered}
    return sorted(filter(None, names), key=natural_key)


def target_for(job: Job, selection: Selection, key: str) -> Target:
    name = next((batch for batch in batches_of(job, selection) if key_for(batch) == key), key) if "~" in key else key
    if target := selection.batch(name):
        return target
    extract = job.pipeline.extract
    raise PipelineError(
        selection.not_found(key) + (f' To take what is new, run "{NEW}".' if extract.by_arrival else "")
    )


def register(instance: dg.DagsterInstance, pipeline: str, batches: Iterable[str]) -> None:
    instance.add_dynamic_partitions(pipeline, [key_for(batch) for batch in batches])


def batch_partitions(name: str, open_job: Callable[[], Job]) -> dg.DynamicPartitionsDefinition:
    """`dagster asset materialize` checks its keys before any of our code runs, so that check registers the inbox.

    The check is replaced on the object. Dagster would refuse a subclass beside a user's plain partitions of this name.
    """
    partitions = dg.DynamicPartitionsDefinition(name=name)
    usual_check = partitions.validate_partition_key

    def check(partition_key: str, context: Any) -> None:
        instance, command = context.dynamic_partitions_store, click.get_current_context(silent=True)
        if isinstance(instance, dg.DagsterInstance) and not instance.has_dynamic_partition(name, partition_key):
            try:
                _register_inbox(instance, open_job, partition_key)
            except EtlError as error:
                raise (click.ClickException(str(error)) if command else error) from None
            if command and command.info_name == "materialize":  # It is about to log six events for each partition.
                command.with_resource(kept_open(instance))
        if instance is not None:  # A sensor that is tried out in a test has none. The run checks its key in any case.
            usual_check(partition_key, context)

    partitions.validate_partition_key = check  # type: ignore[method-assign]
    return partitions


def _register_inbox(instance: dg.DagsterInstance, open_job: Callable[[], Job], key: str) -> None:
    with open_job() as job:
        if key == NEW:
            instance.add_dynamic_partitions(job.pipeline.name, [NEW])
            return
        selection = Selection(job)
        target_for(job, selection, key)
        register(instance, job.pipeline.name, batches_of(job, selection))
