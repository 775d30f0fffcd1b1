"""The one handle on a pipeline and its state, for Python, the command line and Dagster."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO

import polars as pl

from etl_assets.core.errors import PipelineError
from etl_assets.engine import missing, stored
from etl_assets.engine.lateness import Lateness, last_arrival, lateness, watch_lateness
from etl_assets.engine.operate.amend import amend_batch
from etl_assets.engine.operate.change import Change, change_by
from etl_assets.engine.operate.check import Trial, check
from etl_assets.engine.operate.detail import BatchDetail, detail
from etl_assets.engine.operate.exports import offer_rejects, open_problem_list, open_rejects, open_report
from etl_assets.engine.operate.prune import Pruned, prune
from etl_assets.engine.operate.release import release_batch
from etl_assets.engine.operate.rerun import run_batch
from etl_assets.engine.operate.status import BatchStatus, published_version, status
from etl_assets.engine.operate.summary import FeedSummary, summary, troubles
from etl_assets.engine.operate.trace import Trace, open_columns, trace
from etl_assets.engine.operate.undo import undo_batch
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Request, Session
from etl_assets.engine.watch import Watcher
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.loader import load_pipeline
from etl_assets.store.home import Store, home_for

Declared = Pipeline | str | os.PathLike[str]
Progress = Callable[[str, float], None]
"""Is told the batch that is being read, and the share of the whole run that is done."""


class Feed:
    """A pipeline, or the path of its file, with its state folder. It keeps nothing open between calls.

    A bad batch is a result, not an exception. Reading takes no lock, so it never waits for a run or delays one.
    An action that is given the `etag` of `batch()` or `preview()` is refused if the batch has changed since.
    """

    def __init__(self, pipeline: Declared) -> None:
        self.pipeline = pipeline if isinstance(pipeline, Pipeline) else load_pipeline(pipeline)
        self._home = home_for(self.pipeline.root)

    @property
    def _store(self) -> Store:
        return Store(self._home, self.pipeline.name)

    def _session(self, *, dry_run: bool = False) -> Session:
        return Session(self.pipeline, self._store, dry_run=dry_run)

    def run(
        self, *files: str | Path, dry_run: bool = False, stale: bool = False, force: bool = False, resend: bool = False
    ) -> list[BatchResult]:
        """Run the named files or batches, or else every batch that may need it."""
        return list(self.results(files, Request(dry_run=dry_run, stale=stale, force=force, resend=resend)))

    def results(
        self, files: Sequence[str | Path], request: Request, progress: Progress | None = None
    ) -> Iterator[BatchResult]:
        """As `run`, with each result as soon as it is there. To name a batch is to ask for it, stale or not."""
        if request.resend and not files:
            raise PipelineError("Name the files to resend. Resending all would bring back every undone delivery.")
        with self._session(dry_run=request.dry_run) as session:
            targets = Selection(session).named(files) if files else Selection(session).everything(request)
            done = 0
            if progress:
                session.progress = lambda batch, share: progress(batch, (done + share) / len(targets))
            for result in run_batches(session, targets, replace(request, stale=request.stale or bool(files))):
                done += 1
                yield result
            missing.look(session, only_again=True)

    def run_batch(
        self, batch: str, reason: str, *, by: str | None = None, resend: bool = False, etag: str | None = None
    ) -> BatchResult:
        """Run one batch, by a name that is never taken for a path, and record who asked and why."""
        with self._session() as session:
            return run_batch(session, batch, reason, by, etag, resend=resend)

    def preview(self, action: str, batch: str, sheet: BinaryIO | None = None, *, etag: str | None = None) -> Change:
        """What `release`, `undo`, `run`, `resend`, or `amend` with this sheet, would change, found by a dry run."""
        with self._session(dry_run=True) as session:
            return change_by(session, action, batch, sheet, etag)

    def batch(self, name: str) -> BatchDetail | None:
        """All that is known of the batch with exactly this name, if there is one."""
        with self._session() as session:
            return detail(session, name)

    def batches(self) -> list[str]:
        """The names of the batches in the ledger and in the source, in their natural order."""
        with self._session() as session:
            return Selection(session).names()

    def status(self, *, ask_tables: bool = False) -> list[BatchStatus]:
        """The state of every batch.

        With `ask_tables`, a batch that a table no longer has shows at once, and not after the sensor's next run.
        """
        with self._session() as session:
            return status(session, ask_tables=ask_tables)

    def summary(self) -> FeedSummary:
        """The whole feed in one line. Trouble in finding that out is a state of the feed, not an exception."""
        return summary(self.pipeline.name, self._session)

    def troubles(self) -> list[str]:
        """What is wrong and shows in no batch: the feed is late, or its last fetch failed."""
        with self._session() as session:
            arrived = last_arrival(session.store.summaries()) if self.pipeline.expectation else None
            return list(troubles(session, lateness(session, arrived)).values())

    def check(self) -> list[Trial]:
        """Try the state folder, the source, the inputs and the destinations, and leave nothing behind."""
        with self._session(dry_run=True) as session:
            return check(session, self._store)

    def watch_lateness(self) -> Lateness:
        """Whether the next arrival is overdue. If it is, alert once."""
        with self._session() as session:
            return watch_lateness(session)

    def published_version(self) -> str:
        """A text that changes with each load and undo. It is empty before the first."""
        return published_version(self._store)

    def versions(self) -> Mapping[str, str]:
        """For each stage, the version that its result would have now. A batch that was loaded with another is stale."""
        with self._session() as session:
            return session.versions.stages

    def trace(self, where: Mapping[str, str]) -> Iterator[Trace]:
        """The records that have these values, or this `_batch` and `_line`, and what became of them."""
        with self._session() as session:
            yield from trace(session, where)

    def open_columns(self) -> list[str]:
        """The columns that `trace` can search by without giving a sensitive value away."""
        with self._session() as session:
            return open_columns(session)

    def rows(self, batches: Iterable[str], stage: str = "load") -> pl.DataFrame:
        """The rows that left a stage, for these batches, with `_line`, `_batch` and any `_part`."""
        with self._session() as session:
            return stored.stage_frame(session, list(batches), stage)

    def undo(
        self,
        batch: str,
        *,
        everything: bool = False,
        reason: str = "",
        by: str | None = None,
        run_id: str = "",
        etag: str | None = None,
    ) -> BatchResult:
        """Withdraw the batch's last amendment, or else go back to its previous loaded delivery, or to none."""
        with self._session() as session:
            return undo_batch(session, batch, reason, by, run_id, etag, everything=everything)

    def release(
        self, batch: str, reason: str, *, by: str | None = None, run_id: str = "", etag: str | None = None
    ) -> BatchResult:
        """Publish a held delivery's valid rows."""
        with self._session() as session:
            return release_batch(session, batch, reason, by, run_id, etag)

    def rejects(self, batch: str, to: str | Path | BinaryIO | None = None) -> pl.DataFrame:
        """The problems of the batch's current delivery. With `to`, also write there a sheet in which to fix them."""
        with self._session() as session:
            return offer_rejects(session, batch, Path(to) if isinstance(to, str) else to)

    def open_report(self, batch: str) -> BinaryIO:
        """The current delivery's report, as HTML."""
        with self._session() as session:
            return open_report(session, batch)

    def open_rejects(self, batch: str) -> BinaryIO:
        """The current delivery's problems, as CSV."""
        with self._session() as session:
            return open_rejects(session, batch)

    def open_problem_list(self, batch: str) -> BinaryIO:
        """The same problems as a CSV for the sender: under their headers, and in the report's words."""
        with self._session() as session:
            return open_problem_list(session, batch)

    def amend(
        self,
        batch: str,
        sheet: str | Path | BinaryIO,
        reason: str,
        *,
        by: str | None = None,
        dry_run: bool = False,
        run_id: str = "",
        etag: str | None = None,
    ) -> BatchResult:
        """Lay the changes in a sheet from `rejects` over the batch, and run it. An unfit sheet raises PipelineError."""
        with self._session(dry_run=dry_run) as session:
            given = Path(sheet) if isinstance(sheet, str) else sheet
            return amend_batch(session, batch, given, reason, by, run_id, etag)

    def prune(self, older_than: timedelta) -> Pruned:
        """Drop old stage results and superseded deliveries."""
        return prune(self._store, older_than)

    def watched_by(self, viewer: str) -> Watcher:
        """The feed as an orchestrator runs it. `viewer` names the place where that shows results."""
        return Watcher(self._session, self._store, viewer)


