"""`etl schema`: the keys of a pipeline file, as a JSON Schema or as a page to read."""

import json

import click


@click.command()
@click.option("--markdown", is_flag=True, help="Print the reference of all keys instead, as a page to read.")
def schema(markdown: bool) -> None:
    """Print the JSON Schema of a pipeline file, for an editor's completion.

    It includes the keys of the installed plug-ins.

    \b
    Examples:
      etl schema > pipeline.schema.json
      etl schema --markdown > reference.md
    """
    from etl_assets.pipeline.reference import reference
    from etl_assets.pipeline.schema import json_schema

    click.echo(reference() if markdown else json.dumps(json_schema(), indent=1))
