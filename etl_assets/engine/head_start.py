"""When a database may take a batch's rows while they are still being read.

Reading and writing then overlap. The rows go into an open transaction, and the gate is asked the same questions when
they end, so a held batch is rolled back unseen. That wastes the database's work, so a hold has to look unlikely.
"""

from etl_assets.core.counts import Counts
from etl_assets.engine import gate
from etl_assets.engine.attempt_state import AttemptState

_MOST_READ = 0.5
"""The share of the file that may have been read by then. A small file has nothing to gain."""


def is_due(state: AttemptState) -> bool:
    """Whether the attempt takes a head start. It is asked once the first chunk has come through all stages."""
    return _pays(state) and _looks_good(state) and _is_safe(state)


def _pays(state: AttemptState) -> bool:
    """The run has the database's turn meanwhile, so the rows must come about as fast as they are taken."""
    extract = state.meters.get("extract")
    if extract is None or extract.finished or "validate" in state.reused:
        return False
    return (
        extract.file.quick and extract.file.done <= _MOST_READ and not any(state.session.pipeline.plan.unique_in_tables)
    )


def _looks_good(state: AttemptState) -> bool:
    """It is the first try of bytes that are new, and their first chunk would pass the gate."""
    session, so_far = state.session, sum((meter.tally.counts for meter in state.meters.values()), Counts())
    if state.delivery.outcome.status != "pending" or session.store.claimants("hash", state.delivery.sent_hash):
        return False
    return not any(limit(session.pipeline.validation.gate, so_far) for limit in (gate.error_rate, gate.error_count))


def _is_safe(state: AttemptState) -> bool:
    """Nothing needs the table as it was, and nothing outlasts a rollback.

    The guards compare a correction, or a file that comes under one name, with rows in the table. A query could wait for
    a lock that the run itself has.
    """
    session, pipeline = state.session, state.session.pipeline
    if pipeline.extract.by_arrival or any(map(session.inputs.query, pipeline.inputs)) or not is_new_to_tables(state):
        return False
    [load, *others] = pipeline.load
    schema = pipeline.plan.schema("load[1]")
    return not others and load.takes_all and load.target.allows_head_start(schema, session.publisher)


def is_new_to_tables(state: AttemptState) -> bool:
    """Whether the destinations have answered, and know nothing of the batch."""
    return bool(state.holdings.states) and not any(one.holding for one in state.holdings.states)
