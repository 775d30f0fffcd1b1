"""A whole feed in one line: the worst that can be said of it, and how many batches are in each state."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from etl_assets.core.errors import PipelineError, cause_of
from etl_assets.core.names import natural_key
from etl_assets.engine.lateness import Lateness, last_arrival, lateness
from etl_assets.engine.operate.status import BatchStatus, batch_states
from etl_assets.engine.receive import FETCH_FAILED
from etl_assets.engine.session import Session

STATES = (
    *("broken", "failed", "held", "late", "incomplete", "unusual"),
    *("pending", "stale", "new", "loaded", "undone", "empty"),
)
"""Worst first. A feed is broken, late, unusual or empty as a whole. The others are states of its batches."""
_TOGETHER = timedelta(hours=12)
"""The batches that came this shortly before the last one are among the latest too."""


@dataclass(frozen=True)
class FeedSummary:
    pipeline: str
    state: str
    """The worst of `STATES` that holds."""
    message: str = ""
    """The cause of that state, if it has one."""
    batch: str | None = None
    """The last batch in that state, if it is a batch's."""
    batches: dict[str, int] = field(default_factory=dict)
    """How many are in each state, worst first."""
    arrived: datetime | None = None
    """The last arrival."""
    due: datetime | None = None
    """When the next one is due, or was."""
    late: bool = False
    """Also where a worse state hides that."""
    unusual: list[str] = field(default_factory=list)
    """Those of the latest batches that are unusual, also where a worse state hides that."""
    reason: str = ""
    """`message` in plain words, if there are any."""


def troubles(session: Session, timing: Lateness) -> dict[str, str]:
    """What is wrong with a feed and shows in none of its batches, by state."""
    found = {}
    if timing.late:
        found["late"] = timing.message
    if session.store.note(FETCH_FAILED):
        found["failed"] = 'The last fetch failed. "etl check" tries it again, and gives the cause.'
    return found


def summary(name: str, open_session: Callable[[], Session]) -> FeedSummary:
    batches: list[BatchStatus] = []
    causes: dict[str, str] = {}
    arrived = due = None
    try:
        with open_session() as session:
            manifests = list(session.store.summaries())
            arrived = last_arrival(manifests)
            timing = lateness(session, arrived)
            due, causes = timing.due, troubles(session, timing)
            _ = session.versions  # Fails for a missing input, also before any batch is loaded.
            batches += batch_states(session, manifests)  # Those that came before an error stay in the list.
    except Exception as error:
        causes["broken" if isinstance(error, PipelineError) else "failed"] = cause_of(error)
    counted = Counter(batch.state for batch in batches)
    unusual = [one for one in batches if one.unusual and one.arrived and arrived and arrived - one.arrived < _TOGETHER]
    state = min((*causes, *counted, "unusual" if unusual else "empty"), key=STATES.index)
    worst = unusual if state == "unusual" else [one for one in batches if one.state == state and state not in causes]
    last = max(worst, key=lambda batch: natural_key(batch.batch), default=None)
    return FeedSummary(
        name,
        state,
        last.message if last else causes.get(state, ""),
        last.batch if last else None,
        {each: counted[each] for each in STATES if counted[each]},
        arrived,
        due,
        "late" in causes,
        sorted((one.batch for one in unusual), key=natural_key),
        last.reason if last else "",
    )
