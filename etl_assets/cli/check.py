"""`etl check`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from etl_assets.cli import display
from etl_assets.cli.run import for_each_feed, json_option, pipelines_argument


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
            click.echo("\n".join(json.dumps({"pipeline": name, **asdict(trial)}) for trial in trials))
        else:
            click.echo(f"{name}  {display.coloured('failed' if failed else 'ok')}")
            for trial in failed:
                for line in display.nearby(trial.message).splitlines():
                    click.echo(f"  {trial.part}: {display.printable(line)}")
        return not failed

    def stopped(name: str, cause: str) -> None:
        show(name, [Trial("pipeline", False, cause)])

    for_each_feed(pipelines, lambda feed, _: show(feed.pipeline.name, feed.check()), stopped)
