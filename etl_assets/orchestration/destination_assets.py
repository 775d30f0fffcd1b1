"""`asset_key`: a destination as an asset of its own, which a dbt source or any other asset can depend on.

It has no partitions, and is apart from the six stages. An eager asset waits for every partition above it, so one held
file would stop it for good. And several pipelines can load one table, while Dagster lets only one op have a key.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg

from etl_assets.engine.feed import Feed
from etl_assets.orchestration import specs
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.fingerprint import fingerprint

_VERSIONS = "published versions"
"""The metadata that holds, for each pipeline that loads the destination, the version that was last reported."""


def destination_assets(pipelines: Iterable[Pipeline]) -> list[dg.AssetsDefinition]:
    entries: dict[str, list[tuple[Pipeline, int]]] = defaultdict(list)
    for pipeline in pipelines:
        for at, load in enumerate(pipeline.load):
            if load.asset_key:
                entries[load.asset_key].append((pipeline, at))
    return [_asset(_spec(key, loads)) for key, loads in entries.items()]


def destination_events(
    instance: dg.DagsterInstance, feed: Feed, *, only_missing: bool = False
) -> Iterator[dg.AssetMaterialization]:
    """One for each destination that a load or an undo has changed since it was last reported.

    With `only_missing`, just for those of which Dagster has no word, as after a wipe or under a new key.
    """
    name = feed.pipeline.name
    last = {key: _reported(instance, key) for key in destination_keys(feed.pipeline)}
    due = {key: reported for key, reported in last.items() if not (only_missing and name in reported)}
    version = feed.published_version() if due else ""
    for key, reported in due.items():
        if version != reported.get(name, ""):
            yield _event(key, f"Changed by {name}.", reported | {name: version})


def destination_keys(pipeline: Pipeline) -> list[dg.AssetKey]:
    return [dg.AssetKey(load.asset_key.split("/")) for load in pipeline.load if load.asset_key]


def reported_again(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.AssetMaterialization:
    return _event(key, "The last change came while an asset below this one was running.", _reported(instance, key))


def _event(key: dg.AssetKey, description: str, versions: dict[str, str]) -> dg.AssetMaterialization:
    tags = {specs.DATA_VERSION: _data_version(versions)}
    return dg.AssetMaterialization(key, description, {_VERSIONS: versions}, tags=tags)


def _reported(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, str]:
    event = instance.get_latest_materialization_event(key)
    found = event and event.asset_materialization and event.asset_materialization.metadata.get(_VERSIONS)
    return dict(found.data) if isinstance(found, dg.JsonMetadataValue) and found.data else {}


def _data_version(versions: dict[str, str]) -> str:
    return fingerprint(sorted(versions.items()))


def _asset(spec: dg.AssetSpec) -> dg.AssetsDefinition:
    """A destination's asset. Its step writes nothing, but makes the assets below it in a run wait for `load`."""
    key = spec.key.to_user_string()
    # Dagster would name the op and its output by the key, which may be a reserved word or a pipeline's name.
    name = f"to_{re.sub(r'[/-]', '_', key)}_{fingerprint(key)[:6]}"
    out = dg.AssetOut.from_spec(spec.replace_attributes(deps=[]), dagster_type=dg.Nothing, is_required=False)

    # Without that policy, Dagster refuses to run a range of batches for a selection that has this asset in it.
    @dg.multi_asset(name=name, outs={"result": out}, deps=spec.deps, backfill_policy=dg.BackfillPolicy.single_run())
    def loaded(context: dg.AssetExecutionContext) -> Iterator[Any]:
        if versions := _reported(context.instance, spec.key):
            version = dg.DataVersion(_data_version(versions))
            yield dg.MaterializeResult(metadata={_VERSIONS: versions}, data_version=version)

    return loaded


def _spec(key: str, entries: list[tuple[Pipeline, int]]) -> dg.AssetSpec:
    pipelines = list({pipeline.name: pipeline for pipeline, _ in entries}.values())
    labels = dict.fromkeys(specs.destination_label(pipeline, pipeline.load[at]) for pipeline, at in entries)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        # Mapped to all partitions, it would show as out of step for as long as one of them is held.
        no_partition = dg.SpecificPartitionsPartitionMapping([])
    return dg.AssetSpec(
        key.split("/"),
        deps=[dg.AssetDep(specs.asset_key(pipeline, "load"), partition_mapping=no_partition) for pipeline in pipelines],
        description=f"The rows of every loaded batch, in {', '.join(labels)}.",
        group_name=specs.group_name(pipelines[0]),
        owners=list(dict.fromkeys(owner for pipeline in pipelines for owner in pipeline.dagster.owners)),
        tags={name: value for pipeline in reversed(pipelines) for name, value in pipeline.dagster.tags.items()},
        kinds={pipeline.load[at].target.kind for pipeline, at in entries},
        metadata=_columns(entries),
    )


def _columns(entries: list[tuple[Pipeline, int]]) -> dict[str, object]:
    columns: dict[str, dg.TableColumn] = {}
    lineage: dict[str, list[dg.TableColumnDep]] = defaultdict(list)
    for pipeline, at in entries:
        steps, schema = pipeline.load[at].preprocess, pipeline.plan.shapes[f"load[{at + 1}]"].schema
        for column in specs.described_schema(pipeline, schema, (*pipeline.transform, *pipeline.enrich, *steps)).columns:
            columns.setdefault(column.name, column)
        for name, sources in specs.column_lineage(pipeline, "load", steps, schema).items():
            lineage[name] += [source for source in sources if source not in lineage[name]]
    return {specs.SCHEMA: dg.TableSchema(list(columns.values())), specs.LINEAGE: dg.TableColumnLineage(lineage)}
