"""Dagster as a user's code drives it, in this process."""

import dagster as dg

from etl_assets import build_definitions

STAGES = ["extract", "validate", "transform", "enrich", "load", "error_report"]
START, END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"


def materialize(project, instance, key, stages=None, until=None, beside=(), **options):
    assets, *_ = build_definitions([project.file]).assets
    for name in filter(None, (key, until)):
        with dg.partition_loading_context(dynamic_partitions_store=instance) as context:
            assets.partitions_def.validate_partition_key(name, context)
    return dg.materialize(
        [assets, *beside],
        instance=instance,
        selection=[dg.AssetKey(["p", stage]) for stage in stages] if stages else None,
        partition_key=None if until else key,
        tags={START: key, END: until} if until else None,
        run_config={"ops": {"p": {"config": options}}} if options else None,
        raise_on_error=False,
    )


def materialized(run, partition=None):
    events = [event.event_specific_data.materialization for event in run.get_asset_materialization_events()]
    return {
        event.asset_key.path[-1]: {name: value.value for name, value in event.metadata.items()}
        for event in events
        if partition in (None, event.partition)
    }


def checks(run, partition=None):
    return {
        check.check_name: check.passed
        for check in run.get_asset_check_evaluations()
        if partition in (None, check.partition)
    }


def failure(run):
    return run.get_step_failure_events()[0].event_specific_data.error.message
