"""Tells how a batch ended: always to the log, and to people once per event."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from pydantic import SecretStr

from etl_assets.core.errors import EtlError
from etl_assets.core.secrets import redact
from etl_assets.engine.links import desk_url
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Session

if TYPE_CHECKING:
    import apprise

log = logging.getLogger("etl_assets")


def announce(session: Session, result: BatchResult, arrival_of: str | None = None) -> None:
    """Log a batch's result, and alert if it is new trouble.

    `arrival_of` names a file or URL whose arrivals are batches. Trouble in fetching one is filed under that name.
    """
    if session.dry_run:
        return
    name = f"{result.pipeline}/{result.batch}"
    if not result.ok:
        log.error("ALERT %s is %s: %s", name, result.status, result.message, extra={"alert": result.status})
    elif result.unusual and result.status == "loaded":
        log.warning("ALERT %s is loaded. %s", name, result.unusual, extra={"alert": "unusual"})
    if result.status != "pending":
        trouble = result.status if not result.ok else "unusual" if result.unusual else ""
        event = trouble and f"{trouble} {result.hash} {result.causes}"
        alert(
            session,
            f"batch {result.batch}",
            event,
            f"{name} is {trouble}",
            _body(result),
            result.batch if result.revision else None,
        )
        if arrival_of not in (None, result.batch):
            alert(session, f"batch {arrival_of}", "")
    fields = {"pipeline": result.pipeline, "batch": result.batch, "status": result.status, **asdict(result.counts)}
    destinations = [output.destination for output in result.outputs]
    log.info("%s %s: %s", name, result.status, result.counts, extra=fields | {"destinations": destinations})


@contextmanager
def if_stopped(session: Session, what: str, kind: type[EtlError]) -> Iterator[None]:
    """Alert of trouble that is no batch's, such as a broken input or an inbox that cannot be listed."""
    try:
        yield
    except kind as error:
        alert(session, f"stopped {what}", "stopped", f"{session.pipeline.name} has stopped", error.brief)
        raise
    alert(session, f"stopped {what}", "")


def _body(result: BatchResult) -> str:
    why = result.brief or result.message
    unusual = "" if result.unusual in why else result.unusual
    problems = f"Main problems: {result.main_problems()}." if result.problems else ""
    return "\n".join(filter(None, [f"{result.counts}.", why, unusual, problems, f"Report: {result.report or 'none'}"]))


def alert(session: Session, topic: str, event: str, title: str = "", body: str = "", batch: str | None = None) -> None:
    """Send unless this event is the last one sent on the topic. An empty event ends the topic's trouble."""
    if session.dry_run or not session.pipeline.alerts:
        return
    if url := desk_url(session.pipeline.name, batch):
        body += f"\nDesk: {url}"
    try:
        if session.store.note(topic) != event:
            with session.store.lock("alert", topic):
                if session.store.note(topic) != event and (not event or _send(session, title, body)):
                    session.store.set_note(topic, event)
    except Exception as error:
        log.warning("An alert for %s could not be sent (%s).", session.pipeline.name, type(error).__name__)


def service_at(url: SecretStr) -> "apprise.Apprise | None":
    """The service that an alert's URL names, or None if Apprise cannot use the URL. No connection is made yet."""
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # Its warnings quote URLs, which hold tokens.
    service = apprise.Apprise()
    return service if service.add(url.get_secret_value()) else None


def _send(session: Session, title: str, body: str) -> bool:
    """Send an alert, and return whether anybody was reached. If nobody was, the batch's next run tries again."""
    import apprise

    reached = False
    for number, url in enumerate(session.pipeline.alerts, 1):
        service = service_at(url)
        sent = service and service.notify(
            _inert(body), _inert(title), apprise.NotifyType.FAILURE, body_format=apprise.NotifyFormat.TEXT
        )
        if not sent:
            log.warning(
                "Alert %d of %s could not be sent. Check its URL and its service.", number, session.pipeline.name
            )
        reached |= bool(sent)
    return reached


def _inert(text: str) -> str:
    """The text without what a chat service would take for a mention, link, image or tag. Senders name files."""
    return redact(text).translate(str.maketrans("<>@[]`", "\u2039\u203a\uff20\uff3b\uff3d'"))
