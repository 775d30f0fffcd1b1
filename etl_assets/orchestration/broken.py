"""What stands for a pipeline file that cannot be loaded."""

import logging
import re
import warnings
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import dagster as dg

from etl_assets.core.errors import PipelineError
from etl_assets.engine.feed import Feed
from etl_assets.orchestration import specs
from etl_assets.orchestration.partitions import batch_partitions, key_for
from etl_assets.orchestration.reader import StageReader
from etl_assets.pipeline.declaration import STAGES
from etl_assets.pipeline.loader import name_for

_NAME = re.compile(r"""^name:\s*["']?(\w+)""", re.MULTILINE | re.ASCII)
_KEY_PREFIX = re.compile(r"""^[^#\n]*\bkey_prefix:\s*["']?([\w-]+(?:/[\w-]+)*)""", re.MULTILINE | re.ASCII)


def broken_definitions(file: Path, message: str, taken: Container[str]) -> tuple[str, dg.Definitions]:
    """A red asset that says what is wrong with a pipeline file, and its name, which is not among those `taken`.

    The six stages stay, with nothing to run them, since Dagster loads nothing at all if an asset's input is missing.
    """
    logging.getLogger("etl_assets").error("%s", message)
    name, prefix = _name_and_prefix(file)
    while name in taken:
        name += "_"
    cure, partitions = f"{message}\nMend the file, then reload the definitions.", f"{name}_broken"
    headline = message.removeprefix(f"{file}: ").partition("\n")[0]

    def refuse() -> Feed:
        raise PipelineError(message)

    def fail() -> None:
        raise dg.Failure(cure, allow_retries=False)

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # About the backfill policy.
        asset = dg.asset(
            key=[name, "broken_pipeline_file"],
            group_name=name,
            description=f"{headline}\n\n```\n{cure}\n```",
            partitions_def=batch_partitions(partitions, refuse),
            backfill_policy=dg.BackfillPolicy.single_run(),
        )(fail)

    @dg.sensor(name=partitions, target=asset, description=headline, default_status=dg.DefaultSensorStatus.RUNNING)
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if context.cursor == message:
            return dg.SkipReason(cure)
        context.instance.add_dynamic_partitions(partitions, [key_for(file.name)])
        context.update_cursor(message)
        return dg.RunRequest(partition_key=key_for(file.name))

    stages = [
        dg.AssetSpec(
            [*prefix, name, stage],
            group_name=name,
            description=f"It cannot be run until {file.name} is mended.",
            partitions_def=dg.DynamicPartitionsDefinition(name=name),
        ).with_io_manager_key(specs.reader_key(name))
        for stage in STAGES
    ]
    return name, dg.Definitions(
        assets=[asset, *stages], sensors=[sensor], resources={specs.reader_key(name): StageReader(refuse)}
    )


def _name_and_prefix(file: Path) -> tuple[str, list[str]]:
    """The pipeline's name and key prefix, from the bare text, which may not be YAML any more."""
    text = ""
    with suppress(OSError):
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    name, prefix = _NAME.search(text), _KEY_PREFIX.search(text)
    return name[1] if name else name_for(file), prefix[1].split("/") if prefix else []
