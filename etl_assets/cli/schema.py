"""`etl schema`: the pipeline file's JSON Schema."""

import json

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of a pipeline file, for an editor's completion.

    \b
    Example:
      etl schema > pipeline.schema.json
    """
    from etl_assets.pipeline.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=1))
