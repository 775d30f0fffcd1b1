"""`etl init`."""

from pathlib import Path

import click


@click.command()
@click.argument("sample", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def init(sample: Path) -> None:
    """Print a pipeline drafted from the file SAMPLE.

    Save it, answer any value that starts with ???, and run it:

    \b
        etl init inbox/jan.csv > orders.yaml
        etl run orders.yaml --dry-run
    """
    from etl_assets.pipeline.draft import draft

    # A pipeline file is UTF-8, whatever the terminal uses.
    click.echo(draft(sample).encode(errors="surrogateescape"), nl=False)
