"""A partition per batch, which exists as soon as somebody asks for it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import dagster as dg

from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.core.names import nearest
from etl_assets.engine.feed import Feed
from etl_assets.orchestration.internals import kept_open

NEW = "_new"
"""The partition whose run takes whatever is new: it fetches a URL, or sweeps the inbox."""
_LONGEST = 200


def key_for(batch: str) -> str:
    """The batch's name, unless that would break Dagster's ranges, tags or storage."""
    if batch != NEW and len(batch.encode()) <= _LONGEST and batch.isprintable() and "..." not in f".{batch}.":
        return batch
    plain = "".join(letter if letter.isalnum() else "_" for letter in batch[:40])
    return f"{plain}~{hashlib.sha256(batch.encode()).hexdigest()[:12]}"


def batches_for(feed: Feed, keys: Sequence[str]) -> list[str]:
    """The batch of each key. Only a key that ends in a hash has to be looked up."""
    by_key = {key_for(batch): batch for batch in feed.batches()} if any("~" in key for key in keys) else {}
    return [by_key.get(key, key) for key in keys]


def register(instance: dg.DagsterInstance, pipeline: str, batches: Iterable[str]) -> None:
    instance.add_dynamic_partitions(pipeline, [key_for(batch) for batch in batches])


def forget_vanished(instance: dg.DagsterInstance, feed: Feed, keys: Sequence[str]) -> None:
    """Delete those of these partitions whose files went before they were ever received."""
    for key in set(keys).difference(map(key_for, feed.batches())) if keys else ():
        instance.delete_dynamic_partition(feed.pipeline.name, key)


def batch_partitions(name: str, open_feed: Callable[[], Feed]) -> dg.DynamicPartitionsDefinition:
    """A pipeline's partitions, which register the inbox's files when an unknown key is checked.

    `dagster asset materialize` checks its keys before any of our code runs. The check is replaced on the object, since
    Dagster would refuse a subclass beside a user's plain partitions of this name.
    """
    partitions = dg.DynamicPartitionsDefinition(name=name)
    usual_check = partitions.validate_partition_key

    def check(partition_key: str, context: Any) -> None:
        instance, command = context.dynamic_partitions_store, click.get_current_context(silent=True)
        if isinstance(instance, dg.DagsterInstance) and not instance.has_dynamic_partition(name, partition_key):
            try:
                _register_inbox(instance, open_feed, partition_key)
            except EtlError as error:
                raise (click.ClickException(str(error)) if command else error) from None
        if isinstance(instance, dg.DagsterInstance) and command and command.info_name == "materialize":
            command.with_resource(kept_open(instance))  # It is about to log six events for each partition.
        if instance is not None:  # A sensor that is tried out in a test has none. The run checks its key in any case.
            usual_check(partition_key, context)

    partitions.validate_partition_key = check  # type: ignore[method-assign]
    return partitions


def _register_inbox(instance: dg.DagsterInstance, open_feed: Callable[[], Feed], key: str) -> None:
    feed = open_feed()
    if key == NEW:
        instance.add_dynamic_partitions(feed.pipeline.name, [NEW])
        return
    batches = feed.batches()
    if key not in map(key_for, batches):
        found = nearest(key, batches, 0.7)
        cure = f'Did you mean "{found}"?' if found else f'To take whatever is new, run "{NEW}".'
        raise PipelineError(
            f'"{key}" is not a file in the source of {feed.pipeline.name}, nor one of its batches. {cure}'
        )
    register(instance, feed.pipeline.name, batches)
