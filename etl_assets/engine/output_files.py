"""The ledger's list of the files that a batch was written to, set against the destinations as they are declared now."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from etl_assets.core.errors import Failed
from etl_assets.destinations.contract import Receipt, Written
from etl_assets.destinations.files.base import File
from etl_assets.destinations.files.local import Disk
from etl_assets.destinations.files.paths import Template
from etl_assets.destinations.files.s3 import Bucket
from etl_assets.destinations.files.storage import OutputFile, Storage
from etl_assets.engine.session import Session
from etl_assets.store.manifest import Manifest
from etl_assets.store.records import FileEntry


def _declared(session: Session) -> dict[str, File]:
    return {one.destination: one for one in session.destinations if isinstance(one, File)}


def entries_for(session: Session, written: Sequence[Written]) -> list[FileEntry]:
    """What the ledger notes of the files that are staged."""
    files = (
        (destination.destination, one.file)
        for destination, one in zip(session.destinations, written, strict=True)
        if isinstance(destination, File)
    )
    return [
        FileEntry(destination=declared, path=file.path, identity=file.identity)
        if file
        else FileEntry(destination=declared)
        for declared, file in files
    ]


def recall(session: Session, manifest: Manifest) -> None:
    """Tell each destination where to look, besides where it would look by itself."""
    for declared, destination in _declared(session).items():
        paths = [entry.path for entry in manifest.output_files if entry.destination == declared]
        destination.recall(manifest.batch, paths, session.publisher)


def labels(session: Session, manifest: Manifest) -> set[str]:
    """The paths of the batch's files in the destinations that are still declared."""
    declared = _declared(session)
    files = (_file(session, entry) for entry in manifest.output_files if entry.destination in declared)
    return {file.label for file in files if file}


def at_former_paths(session: Session, manifest: Manifest) -> Iterator[tuple[OutputFile, Receipt]]:
    """The batch's files in destinations that are no longer declared. A file without its receipt may be anyone's."""
    declared = _declared(session)
    for entry in [entry for entry in manifest.output_files if entry.destination not in declared]:
        with suppress(Failed):  # A folder that has been given up must not stop the batch.
            file = _file(session, entry)
            stamp = file.stamp() if file else None
            if file and stamp and stamp.receipt and stamp.is_of(session.pipeline.name, manifest.batch):
                yield file, stamp.receipt


def _file(session: Session, entry: FileEntry) -> OutputFile | None:
    storage = _storage(session, Template(entry.destination))
    return OutputFile(storage, entry.path) if storage and entry.path else None


def _storage(session: Session, template: Template) -> Storage | None:
    """The disk or bucket of a former path. The ledger has no credentials, so a destination must lend them."""
    if not template.on_s3:
        return Disk(template, session.pipeline.root)
    near = (one for one in _declared(session).values() if one.template.bucket == template.bucket)
    return next((Bucket(template, one.options) for one in near), None)
