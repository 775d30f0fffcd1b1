"""The commands of `etl`, for Python. Each takes a pipeline or the path of its file."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from etl_assets.core.errors import PipelineError
from etl_assets.engine import operations
from etl_assets.engine.batch_run import run_batches
from etl_assets.engine.job import Job, Request
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Selection
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.loader import load_pipeline

Declared = Pipeline | str | os.PathLike[str]


def _job(pipeline: Declared) -> Job:
    return Job(pipeline if isinstance(pipeline, Pipeline) else load_pipeline(pipeline))


def results(job: Job, files: tuple[str | Path, ...], request: Request) -> tuple[int, Iterator[BatchResult]]:
    """How many batches there are, and their results as they come. To name a batch is to ask for it, stale or not."""
    if request.resend and not files:
        raise PipelineError("Name the files to resend. Resending all of them would bring back every undone delivery.")
    selection = Selection(job)
    targets = selection.named(files) if files else selection.everything(stale=request.stale)
    return len(targets), run_batches(job, targets, replace(request, stale=True) if files else request)


def run(
    pipeline: Declared,
    *files: str | Path,
    dry_run: bool = False,
    stale: bool = False,
    force: bool = False,
    resend: bool = False,
) -> list[BatchResult]:
    """Run the named files or batches, or every batch of the source. A bad batch is a result, not an exception."""
    with _job(pipeline) as job:
        return list(results(job, files, Request(dry_run=dry_run, stale=stale, force=force, resend=resend))[1])


def undo(pipeline: Declared, batch: str, *, everything: bool = False) -> BatchResult:
    """Go back to the batch's previous delivery, or to none."""
    with _job(pipeline) as job:
        return operations.undo(job, batch, everything=everything)


def release(pipeline: Declared, batch: str, reason: str, *, by: str | None = None) -> BatchResult:
    """Publish a held delivery's valid rows."""
    with _job(pipeline) as job:
        return operations.release(job, batch, reason, by)
