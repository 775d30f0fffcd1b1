"""Tells how a batch ended: always to the log, and to people once per event."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from etl_assets.core.errors import EtlError
from etl_assets.core.secrets import redact
from etl_assets.engine.job import Job
from etl_assets.engine.result import BatchResult

log = logging.getLogger("etl_assets")


def announce(job: Job, result: BatchResult, arrival_of: str | None = None) -> None:
    """`arrival_of` names a file or URL whose arrivals are batches. Trouble in getting one goes by that name."""
    name = f"{result.pipeline}/{result.batch}"
    if not result.ok:
        log.error("ALERT %s is %s: %s", name, result.status, result.message, extra={"alert": result.status})
    if job.pipeline.alerts and result.status != "pending":
        event = "" if result.ok else f"{result.status} {result.hash} {result.causes}"
        alert(job, f"batch {result.batch}", event, f"{name} is {result.status}", _body(result))
        if arrival_of not in (None, result.batch):
            alert(job, f"batch {arrival_of}", "")
    fields = {"pipeline": result.pipeline, "batch": result.batch, "status": result.status, **asdict(result.counts)}
    destinations = [output.destination for output in result.outputs]
    log.info("%s %s: %s", name, result.status, result.counts, extra=fields | {"destinations": destinations})


def stopped(job: Job, what: str, error: Exception | None) -> None:
    """Trouble that is no batch's, such as a broken input or an inbox that cannot be listed. None ends it."""
    if job.pipeline.alerts:
        alert(
            job, f"stopped {what}", "stopped" if error else "", f"{job.pipeline.name} has stopped", _cause(str(error))
        )


@contextmanager
def watching(job: Job) -> Iterator[None]:
    try:
        yield
    except EtlError as error:
        stopped(job, "sensor", error)
        raise
    stopped(job, "sensor", None)


def _body(result: BatchResult) -> str:
    why = _cause(result.message)
    problems = f"Main problems: {result.main_problems()}." if result.problems else ""
    return "\n".join(filter(None, [f"{result.counts}.", why, problems, f"Report: {result.report or 'none'}"]))


def _cause(message: str) -> str:
    """Without the parts that quote a file or a user's error, and so might quote a cell."""
    message = re.sub(r"(raised \w+|^Unexpected \w+):.*", r"\1.", message, flags=re.DOTALL)
    return re.sub(r' \(the nearest is ".*?"\)', "", message, flags=re.DOTALL)


def alert(job: Job, topic: str, event: str, title: str = "", body: str = "") -> None:
    """Send unless this event is the last one sent on the topic. An empty event ends the topic's trouble."""
    try:
        if job.store.note(topic) != event:
            with job.store.lock("alert", topic):
                if job.store.note(topic) != event and (not event or _send(job, title, body)):
                    job.store.set_note(topic, event)
    except Exception as error:
        log.warning("An alert for %s could not be sent (%s).", job.pipeline.name, type(error).__name__)


def _send(job: Job, title: str, body: str) -> bool:
    """Whether anybody was reached. If nobody was, the next run of the batch tries again."""
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # Its warnings quote URLs, which hold tokens.
    reached = False
    for number, url in enumerate(job.pipeline.alerts, 1):
        service = apprise.Apprise()
        sent = service.add(url.get_secret_value()) and service.notify(
            _inert(body), _inert(title), apprise.NotifyType.FAILURE, body_format=apprise.NotifyFormat.TEXT
        )
        if not sent:
            log.warning("Alert %d of %s could not be sent. Check its URL and its service.", number, job.pipeline.name)
        reached |= bool(sent)
    return reached


def _inert(text: str) -> str:
    """A sender chooses file names. No chat service may take one for a mention, a link, an image or a tag."""
    return redact(text).translate(str.maketrans("<>@[]`", "\u2039\u203a\uff20\uff3b\uff3d'"))
