"""Puts batches' events into one Dagster run, so that each partition and check ends as the ledger has it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import dagster as dg

from etl_assets.engine.feed import Feed
from etl_assets.engine.result import BatchResult
from etl_assets.engine.watch import Watcher
from etl_assets.orchestration import events, internals, runs
from etl_assets.orchestration.partitions import NEW, key_for, register
from etl_assets.orchestration.specs import DATA_VERSION


@dataclass
class Display:
    """Turns the results of one run into Dagster's events."""

    context: dg.AssetExecutionContext
    feed: Feed
    whole: dg.AssetsDefinition
    """All of the pipeline's assets and checks, of which the run may have selected some."""
    shown: dict[str, str] = field(default_factory=dict)
    """The name of each partition's file."""
    _published: bool = False
    _latest: dict[tuple[dg.AssetKey, str], dg.EventLogRecord | None] = field(default_factory=dict)

    @cached_property
    def watcher(self) -> Watcher:
        return self.feed.watched_by(internals.viewer_of(self.context.instance, self.whole.keys))

    @cached_property
    def keys(self) -> list[str]:
        """The partitions that the run was launched for."""
        if self.context.has_partition_key:
            return [self.context.partition_key]
        return list(self.context.partition_keys) if self.context.has_partition_key_range else []

    @cached_property
    def _gate_only_warns(self) -> bool:
        """Whether the gate's failures are all releases, and so only warnings.

        Dagster colours all of a check's failures by the severity of its latest result, even one that passed.
        """
        return self.watcher.has_only_releases()

    @property
    def not_shown(self) -> list[str]:
        return [key for key in self.keys if key not in self.shown]

    def batch(self, result: BatchResult) -> Iterator[Any]:
        """Show what became of a batch, unless the ledger has no word of it, or a sweep found nothing new in it."""
        instance, key = self.context.instance, key_for(result.batch)
        if not result.revision:
            return
        last = self.watcher.last_shown(result.batch)
        is_being_read = last and runs.is_being_read(key, runs.readers(instance, result.pipeline))
        if key not in self.keys:
            if last >= result.revision or (is_being_read and result.status == "unchanged"):
                return
            register(instance, result.pipeline, [result.batch])
        yield from self._events(result, key)
        if self.context.selected_asset_keys == self.whole.keys and not is_being_read:
            internals.sync(instance)
            self.watcher.mark_shown(result)

    def _events(self, result: BatchResult, key: str) -> Iterator[Any]:
        """The selected assets, and the checks that go with them. A bad batch is red in each asset that it missed."""
        made, selected = events.for_batch(self.feed.pipeline, result), self.context.selected_asset_keys
        self._latest.clear()
        self.shown[key] = result.file or result.batch
        if result.status == "held":
            self._gate_only_warns = False
        self._published |= result.published or result.state == "undone"
        for event in made:
            if isinstance(event, dg.AssetObservation):
                yield dg.AssetObservation(event.asset_key, metadata=event.metadata, partition=key)
            elif isinstance(event, dg.MaterializeResult) and event.asset_key in selected:
                yield event if self.keys == [key] else self._materialization(event, key)
        yield from self._checks(made, key, blocking=True, bad=not result.ok)
        if not result.ok:
            reached = {event.asset_key for event in made if isinstance(event, dg.MaterializeResult)}
            for asset in self.whole.keys - reached - (selected if key in self.keys else set()):
                step = self.context.op_def.name
                internals.add_to_plan(self.context.instance, self.context.run, step, asset, key)

    def checks(self, result: BatchResult) -> Iterator[Any]:
        """A batch's check results for a run of checks alone, which reports a closed gate and does not fail by it."""
        self._latest.clear()
        return self._checks(events.for_batch(self.feed.pipeline, result), key_for(result.batch), blocking=False)

    def fill_new(self) -> Iterator[dg.AssetMaterialization]:
        """Materialize `_new`, since an asset that waits for all partitions never runs while that is missing.

        That happens once, and along with a batch, so that a sweep which finds nothing starts nothing.
        """
        if self._published and self.context.instance.has_dynamic_partition(self.feed.pipeline.name, NEW):
            for asset in (spec.key for spec in self.whole.specs):
                if asset in self.context.selected_asset_keys and not self._last(asset, NEW):
                    yield dg.AssetMaterialization(asset, "This is no batch.", partition=NEW)

    def swept(self, *, failed: bool) -> None:
        """Name the files of a sweep. `_new` is red from a failure that is no batch's, until the next sweep."""
        self.context.instance.add_run_tags(self.context.run.run_id, runs.files_tag(list(self.shown.values())))
        if failed:
            self.shown[NEW] = NEW
        else:
            internals.drop_from_plan(self.context.instance, None, self.whole.keys, [NEW])

    def remember(self, record: dg.EventLogRecord) -> None:
        """Keep a materialization that has just been stored, for the next stage and the checks to point to."""
        if (made := record.asset_materialization) and made.partition and record.run_id == self.context.run.run_id:
            self._latest[made.asset_key, made.partition] = record

    def close(self) -> None:
        """Correct the run's plan, so that whatever it has not shown keeps its state."""
        instance, run_id, assets = self.context.instance, self.context.run.run_id, self.whole.keys
        internals.drop_unreported_checks(instance, run_id, assets)
        internals.drop_from_plan(instance, run_id, assets, self.not_shown)
        if not self.shown and NEW not in self.keys:  # An empty sweep stays the latest run, and so ends a failed fetch.
            internals.drop_whole_plan(instance, run_id, assets)

    def _checks(self, made: list[events.Event], key: str, *, blocking: bool, bad: bool = False) -> Iterator[Any]:
        """A batch's check results.

        One that is not selected is reported with its asset, since a materialization voids the last result.
        """
        results = {(one.asset_key, one.check_name): one for one in made if isinstance(one, dg.AssetCheckResult)}
        for spec in self.whole.check_specs:
            selected = spec.key in self.context.selected_asset_check_keys
            if not (spec.partitions_def and (selected or bad or spec.asset_key in self.context.selected_asset_keys)):
                continue
            if result := results.get((spec.asset_key, spec.name)):
                if result.passed and spec.blocking and self._gate_only_warns:
                    result = result._replace(severity=dg.AssetCheckSeverity.WARN)
                own = selected and blocking and self.keys == [key]  # A later step of the run may wait for its output.
                yield result if own else self._evaluation(result, spec, key, blocking=blocking and spec.blocking)
            elif bad:
                internals.void_results(self.context.instance, spec.key, key)

    def _evaluation(self, result: dg.AssetCheckResult, spec: dg.AssetCheckSpec, key: str, *, blocking: bool) -> Any:
        target = internals.target_of(self._last(spec.asset_key, key))
        return dg.AssetCheckEvaluation(
            spec.asset_key, spec.name, result.passed, result.metadata, target, result.severity, None, blocking, key
        )

    def _materialization(self, result: events.Materialized, key: str) -> dg.AssetMaterialization:
        """The event for one partition, with the tags that tell staleness. A plain result would stand for all."""
        assert result.asset_key
        assert result.data_version
        tags = {**(result.tags or {}), DATA_VERSION: result.data_version.value}
        for dep in self.whole.get_asset_spec(result.asset_key).deps:
            name, record = dep.asset_key.to_user_string(), self._last(dep.asset_key, key)
            tags[f"dagster/input_data_version/{name}"] = _tags_of(record).get(DATA_VERSION, "INITIAL")
            tags[f"dagster/input_event_pointer/{name}"] = str(record.storage_id) if record else "NULL"
        return dg.AssetMaterialization(result.asset_key, metadata=result.metadata, partition=key, tags=tags)

    def _last(self, asset: dg.AssetKey, key: str) -> dg.EventLogRecord | None:
        """The partition's latest materialization. It is remembered, so ask only after this run's own."""
        if (asset, key) not in self._latest:
            wanted = dg.AssetRecordsFilter(asset, asset_partitions=[key])
            self._latest[asset, key] = next(iter(self.context.instance.fetch_materializations(wanted, 1).records), None)
        return self._latest[asset, key]


def _tags_of(record: dg.EventLogRecord | None) -> Mapping[str, str]:
    return (record and record.asset_materialization and record.asset_materialization.tags) or {}
