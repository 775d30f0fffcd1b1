"""Runs the desk's actions in threads, and keeps uploaded sheets until they are confirmed."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from starlette.exceptions import HTTPException

from etl_assets.core.errors import cause_of
from etl_assets.engine.result import BatchResult

_SHEETS_KEPT = 8


@dataclass
class Task:
    """One action on a batch. Two are equal if they come of the same form, as after a double click or a reload."""

    action: str
    by: str
    reason: str
    etag: str | None
    started: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    done: threading.Event = field(default_factory=threading.Event, compare=False)
    result: BatchResult | None = field(default=None, compare=False)
    error: str = field(default="", compare=False)

    @property
    def running(self) -> bool:
        return not (self.result or self.error)

    def has_changed(self, batch: str) -> bool:
        """Whether it moved the batch on from what its form showed. If not, the same form asks for another try."""
        return self.etag is not None and bool(self.result and self.result.batch == batch and self.result.revision)

    def answers(self, action: str, etag: str | None, batch: str) -> bool:
        """Whether this task is the confirmation of that preview, whose etag may extend that of the page before."""
        is_same = action == self.action and bool(etag and self.etag and self.etag.startswith(etag))
        return is_same and (self.running or self.has_changed(batch))

    def carry_out(self, act: Callable[[], BatchResult]) -> None:
        try:
            self.result = act()
        except Exception as error:
            self.error = cause_of(error)
        finally:
            self.error = self.error or ("" if self.result else "It was stopped. Run the batch to complete it.")
            self.done.set()


class Tasks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: dict[tuple[str, str], Task] = {}
        self._sheets: dict[str, bytes] = {}

    def start(self, pipeline: str, batch: str, task: Task, act: Callable[[], BatchResult]) -> Task:
        """Run a task in a thread that outlasts the request. A form that is sent again gets the task that it started."""
        with self._lock:
            last = self.last(pipeline, batch)
            if last and last == task and (last.running or last.has_changed(batch)):
                return last
            if last and last.running:
                raise HTTPException(409, f"{last.by} is at work on this batch. Nothing was done. Wait for that to end.")
            self._last[pipeline, batch] = task
            threading.Thread(target=task.carry_out, args=(act,), daemon=False).start()
            return task

    def last(self, pipeline: str, batch: str) -> Task | None:
        return self._last.get((pipeline, batch))

    def running(self) -> dict[tuple[str, str], Task]:
        with self._lock:
            return {key: task for key, task in self._last.items() if task.running}

    def keep_sheet(self, sheet: bytes) -> str:
        """Keep a sheet until it is confirmed, and return a token. It may hold sensitive values, so no page has it."""
        with self._lock:
            token = secrets.token_urlsafe()
            self._sheets = dict(list(self._sheets.items())[1 - _SHEETS_KEPT :]) | {token: sheet}
            return token

    def sheet(self, token: str) -> bytes:
        if token not in self._sheets:
            raise HTTPException(400, "The desk has no sheet for this. Choose the fixed sheet on the batch's page.")
        return self._sheets[token]
