"""Temporary folders for work that holds no batch's lock, and so has no scratch folder in the state folder."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "etl-scratch-"


@contextmanager
def private_folder() -> Iterator[Path]:
    """A folder that only this user can open. If the process is killed, `remove_abandoned` will find it."""
    remove_abandoned()
    # It gets its name once it is locked, so that no other process takes it for abandoned.
    fresh = Path(tempfile.mkdtemp(prefix="etl-"))
    with _locked(fresh):
        folder = fresh.rename(fresh.with_name(_PREFIX + fresh.name.removeprefix("etl-")))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder):  # It is in use, or is another user's.
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
