"""Makes an `http` step's requests, and stops when the service is dead."""

import asyncio
import io
import time
from collections.abc import Iterator

import msgspec
import polars as pl

from etl_assets import formats
from etl_assets.columns.checks import Checks, Finding
from etl_assets.core.errors import Held
from etl_assets.core.http import CallFailed, Policy, Service, connected
from etl_assets.core.http_body import encoding_of
from etl_assets.core.limits import Limits
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.json_values import OBJECT
from etl_assets.steps.base import Context
from etl_assets.steps.http_memo import Answer, Memo
from etl_assets.steps.http_options import CallOptions

_ROUNDS = 10
"""By default the step gives up when each of its connections, or of four, has failed this often in a row."""
_SILENCE = 5
"""No answer at all costs whole timeouts, so it counts as this many failures."""
_KEEP_AFTER_SECONDS = 1
_KEEP_AFTER_BYTES = 2**20
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def ask_all(step: CallOptions, checks: Checks, memo: Memo, context: Context) -> Answer:
    """Put an answer in the memo for each URL that wants one. Returns what stands for those that were not reached."""
    policy = Policy(step.attempts, step.retry_delay, step.response_size, deadline=step.timeout, rate=step.rate)
    with connected(step.url, step.sent_headers, policy) as service:
        calls = _Calls(step, checks, memo, service)
        service.run(calls.run)
    context.tally.notes[f"http calls: {', '.join(step.fields)}"] += calls.made
    return Answer(problem=f"not asked, since the service kept failing ({calls.last_failure})")


class _GaveUp(Exception):
    pass


class _Calls:
    """The workers that ask the URLs. They give up after too many failures in a row."""

    def __init__(self, step: CallOptions, checks: Checks, memo: Memo, service: Service) -> None:
        self._step, self._checks, self._memo, self._service = step, checks, memo, service
        self._patience = step.give_up_after or _ROUNDS * max(4, step.concurrency)
        self._streak = 0
        self._bodies: dict[str, bytes] = {}
        self._answers: dict[str, Answer] = {}
        self._size, self._kept_at = 0, time.monotonic()
        self.made, self.last_failure = 0, ""

    async def run(self) -> None:
        urls = self._memo.to_ask()
        workers = [asyncio.create_task(self._work(urls)) for _ in range(self._step.concurrency)]
        try:
            await asyncio.gather(*workers)
        except _GaveUp:
            pass
        finally:
            for worker in workers:
                worker.cancel()
            self._keep()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self, urls: Iterator[str]) -> None:
        for url in urls:
            self.made += 1
            body = io.BytesIO()
            try:
                response = await self._service.get(url, body)
            except CallFailed as failure:
                self._failed(url, failure)
            else:
                self._answered(url, body.getvalue(), encoding_of(response, [body.getvalue()]))
            if self._size > _KEEP_AFTER_BYTES or time.monotonic() - self._kept_at > _KEEP_AFTER_SECONDS:
                self._keep()

    def _answered(self, url: str, body: bytes, encoding: str) -> None:
        self._streak = 0
        try:
            body = body.decode(encoding).removeprefix("\ufeff").encode()
            _OBJECT.decode(body)
        except (ValueError, RecursionError):
            self._answers[url] = Answer(problem="the answer is not a JSON object")
        else:
            self._bodies[url] = body
            self._size += len(body)

    def _failed(self, url: str, failure: CallFailed) -> None:
        self._answers[url] = Answer(problem=str(failure), excused=self._step.allow_missing and failure.status == 404)
        if not (failure.transient or failure.wait or failure.status == 401):
            self._streak = 0
            return
        self._streak += 1 if failure.status else _SILENCE
        self.last_failure = str(failure)
        if self._streak >= self._patience or failure.wait:
            raise _GaveUp

    def _keep(self) -> None:
        """Parse the bodies so far and store their answers. Parsing many at once is much cheaper than one by one."""
        if self._bodies:
            self._answers.update(zip(self._bodies, self._read(list(self._bodies.values())), strict=True))
        self._memo.put(self._answers.items())
        self._bodies, self._answers, self._size, self._kept_at = {}, {}, 0, time.monotonic()

    def _read(self, bodies: list[bytes]) -> list[Answer]:
        try:
            found = formats.json_objects(pl.Series(bodies), Layout(self._step.fields), FileInfo(), Limits())
        except Held:
            if len(bodies) == 1:
                return [Answer(problem="the answer has too many keys, or is nested too deeply")]
            return [answer for body in bodies for answer in self._read([body])]
        text = found[list(self._step.fields)]
        answers = [Answer(list(row)) for row in text.iter_rows()]
        for at in (~found[OBJECT]).arg_true():
            answers[at] = Answer(problem="the answer has two keys for one field")
        for finding in reversed(self._checks.apply(text)[1]):
            for at, problem in zip(finding.at, _problems(finding), strict=True):
                answers[at] = Answer(problem=problem)
        return answers


def _problems(finding: Finding) -> list[str]:
    if finding.rule == "required":
        return [f'the answer lacks "{finding.column}"'] * len(finding.at)
    reasons = finding.message if isinstance(finding.message, pl.Series) else [finding.message] * len(finding.at)
    return [f'"{finding.column}" in the answer: {reason}'.removesuffix(".") for reason in reasons]
