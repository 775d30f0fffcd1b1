"""The one loop that applies steps and counts what they do to the rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from etl_assets.core.errors import Failed, PipelineError, first_line
from etl_assets.core.names import RESERVED, unknown
from etl_assets.steps.base import Context, Frames, Step, Tally


def apply_steps(steps: Iterable[Step], frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
    """Chain the steps over a stream of frames. `context.tally` is complete once the last frame has been taken."""
    for step in steps:
        frames = _counted(step, frames, context)
    return iter(frames)


def check_columns(step: Step, columns: list[str]) -> None:
    """Raise PipelineError if the step reads a column that is absent, or creates one whose name is taken."""
    for name in step.reads:
        if name not in columns:
            quotes = " Text goes in single quotes." if f'"{name}"' in repr(step) else ""
            raise PipelineError(unknown("column", name, [known for known in columns if known.isprintable()]) + quotes)
    for name in step.creates:
        if name in RESERVED:
            raise PipelineError(f'the name "{name}" is reserved. Choose another.')
        if name in columns:
            raise PipelineError(f'"{name}" exists already. Choose another name, or change it with "update".')


class StepError(PipelineError):
    """A step does not fit the columns that reach it."""


def _counted(step: Step, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
    """Apply one step, and check that each row that entered it has left it, or is rejected or filtered.

    On an edge of the ops library a frame may be pandas, so this asks only for its length and columns.
    """
    own = replace(context, tally=Tally())
    missing = 0

    def entering() -> Iterator[pl.DataFrame]:
        nonlocal missing
        for frame in frames:
            check_columns(step, frame.columns)
            missing += len(frame)
            yield frame

    try:
        for frame in step.stream(entering(), own):
            missing -= len(frame)
            yield frame
    except StepError:
        raise
    except (PipelineError, pl.exceptions.PolarsError) as error:
        raise StepError(f"{step.name}: {first_line(error)}") from None
    missing += own.tally.counts.remaining
    if missing < 0 or (missing and not step.drops):
        raise Failed(f"{step.name}: {abs(missing):,} rows are not accounted for, which is a fault in that step.")
    own.count(filtered=missing)
    context.tally.counts += own.tally.counts
    context.tally.notes.update(own.tally.notes)
    context.tally.incomplete += own.tally.incomplete
