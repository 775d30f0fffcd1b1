"""`etl ui`: Dagster's webserver and daemon for the pipelines of a folder."""

from pathlib import Path

import click


@click.command()
@click.argument("pipelines", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--port", default=3000, show_default=True, help="The port on 127.0.0.1.")
def ui(pipelines: Path | None, port: int) -> None:
    """Start the Dagster UI, with its sensors and schedules.

    PIPELINES is a folder or one file. By default it is ETL_PIPELINES, ./pipelines if there is one, or this folder.
    A workspace.yaml in this folder says what is loaded. With neither that nor a pipeline, definitions.py is loaded.

    \b
    Example:
      etl ui --port 3001
    """
    from etl_assets.orchestration.launch import launch

    launch(pipelines, port)
