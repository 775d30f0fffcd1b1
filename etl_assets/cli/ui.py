"""`etl ui`: Dagster's webserver and daemon for the pipelines of a folder."""

from pathlib import Path

import click

from etl_assets.cli.run import pipelines_argument


@click.command()
@pipelines_argument
@click.option("--port", default=3000, show_default=True, help="The port on 127.0.0.1.")
def ui(pipelines: Path | None, port: int) -> None:
    """Start the Dagster UI, with its sensors and schedules.

    PIPELINES is a folder, a file, or one pipeline of a Python file, such as feeds_pipeline.py:north.
    By default it is ETL_PIPELINES, ./pipelines if there is one, or this folder.
    A workspace.yaml in this folder says what is loaded. With neither that nor a pipeline, definitions.py is loaded.

    \b
    Example:
      etl ui --port 3001
    """
    from etl_assets.orchestration.launch import launch
    from etl_assets.pipeline.loader import load_pipeline

    if pipelines and not pipelines.exists():
        load_pipeline(pipelines)  # It refuses a file or a name that is not there.
    launch(pipelines, port)
