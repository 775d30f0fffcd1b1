"""Opens a workbook's file, and keeps it open for work that reads it many times."""

import pkgutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from etl_assets.core.limits import Limits

if TYPE_CHECKING:
    from etl_assets.formats.books import OpenFile  # It loads calamine.


class _Kept:
    """An open file that is closed when its last reader lets go of it."""

    def __init__(self, opener: str, path: Path, limits: Limits, scratch: Path | None) -> None:
        stack = ExitStack()
        self.file = stack.enter_context(_open(opener, path, limits, scratch))
        weakref.finalize(self, stack.close)


_keep = ContextVar[Callable[[str, Path, Limits, Path | None], _Kept] | None]("keep", default=None)


@contextmanager
def last_book_kept_open() -> Iterator[None]:
    """Meanwhile, readings of one workbook in a row open it just once. Its file must not change.

    To open a workbook costs time for each of its sheets, and for .ods is most of the work.
    """
    token = _keep.set(lru_cache(1)(_Kept))
    try:
        yield
    finally:
        _keep.reset(token)


@contextmanager
def opened(opener: str, path: Path, limits: Limits, scratch: Path | None) -> Iterator["OpenFile"]:
    """The workbook at `path`, as the module `opener` opens it."""
    if keep := _keep.get():
        kept = keep(opener, path, limits, scratch)
        yield kept.file
    else:
        with _open(opener, path, limits, scratch) as file:
            yield file


def _open(opener: str, path: Path, limits: Limits, scratch: Path | None) -> AbstractContextManager["OpenFile"]:
    opening: AbstractContextManager[OpenFile] = pkgutil.resolve_name(f"{__package__}.{opener}:opened")(
        path, limits, scratch
    )
    return opening
