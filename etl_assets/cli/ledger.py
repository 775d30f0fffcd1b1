"""The commands that look at the ledger and keep it small: status, trace, rejects and prune."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from etl_assets.cli import display
from etl_assets.cli.arguments import (
    is_one_feed,
    json_option,
    open_feed,
    or_default,
    pipeline_argument,
    pipelines_argument,
)

_VALUE_SHOWN = 60


@click.command()
@pipelines_argument
@json_option
def status(pipelines: Path | None, as_json: bool) -> None:
    """List a pipeline's batches, or a folder's feeds with the worst first.

    PIPELINES is one file or a folder. By default it is ETL_PIPELINES, ./pipelines if there is one, or this folder.

    \b
    Example:
      etl status orders.yaml
      etl status pipelines
    """
    lines = _batches(pipelines, as_json) if is_one_feed(pipelines) else _feeds(or_default(pipelines), as_json)
    for line in lines:
        display.echo(line)


def _batches(pipeline: Path, as_json: bool) -> Iterable[str]:
    feed = open_feed(pipeline)
    rows = [
        {"batch": state.batch, "state": state.state, **asdict(state.counts), "deliveries": state.deliveries}
        | {"arrived": _time(state.arrived), "message": state.message if as_json else display.nearby(state.message)}
        | ({"unusual": state.unusual} if as_json else {})
        for state in feed.status(ask_tables=True)
    ]
    if as_json:
        return map(json.dumps, rows)
    return [*(display.table(rows) or ["No batches yet."]), *feed.troubles()]


def _feeds(folder: Path, as_json: bool) -> Iterable[str]:
    from etl_assets.engine.folder import summaries

    feeds = summaries(folder)
    if as_json:
        return (json.dumps(asdict(feed), default=_time) for feed in feeds)
    rows = [
        {
            "pipeline": feed.pipeline,
            "state": feed.state + (", late" if feed.late and feed.state != "late" else ""),
            "batches": ", ".join(f"{count:,} {state}" for state, count in feed.batches.items()),
            "arrived": _time(feed.arrived),
            "batch": feed.batch,
            "message": " ".join(display.nearby(feed.message).splitlines()),
        }
        for feed in feeds
    ]
    return display.table(rows)


def _time(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None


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
      etl trace orders.yaml _batch=2026.xlsx _part=March _line=14
    """
    from etl_assets.core.names import PART
    from etl_assets.core.places import place_in_words

    if not all("=" in pair for pair in where):
        raise click.UsageError("Write each condition as COLUMN=VALUE, such as id=1042.")
    found = None
    for found in (feed := open_feed(pipeline)).trace(dict(pair.split("=", 1) for pair in where)):
        fields = {name: value for name, value in asdict(found).items() if name not in ("place", "cells", "explained")}
        fields["arrived"] = _time(found.arrived)
        fields["amendments"] = [{"by": one.by, "reason": one.reason, "at": _time(one.at)} for one in found.amendments]
        if as_json:
            display.echo(json.dumps(fields))
            continue
        place = place_in_words({PART: found.part, "line": found.line})
        click.echo(f"{display.printable(f'{found.batch}, {place}')}: {display.coloured(display.nearby(found.fate))}")
        fields["amended"] = found.amended and json.dumps(found.amended, ensure_ascii=False)
        names = ("record", "amended", "file", "arrived", "hash", "copy")
        details = [(name, fields[name]) for name in names if fields[name]]
        for name, value in [("problem", problem) for problem in found.problems] + details:
            click.echo(f"  {name + ':':9}{display.printable(display.nearby(value) if name == 'copy' else value)}")
        for amendment in found.amendments:
            click.echo(f"  {display.printable(amendment)}")
    if found is None:
        hint = ""
        if any(pair.startswith("_line=") for pair in where):
            hint = " A header or a control row is no record: the batch's report lists those."
        elif any(batch.state == "stale" for batch in feed.status()):
            hint = " Stale batches were searched by the file's own columns alone, and not by those that steps make."
        click.echo(f"No record of a loaded or current delivery matches.{hint}", err=True)
        raise SystemExit(1)


@click.command()
@pipeline_argument
@click.argument("batch")
@click.option("--to", type=click.Path(dir_okay=False, path_type=Path), help="Write a sheet to fix, such as fix.xlsx.")
@json_option
def rejects(pipeline: Path, batch: str, to: Path | None, as_json: bool) -> None:
    """List a batch's problems, or write its rejected records to a sheet that a person can fix.

    \b
    Example:
      etl rejects orders.yaml mar.csv
      etl rejects orders.yaml mar.csv --to fix.xlsx
    """
    problems = open_feed(pipeline).rejects(batch, to)
    if as_json:
        lines: Iterable[str] = map(json.dumps, problems.iter_rows(named=True))
    elif to:
        command = shlex.join(["etl", "amend", str(pipeline), batch, str(to)])
        lines = [f"Wrote {to}. Once it is fixed: {command} --reason TEXT"]
    else:
        shown = problems.drop("stage", "rule").with_columns(problems["value"].str.head(_VALUE_SHOWN))
        lines = display.table(shown.to_dicts()) or ["No record was rejected."]
    for line in lines:
        display.echo(line)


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
