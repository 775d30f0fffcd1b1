"""The commands that serve pages for the pipelines of a folder: ui and desk."""

from functools import partial
from pathlib import Path

import click

from etl_assets.cli import display
from etl_assets.cli.arguments import or_default, pipelines_argument


@click.command()
@pipelines_argument
@click.option("--port", default=3000, show_default=True, help="The port on 127.0.0.1.")
def ui(pipelines: Path | None, port: int) -> None:
    """Start the Dagster UI, with its sensors and schedules, and the desk on the next port.

    PIPELINES is a folder, a file, or one pipeline of a Python file, such as feeds_pipeline.py:north.
    By default it is ETL_PIPELINES, ./pipelines if there is one, or this folder.
    A workspace.yaml in this folder says what is loaded. With neither that nor a pipeline, definitions.py is loaded.

    \b
    Example:
      etl ui --port 4000
    """
    from etl_assets.desk.server import serve_beside_dagster
    from etl_assets.orchestration.launch import launch

    _refuse_unknown(pipelines)
    launch(pipelines, port, partial(serve_beside_dagster, port=port + 1))


@click.command()
@pipelines_argument
@click.option("--port", default=3001, show_default=True, type=click.IntRange(1, 65535))
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs the next two.")
@click.option("--url", help="Its public address, behind a login proxy.")
@click.option("--user-header", help="The header in which that proxy says who is acting.")
def desk(pipelines: Path | None, port: int, host: str, url: str | None, user_header: str | None) -> None:
    """Start the desk: web pages to see every feed, understand a held file, and put it right.

    PIPELINES is as for "etl ui", which starts the desk too.

    \b
    Example:
      etl desk
      etl desk --url https://desk.example.com --user-header X-Forwarded-User
    """
    from etl_assets.desk.server import serve

    _refuse_unknown(pipelines)
    display.show_log(everything=False, alerts=True)
    serve(or_default(pipelines).resolve(), host, port, url, user_header)


def _refuse_unknown(pipelines: Path | None) -> None:
    """A path that does not exist may still name a pipeline in a Python file. Loading refuses any other."""
    from etl_assets.pipeline.loader import load_pipeline

    if pipelines and not pipelines.exists():
        load_pipeline(pipelines)
