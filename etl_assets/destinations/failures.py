"""Turns a destination's own errors into `Failed`, and leaves those of the rows that feed it alone."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from etl_assets.core.errors import Conflict, Failed, Stopped
from etl_assets.core.secrets import redact


class _Upstream(Exception):
    """Carries an error of the rows' producer past the destination's handlers."""


def shielded(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same frames. An error in making them leaves the enclosing `failing` block as it was raised."""
    try:
        yield from frames
    except Exception as error:
        raise _Upstream(error) from None


def check_folder(file: Path) -> None:
    """Raise the OSError that making this file and its folders would meet, without making anything."""
    folder = next(folder for folder in file.absolute().parents if folder.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        code = errno.EACCES if folder.is_dir() else errno.ENOTDIR
        raise OSError(code, os.strerror(code))


@contextmanager
def failing(label: str, *errors: type[Exception]) -> Iterator[None]:
    """Report `errors`, and those of the operating system, as a failure of the destination named `label`."""
    expected: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except _Upstream as carrier:
        raise carrier.args[0] from carrier.args[0].__cause__
    except expected as error:
        # Only the first line: the later ones are where a database quotes values.
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        kind = type(error) if isinstance(error, Conflict | Stopped) else Failed
        notices = error.for_sender if isinstance(error, Failed) else ()
        raise kind(redact(f"Cannot write to {label}: {reason.rstrip('.')}."), for_sender=notices) from None
