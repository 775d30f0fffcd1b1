"""All that is known of one batch, for a person who must decide about it."""

from dataclasses import dataclass, field, replace

from etl_assets.columns.warnings import Warned
from etl_assets.engine import record
from etl_assets.engine.operate.examples import Kind, problem_kinds
from etl_assets.engine.operate.rejects import may_show_sensitive
from etl_assets.engine.operate.rerun import target_named
from etl_assets.engine.operate.status import BatchStatus, state_of
from etl_assets.engine.session import Session
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Manifest
from etl_assets.store.records import Decision, Delivery


@dataclass(frozen=True)
class BatchDetail:
    status: BatchStatus
    revision: int
    """Given to an action, it has that refused if the batch has changed since."""
    actions: list[str]
    """Those of release, amend, run and undo that make sense now."""
    deliveries: list[Delivery] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    """Every release, amendment, undo and requested run, oldest first."""
    current: Delivery | None = None
    live: Delivery | None = None
    """The delivery whose rows are loaded."""
    message: str = ""
    """The cause of its state, without what `decisions` and `warnings` say."""
    problems: list[Kind] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    warned: list[Warned] = field(default_factory=list)
    """The rows that set off one of the pipeline's own `warnings`. The list above leaves these out."""


def detail(session: Session, name: str) -> BatchDetail | None:
    batch = Batch.to_read(session.store, name)
    manifest, current = batch.manifest, batch.manifest.current
    if not manifest.revision:
        is_new = not session.pipeline.extract.location.remote and target_named(session, name)
        return BatchDetail(BatchStatus(name, "new"), 0, ["run"]) if is_new else None
    status = state_of(session, manifest)
    actions, decisions = _actions(manifest, status.state), _decisions(manifest)
    found = BatchDetail(status, manifest.revision, actions, manifest.deliveries, decisions, current, manifest.live)
    if current is None:
        return replace(found, message=status.message)
    result, hidden = record.result_of(session, batch, current), may_show_sensitive(session, current)
    message = (hidden and result.brief) or result.message
    holds = [current.outcome.warnings.get(cause) for cause in result.causes]
    warnings = [warning for warning in result.warnings if warning not in holds]
    for warning in warnings:
        message = message.replace(warning, "")
    warned = [] if hidden else [one for stage in current.stages.values() for one in stage.warned.values()]
    for one in warned:
        warnings = [warning.replace(str(one), "").strip() for warning in warnings]
    return replace(
        found,
        message=message.strip(),
        problems=problem_kinds(session, batch, current),
        warnings=list(filter(None, warnings)),
        warned=warned,
    )


def _actions(manifest: Manifest, state: str) -> list[str]:
    outcome = manifest.current.outcome if manifest.current else None
    possible = {
        "release": outcome and outcome.status == "held" and outcome.causes,
        "amend": outcome and outcome.counts.rejected,
        "run": state != "undone",
        "undo": outcome,
    }
    return [action for action, is_possible in possible.items() if is_possible]


def _decisions(manifest: Manifest) -> list[Decision]:
    """An amended delivery repeats the releases and amendments before it, so each counts where it first stands."""
    found = {(one.action, one.at): one for one in manifest.decisions}
    for delivery in manifest.deliveries:
        for action, entries in (("release", delivery.releases), ("amend", delivery.amendments)):
            for one in entries:
                decision = Decision(
                    action=action, by=one.by, reason=one.reason, at=one.at, deliveries=[delivery.number]
                )
                found.setdefault((action, one.at), decision)
    return sorted(found.values(), key=lambda decision: decision.at)
