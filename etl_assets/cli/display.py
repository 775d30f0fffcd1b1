"""What the commands print for people."""

import json
import logging
import os
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from io import UnsupportedOperation
from pathlib import Path
from typing import TYPE_CHECKING

import click

from etl_assets.core.log_fields import fields_of

if TYPE_CHECKING:
    from etl_assets.engine.feed import Progress
    from etl_assets.engine.result import BatchResult

Verdict = Callable[["BatchResult"], str]
"""Words the first line of a result, after the batch's name."""

_OUTPUT = "etl_assets.output"
_COLOURS = {"loaded": "green", "ok": "green", "held": "red", "failed": "red", "incomplete": "yellow", "stale": "yellow"}


def reserve_output(context: click.Context, _: click.Parameter, as_json: bool) -> bool:
    """Under --json only `echo` reaches standard output. What a user's code prints goes to standard error.

    The descriptor itself is turned there for the rest of the process, since libraries and child processes write to it.
    """
    if as_json:
        context.meta[_OUTPUT] = sys.stdout
        with suppress(UnsupportedOperation):  # A caller in this process may have put a buffer in its place.
            output, errors = sys.stdout.fileno(), sys.stderr.fileno()
            context.meta[_OUTPUT] = context.with_resource(os.fdopen(os.dup(output), "w", encoding="utf-8"))
            os.dup2(errors, output)
        context.with_resource(redirect_stdout(sys.stderr))
    return as_json


def echo(line: str) -> None:
    click.echo(line, file=click.get_current_context().meta.get(_OUTPUT))


def printable(text: object) -> str:
    """The text with control characters escaped, so that a sender cannot move the cursor or start a line."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def coloured(state: str) -> str:
    return click.style(state, fg=_COLOURS.get(state.strip()), bold=True)


def nearby(path: object) -> str:
    return str(path).replace(f"{Path.cwd()}{os.sep}", "")


def of_run(result: "BatchResult") -> str:
    return f"{coloured(result.status)}  {result.counts}"


def of_undo(result: "BatchResult") -> str:
    """What an undo came to. Its status, such as `unchanged` or `loaded`, would read as if nothing had been undone."""
    if result.state == "undone":
        return coloured("undone")
    return f"{coloured('went back')}  {result.counts}" if result.ok else of_run(result)


def summary(result: "BatchResult", pipeline: Path, verdict: Verdict = of_run, *, among_feeds: bool = False) -> str:
    feed = f"{result.pipeline}/" if among_feeds else ""
    head = f"{feed}{printable(result.batch)}  {verdict(result)}"
    lines = [f"  {printable(nearby(line))}" for line in _details(result, pipeline) if line]
    return "\n".join([head, *lines, *(f"    {line}" for line in table(result.sample))])


def _details(result: "BatchResult", pipeline: Path) -> Iterator[str]:
    yield result.message
    if result.status == "unchanged":
        return
    yield from (f"amended:  {one.changed:,} changed, {one.dropped:,} dropped, by {one.by}" for one in result.amendments)
    if result.problems:
        yield f"problems: {result.main_problems(5)}"
    yield from (f"  {line}" for line in result.advice())
    yield from (f"{note}: {count:,}" for record in result.stages.values() for note, count in record.notes.items())
    yield from (f"output:   {output.destination}" for output in result.outputs)
    if result.report and (result.problems or not result.ok):
        yield f"report:   {result.report}"
    # A release of a duplicate would double its rows.
    if result.causes and "duplicate" not in result.causes and result.report and result.counts.held:
        yield f"To load its valid rows anyway: etl release {shlex.join([str(pipeline), result.batch])} --reason TEXT"


def totals(statuses: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in Counter(statuses).items()) + "."


def table(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """The rows as aligned lines under a header, with numbers set to the right."""
    if not rows:
        return []
    cells = [{name: name for name in rows[0]}, *({name: _cell(value) for name, value in row.items()} for row in rows)]
    widths = {name: max(len(row[name]) for row in cells) for name in rows[0]}
    align = {name: str.rjust if isinstance(value, int) else str.ljust for name, value in rows[0].items()}
    return ["  ".join(align[name](text, widths[name]) for name, text in row.items()).rstrip() for row in cells]


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else "" if value is None else printable(value)


def with_progress(results: Callable[["Progress | None"], Iterator["BatchResult"]]) -> Iterator["BatchResult"]:
    """On a terminal, a bar over all batches. It is taken down while a result is printed."""
    if not sys.stderr.isatty():
        yield from results(None)
        return
    from rich import progress
    from rich.console import Console

    name = progress.TextColumn("{task.description}", markup=False)
    columns = name, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        for result in results(lambda batch, share: bar.update(task, description=printable(batch), completed=share)):
            bar.stop()
            yield result
            bar.start()


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps({"level": record.levelname, **fields_of(record), "message": record.getMessage(), **error})


def show_log(*, everything: bool, alerts: bool) -> None:
    """Send warnings to standard error, and alerts too where no readable summary says the same."""
    handler = logging.StreamHandler()
    if everything:
        handler.setFormatter(_JsonLines())
    elif not alerts and sys.stdout.isatty():
        handler.addFilter(lambda record: not hasattr(record, "alert"))
    log = logging.getLogger("etl_assets")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.DEBUG if everything else logging.WARNING)
