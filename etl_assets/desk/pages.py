"""What each address shows or does."""

import io
import math
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import PurePosixPath
from typing import BinaryIO

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response, StreamingResponse

from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.desk import plot
from etl_assets.desk.forms import Form
from etl_assets.desk.render import Renderer
from etl_assets.desk.site import Site
from etl_assets.desk.tasks import Task, Tasks
from etl_assets.engine.feed import Feed
from etl_assets.engine.folder import feeds_in, summaries
from etl_assets.engine.operate.detail import BatchDetail
from etl_assets.engine.operate.summary import STATES
from etl_assets.engine.result import BatchResult
from etl_assets.pipeline.loader import name_for

ACTIONS = ("release", "undo", "amend", "run", "resend")
PATIENCE = 2.0
"""The seconds for which a form's answer waits for its action. After that, the batch's page shows it running."""
_NEEDS_A_PERSON = STATES[: STATES.index("unusual") + 1]
_PER_PAGE, _MOST_FOUND = 50, 50


def _sheet(feed: Feed, batch: str) -> BinaryIO:
    feed.rejects(batch, file := io.BytesIO())
    file.seek(0)
    return file


DOWNLOADS: dict[str, tuple[Callable[[Feed, str], BinaryIO], str]] = {
    "report.html": (Feed.open_report, "text/html"),
    "problems.csv": (Feed.open_problem_list, "text/csv"),
    "rejects.csv": (Feed.open_rejects, "text/csv"),
    "fix.xlsx": (_sheet, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
}


@dataclass(frozen=True)
class FoundBatch:
    """A batch that an address has been found to name."""

    feed: Feed
    name: str
    detail: BatchDetail


class Pages:
    def __init__(self, site: Site) -> None:
        self._site, self._tasks, self.render = site, Tasks(), Renderer(site)
        self._loading = threading.Lock()  # Pipelines in Python are imported, which two threads must not do at once.

    def feed_named(self, name: str) -> Feed:
        """Load the feed of this name, anew each time, so that a changed pipeline file counts at once."""
        with self._loading:
            found = list(feeds_in(self._site.pipelines))
        for _, feed in found:
            if isinstance(feed, Feed) and feed.pipeline.name == name:
                return feed
        for file, error in found:
            if isinstance(error, PipelineError) and name_for(file) == name:
                raise error
        raise HTTPException(404, "There is no feed of that name.")

    def find_batch(self, pipeline: str, batch: str) -> FoundBatch:
        feed = self.feed_named(pipeline)
        if not (detail := feed.batch(batch)):
            raise HTTPException(404, f"{pipeline} has no batch of that name.")
        return FoundBatch(feed, batch, detail)

    def overview(self) -> Response:
        feeds = []
        with self._loading, suppress(PipelineError):  # The folder has no pipeline, which the page says.
            feeds = summaries(self._site.pipelines)
        urgent = [feed for feed in feeds if feed.state in _NEEDS_A_PERSON]
        return self.render.page("overview", urgent=urgent, calm=feeds[len(urgent) :], running=self._tasks.running())

    def feed(self, feed: Feed, query: Mapping[str, str]) -> Response:
        summary, batches, unseen = feed.summary(), [], datetime.max.replace(tzinfo=UTC)
        with suppress(EtlError, OSError):  # The summary has the cause.
            batches = sorted(feed.status(), key=lambda one: one.arrived or unseen)[::-1]
        batches.sort(key=lambda one: one.state == "undone")
        state, asked = query.get("state", ""), query.get("page", "")
        chosen = [one for one in batches if state in ("", one.state)]
        pages = max(math.ceil(len(chosen) / _PER_PAGE), 1)
        page = min(int(asked), pages) if re.fullmatch("[1-9][0-9]{0,8}", asked) else 1
        columns, column, value = _searchable(feed), query.get("column", ""), query.get("value", "")
        if column and column not in columns:
            raise HTTPException(400, "That column cannot be searched: it is sensitive, or the feed does not have it.")
        found = list(islice(feed.trace({column: value}), _MOST_FOUND + 1)) if column else None
        return self.render.page(
            "feed",
            pipeline=feed.pipeline,
            summary=summary,
            urgent=summary.state in _NEEDS_A_PERSON,
            bars=plot.bars(batches),
            listing={
                "batches": chosen[(page - 1) * _PER_PAGE :][:_PER_PAGE],
                "state": state,
                "page": page,
                "of": pages,
            },
            search={"columns": columns, "column": column, "value": value, "found": found, "most": _MOST_FOUND},
        )

    def batch(self, found: FoundBatch, task: Task | None) -> Response:
        return self.render.page("batch", pipeline=found.feed.pipeline, batch=found.detail, task=task)

    def last_task(self, pipeline: str, batch: str) -> Task | None:
        """A copy of the batch's last action. Ask before reading the batch, or "done" could precede its effect."""
        return copy(self._tasks.last(pipeline, batch))

    def download(self, found: FoundBatch, kind: str) -> Response:
        opener, media_type = DOWNLOADS[kind]
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", f"{found.feed.pipeline.name}-{PurePosixPath(found.name).stem}")
        headers = {"Content-Disposition": f'attachment; filename="{name[:100]}-{kind}"'}
        return StreamingResponse(_chunks(opener(found.feed, found.name)), headers=headers, media_type=media_type)

    def preview(self, found: FoundBatch, action: str, form: Form, user: str | None) -> Response:
        if action == "amend" and not form.sheet:
            raise HTTPException(400, "Choose the fixed sheet on the batch's page.")
        name = found.feed.pipeline.name
        if (task := self.last_task(name, found.name)) and task.answers(action, form.etag, found.name):
            return RedirectResponse(self.render.link(name, found.name), 303)  # The browser went back after the yes.
        change = found.feed.preview(action, found.name, io.BytesIO(form.sheet), etag=form.etag)
        return self.render.page(
            "confirm",
            pipeline=found.feed.pipeline,
            batch=found.detail,
            action=action,
            change=change,
            upload=self._tasks.keep_sheet(form.sheet) if form.sheet else "",
            user=user,
        )

    def act(self, found: FoundBatch, action: str, form: Form, user: str | None) -> Response:
        feed, batch = found.feed, found.name
        task = Task(action, user or form.text("name"), form.text("reason"), form.etag)
        act: Callable[..., BatchResult]
        if action == "amend":
            act = partial(feed.amend, sheet=io.BytesIO(form.sheet or self._tasks.sheet(form.fields.get("upload", ""))))
        elif action in ("run", "resend"):
            act = partial(feed.run_batch, resend=action == "resend")
        else:
            act = getattr(feed, action)
        asked = partial(act, batch, reason=task.reason, by=task.by, etag=task.etag)
        task = self._tasks.start(feed.pipeline.name, batch, task, asked)
        if task.done.wait(PATIENCE) and task.error:
            raise HTTPException(409, task.error)
        return RedirectResponse(self.render.link(feed.pipeline.name, task.result.batch if task.result else batch), 303)


def _searchable(feed: Feed) -> dict[str, str]:
    """Each column with its label, which has the sender's header too where the pipeline names one."""
    declared = feed.pipeline.validation.columns
    labels = {name: f"{' / '.join(one.headers(name))} ({name})" for name, one in declared.items() if one.header}
    return {name: labels.get(name, name) for name in feed.open_columns()}


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 2**20), b"")