def run(pipeline: Declared, *files: str | Path, **options: bool) -> list[BatchResult]:
    """Short for `Feed(pipeline).run(...)`."""
    return Feed(pipeline).run(*files, **options)


def undo(
    pipeline: Declared, batch: str, *, everything: bool = False, reason: str = "", by: str | None = None
) -> BatchResult:
    """Short for `Feed(pipeline).undo(...)`."""
    return Feed(pipeline).undo(batch, everything=everything, reason=reason, by=by)


def release(pipeline: Declared, batch: str, reason: str, *, by: str | None = None) -> BatchResult:
    """Short for `Feed(pipeline).release(...)`."""
    return Feed(pipeline).release(batch, reason, by=by)


def rejects(pipeline: Declared, batch: str, to: str | Path | BinaryIO | None = None) -> pl.DataFrame:
    """Short for `Feed(pipeline).rejects(...)`."""
    return Feed(pipeline).rejects(batch, to)


def amend(
    pipeline: Declared,
    batch: str,
    sheet: str | Path | BinaryIO,
    reason: str,
    *,
    by: str | None = None,
    dry_run: bool = False,
) -> BatchResult:
    """Short for `Feed(pipeline).amend(...)`."""
    return Feed(pipeline).amend(batch, sheet, reason, by=by, dry_run=dry_run)
