"""The commands that change what is loaded: run, undo and release."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from etl_assets.cli import display

if TYPE_CHECKING:
    from etl_assets.engine.feed import Feed
    from etl_assets.engine.result import BatchResult

pipeline_argument = click.argument("pipeline", type=click.Path(path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each result.")


def open_feed(pipeline: Path) -> "Feed":
    from etl_assets.engine.feed import Feed

    return Feed(pipeline)


@click.command()
@pipeline_argument
@click.argument("files", nargs=-1)
@json_option
@click.option("--dry-run", is_flag=True, help="Show counts, problems and sample rows, and leave no trace.")
@click.option("--stale", is_flag=True, help="Also run the batches that were loaded by an earlier pipeline.")
@click.option("--force", is_flag=True, help="Run batches again though nothing has changed.")
@click.option(
    "--resend", is_flag=True, help="Take the named files as new arrivals, though they were undone or replaced."
)
@click.option("--log", "logged", is_flag=True, help="Write log records to standard error, as JSON.")
def run(pipeline: Path, files: tuple[str, ...], as_json: bool, logged: bool, **options: bool) -> None:
    """Run the named files or batches, or every batch of the source.

    Exits with 0 if every batch is loaded or unchanged, with 1 if not, and with 2 for a wrong call or pipeline file.

    \b
    Example:
      etl run orders.yaml
      etl run orders.yaml inbox/jan.csv --dry-run
    """
    from etl_assets.engine.session import Request

    display.show_log(everything=logged, alerts=as_json)
    feed, request = open_feed(pipeline), Request(**options)  # type: ignore[arg-type]
    _show(display.with_progress(partial(feed.results, files, request)), pipeline, as_json)


@click.command()
@pipeline_argument
@click.argument("batch")
@click.option("--all", "everything", is_flag=True, help="Undo every delivery, which unloads the batch.")
@json_option
def undo(pipeline: Path, batch: str, everything: bool, as_json: bool) -> None:
    """Go back to a batch's previous delivery, or to none.

    \b
    Example:
      etl undo orders.yaml jan.csv
    """
    display.show_log(everything=False, alerts=as_json)
    _show([open_feed(pipeline).undo(batch, everything=everything)], pipeline, as_json)


@click.command()
@pipeline_argument
@click.argument("batch")
@click.option("--reason", required=True, help="Why. It is kept in the ledger.")
@click.option("--by", help="Who. By default, your user name.")
@json_option
def release(pipeline: Path, batch: str, reason: str, by: str | None, as_json: bool) -> None:
    """Publish a held delivery's valid rows now.

    Only the causes that were reported are lifted, and only for this delivery.

    \b
    Example:
      etl release orders.yaml mar.csv --reason "the sender confirmed the gaps"
    """
    display.show_log(everything=False, alerts=as_json)
    _show([open_feed(pipeline).release(batch, reason, by=by)], pipeline, as_json)


def _show(results: Iterable["BatchResult"], pipeline: Path, as_json: bool) -> None:
    seen = []
    for result in results:
        seen.append((result.status, result.ok))
        click.echo(json.dumps(result.summary()) if as_json else display.summary(result, pipeline))
    if not seen:
        click.echo(f"No file matches the source of {pipeline}, so there is nothing to do.", err=True)
    if len(seen) > 1 and not as_json:
        click.echo(display.totals([status for status, _ in seen]))
    raise SystemExit(0 if all(ok for _, ok in seen) else 1)
