"""When a feed's next arrival is due, by `expect_every` and `expect_by`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from etl_assets.engine import alerts
from etl_assets.engine.session import Session
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.manifest import Summary

_FIRST_LOOK = "first look"


@dataclass(frozen=True)
class Lateness:
    since: datetime | None
    """The last arrival or, before there is one, when the feed was first watched."""
    due: datetime | None
    late: bool
    message: str
    """Why it is late, if it is."""


def last_arrival(manifests: Iterable[Summary]) -> datetime | None:
    return max((delivery.arrived for manifest in manifests for delivery in manifest.deliveries), default=None)


def due_after(pipeline: Pipeline, arrival: datetime) -> datetime | None:
    """When the next arrival is due. This one meets the first tick of `expect_by` after it, so that is the second."""
    times = [arrival + pipeline.expect_every] if pipeline.expect_every else []
    times += islice(pipeline.expect_by.after(arrival), 1, 2) if pipeline.expect_by else ()
    return min(times, default=None)


def lateness(session: Session, arrived: datetime | None) -> Lateness:
    """Whether the feed is late, given its last arrival.

    It writes nothing, so a feed that has had no arrival, and was never watched, is not late.
    """
    first_look = session.store.note(_FIRST_LOOK)
    since = arrived or (datetime.fromisoformat(first_look) if first_look else None)
    due = due_after(session.pipeline, since) if since else None
    if due is None or datetime.now(UTC) <= due:
        return Lateness(since, due, False, "")
    why = f"Nothing has arrived since {since:%Y-%m-%d %H:%M} UTC. Something was due by {due:%Y-%m-%d %H:%M} UTC."
    return Lateness(since, due, True, why)


def watch_lateness(session: Session) -> Lateness:
    """Starts the clock of a feed that has had no arrival, and alerts once for each wait that grows too long."""
    arrived = last_arrival(session.store.summaries())
    if arrived is None and not session.store.note(_FIRST_LOOK):
        session.store.set_note(_FIRST_LOOK, datetime.now(UTC).isoformat())
    found = lateness(session, arrived)
    event = found.since.isoformat() if found.late and found.since else ""
    alerts.alert(session, "late", event, f"{session.pipeline.name} is late", found.message)
    return found
