"""The commands that change what is loaded: run, undo, release and amend."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from etl_assets.cli import display
from etl_assets.cli.arguments import (
    by_option,
    for_each_feed,
    is_one_feed,
    json_option,
    open_feed,
    pipeline_argument,
    pipelines_argument,
    reason_option,
)

if TYPE_CHECKING:
    from etl_assets.engine.feed import Feed
    from etl_assets.engine.result import BatchResult


@click.command()
@pipelines_argument
@click.argument("files", nargs=-1)
@json_option
@click.option("--dry-run", is_flag=True, help="Show counts, problems and sample rows, and leave no trace.")
@click.option("--stale", is_flag=True, help="Also run the batches that were loaded by an earlier pipeline.")
@click.option("--force", is_flag=True, help="Run batches again though nothing has changed.")
@click.option(
    "--resend", is_flag=True, help="Take the named files as new arrivals, though they were undone or replaced."
)
@click.option("--log", "logged", is_flag=True, help="Write log records to standard error, as JSON.")
def run(pipelines: Path | None, files: tuple[str, ...], as_json: bool, logged: bool, **options: bool) -> None:
    """Run the named files or batches, or every batch of the source.

    PIPELINES is one file, or a folder whose feeds all run. By default it is ETL_PIPELINES, ./pipelines if there is
    one, or this folder.

    Exits with 0 if every batch is loaded or unchanged, with 1 if not, and with 2 for a wrong call or pipeline file.

    \b
    Example:
      etl run orders.yaml
      etl run orders.yaml inbox/jan.csv --dry-run
      etl run pipelines
    """
    from etl_assets.engine.session import Request

    display.show_log(everything=logged, alerts=as_json)
    request, among_feeds = Request(**options), not is_one_feed(pipelines)  # type: ignore[arg-type]
    if among_feeds and (files or request.resend):
        raise click.UsageError("Files and batches belong to one pipeline. Name its file in place of the folder.")

    def run_feed(feed: "Feed", file: Path) -> bool:
        results = display.with_progress(partial(feed.results, files, request))
        return _show(results, file, as_json, among_feeds=among_feeds)

    def stopped(name: str, cause: str) -> None:
        click.echo(f"{name} has stopped. {cause}" if among_feeds else cause, err=True)

    for_each_feed(pipelines, run_feed, stopped)


@click.command()
@pipeline_argument
@click.argument("batch")
@click.option("--all", "everything", is_flag=True, help="Undo every delivery, which unloads the batch.")
@click.option("--reason", default="", help="Why. It is kept in the ledger.")
@by_option
@json_option
def undo(pipeline: Path, batch: str, everything: bool, reason: str, by: str | None, as_json: bool) -> None:
    """Withdraw a batch's last amendment, or go back to its previous delivery, or to none.

    \b
    Example:
      etl undo orders.yaml jan.csv
    """
    _act(pipeline, as_json, lambda feed: feed.undo(batch, everything=everything, reason=reason, by=by), display.of_undo)


@click.command()
@pipeline_argument
@click.argument("batch")
@reason_option
@by_option
@json_option
def release(pipeline: Path, batch: str, reason: str, by: str | None, as_json: bool) -> None:
    """Publish a held delivery's valid rows now.

    Only the causes that were reported are lifted, and only for this delivery.

    \b
    Example:
      etl release orders.yaml mar.csv --reason "the sender confirmed the gaps"
    """
    _act(pipeline, as_json, lambda feed: feed.release(batch, reason, by=by))


@click.command()
@pipeline_argument
@click.argument("batch")
@click.argument("sheet", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@reason_option
@by_option
@click.option("--dry-run", is_flag=True, help="Show what would come of it, and leave no trace.")
@json_option
def amend(pipeline: Path, batch: str, sheet: Path, reason: str, by: str | None, dry_run: bool, as_json: bool) -> None:
    """Take back a sheet from "etl rejects", and run the batch with its changes.

    The file stays as it arrived, and the amended records pass every check again. "etl undo" withdraws the amendment.

    \b
    Example:
      etl amend orders.yaml mar.csv fix.xlsx --reason "phoned the sender"
    """
    _act(pipeline, as_json, lambda feed: feed.amend(batch, sheet, reason, by=by, dry_run=dry_run))


def _act(
    pipeline: Path, as_json: bool, action: Callable[["Feed"], "BatchResult"], verdict: display.Verdict = display.of_run
) -> NoReturn:
    """Carry out an action on one batch, print its result, and exit with 0 if that is good."""
    display.show_log(everything=False, alerts=as_json)
    raise SystemExit(0 if _show([action(open_feed(pipeline))], pipeline, as_json, verdict) else 1)


def _show(
    results: Iterable["BatchResult"],
    pipeline: Path,
    as_json: bool,
    verdict: display.Verdict = display.of_run,
    *,
    among_feeds: bool = False,
) -> bool:
    """Print each result as it comes, and return whether all are good."""
    seen = []
    for result in results:
        seen.append((result.status, result.ok))
        if as_json:
            display.echo(json.dumps(result.summary()))
        elif not (among_feeds and result.status == "unchanged"):  # Thousands of those would bury the news.
            click.echo(display.summary(result, pipeline, verdict, among_feeds=among_feeds))
    if not seen:
        click.echo(f"No file matches the source of {pipeline}, so there is nothing to do.", err=True)
    elif (among_feeds or len(seen) > 1) and not as_json:
        click.echo((f"{result.pipeline}: " if among_feeds else "") + display.totals(status for status, _ in seen))
    return all(ok for _, ok in seen)
