"""All that is known of one batch, for a person who must decide about it."""

from dataclasses import dataclass, field, replace

from etl_assets.columns.warnings import Warned
from etl_assets.core.counts import Counts
from etl_assets.engine import missing, record
from etl_assets.engine.examples import Kind, problem_kinds
from etl_assets.engine.messages import LEFT_OUT
from etl_assets.engine.operate.etag import etag_of, files_of, waiting_among
from etl_assets.engine.operate.status import BatchStatus, state_of, unless_missing, withholds
from etl_assets.engine.rejected_records import may_show_sensitive
from etl_assets.engine.report.left_out import left_out
from etl_assets.engine.report.wording import Wording
from etl_assets.engine.session import Session
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Manifest
from etl_assets.store.records import Decision, Delivery


@dataclass(frozen=True)
class BatchDetail:
    status: BatchStatus
    etag: str
    """Given to an action, it has that refused if the batch has changed since."""
    actions: list[str]
    """Those of release, amend, run, undo and resend that make sense now."""
    waiting: list[str] = field(default_factory=list)
    """Its files in a local source that have arrived or changed, and that no run has received."""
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
    headers: dict[str, str] = field(default_factory=dict)
    """What the sender calls each declared column, with our name for one that has only a position."""
    revision: int = 0
    """Of its entry in the ledger, as in the result of a run."""


def detail(session: Session, name: str) -> BatchDetail | None:
    batch = Batch.to_read(session.store, name)
    manifest, current = batch.manifest, batch.manifest.current
    is_remote = session.pipeline.extract.location.remote  # A page does not wait for another machine.
    files = None if is_remote else files_of(session, name)
    if not manifest.revision:
        return BatchDetail(BatchStatus(name, "new"), etag_of(session, manifest, files), ["run"]) if files else None
    status = unless_missing(state_of(session, manifest), missing.noted(session, [manifest]))
    found = BatchDetail(
        status,
        etag_of(session, manifest, files),
        _actions(manifest),
        [offer.name for offer in waiting_among(files or (), manifest)],
        manifest.deliveries,
        _decisions(manifest),
        current,
        manifest.live,
        status.message,
        revision=manifest.revision,
    )
    if current is None:
        return replace(found, actions=["run"] * bool(found.waiting or manifest.unfinished) + found.actions)
    wording = Wording(session.pipeline, current.stages.get("extract"))
    headers = {column: wording.label(column) for column in session.pipeline.validation.columns}
    found = replace(found, problems=problem_kinds(session, batch, current), headers=headers)
    is_past = status.state == "failed" and current.outcome.status != "failed"  # It has failed since its last outcome.
    return found if is_past or withholds(session, current) else _with_warnings_apart(found, session, batch, current)


def _with_warnings_apart(found: BatchDetail, session: Session, batch: Batch, current: Delivery) -> BatchDetail:
    result, hidden = record.result_of(session, batch, current), may_show_sensitive(session, current)
    message = (hidden and result.brief) or result.message
    warnings = {**result.drift, **{key: one for key, one in result.gate_warnings.items() if key not in result.causes}}
    for warning in warnings.values():
        message = message.replace(warning, "")
    if unread := left_out(session.pipeline, current.stages.get("extract")):
        warnings[LEFT_OUT] = unread.what
    warnings.pop("warnings", None)  # The pipeline's own, which `warned` has with their examples.
    warned = [one for stage in current.stages.values() for one in stage.warned.values()]
    return replace(found, message=message.strip(), warnings=list(warnings.values()), warned=warned)


def _actions(manifest: Manifest) -> list[str]:
    outcome = manifest.current.outcome if manifest.current else None
    possible = {
        # Where every record is rejected, a release would only empty the batch.
        "release": outcome and outcome.status == "held" and outcome.causes and not _all_rejected(outcome.counts),
        "amend": outcome and outcome.counts.rejected,
        "run": outcome,
        "undo": outcome,
        "resend": manifest.restorable and not manifest.unfinished,
    }
    return [action for action, is_possible in possible.items() if is_possible]


def _all_rejected(counts: Counts) -> bool:
    return counts.rejected > 0 and not counts.held


def _decisions(manifest: Manifest) -> list[Decision]:
    """The batch's decisions, oldest first. An amended delivery repeats earlier ones, which are listed once."""
    found = {(one.action, one.at): one for one in manifest.decisions}
    for delivery in manifest.deliveries:
        for action, entries in (("release", delivery.releases), ("amend", delivery.amendments)):
            for one in entries:
                decision = Decision(
                    action=action, by=one.by, reason=one.reason, at=one.at, deliveries=[delivery.number]
                )
                found.setdefault((action, one.at), decision)
    return sorted(found.values(), key=lambda decision: decision.at)
