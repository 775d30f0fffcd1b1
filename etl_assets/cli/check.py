"""`etl check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from etl_assets.cli import display
from etl_assets.cli.arguments import for_each_feed, json_option, pipelines_argument
from etl_assets.core.errors import PipelineError

if TYPE_CHECKING:
    from etl_assets.engine.feed import Feed
    from etl_assets.engine.operate.check import Trial


@click.command()
@pipelines_argument
@json_option
def check(pipelines: Path | None, as_json: bool) -> None:
    """Try each pipeline's source, inputs and destinations, and write nothing.

    PIPELINES is a folder or one file. By default it is ETL_PIPELINES, ./pipelines if there is one, or this folder.

    Exits with 0 if all is well, with 1 if a part fails, and with 2 for a wrong pipeline file.

    \b
    Example:
      etl check pipelines
    """
    from etl_assets.engine.operate.check import Trial

    def show(name: str, trials: list[Trial]) -> bool:
        failed = [trial for trial in trials if not trial.ok]
        if as_json:
            display.echo("\n".join(json.dumps({"pipeline": name, **asdict(trial)}) for trial in trials))
        else:
            click.echo(f"{name}  {display.coloured('failed' if failed else 'ok')}")
            for trial in failed:
                for line in display.nearby(trial.message).splitlines():
                    click.echo(f"  {trial.part}: {display.printable(line)}")
        return not failed

    def stopped(name: str, cause: str) -> None:
        show(name, [Trial("pipeline", False, cause)])

    for_each_feed(pipelines, lambda feed, _: show(feed.pipeline.name, [*feed.check(), *_schedule(feed)]), stopped)


def _schedule(feed: "Feed") -> Iterator["Trial"]:
    """Dagster runs the schedule and has its own dialect of cron, so it is asked, which the engine cannot do."""
    from etl_assets.engine.operate.check import Trial

    if schedule := feed.pipeline.schedule:
        from etl_assets.orchestration.schedule import check_cron

        try:
            check_cron(schedule)
            yield Trial("schedule", True, "Dagster takes it.")
        except PipelineError as error:
            yield Trial("schedule", False, str(error).removeprefix("schedule.cron: "))
