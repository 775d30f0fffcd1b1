"""The commands that look at the ledger and keep it small: status, trace and prune."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from etl_assets.cli import display
from etl_assets.cli.run import json_option, open_feed, pipeline_argument


@click.command()
@pipeline_argument
@json_option
def status(pipeline: Path, as_json: bool) -> None:
    """List the batches, with their states and counts.

    \b
    Example:
      etl status orders.yaml
    """
    states = open_feed(pipeline).status()
    rows = [
        {"batch": state.batch, "state": state.state, **asdict(state.counts), "deliveries": state.deliveries}
        | {"arrived": state.arrived and state.arrived.isoformat(timespec="seconds"), "message": state.message}
        for state in states
    ]
    lines = map(json.dumps, rows) if as_json else display.table(rows) or ["No batches yet."]
    for line in lines:
        click.echo(line)


@click.command()
@pipeline_argument
@click.argument("where", nargs=-1, required=True, metavar="COLUMN=VALUE...")
@json_option
def trace(pipeline: Path, where: tuple[str, ...], as_json: bool) -> None:
    """Find records as they arrived, and say what became of them.

    \b
    Example:
      etl trace orders.yaml id=1042
      etl trace orders.yaml _batch=jan.csv _line=14
    """
    if not all("=" in pair for pair in where):
        raise click.UsageError("Write each condition as COLUMN=VALUE, such as id=1042.")
    found = None
    for found in open_feed(pipeline).trace(dict(pair.split("=", 1) for pair in where)):
        fields = asdict(found) | {"arrived": found.arrived.isoformat(timespec="seconds")}
        if as_json:
            click.echo(json.dumps(fields))
            continue
        click.echo(f"{display.printable(found.batch)}, line {found.line}: {display.coloured(found.fate)}")
        details = [(name, fields[name]) for name in ("record", "file", "arrived", "hash", "copy") if fields[name]]
        for name, value in [("problem", problem) for problem in found.problems] + details:
            click.echo(f"  {name + ':':9}{display.printable(display.nearby(value) if name == 'copy' else value)}")
    if found is None:
        click.echo("No record of a loaded or current delivery matches.", err=True)
        raise SystemExit(1)


@click.command()
@pipeline_argument
@click.option("--older-than", default="30d", show_default=True, metavar="AGE", help="Such as 12h, 30d or 8w.")
def prune(pipeline: Path, older_than: str) -> None:
    """Drop old stage results and superseded deliveries.

    A current delivery, its report and the ledger always stay. An undo cannot go back to a pruned delivery.

    \b
    Example:
      etl prune orders.yaml --older-than 90d
    """
    from etl_assets.pipeline.operation import parse_duration

    try:
        age = parse_duration(older_than)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--older-than") from None
    pruned = open_feed(pipeline).prune(age)
    freed = f"{pruned.bytes / 2**20:,.1f} MiB"
    click.echo(f"Dropped {pruned.deliveries:,} superseded deliveries and {pruned.results:,} stage results: {freed}.")
