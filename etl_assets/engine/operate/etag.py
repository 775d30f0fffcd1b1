"""Tells whether a batch is still as a person saw it, so that their decision applies to nothing else."""

from contextlib import suppress

from etl_assets.core.errors import Failed, PipelineError
from etl_assets.engine.operate.status import published_version
from etl_assets.engine.receive import looks_seen
from etl_assets.engine.selection import Selection, Target
from etl_assets.engine.session import Session
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.sources.contract import Offer
from etl_assets.store.manifest import Manifest


def target_named(session: Session, name: str) -> Target | None:
    """The batch of this name or, where each arrival is a batch, the file that has yet to become one."""
    selection = Selection(session)
    if (target := selection.batch(name)) or not session.pipeline.extract.by_arrival:
        return target
    return next((one for one in selection.offered if one.offers[0].name == name), None)


def files_of(session: Session, name: str) -> tuple[Offer, ...]:
    """A batch's files in the source. A source that is down has none, and keeps nobody from deciding."""
    with suppress(Failed, OSError):
        return target.offers if (target := target_named(session, name)) else ()
    return ()


def waiting_among(files: tuple[Offer, ...], manifest: Manifest) -> list[Offer]:
    """The files that have arrived or changed, and that no run has received."""
    return [offer for offer in files if offer.signature and not looks_seen(manifest, offer)]


def etag_of(session: Session, manifest: Manifest, files: tuple[Offer, ...] | None, *, previewed: bool = False) -> str:
    """A text that changes with the batch's ledger entry, its pipeline and, if `files` are given, its waiting files.

    What a preview counts in a table with keys or snapshots depends on the other batches, so its etag covers those too.
    """
    parts = [str(manifest.revision), session.versions.gate]
    if files is not None:
        parts.append(fingerprint([(offer.name, offer.signature) for offer in waiting_among(files, manifest)]))
    if previewed and any(one.identity or one.takes_repeats for one in session.destinations):
        parts.append(published_version(session.store))
    return "-".join(parts)


def refuse_if_changed(session: Session, manifest: Manifest, etag: str | None) -> None:
    if etag is None:
        return
    files = files_of(session, manifest.batch) if etag.count("-") > 1 else None
    if etag != etag_of(session, manifest, files, previewed=etag.count("-") > 2):
        raise PipelineError(
            f"Another delivery of {manifest.batch} has arrived since you looked at it, or the batch, its pipeline "
            "or its table was changed meanwhile. Nothing was done. Look at it again."
        )
