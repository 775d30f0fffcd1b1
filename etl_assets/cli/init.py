"""`etl init`."""

from pathlib import Path

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("samples", metavar="SAMPLE...", nargs=-1, required=True, type=_FILE)
@click.option("--key", type=_FILE, help="Your secret OpenPGP key. Its passphrase is read from KEY_PASSPHRASE.")
@click.option("--signed-by", type=_FILE, help="The sender's public OpenPGP key.")
@click.option("--records", metavar="PATH", help="In XML or JSON, the path of the records, if the draft chose others.")
def init(samples: tuple[Path, ...], key: Path | None, signed_by: Path | None, records: str | None) -> None:
    """Print a pipeline that fits each file SAMPLE.

    Save it, answer any value that starts with ???, and run it:

    \b
        etl init inbox/jan.csv > orders.yaml
        etl run orders.yaml --dry-run
    """
    from etl_assets.pipeline.draft import draft

    if signed_by and not key:
        raise click.UsageError("--signed-by needs --key.")
    text = draft(*samples, key=key, signed_by=signed_by, records=records)
    # A pipeline file is UTF-8, whatever the terminal uses.
    click.echo(text.encode(errors="surrogateescape"), nl=False)
